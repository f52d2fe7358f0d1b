use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use creel_config::{Config, ConfigError};
use creel_rm_core::Settings;
use creel_scheduler::QueueTree;

use crate::audit::{self, Role};
use crate::{Administration, Endpoint, RpcSettings, positive, queues, resources};

#[derive(Clone, Debug)]
pub struct RmSettings {
    pub core: Settings,
    pub queues: Arc<QueueTree>,
    pub rpc: RpcSettings,
    pub client: Endpoint,
    pub scheduler: Endpoint,
    pub tracker: Endpoint,
    pub admin: Endpoint,
    pub web: Endpoint,
    pub administration: Administration,
    pub proxy_timeout: Duration,
    /// Without it, nothing outlives the process.
    pub state_file: Option<PathBuf>,
    pub first_epoch: u32,
}

impl RmSettings {
    pub const FILES: &[&str] =
        &["core-site.xml", "yarn-site.xml", "resource-types.xml", "capacity-scheduler.xml"];

    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        audit::refuse_unsupported(config, Role::ResourceManager)?;
        let core = read_core(config)?;
        let bind_host = config.get("yarn.resourcemanager.bind-host")?;
        let endpoint = |name, port| {
            Endpoint::read(
                config,
                &format!("yarn.resourcemanager.{name}"),
                port,
                bind_host.as_ref(),
            )
        };
        Ok(Self {
            queues: Arc::new(queues::read_tree(config, &core.rules)?),
            core,
            rpc: RpcSettings::read(config)?,
            client: endpoint("address", 8032)?,
            scheduler: endpoint("scheduler.address", 8030)?,
            tracker: endpoint("resource-tracker.address", 8031)?,
            admin: endpoint("admin.address", 8033)?,
            administration: Administration::read(config)?,
            web: endpoint("webapp.address", 8088)?,
            proxy_timeout: positive(config, "yarn.resourcemanager.proxy.connection.timeout")?,
            state_file: read_state_file(config)?,
            first_epoch: config.get::<u16>("yarn.resourcemanager.epoch")?.unwrap_or(0).into(),
        })
    }
}

fn read_core(config: &Config) -> Result<Settings, ConfigError> {
    let default_max_attempts = positive(config, "yarn.resourcemanager.am.max-attempts")?;
    let global_max_attempts =
        config.get("yarn.resourcemanager.am.global.max-attempts")?.filter(|limit| *limit > 0);
    Ok(Settings {
        rules: resources::read_rules(config)?,
        node_expiry: positive(config, "yarn.nm.liveness-monitor.expiry-interval-ms")?,
        master_expiry: positive(config, "yarn.am.liveness-monitor.expiry-interval-ms")?,
        grant_expiry: positive(
            config,
            "yarn.resourcemanager.rm.container-allocation.expiry-interval-ms",
        )?,
        missed_heartbeats: positive(config, "yarn.scheduler.skip.node.multiplier")?,
        nodes_join_within: config
            .require("yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms")?,
        default_max_attempts,
        global_max_attempts: global_max_attempts.unwrap_or(default_max_attempts),
        max_priority: config.require("yarn.cluster.max-application-priority")?,
        max_completed_applications: config
            .require("yarn.resourcemanager.max-completed-applications")?,
        max_tags: config.require("yarn.resourcemanager.application.max-tags")?,
        max_tag_bytes: config.require("yarn.resourcemanager.application.max-tag.length")?,
        max_diagnostics_bytes: positive::<usize>(config, "yarn.app.attempt.diagnostics.limit.kc")?
            * 1024,
    })
}

fn read_state_file(config: &Config) -> Result<Option<PathBuf>, ConfigError> {
    const RECOVERY: &str = "yarn.resourcemanager.recovery.enabled";
    if config.flag(RECOVERY)? != Some(true) {
        return Ok(None);
    }
    config.warn(RECOVERY, "applications survive a restart, but their running containers do not: each starts a new attempt");
    let folder = match config.get::<String>("creel.resourcemanager.state-dir")? {
        Some(folder) => PathBuf::from(folder),
        None => PathBuf::from(config.require::<String>("hadoop.tmp.dir")?).join("creel"),
    };
    Ok(Some(folder.join("resourcemanager.db")))
}
