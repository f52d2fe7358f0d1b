//! Figures for readers. Nothing here changes anything.

use std::collections::BTreeMap;

use creel_model::{ApplicationId, Name, Partition, Ratio, Resources};

use crate::ask::partition_for;
use crate::rules::Load;
use crate::usage::Holding;
use crate::{Ask, NodeKey, Place, Queue, QueueId, Scheduler};

/// What an application or a queue has and wants in one partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PartitionUsage {
    pub used: Holding,
    pub pending: Holding,
    pub reserved: Holding,
    pub masters: Resources,
}

impl PartitionUsage {
    pub fn add(&mut self, other: &Self) {
        self.used.add(&other.used);
        self.pending.add(&other.pending);
        self.reserved.add(&other.reserved);
        self.masters = self.masters.plus(&other.masters);
    }
}

impl<'a> std::iter::Sum<&'a Self> for PartitionUsage {
    fn sum<I: Iterator<Item = &'a Self>>(usages: I) -> Self {
        let mut total = Self::default();
        usages.for_each(|usage| total.add(usage));
        total
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApplicationUsage {
    pub by_partition: BTreeMap<Partition, PartitionUsage>,
    /// Of the queue's guarantee and of the whole, in its master's partition.
    pub queue_share: Ratio,
    pub cluster_share: Ratio,
    pub is_admitted: bool,
}

impl ApplicationUsage {
    pub fn total(&self) -> PartitionUsage {
        self.by_partition.values().sum()
    }
}

impl Scheduler {
    pub fn partition_total(&self, name: &Partition) -> Resources {
        self.partitions
            .get(name)
            .map(|partition| partition.division.total.clone())
            .unwrap_or_default()
    }

    /// Of every partition.
    pub fn cluster_total(&self) -> Resources {
        self.partitions.values().map(|partition| &partition.division.total).sum()
    }

    pub fn used_on(&self, node: NodeKey) -> Resources {
        self.nodes.get(node).map(|node| node.used.clone()).unwrap_or_default()
    }

    pub fn blacklist(&self, id: ApplicationId) -> impl Iterator<Item = &Name> {
        self.applications.get(&id).into_iter().flat_map(|application| &application.blacklist)
    }

    /// Adds what an application has and wants to some totals. Says whether it is admitted.
    pub fn add_usage(
        &self,
        id: ApplicationId,
        totals: &mut BTreeMap<Partition, PartitionUsage>,
    ) -> Option<bool> {
        let application = self.applications.get(&id)?;
        for (name, held) in application.used.iter() {
            totals.entry(name.clone()).or_default().used.add(held);
        }
        for ask in application.asks.values().filter(|ask| ask.count > 0) {
            let several = |count: u64| Holding { amount: ask.size.times(count), containers: count };
            let here = totals.entry(ask.partition.clone()).or_default();
            here.pending.add(&several(ask.count.into()));
            let held: u64 = ask.holds.iter().map(|id| u64::from(self.holds[id].members())).sum();
            here.reserved.add(&several(ask.reserved.len() as u64 + held));
        }
        if let Some(attempt) = &application.attempt {
            let here = totals.entry(attempt.master_partition.clone()).or_default();
            if attempt.is_admitted {
                here.masters = here.masters.plus(&attempt.master_size);
            }
        }
        Some(application.is_admitted())
    }

    pub fn application_usage(&self, id: ApplicationId) -> Option<ApplicationUsage> {
        let (application, mut usage) = (self.applications.get(&id)?, ApplicationUsage::default());
        usage.is_admitted = self.add_usage(id, &mut usage.by_partition)?;
        if let Some(attempt) = &application.attempt
            && let Some(partition) = self.partitions.get(&attempt.master_partition)
            && let Some(held) = application.used.get(&partition.name)
        {
            let division = &partition.division;
            usage.cluster_share = self.rules.calculator.share(&held.amount, &division.total);
            usage.queue_share = usage
                .cluster_share
                .part_of(division.guaranteed_share(application.leaf, &self.rules));
        }
        Some(usage)
    }

    /// What an application could still be given, summed over the partitions that it is in or asks for.
    pub fn headroom(&self, id: ApplicationId) -> Resources {
        let Some(application) = self.applications.get(&id) else { return Resources::zero() };
        let leaf = &self.tree[application.leaf];
        let is_concerned = |name: &Partition| {
            application.attempt.as_ref().is_some_and(|attempt| attempt.master_partition == *name)
                || application.used.contains_key(name)
                || application.asks.values().any(|ask| ask.partition == *name)
        };
        let mut headroom = Resources::zero();
        for partition in self.partitions.values().filter(|partition| is_concerned(&partition.name))
        {
            let limits = partition.limits(&self.tree, &self.rules);
            let for_user = limits
                .user_limit(leaf, &application.user)
                .minus(&limits.used_by(leaf.id, &application.user));
            let shunned =
                application.blacklist.iter().filter_map(|host| partition.hosts.get(host)).flatten();
            let free = limits.below_maximum(QueueId::ROOT);
            let free = shunned.fold(free, |free, node| free.minus(&self.nodes[*node].free()));
            headroom =
                headroom.plus(&limits.queue_headroom(leaf.id).at_most(&for_user).at_most(&free));
        }
        headroom
    }

    /// How many hosts an ask could choose from on an empty cluster. A strict ask has no choice.
    pub fn hosts_that_could_hold(&self, leaf: &Queue, lines: &[Ask]) -> usize {
        let Some(ask) = lines.iter().find(|line| line.place == Place::Anywhere && line.is_relaxed)
        else {
            return 0;
        };
        let shape =
            self.rules.calculator.counted(&self.rules.round(&ask.size, &leaf.largest_container));
        let is_large_enough = |node: &NodeKey| shape.fits_in(&self.nodes[*node].spec.capacity);
        let partition = self.partitions.get(&partition_for(leaf, ask.partition.as_ref()));
        partition.map_or(0, |partition| {
            partition.hosts.values().filter(|nodes| nodes.iter().any(is_large_enough)).count()
        })
    }

    /// The node of the partition that comes closest to holding `size` when empty.
    pub fn closest_node_size(&self, name: &Partition, size: &Resources) -> Option<&Resources> {
        let shape = self.rules.calculator.counted(size);
        let sizes = self.partitions.get(name)?.node_sizes.keys();
        sizes.min_by_key(|capacity| Load::of(&shape.minus(capacity), &shape))
    }
}
