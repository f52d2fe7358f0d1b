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

    /// Whether the record would fit in a transaction of its own.
    pub(crate) fn check_size(&self, path: &str, record: &[u8]) -> Result<(), StoreError> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::ZooKeeper(store, _) => store.check_size(path, record),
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
    let place = store.place().to_owned();
    let decoded = records::decode_all(&store.read_all().await?, &settings.core.rules.types)
        .map_err(|damage| DaemonError::Damaged { place: place.clone(), damage })?;
    for record in decoded {
        match record {
            Record::Epoch(next) => epoch = next,
            Record::MasterKeys(keys) => masters = keys.iter().map(key).collect(),
            Record::NodeKey(message) => nodes = Some(key(&message)),
            Record::OfCore(write) => records.apply(*write),
            Record::SetAside => {}
            Record::Importing => return Err(DaemonError::HalfImported { place }),
        }
    }
    let nodes = nodes.unwrap_or_else(|| Key::generate(settings.rpc.algorithm));
    let mut changes = vec![records::next_epoch(epoch), records::node_key(&nodes)];
    if masters.is_empty() {
        masters
            .push(Key::generate_of_length(settings.rpc.algorithm, settings.rpc.master_key_bytes));
        changes.push(records::master_key(&masters[0]));
    }
    store.commit(&changes.iter().collect::<Vec<_>>()).await?;
    Ok(Stored { epoch, keys: Keys { masters, nodes }, records })
}
