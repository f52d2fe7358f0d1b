//! The store that a federation shares, and a ResourceManager's part in it.

use std::time::Duration;

use creel_config::{Config, ConfigError};
use creel_federation::{Registry, check_name};
use creel_model::Name;
use creel_store::SharedStore;

use crate::availability::{ENSEMBLE_KEY, read_ensemble, read_znode_path};

const ENABLED: &str = "yarn.federation.enabled";
const STORE_CLASS: &str = "yarn.federation.state-store.class";
const CLUSTER_ID: &str = "yarn.resourcemanager.cluster-id";
const SPLIT_INDEX: &str = "yarn.resourcemanager.zk-appid-node.split-index";
const MAX_SPLIT_INDEX: usize = 4;
const DEFAULT_HEARTBEAT: Duration = Duration::from_mins(5);
const ONLY_ZOOKEEPER: &str = "Creel keeps a federation only in ZooKeeper; set this to \
    org.apache.hadoop.yarn.server.federation.store.impl.ZookeeperFederationStateStore";

#[derive(Clone, Debug)]
pub struct Membership {
    pub id: Name,
    pub registry: Registry,
    pub heartbeat: Duration,
}

pub fn is_federated(config: &Config) -> Result<bool, ConfigError> {
    Ok(config.flag(ENABLED)? == Some(true))
}

fn is_on_zookeeper(config: &Config) -> Result<bool, ConfigError> {
    let class = config.get::<String>(STORE_CLASS)?;
    Ok(class.is_some_and(|class| class.ends_with(".ZookeeperFederationStateStore")))
}

pub(crate) fn read_registry(config: &Config) -> Result<Registry, ConfigError> {
    if !is_federated(config)? {
        return Err(config.error(ENABLED, "a router needs this to be true"));
    } else if !is_on_zookeeper(config)? {
        return Err(config.error(STORE_CLASS, ONLY_ZOOKEEPER));
    }
    let ensemble =
        read_ensemble(config, &["yarn.federation.state-store.zk.address", ENSEMBLE_KEY])?;
    let parent =
        read_znode_path(config, "yarn.federation.zk-state-store.parent-path", "/federationstore")?;
    let split_index = config.get(SPLIT_INDEX)?.unwrap_or(0);
    if split_index > MAX_SPLIT_INDEX {
        return Err(config.error(SPLIT_INDEX, format!("it must be from 0 to {MAX_SPLIT_INDEX}")));
    }
    Ok(Registry::new(SharedStore::on_zookeeper(ensemble), parent, split_index))
}

impl Membership {
    pub fn new(id: &str, registry: Registry) -> Self {
        Self { id: id.into(), registry, heartbeat: DEFAULT_HEARTBEAT }
    }

    pub(crate) fn read(config: &Config) -> Result<Option<Self>, ConfigError> {
        if !is_federated(config)? {
            return Ok(None);
        } else if !is_on_zookeeper(config)? {
            let note = format!("this ResourceManager joins no federation: {ONLY_ZOOKEEPER}");
            config.warn(STORE_CLASS, note);
            return Ok(None);
        }
        let id = config.get::<String>(CLUSTER_ID)?;
        let id = id.ok_or_else(|| config.error(ENABLED, format!("this needs {CLUSTER_ID}")))?;
        check_name(&id).map_err(|why| config.error(CLUSTER_ID, why))?;
        let seconds = config.get::<i64>("yarn.federation.state-store.heartbeat-interval-secs")?;
        let heartbeat = seconds.filter(|seconds| *seconds > 0).map(i64::unsigned_abs);
        Ok(Some(Self {
            heartbeat: heartbeat.map_or(DEFAULT_HEARTBEAT, Duration::from_secs),
            ..Self::new(&id, read_registry(config)?)
        }))
    }
}
