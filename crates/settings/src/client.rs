use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use creel_config::{Config, ConfigError, Environment};
use creel_model::ResourceTypes;

use crate::audit::{self, Role};
use crate::availability::{Addresses, Port};
use crate::resource_manager::SITE_FILES;
use crate::{Endpoint, is_federated, resources, router};

#[derive(Clone, Debug)]
pub struct ClientSettings {
    pub user: String,
    pub types: Arc<ResourceTypes>,
    pub client: Addresses,
    pub scheduler: Addresses,
    /// The ResourceManagers', and last the router's if the files give one.
    pub web: Addresses,
    pub router_admin: Addresses,
    /// Whether the files say that the cluster is part of a federation.
    pub is_federated: bool,
    /// The class that a policy is saved under, unless the command names one.
    pub policy_manager: Option<String>,
    /// How long a running job waits for a ResourceManager that has gone. `None` is for ever.
    pub patience: Option<Duration>,
    pub history: Endpoint,
    /// Whether the files say that there is a server at that address.
    pub has_history: bool,
    pub logs: Option<creel_logs::Layout>,
}

impl ClientSettings {
    pub fn of_folder(folder: &Path) -> Result<Self, ConfigError> {
        Self::read(&Config::load(folder, SITE_FILES, Environment::of_this_process())?)
    }

    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        audit::refuse_unsupported(config, Role::Client)?;
        let of_router =
            |key, port| config.is_set(key).then(|| Endpoint::read(config, key, port, None));
        let mut web = Port::WEB.read_all(config)?;
        web.0.extend(of_router(router::WEB_KEY, 8089).transpose()?);
        Ok(Self {
            user: config.environment().user().to_owned(),
            types: resources::read_types(config)?,
            client: Port::CLIENT.read_all(config)?,
            web,
            // As in Hadoop, a client's files may give the router in the ResourceManager's place.
            router_admin: match of_router(router::ADMIN_KEY, 8052) {
                Some(address) => Addresses(vec![address?]),
                None => Port::ADMIN.read_all(config)?,
            },
            is_federated: is_federated(config)?,
            policy_manager: config.get(router::POLICY_KEY)?,
            patience: u64::try_from(
                config.require::<i64>("yarn.resourcemanager.connect.max-wait.ms")?,
            )
            .ok()
            .map(Duration::from_millis),
            history: crate::history::read_web(config, None)?,
            has_history: config.flag("yarn.timeline-service.enabled")? == Some(true)
                || config.is_set("yarn.timeline-service.webapp.address"),
            logs: crate::aggregation::read_layout(config)?,
            scheduler: Port::SCHEDULER.read_all(config)?,
        })
    }
}
