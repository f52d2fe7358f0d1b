//! One application's containers.

use creel_model::{AttemptId, ContainerId, Table};

use crate::Container;

/// The part of an id that tells one application's containers apart. It sorts as the id does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key {
    attempt: i32,
    number: i64,
}

impl From<ContainerId> for Key {
    fn from(id: ContainerId) -> Self {
        Self { attempt: id.attempt.number, number: id.number }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Containers {
    /// Boxed, since up to half of a table's places are empty.
    all: Table<Key, Box<Container>>,
    /// The grants since the last delivery, in order. Some may have ended.
    granted: Vec<Key>,
    last_master: Option<Key>,
}

impl Containers {
    pub(crate) fn get(&self, id: ContainerId) -> Option<&Container> {
        self.all.get(&id.into()).map(Box::as_ref)
    }

    /// In the order of their ids.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Container> {
        self.all.values().map(Box::as_ref)
    }

    pub(crate) fn master_of(&self, attempt: AttemptId) -> Option<&Container> {
        let key = self.last_master.filter(|key| key.attempt == attempt.number)?;
        self.all.get(&key).map(Box::as_ref)
    }

    pub(crate) fn insert(&mut self, container: Container) {
        let key = container.id.into();
        if container.is_master {
            self.last_master = self.last_master.max(Some(key));
        }
        if !container.is_delivered {
            self.forget_ended_grants();
            self.granted.push(key);
        }
        self.all.insert(key, Box::new(container));
    }

    /// A master that never calls must not cost more with each grant that expires.
    fn forget_ended_grants(&mut self) {
        if self.granted.len() > 2 * self.all.len() {
            self.granted.retain(|key| self.all.contains_key(key));
        }
    }

    pub(crate) fn remove(&mut self, id: ContainerId) -> Option<Container> {
        self.all.remove(&id.into()).map(|container| *container)
    }

    pub(crate) fn undelivered(&self) -> impl Iterator<Item = &Container> {
        self.granted.iter().filter_map(|key| self.all.get(key)).map(Box::as_ref)
    }

    pub(crate) fn deliver(&mut self) -> Vec<Container> {
        let mut delivered = Vec::with_capacity(self.granted.len());
        for key in std::mem::take(&mut self.granted) {
            if let Some(container) = self.all.get_mut(&key) {
                container.is_delivered = true;
                delivered.push(Container::clone(container));
            }
        }
        delivered
    }
}
