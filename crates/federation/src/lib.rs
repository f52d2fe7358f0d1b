//! What a federation shares, in Hadoop's layout: its members, its applications' homes, and its
//! queues' policies. What Creel adds is below `creel`.

mod homes;

use std::collections::BTreeMap;

use creel_model::Timestamp;
use creel_proto::{Resource, SubClusterInfo, SubClusterPolicyConfiguration};
use creel_store::{SharedStore, StoreError, Versioned};
use futures_util::future::try_join_all;
use prost::Message;

pub use creel_store::Version;
pub use homes::Home;

/// Of what is below `creel`, and of our fields in Hadoop's records.
const FORMAT_VERSION: u32 = 1;
const HADOOP_MAJOR_VERSION: i32 = 1;
const MAX_NAME_BYTES: usize = 1024;

const MEMBERS: &str = "memberships";
const POLICIES: &str = "policies";
const OWN: &str = "creel";
const LIMITS: &str = "creel/limits";
const STAMP: &str = "creel/id-stamp";

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the federation's record {path} is damaged: {cause}")]
    Damaged { path: String, cause: prost::DecodeError },
    #[error(
        "the federation's {path} has format version {found:?}, which this release does not know; use a newer release"
    )]
    UnknownFormat { path: String, found: String },
}

impl RegistryError {
    /// Whether trying again could help.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Store(cause) if cause.is_passing())
    }
}

type Outcome<T> = Result<T, RegistryError>;

/// A member's or a queue's name becomes a znode's.
pub fn check_name(name: &str) -> Result<(), String> {
    let is_forbidden = |c: char| c == '/' || c.is_control() || c >= '\u{e000}';
    if matches!(name, "" | "." | "..") || name.len() > MAX_NAME_BYTES || name.contains(is_forbidden)
    {
        return Err(format!(
            "a name has 1 to {MAX_NAME_BYTES} bytes, and no slash or other character that ZooKeeper forbids"
        ));
    }
    Ok(())
}

#[derive(Clone, Debug)]
pub struct Registry {
    store: SharedStore,
    parent: String,
    /// How many digits of an application's id become a level of their own.
    split_index: usize,
}

impl Registry {
    pub fn new(store: SharedStore, parent: String, split_index: usize) -> Self {
        Self { store, parent, split_index }
    }

