//! One partition: its size, what each queue may have and has of it, and who waits for it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use creel_model::{Name, Partition, Resources};

use crate::backlog::{Backlog, QueueRank, Wait};
use crate::entitlement::Division;
use crate::limits::Limits;
use crate::precedence::{Precedence, Scope};
use crate::room::{Racks, RoomIndex};
use crate::rules::Load;
use crate::usage::{Change, Holding, QueueUsage};
use crate::{Entitlement, NodeKey, Ordering, Queue, QueueId, QueueTree, Rules, Shares, Sharing};

/// On what footing an ask waits in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    Own,
    /// It named no label, and takes what a shared partition's own asks leave.
    Borrowing,
}

#[derive(Clone, Debug)]
pub(crate) struct PartitionState {
    pub(crate) name: Partition,
    pub(crate) division: Division,
    /// What nodes hold beyond their sizes, which hides room on others from the totals.
    pub(crate) overdrawn: Resources,
    /// How many nodes there are of each capacity. This and `hosts` leave out nodes that drain.
    pub(crate) node_sizes: BTreeMap<Resources, u64>,
    pub(crate) hosts: BTreeMap<Name, BTreeSet<NodeKey>>,
    pub(crate) racks: Racks,
    pub(crate) room: RoomIndex,
    pub(crate) reserved_nodes: BTreeSet<NodeKey>,
    /// How many of those reservations have not been slow to fill.
    pub(crate) prompt_reservations: u64,
    pub(crate) last_freed: Option<NodeKey>,
    /// By queue.
    pub(crate) usage: Vec<QueueUsage>,
    /// The total has changed since the entitlements were worked out.
    pub(crate) is_stale: bool,
    pub(crate) precedence: BTreeMap<Scope, Precedence>,
    pub(crate) own: Backlog,
    /// Present if the partition is shared.
    pub(crate) borrowers: Option<Backlog>,
}

impl PartitionState {
    pub(crate) fn new(name: Partition, sharing: Sharing, tree: &QueueTree, rules: &Rules) -> Self {
        let mut partition = Self {
            name,
            division: Division::default(),
            overdrawn: Resources::zero(),
            node_sizes: BTreeMap::new(),
            hosts: BTreeMap::new(),
            racks: Racks::default(),
            room: RoomIndex::default(),
            reserved_nodes: BTreeSet::new(),
            prompt_reservations: 0,
            last_freed: None,
            usage: Vec::new(),
            is_stale: false,
            precedence: BTreeMap::new(),
            own: Backlog::new(tree),
            borrowers: None,
        };
        partition.reset(sharing, tree, rules);
        partition
    }

    pub(crate) fn sharing(&self) -> Sharing {
        if self.borrowers.is_some() { Sharing::Shared } else { Sharing::Exclusive }
    }

    /// Keeps the nodes, and forgets everything that is kept by queue.
    pub(crate) fn reset(&mut self, sharing: Sharing, tree: &QueueTree, rules: &Rules) {
        self.usage = vec![QueueUsage::default(); tree.iter().len()];
        self.precedence.clear();
        self.own = Backlog::new(tree);
        self.borrowers = (sharing == Sharing::Shared).then(|| Backlog::new(tree));
        self.division.shares = Arc::default();
        self.recompute(tree, rules);
    }

    pub(crate) fn recompute(&mut self, tree: &QueueTree, rules: &Rules) {
        let depends_on_size = |queue: &Queue| {
            queue.capacity(&self.name).is_absolute() || queue.maximum(&self.name).is_absolute()
        };
        let Division { total, shares, entitlements } = &mut self.division;
        if shares.is_empty() || tree.iter().any(depends_on_size) {
            *shares = Shares::of_all(tree, &self.name, total, rules).into();
        }
        *entitlements =
            shares.iter().map(|shares| Entitlement::new(shares, total, rules)).collect();
        self.is_stale = false;
        for queue in tree.iter() {
            self.rerank(tree, rules, queue);
        }
        for backlog in self.backlogs_mut() {
            backlog.wake_all(tree);
        }
    }

