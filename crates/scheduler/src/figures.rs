//! The queues' shares and limits, for readers. The copy is cheap, and the sums are theirs to do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use creel_model::{Partition, Ratio, Resources};

use crate::admission::max_applications;
use crate::entitlement::Division;
use crate::limits::Limits;
use crate::usage::QueueUsage;
use crate::{Entitlement, Queue, QueueId, QueueTree, Scheduler};

#[derive(Clone, Debug)]
pub struct Figures {
    pub tree: Arc<QueueTree>,
    labels: BTreeSet<Partition>,
    partitions: BTreeMap<Partition, (Division, Vec<QueueUsage>)>,
}

/// One queue in one partition.
#[derive(Clone, Debug, Default)]
pub struct QueueFigures {
    pub entitlement: Entitlement,
    /// Fractions of the partition.
    pub absolute_capacity: Ratio,
    pub absolute_maximum: Ratio,
    pub absolute_used: Ratio,
    /// Fractions of the parent's.
    pub capacity: Ratio,
    pub maximum: Ratio,
    /// A fraction of its own guarantee.
    pub used_capacity: Ratio,
    /// These two are zero for a parent.
    pub master_limit: Resources,
    pub user_master_limit: Resources,
}

#[derive(Clone, Debug, Default)]
pub struct UserFigures {
    pub limit: Resources,
    pub master_limit: Resources,
}

impl Scheduler {
    pub fn figures(&self) -> Figures {
        let copies = self.partitions.iter().map(|(name, partition)| {
            (name.clone(), (partition.division.clone(), partition.usage.clone()))
        });
        Figures {
            tree: Arc::clone(&self.tree),
            labels: self.labels.keys().cloned().collect(),
            partitions: copies.collect(),
        }
    }
}

impl Figures {
    fn limits<'a>(&'a self, partition: &'a Partition) -> Option<(&'a Division, Limits<'a>)> {
        let (division, usage) = self.partitions.get(partition)?;
        let (tree, Division { total, entitlements, .. }) = (&*self.tree, division);
        Some((
            division,
            Limits { rules: tree.rules(), tree, partition, total, entitlements, usage },
        ))
    }

    /// Those that a queue has keys for, can access, or borrows on. The default one is first.
    pub fn partitions_of<'a>(&'a self, queue: &'a Queue) -> impl Iterator<Item = &'a Partition> {
        let concerned = self.partitions.iter().filter(|(name, (_, usage))| {
            queue.parent.is_none()
                || name.is_default()
                || queue.shares.contains_key(name)
                || (self.labels.contains(name) && queue.labels.admits(name))
                || usage[queue.id.0].used.containers > 0
        });
        concerned.map(|(name, _)| name)
    }

    pub fn queue(&self, id: QueueId, name: &Partition) -> QueueFigures {
        let Some((division, limits)) = self.limits(name) else { return QueueFigures::default() };
        let (queue, rules) = (&self.tree[id], self.tree.rules());
        let parent = queue.parent.unwrap_or(id);
        let absolute_capacity = division.guaranteed_share(id, rules);
        let is_unknown = limits.total.is_zero()
            && self.tree.policy().is_strict
            && queue.capacity(name).is_absolute();
        let absolute_maximum =
            if is_unknown { Ratio::ZERO } else { division.maximum_share(id, rules) };
        let absolute_used = rules.calculator.share(&limits.usage[id.0].used.amount, limits.total);
        let capacity = if limits.total.is_zero() && queue.capacity(name).is_absolute() {
            let written = |queue: &Queue| queue.capacity(name).amounts();
            rules.calculator.share(&written(queue), &written(&self.tree[parent]))
        } else {
            absolute_capacity.part_of(division.guaranteed_share(parent, rules))
        };
        let maximum = absolute_maximum.part_of(division.maximum_share(parent, rules));
        let mut figures = QueueFigures {
            entitlement: division.entitlements[id.0].clone(),
            absolute_capacity,
            absolute_maximum,
            absolute_used,
            capacity: queue.capacity(name).uniform_fraction().unwrap_or(capacity),
            maximum: match queue.maximum(name).uniform_fraction() {
                Some(Ratio::ZERO) => Ratio::ONE,
                None if limits.total.is_zero() => Ratio::ONE,
                written => written.unwrap_or(maximum),
            },
            used_capacity: absolute_used.part_of(absolute_capacity),
            ..Default::default()
        };
        if queue.is_leaf {
            figures.master_limit = limits.master_limit(queue);
            figures.user_master_limit = if limits.usage[id.0].users.is_empty() {
                figures.master_limit.clone()
            } else {
                limits.user_master_limit(queue, Ratio::ONE)
            };
        }
        figures
    }

    pub fn user(&self, leaf: &Queue, partition: &Partition, user: &str) -> UserFigures {
        let of_user = |(_, limits): (_, Limits<'_>)| UserFigures {
            limit: limits.user_limit(leaf, user),
            master_limit: limits.user_master_limit(leaf, leaf.user_weight(user)),
        };
        self.limits(partition).map(of_user).unwrap_or_default()
    }

    /// In all, and from one user.
    pub fn max_applications(&self, leaf: &Queue) -> (u64, u64) {
        max_applications(&self.tree, leaf, self.partitions.values().map(|(division, _)| division))
    }
}
