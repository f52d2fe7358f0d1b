//! Who may administer the ResourceManager, and the files that a refresh reads again.

use std::path::PathBuf;
use std::sync::Arc;

use creel_config::{Config, ConfigError, Environment};
use creel_scheduler::{QueueTree, Rules};

use crate::audit::{self, Role};
use crate::{RmSettings, queues};

const ACL_KEY: &str = "yarn.admin.acl";

#[derive(Clone, Debug)]
pub struct Administration {
    /// `None` is everyone.
    administrators: Option<Vec<String>>,
    folder: PathBuf,
    environment: Environment,
}

impl Administration {
    pub(crate) fn read(config: &Config) -> Result<Self, ConfigError> {
        let acl = config.text(ACL_KEY)?.filter(|acl| acl.trim() != "*");
        let administrators = acl.map(|acl| {
            let (users, groups) = acl.split_once(' ').unwrap_or((&acl, ""));
            if !groups.trim().is_empty() {
                config.warn(ACL_KEY, "Creel does not look up groups, so only the users count");
            }
            let users = users.split(',').map(str::trim).chain([config.environment().user()]);
            users.map(str::to_owned).collect()
        });
        let (folder, environment) = (config.folder().to_owned(), config.environment().clone());
        Ok(Self { administrators, folder, environment })
    }

    pub fn admits(&self, user: &str) -> bool {
        self.administrators.as_ref().is_none_or(|users| users.iter().any(|known| known == user))
    }

    /// The queues as the files have them now, with the warnings. All the settings are checked, so
    /// that what a refresh accepts does not stop the next start.
    pub fn read_queues(
        &self,
        running: &Rules,
    ) -> Result<(Arc<QueueTree>, Vec<String>), ConfigError> {
        let config = Config::load(&self.folder, RmSettings::FILES, self.environment.clone())?;
        let settings = RmSettings::read(&config)?;
        let mut warnings = audit::warnings(&config, Role::ResourceManager);
        if settings.core.rules == *running {
            return Ok((settings.queues, warnings));
        }
        warnings.push(
            "the resource types, the calculator, the allocation limits or the heartbeat interval \
             have changed; that takes a restart"
                .to_owned(),
        );
        Ok((Arc::new(queues::read_tree(&config, running)?), warnings))
    }
}
