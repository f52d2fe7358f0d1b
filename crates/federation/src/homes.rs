//! Which member has each application.

use creel_model::ApplicationId;
use creel_proto::ApplicationHomeSubCluster;
use creel_store::{Version, Versioned};

use crate::{Outcome, Registry};

const HOMES: &str = "applications";

pub type Home = Versioned<ApplicationHomeSubCluster>;

impl Registry {
    pub(crate) fn homes_folder(&self) -> String {
        match self.split_index {
            0 => HOMES.to_owned(),
            digits => format!("{HOMES}/HIERARCHIES/{digits}"),
        }
    }

    fn home_name(&self, id: ApplicationId) -> String {
        let mut name = format!("{}/{id}", self.homes_folder());
        if self.split_index > 0 {
            name.insert(name.len() - self.split_index, '/');
        }
        name
    }

    pub async fn home(&self, id: ApplicationId) -> Outcome<Option<Home>> {
        self.read(&self.home_name(id)).await
    }

    /// Only if the record is at that version, or is absent and none is given. Returns its new one.
    pub async fn write_home(
        &self,
        id: ApplicationId,
        home: &ApplicationHomeSubCluster,
        expected: Option<Version>,
    ) -> Outcome<Option<Version>> {
        self.write(&self.home_name(id), home, expected).await
    }

    /// At that version, or at any if none is given. Says whether it did.
    pub async fn remove_home(&self, id: ApplicationId, expected: Option<Version>) -> Outcome<bool> {
        let name = self.home_name(id);
        let is_removed = match expected {
            Some(version) => self.store.remove(&self.path(&name), version).await?,
            None => self.remove(&name).await?,
        };
        if let Some((level, _)) = name.rsplit_once('/').filter(|_| self.split_index > 0) {
            // It stays while it has others.
            self.remove(level).await?;
        }
        Ok(is_removed)
    }

    /// Every application that has a home.
    pub async fn homed(&self) -> Outcome<Vec<ApplicationId>> {
        let folder = self.path(&self.homes_folder());
        let mut names = self.store.children(&folder).await?;
        if self.split_index > 0 {
            for start in std::mem::take(&mut names) {
                let ends = self.store.children(&format!("{folder}/{start}")).await?;
                names.extend(ends.iter().map(|end| format!("{start}{end}")));
            }
        }
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }
}
