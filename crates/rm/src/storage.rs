//! The state store, of either kind, and what is loaded from it at the start of a term.

use creel_rm_core::Records;
use creel_settings::RmSettings;
use creel_store::zookeeper::Znodes;
use creel_store::{Change, Lease, Store, StoreError};
use creel_token::Key;

use crate::DaemonError;
use crate::records::{self, Record};

#[derive(Debug)]
pub(crate) enum StateStore {
    Sqlite(Store),
    ZooKeeper(Znodes, Lease),
}

impl StateStore {
    pub(crate) fn place(&self) -> &str {
        match self {
            Self::Sqlite(store) => store.place(),
            Self::ZooKeeper(store, _) => store.place(),
        }
    }

    pub(crate) async fn read_all(&mut self) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        match self {
            Self::Sqlite(store) => store.read_all(),
            Self::ZooKeeper(store, _) => store.read_all().await,
        }
    }

    pub(crate) async fn commit(&mut self, changes: &[&Change]) -> Result<(), StoreError> {
        match self {
            Self::Sqlite(store) => store.commit(changes.iter().copied()),
            Self::ZooKeeper(store, lease) => store.commit(lease, changes).await,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Keys {
    /// Of masters' tokens. The first signs; Hadoop may have begun to hand out a second.
    pub(crate) masters: Vec<Key>,
    /// Masters keep their tokens for nodes, and nodes only so many keys.
    pub(crate) nodes: Key,
}

#[derive(Debug)]
pub(crate) struct Stored {
    pub(crate) epoch: u32,
    pub(crate) keys: Keys,
    pub(crate) records: Records,
}

/// Takes the next epoch before anything can be granted under it.
pub(crate) async fn load(
    store: &mut StateStore,
    settings: &RmSettings,
) -> Result<Stored, DaemonError> {
    let (mut epoch, mut records) = (settings.first_epoch, Records::default());
    let (mut masters, mut nodes) = (Vec::new(), None);
    let key = |message: &_| Key::from_message(settings.rpc.algorithm, message);
    for (path, bytes) in store.read_all().await? {
        match records::decode(&path, &bytes, &settings.core.rules.types) {
            Ok(Record::Epoch(next)) => epoch = next,
            Ok(Record::MasterKeys(keys)) => masters = keys.iter().map(key).collect(),
            Ok(Record::NodeKey(message)) => nodes = Some(key(&message)),
            Ok(Record::OfCore(write)) => records.apply(*write),
            Ok(Record::SetAside) => {}
            Err(problem) => {
                return Err(DaemonError::Record {
                    place: store.place().to_owned(),
                    path,
                    problem: problem.to_string(),
                });
            }
        }
    }
    let nodes = nodes.unwrap_or_else(|| Key::generate(settings.rpc.algorithm));
    let mut changes = vec![records::next_epoch(epoch), records::node_key(&nodes)];
    if masters.is_empty() {
        masters.push(Key::generate(settings.rpc.algorithm));
        changes.push(records::master_key(&masters[0]));
    }
    store.commit(&changes.iter().collect::<Vec<_>>()).await?;
    Ok(Stored { epoch, keys: Keys { masters, nodes }, records })
}
