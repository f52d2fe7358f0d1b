use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use creel_config::{Config, ConfigError, Environment};
use creel_model::ResourceTypes;

use crate::audit::{self, Role};
use crate::availability::{Addresses, Port};
use crate::resource_manager::SITE_FILES;
use crate::{Endpoint, resources};

#[derive(Clone, Debug)]
pub struct ClientSettings {
    pub user: String,
    pub types: Arc<ResourceTypes>,
    pub client: Addresses,
    pub scheduler: Addresses,
    pub web: Addresses,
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
        Ok(Self {
            user: config.environment().user().to_owned(),
            types: resources::read_types(config)?,
            client: Port::CLIENT.read_all(config)?,
            web: Port::WEB.read_all(config)?,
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