    /// For a federation in one process.
    pub fn in_memory() -> Self {
        Self::new(SharedStore::in_memory(), String::new(), 0)
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.parent)
    }

    async fn read<M: Message + Default>(&self, name: &str) -> Outcome<Option<Versioned<M>>> {
        let path = self.path(name);
        let Some(Versioned { content, version }) = self.store.read(&path).await? else {
            return Ok(None);
        };
        let content =
            M::decode(&content[..]).map_err(|cause| RegistryError::Damaged { path, cause })?;
        Ok(Some(Versioned { content, version }))
    }

    async fn write(
        &self,
        name: &str,
        record: &impl Message,
        expected: Option<Version>,
    ) -> Outcome<Option<Version>> {
        Ok(self.store.write(&self.path(name), &record.encode_to_vec(), expected).await?)
    }

    /// Whatever is there, even if it is damaged.
    async fn overwrite(&self, name: &str, record: &impl Message) -> Outcome<()> {
        loop {
            let old = self.store.read(&self.path(name)).await?;
            if self.write(name, record, old.map(|old| old.version)).await?.is_some() {
                return Ok(());
            }
        }
    }

    /// Says whether it was there.
    async fn remove(&self, name: &str) -> Outcome<bool> {
        let path = self.path(name);
        Ok(match self.store.read(&path).await? {
            Some(old) => self.store.remove(&path, old.version).await?,
            None => false,
        })
    }

    /// A damaged record spoils only itself.
    async fn read_all<M: Message + Default>(
        &self,
        folder: &str,
    ) -> Outcome<BTreeMap<String, Outcome<Versioned<M>>>> {
        let read = async |name: String| match self.read(&format!("{folder}/{name}")).await {
            Err(RegistryError::Store(cause)) => Err(cause),
            found => Ok(found.transpose().map(|found| (name, found))),
        };
        let names = self.store.children(&self.path(folder)).await?;
        Ok(try_join_all(names.into_iter().map(read)).await?.into_iter().flatten().collect())
    }

    /// Call it before any write. It refuses a newer format, and marks a store that has none.
    pub async fn open(&self) -> Outcome<()> {
        let hadoops = self.read::<creel_proto::Version>("version").await?;
        if let Some(major) = hadoops.and_then(|found| found.content.major_version)
            && major != HADOOP_MAJOR_VERSION
        {
            let (path, found) = (self.path("version"), major.to_string());
            return Err(RegistryError::UnknownFormat { path, found });
        }
        let (path, current) = (self.path(OWN), FORMAT_VERSION.to_string());
        loop {
            match self.store.read(&path).await? {
                Some(found) if found.content == current.as_bytes() => return Ok(()),
                Some(found) if !found.content.is_empty() => {
                    let found = String::from_utf8_lossy(&found.content).into_owned();
                    return Err(RegistryError::UnknownFormat { path, found });
                }
                unmarked => {
                    for folder in [MEMBERS, POLICIES, &self.homes_folder()] {
                        self.store.write(&self.path(folder), &[], None).await?;
                    }
                    let version = unmarked.map(|found| found.version);
                    self.store.write(&path, current.as_bytes(), version).await?;
                }
            }
        }
    }

    pub async fn members(&self) -> Outcome<BTreeMap<String, Outcome<Versioned<SubClusterInfo>>>> {
        self.read_all(MEMBERS).await
    }

    pub async fn member(&self, id: &str) -> Outcome<Option<Versioned<SubClusterInfo>>> {
        self.read(&format!("{MEMBERS}/{id}")).await
    }

    pub async fn register(&self, id: &str, member: &SubClusterInfo) -> Outcome<()> {
        self.overwrite(&format!("{MEMBERS}/{id}"), member).await
    }

    /// Says whether the record was still as it had been read.
    pub async fn amend_member(
        &self,
        id: &str,
        member: &Versioned<SubClusterInfo>,
    ) -> Outcome<bool> {
        let name = format!("{MEMBERS}/{id}");
        Ok(self.write(&name, &member.content, Some(member.version)).await?.is_some())
    }

    /// The largest container that each member was last known to give.
    pub async fn limits(&self) -> Outcome<BTreeMap<String, Resource>> {
        let all = self.read_all(LIMITS).await?.into_iter();
        Ok(all.filter_map(|(id, found)| Some((id, found.ok()?.content))).collect())
    }

    pub async fn save_limit(&self, id: &str, largest: &Resource) -> Outcome<()> {
        self.overwrite(&format!("{LIMITS}/{id}"), largest).await
    }

    /// The queues that have a policy, in order.
    pub async fn policy_names(&self) -> Outcome<Vec<String>> {
        Ok(self.store.children(&self.path(POLICIES)).await?)
    }

    pub async fn policy(&self, queue: &str) -> Outcome<Option<SubClusterPolicyConfiguration>> {
        Ok(self.read(&format!("{POLICIES}/{queue}")).await?.map(|found| found.content))
    }

    pub async fn save_policy(&self, policy: &SubClusterPolicyConfiguration) -> Outcome<()> {
        self.overwrite(&format!("{POLICIES}/{}", policy.queue()), policy).await
    }

    pub async fn remove_policy(&self, queue: &str) -> Outcome<bool> {
        self.remove(&format!("{POLICIES}/{queue}")).await
    }

    /// A time for the first part of application ids, which no other router has and which is later
    /// than any that one has. It is `held` if that is still so.
    pub async fn claim_stamp(&self, now: Timestamp, held: Option<Timestamp>) -> Outcome<Timestamp> {
        loop {
            let latest = self.read::<i64>(STAMP).await?;
            let time = latest.as_ref().map(|latest| Timestamp(latest.content));
            if let Some(held) = held.filter(|held| Some(*held) == time) {
                return Ok(held);
            }
            let next = now.max(Timestamp(time.unwrap_or_default().0.saturating_add(1)));
            if self.write(STAMP, &next.0, latest.map(|latest| latest.version)).await?.is_some() {
                return Ok(next);
            }
        }
    }
}
