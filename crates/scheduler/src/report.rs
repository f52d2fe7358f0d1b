//! Figures for readers. Nothing here changes anything.

use std::collections::BTreeMap;

use creel_model::{ApplicationId, Name, Partition, Ratio, Resources};

use crate::ask::partition_for;
use crate::rules::Load;
use crate::usage::Holding;
use crate::{Ask, Entitlement, NodeKey, Place, Queue, QueueId, Scheduler, Shares, Sharing};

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
        let mut total = PartitionUsage::default();
        self.by_partition.values().for_each(|usage| total.add(usage));
        total
    }
}

/// One queue in one partition.
#[derive(Clone, Debug)]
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
    pub master_limit: Resources,
    pub user_master_limit: Resources,
}

#[derive(Clone, Debug)]
pub struct UserFigures {
    pub limit: Resources,
    pub master_limit: Resources,
}

impl Scheduler {
    pub fn partitions(&self) -> impl Iterator<Item = (&Partition, Sharing)> {
        self.partitions.values().map(|partition| (&partition.name, partition.sharing()))
    }

    pub fn partition_total(&self, name: &Partition) -> Resources {
        self.partitions.get(name).map(|partition| partition.total.clone()).unwrap_or_default()
    }

    /// Of every partition.
    pub fn cluster_total(&self) -> Resources {
        self.partitions.values().map(|partition| &partition.total).sum()
    }

    pub fn used_on(&self, node: NodeKey) -> Resources {
        self.nodes.get(node).map(|node| node.used.clone()).unwrap_or_default()
    }

    pub fn blacklist(&self, id: ApplicationId) -> impl Iterator<Item = &Name> {
        self.applications.get(&id).into_iter().flat_map(|application| &application.blacklist)
    }

    pub fn application_usage(&self, id: ApplicationId) -> Option<ApplicationUsage> {
        let application = self.applications.get(&id)?;
        let mut usage =
            ApplicationUsage { is_admitted: application.is_admitted(), ..Default::default() };
        for (name, held) in &application.used {
            usage.by_partition.entry(name.clone()).or_default().used = held.clone();
        }
        for ask in application.asks.values().filter(|ask| ask.count > 0) {
            let several = |count: u64| Holding { amount: ask.size.times(count), containers: count };
            let here = usage.by_partition.entry(ask.partition.clone()).or_default();
            here.pending.add(&several(ask.count.into()));
            here.reserved.add(&several(ask.reserved.len() as u64));
        }
        if let Some(attempt) = &application.attempt
            && let Some(partition) = self.partitions.get(&attempt.master_partition)
        {
            let here = usage.by_partition.entry(partition.name.clone()).or_default();
            if attempt.is_admitted {
                here.masters = attempt.master_size.clone();
            }
            usage.cluster_share = self.share_of(&here.used.amount, &partition.total);
            let guaranteed = &partition.shares[application.leaf.0].guaranteed;
            usage.queue_share = usage.cluster_share.part_of(Shares::dominant(
                guaranteed,
                &partition.total,
                &self.rules,
            ));
        }
        Some(usage)
    }

    fn share_of(&self, amount: &Resources, whole: &Resources) -> Ratio {
        let counted = self.rules.calculator.counted(amount);
        counted
            .iter()
            .map(|(index, part)| Ratio::new(part, whole.get(index)))
            .max()
            .unwrap_or_default()
    }

    pub fn queue_figures(&self, id: QueueId, name: &Partition) -> Option<QueueFigures> {
        let (partition, queue) = (self.partitions.get(name)?, &self.tree[id]);
        let dominant = |id: QueueId| {
            let Shares { guaranteed, maximum } = &partition.shares[id.0];
            [guaranteed, maximum]
                .map(|shares| Shares::dominant(shares, &partition.total, &self.rules))
        };
        let [absolute_capacity, absolute_maximum] = dominant(id);
        let [parents_capacity, parents_maximum] = dominant(queue.parent.unwrap_or(id));
        let absolute_used = self.share_of(&partition.usage[id.0].used.amount, &partition.total);
        let limits = partition.limits(&self.tree, &self.rules);
        Some(QueueFigures {
            entitlement: partition.entitlements[id.0].clone(),
            absolute_capacity,
            absolute_maximum,
            absolute_used,
            capacity: queue
                .capacity(name)
                .uniform_fraction()
                .unwrap_or(absolute_capacity.part_of(parents_capacity)),
            maximum: queue
                .maximum(name)
                .uniform_fraction()
                .unwrap_or(absolute_maximum.part_of(parents_maximum)),
            used_capacity: absolute_used.part_of(absolute_capacity),
            master_limit: limits.master_limit(queue),
            user_master_limit: limits.user_master_limit(queue, Ratio::ONE),
        })
    }

    pub fn user_figures(&self, leaf: QueueId, name: &Partition, user: &str) -> Option<UserFigures> {
        let (limits, leaf) =
            (self.partitions.get(name)?.limits(&self.tree, &self.rules), &self.tree[leaf]);
        let master_limit = limits.user_master_limit(leaf, leaf.user_weight(user));
        Some(UserFigures { limit: limits.user_limit(leaf, user), master_limit })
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
