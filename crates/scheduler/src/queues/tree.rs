use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;
use std::sync::Arc;

use creel_model::{Name, Partition, Ratio, Resources};

use super::{
    Access, Capacity, Creation, LabelAccess, Lifetimes, Ordering, Origin, Policy, QueueState,
    ShareSpec, Shelter, TreePolicy, TreeSpec,
};
use crate::Rules;

/// A queue's place in one tree. A parent comes before its children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueId(pub(crate) usize);

impl QueueId {
    pub const ROOT: Self = Self(0);

    pub fn index(self) -> usize {
        self.0
    }
}

/// A queue with everything that it inherits filled in.
#[derive(Clone, Debug)]
pub struct Queue {
    pub id: QueueId,
    pub path: Name,
    pub parent: Option<QueueId>,
    pub children: Vec<QueueId>,
    pub is_leaf: bool,
    pub shares: BTreeMap<Partition, ShareSpec>,
    pub state: QueueState,
    pub labels: LabelAccess,
    pub default_label: Option<Partition>,
    pub largest_container: Resources,
    pub ordering: Ordering,
    pub user_weights: BTreeMap<Name, Ratio>,
    pub policy: Policy,
    pub allows_zero_sum: bool,
    pub access: Arc<Access>,
    pub lifetimes: Lifetimes,
    pub shelter: Shelter,
    pub creation: Option<Arc<Creation>>,
    pub origin: Origin,
    /// Its parent had none left of what the template gives.
    pub awaits_capacity: bool,
}

impl Queue {
    pub fn name(&self) -> &str {
        self.path.rsplit('.').next().unwrap_or(&self.path)
    }

    pub fn capacity(&self, partition: &Partition) -> &Capacity {
        let set = self.shares.get(partition).and_then(|share| share.capacity.as_ref());
        match self.parent {
            Some(_) => set.unwrap_or(&Capacity::NONE),
            None => &Capacity::ALL,
        }
    }

    pub fn maximum(&self, partition: &Partition) -> &Capacity {
        let set = self.shares.get(partition).and_then(|share| share.maximum.as_ref());
        set.filter(|_| self.parent.is_some()).unwrap_or(&Capacity::ALL)
    }

    pub fn master_share(&self, partition: &Partition) -> Ratio {
        let set = self.shares.get(partition).and_then(|share| share.master_share);
        set.unwrap_or(self.policy.master_share)
    }

    pub fn user_weight(&self, user: &str) -> Ratio {
        self.user_weights.get(user).copied().unwrap_or(Ratio::ONE)
    }
}

/// A tree that has passed the validator. It never changes; a refresh builds another.
#[derive(Clone, Debug)]
pub struct QueueTree {
    pub(super) queues: Vec<Queue>,
    pub(super) by_path: BTreeMap<Name, QueueId>,
    pub(super) by_name: BTreeMap<String, Vec<QueueId>>,
    pub(super) named_labels: BTreeSet<Partition>,
    pub(super) spec: Arc<TreeSpec>,
    pub(super) rules: Rules,
}

impl QueueTree {
    /// Parents come before their children.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Queue> + DoubleEndedIterator {
        self.queues.iter()
    }

    pub fn policy(&self) -> &TreePolicy {
        &self.spec.policy
    }

    /// Those that it was checked against.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// The labels that any queue has a key for, whether or not the cluster has them.
    pub fn named_labels(&self) -> &BTreeSet<Partition> {
        &self.named_labels
    }

    /// The queue at a full path, or the closest above it.
    pub fn find_or_ancestor(&self, path: &str) -> &Queue {
        let mut paths = std::iter::successors(Some(path), |path| Some(path.rsplit_once('.')?.0));
        &self[paths.find_map(|path| self.by_path.get(path).copied()).unwrap_or(QueueId::ROOT)]
    }

    /// A queue's own shelter, and that which comes of preemption being off.
    pub fn shelter(&self, queue: &Queue) -> Shelter {
        let (policy, own) = (self.policy().preemption.as_ref(), queue.shelter);
        let from_other_queues = policy.is_none() || own.from_other_queues;
        let is_off_within = policy.is_none_or(|policy| policy.within_queues.is_none());
        let from_own_queue = from_other_queues || is_off_within || own.from_own_queue;
        Shelter { from_other_queues, from_own_queue }
    }

    /// Finds a queue by its path, or by its own name if no other queue has that name.
    pub fn find(&self, name: &str) -> Option<&Queue> {
        match (self.by_path.get(name), self.named(name)) {
            (Some(id), _) | (None, [id]) => Some(&self[*id]),
            _ => None,
        }
    }

    /// Every queue whose path ends in this name.
    pub fn named(&self, name: &str) -> &[QueueId] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// The queue itself, then its ancestors up to the root.
    pub fn lineage(&self, queue: QueueId) -> impl Iterator<Item = &Queue> {
        std::iter::successors(Some(&self[queue]), |queue| queue.parent.map(|parent| &self[parent]))
    }
}

impl Index<QueueId> for QueueTree {
    type Output = Queue;

    fn index(&self, id: QueueId) -> &Queue {
        &self.queues[id.0]
    }
}