    pub(crate) fn limits<'a>(&'a self, tree: &'a QueueTree, rules: &'a Rules) -> Limits<'a> {
        let Self { name: partition, division: Division { total, entitlements, .. }, usage, .. } =
            self;
        Limits { rules, tree, partition, total, entitlements, usage }
    }

    pub(crate) fn node_count(&self) -> u64 {
        self.node_sizes.values().sum()
    }

    pub(crate) fn backlog(&self, lane: Lane) -> Option<&Backlog> {
        match lane {
            Lane::Own => Some(&self.own),
            Lane::Borrowing => self.borrowers.as_ref(),
        }
    }

    pub(crate) fn backlog_mut(&mut self, lane: Lane) -> Option<&mut Backlog> {
        match lane {
            Lane::Own => Some(&mut self.own),
            Lane::Borrowing => self.borrowers.as_mut(),
        }
    }

    pub(crate) fn backlogs_mut(&mut self) -> impl Iterator<Item = &mut Backlog> {
        std::iter::once(&mut self.own).chain(&mut self.borrowers)
    }

    /// Books containers to a user, a leaf and its ancestors, and wakes whom that helps.
    pub(crate) fn charge(
        &mut self,
        tree: &QueueTree,
        rules: &Rules,
        leaf: QueueId,
        user: &Name,
        change: Change,
        by: &Holding,
    ) {
        self.usage[leaf.0].charge_user(user, change, &by.amount);
        for queue in tree.lineage(leaf) {
            self.usage[queue.id.0].used.change(change, by);
            self.rerank(tree, rules, queue);
            if change == Change::Remove {
                self.wake_below_maximum(tree, rules, queue.id);
            }
        }
        self.wake_users(tree, rules, leaf);
    }

    pub(crate) fn rank(&self, tree: &QueueTree, rules: &Rules, queue: &Queue) -> QueueRank {
        let used = rules.calculator.load(&self.usage[queue.id.0].used.amount, &self.division.total);
        let guarantee = self.division.entitlements[queue.id.0].guaranteed_load;
        let utilization = used.relative_to(guarantee);
        let by_priority = queue
            .parent
            .is_some_and(|parent| tree[parent].ordering == Ordering::PriorityUtilization);
        QueueRank {
            has_its_guarantee: utilization >= Load::FULL,
            priority: Reverse(if by_priority { queue.policy.priority } else { 0 }),
            utilization,
            guarantee: Reverse(guarantee),
            used,
        }
    }

    fn rerank(&mut self, tree: &QueueTree, rules: &Rules, queue: &Queue) {
        if queue.parent.is_some() {
            let rank = self.rank(tree, rules, queue);
            self.backlogs_mut().for_each(|backlog| backlog.set_rank(queue, rank));
        }
    }

    fn wake_below_maximum(&mut self, tree: &QueueTree, rules: &Rules, queue: QueueId) {
        if !self.backlogs_mut().any(|backlog| backlog.is_limited_by(queue)) {
            return;
        }
        let room = self.limits(tree, rules).below_maximum(queue);
        let candidates =
            Wait::QueueMaximum(queue, Resources::zero())..=Wait::QueueMaximum(queue, room.clone());
        for backlog in self.backlogs_mut() {
            let fits =
                |wait: &&Wait| matches!(wait, Wait::QueueMaximum(_, shape) if shape.fits_in(&room));
            let woken: Vec<Wait> =
                backlog.waits(candidates.clone()).filter(fits).cloned().collect();
            for wait in &woken {
                backlog.wake(tree, wait);
            }
        }
    }

    /// The user limit moves with every grant, release and change of active users in the leaf.
    pub(crate) fn wake_users(&mut self, tree: &QueueTree, rules: &Rules, leaf: QueueId) {
        if !self.precedence.is_empty() {
            tree.lineage(leaf).for_each(|queue| self.own.wake(tree, &Wait::Gang(queue.id)));
        }
        if !self.own.is_limited_by(leaf) {
            return;
        }
        let limits = self.limits(tree, rules);
        let mut base_limit = None;
        let mut woken = Vec::new();
        for wait in self.own.waits(Wait::UserLimit(leaf, Name::default())..) {
            let Wait::UserLimit(queue, user) = wait else { break };
            if *queue != leaf {
                break;
            }
            let base_limit = base_limit.get_or_insert_with(|| limits.base_user_limit(&tree[leaf]));
            if limits.is_within(
                &limits.used_by(leaf, user),
                &limits.weighted(base_limit, &tree[leaf], user),
            ) {
                woken.push(wait.clone());
            }
        }
        for wait in &woken {
            self.own.wake(tree, wait);
        }
    }
}
