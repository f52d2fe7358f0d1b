//! A whole cluster in this process, on loopback. Its daemons read ordinary Hadoop files.

mod site;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use creel_config::Config;
use creel_settings::audit::{self, Role};
use creel_settings::{HistorySettings, NodeSettings, RmSettings};
use tempfile::TempDir;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use site::Site;

#[derive(Debug)]
pub(crate) struct Shape {
    /// A temporary folder if there is none.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) nodes: u32,
    pub(crate) gpus: u32,
    /// With a timeline server, and aggregated logs.
    pub(crate) has_history: bool,
}

/// Daemons that are stopped together.
#[derive(Debug, Default)]
struct Group {
    daemons: JoinSet<anyhow::Result<()>>,
    stop: watch::Sender<()>,
}

impl Group {
    fn stop_signal(&self) -> impl Future<Output = ()> + use<> {
        let mut stop = self.stop.subscribe();
        async move { drop(stop.changed().await) }
    }

    async fn failure(&mut self) -> anyhow::Error {
        match self.daemons.join_next().await {
            Some(Ok(Err(cause))) => cause,
            _ => anyhow!("a daemon of the local cluster has stopped"),
        }
    }

    async fn stop(self) {
        drop(self.stop);
        self.daemons.join_all().await;
    }
}

#[derive(Debug)]
pub(crate) struct LocalCluster {
    site: Site,
    pub(crate) web_address: String,
    history: Group,
    manager: Group,
    nodes: Group,
    temporary: Option<TempDir>,
}

impl LocalCluster {
    /// Returns once every node takes containers.
    pub(crate) async fn start(shape: Shape) -> anyhow::Result<Self> {
        let private = || {
            tempfile::Builder::new()
                .prefix("creel-")
                .permissions(PermissionsExt::from_mode(0o700))
                .tempdir()
        };
        let temporary = shape
            .folder
            .is_none()
            .then(private)
            .transpose()
            .map_err(|why| anyhow!("cannot make a temporary folder: {why}"))?;
        let folder = shape
            .folder
            .as_deref()
            .or(temporary.as_ref().map(TempDir::path))
            .context("no folder")?;
        let mut site =
            Site::create(&std::path::absolute(folder)?, shape.gpus, temporary.is_none())?;

        let mut history = Group::default();
        if shape.has_history {
            let server = creel_history::Server::open(HistorySettings::read(
                &site.load(HistorySettings::load)?,
            )?)
            .await?;
            site.publish_history(server.settings())?;
            let stop = history.stop_signal();
            history.daemons.spawn(async {
                server.run(stop).await;
                Ok(())
            });
        }
        let mut config = site.load(RmSettings::load)?;
        // Only here: a Java client that saw it would need the timeline client's jars.
        for key in ["yarn.timeline-service.enabled", "yarn.system-metrics-publisher.enabled"] {
            config.set(key, Some(&shape.has_history.to_string()));
        }
        let server = creel_rm::Server::open(RmSettings::read(&config)?).await?;
        if temporary.is_none() {
            report_queue_warnings(&config);
        }
        site.publish(server.settings())?;
        let web_address = server.settings().web.to_string();
        let mut cluster = Self {
            site,
            web_address,
            history,
            manager: Group::default(),
            nodes: Group::default(),
            temporary,
        };
        let stop = cluster.manager.stop_signal();
        cluster.manager.daemons.spawn(async { Ok(server.run(stop).await?) });
        match cluster.start_nodes(shape.nodes).await {
            Ok(()) => Ok(cluster),
            Err(cause) => {
                cluster.stop().await;
                Err(cause)
            }
        }
    }

    async fn start_nodes(&mut self, count: u32) -> anyhow::Result<()> {
        let mut config = self.site.load(NodeSettings::load)?;
        for number in 1..=count {
            self.site.individualize_node(&mut config, number);
            let server = creel_node::Server::open(NodeSettings::read(&config)?)?;
            let (stop, (ready, is_ready)) = (self.nodes.stop_signal(), oneshot::channel());
            self.nodes
                .daemons
                .spawn(async { Ok(server.run(stop, || ready.send(()).unwrap_or(())).await?) });
            if is_ready.await.is_err() {
                return Err(self.failure().await);
            }
        }
        Ok(())
    }

    /// What clients need as `HADOOP_CONF_DIR`.
    pub(crate) fn config_folder(&self) -> &Path {
        &self.site.config_folder
    }

    /// Returns only if a daemon stops by itself.
    pub(crate) async fn failure(&mut self) -> anyhow::Error {
        tokio::select! {
            cause = self.manager.failure() => cause,
            cause = self.nodes.failure() => cause,
            cause = self.history.failure(), if !self.history.daemons.is_empty() => cause,
        }
    }

    /// Ends every container, and removes a temporary folder.
    pub(crate) async fn stop(self) {
        self.nodes.stop().await;
        self.manager.stop().await;
        self.history.stop().await;
        if let Some(folder) = self.temporary.map(TempDir::keep) {
            // The nodes may still be removing parts of it.
            let remove = || creel_fs::remove_tree(&folder);
            if let Err(why) = (0..5).fold(remove(), |outcome, _| outcome.or_else(|_| remove())) {
                tracing::warn!("cannot remove {}: {why}", folder.display());
            }
        }
    }
}

/// The queue file is the one that a user may edit.
fn report_queue_warnings(config: &Config) {
    for warning in audit::warnings(config, Role::ResourceManager)
        .iter()
        .filter(|warning| warning.contains(site::QUEUE_FILE))
    {
        tracing::warn!("{warning}");
    }
}
