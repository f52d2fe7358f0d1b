//! One application's containers.

use std::collections::VecDeque;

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
    delivered: Table<Key, Box<Container>>,
    /// The grants since the last delivery, in order. Their ids are above all the others'. They enter
    /// the table together, which misses the cache less often than one at a time.
    fresh: VecDeque<Container>,
    last_master: Option<ContainerId>,
}

impl Containers {
    fn find_fresh(&self, id: ContainerId) -> Option<usize> {
        self.fresh.binary_search_by_key(&id, |container| container.id).ok()
    }

    pub(crate) fn get(&self, id: ContainerId) -> Option<&Container> {
        let delivered = self.delivered.get(&id.into()).map(Box::as_ref);
        delivered.or_else(|| self.fresh.get(self.find_fresh(id)?))
    }

    /// In the order of their ids.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Container> {
        self.delivered.values().map(Box::as_ref).chain(&self.fresh)
    }

    pub(crate) fn master_of(&self, attempt: AttemptId) -> Option<&Container> {
        self.get(self.last_master.filter(|id| id.attempt == attempt)?)
    }

    pub(crate) fn insert(&mut self, container: Container) {
        if container.is_master {
            self.last_master = self.last_master.max(Some(container.id));
        }
        if container.is_delivered {
            self.delivered.insert(container.id.into(), Box::new(container));
        } else {
            debug_assert!(self.fresh.back().is_none_or(|last| last.id < container.id));
            self.fresh.push_back(container);
        }
    }

    pub(crate) fn remove(&mut self, id: ContainerId) -> Option<Container> {
        let delivered = self.delivered.remove(&id.into()).map(|container| *container);
        delivered.or_else(|| self.fresh.remove(self.find_fresh(id)?))
    }

    pub(crate) fn undelivered(&self) -> impl Iterator<Item = &Container> {
        self.fresh.iter()
    }

    pub(crate) fn deliver(&mut self) -> Vec<Container> {
        let mut containers = Vec::from(std::mem::take(&mut self.fresh));
        for container in &mut containers {
            container.is_delivered = true;
            self.delivered.insert(container.id.into(), Box::new(container.clone()));
        }
        containers
    }
}
