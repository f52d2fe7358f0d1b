//! The asks that wait in one partition, in the order in which they are to be served.
//!
//! Asks of one queue, user and shape share a fate, so they wait as a group. A group that cannot be
//! served is parked under its reason, and costs nothing until an event of that kind wakes it.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeBounds;

use creel_model::{ApplicationId, Name, Resources};
use slotmap::SlotMap;

use crate::ask::AskId;
use crate::rules::Load;
use crate::tournament::{Score, Tournament};
use crate::{Queue, QueueId, QueueTree};

slotmap::new_key_type! { pub(crate) struct GroupId; }

/// An application's place in its leaf. The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ApplicationRank {
    pub(crate) priority: Reverse<i32>,
    /// Zero unless the leaf is fair.
    pub(crate) memory_held: u64,
    pub(crate) id: ApplicationId,
}

/// An ask's place in its leaf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn {
    pub(crate) application: ApplicationRank,
    pub(crate) ask: AskId,
}

/// A queue's place among its siblings. The least goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueRank {
    pub(crate) has_its_guarantee: bool,
    pub(crate) priority: Reverse<i32>,
    pub(crate) utilization: Load,
    pub(crate) guarantee: Reverse<Load>,
    /// Decides between queues that are guaranteed nothing.
    pub(crate) used: Load,
}

impl QueueRank {
    /// Scores are in the order of their ranks.
    fn score(self) -> Score {
        let join = |high: u64, low: u64| (u128::from(high) << u64::BITS) | u128::from(low);
        let urgency = u64::from(i32::MAX.abs_diff(self.priority.0));
        let class = (u64::from(self.has_its_guarantee) << u32::BITS) | urgency;
        (join(class, self.utilization.bits()), join(!self.guarantee.0.bits(), self.used.bits()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GroupKey {
    pub(crate) leaf: QueueId,
    pub(crate) user: Name,
    pub(crate) shape: Resources,
    /// What stops the others of its shape may not stop a gang.
    pub(crate) is_gang: bool,
}

/// What a parked group waits for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Wait {
    /// Woken when a node gains room for the shape, or could be reserved for it.
    Room(Resources),
    /// Woken when a release below the queue leaves it room for the shape.
    QueueMaximum(QueueId, Resources),
    /// Woken when a change in the leaf brings the user within the limit.
    UserLimit(QueueId, Name),
    /// Woken by any change below the queue, or in the gang that goes first there.
    Gang(QueueId),
    /// Only new queues can help, and with them comes a new backlog.
    Access,
}

impl Wait {
    fn limiting_queue(&self) -> Option<QueueId> {
        match self {
            Self::QueueMaximum(queue, _) | Self::UserLimit(queue, _) => Some(*queue),
            Self::Room(_) | Self::Gang(_) | Self::Access => None,
        }
    }
}

#[derive(Clone, Debug)]
struct Group {
    key: GroupKey,
    members: BTreeSet<Turn>,
    parked: Option<Wait>,
}

/// The part of one queue that can be served.
#[derive(Clone, Debug)]
struct Ready {
    score: Score,
    /// Among its parent's children.
    position: usize,
    groups: BTreeSet<(Turn, GroupId)>,
    children: Tournament,
    /// In the order of their ids, which decides between equals.
    child_ids: Box<[QueueId]>,
}

impl Ready {
    fn for_each_queue(tree: &QueueTree) -> Vec<Self> {
        let empty = |queue: &Queue| {
            let mut child_ids: Box<[_]> = queue.children.as_slice().into();
            child_ids.sort_unstable();
            let (score, children) =
                (QueueRank::default().score(), Tournament::of_size(child_ids.len()));
            Self { score, position: 0, groups: BTreeSet::new(), children, child_ids }
        };
        let mut all: Vec<_> = tree.iter().map(empty).collect();
        for parent in 0..all.len() {
            for (position, child) in all[parent].child_ids.clone().iter().enumerate() {
                all[child.0].position = position;
            }
        }
        all
    }

    fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.children.least().is_none()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Backlog {
    groups: SlotMap<GroupId, Group>,
    by_key: BTreeMap<GroupKey, GroupId>,
    /// By queue.
    ready: Vec<Ready>,
    /// How many ready groups there are of each shape.
    ready_shapes: BTreeMap<Resources, usize>,
    parked: BTreeMap<Wait, BTreeSet<GroupId>>,
    /// By queue: how many groups are parked under its maximum or user limit.
    limited: Vec<usize>,
    /// Asks that wait alone, because the nodes with room are not the ones that they want.
    misplaced: BTreeMap<Turn, GroupKey>,
}

impl Backlog {
    pub(crate) fn new(tree: &QueueTree) -> Self {
        Self {
            groups: SlotMap::with_key(),
            by_key: BTreeMap::new(),
            ready: Ready::for_each_queue(tree),
            ready_shapes: BTreeMap::new(),
            parked: BTreeMap::new(),
            limited: vec![0; tree.iter().len()],
            misplaced: BTreeMap::new(),
        }
    }

    pub(crate) fn insert(&mut self, tree: &QueueTree, key: GroupKey, turn: Turn) {
        let id = *self.by_key.entry(key).or_insert_with_key(|key| {
            self.groups.insert(Group { key: key.clone(), members: BTreeSet::new(), parked: None })
        });
        self.edit(tree, id, |group| group.members.insert(turn));
    }

    pub(crate) fn remove(&mut self, tree: &QueueTree, key: &GroupKey, turn: Turn) {
        if self.misplaced.remove(&turn).is_none()
            && let Some(id) = self.by_key.get(key)
        {
            self.edit(tree, *id, |group| group.members.remove(&turn));
        }
    }

    /// Gives an ask another turn, and leaves it as parked as it was.
    pub(crate) fn reorder(&mut self, tree: &QueueTree, key: &GroupKey, old: Turn, new: Turn) {
        if let Some(key) = self.misplaced.remove(&old) {
            self.misplaced.insert(new, key);
        } else if let Some(id) = self.by_key.get(key) {
            self.edit(tree, *id, |group| group.members.remove(&old) && group.members.insert(new));
        }
    }

    /// The first ask of the first group of the first leaf.
    pub(crate) fn next(&self) -> Option<(GroupId, Turn)> {
        let mut queue = &self.ready[QueueId::ROOT.0];
        while let Some(position) = queue.children.least() {
            queue = &self.ready[queue.child_ids[position].0];
        }
        queue.groups.first().map(|(turn, group)| (*group, *turn))
    }

    /// One group that is parked for room speaks for all of its shape. So on a full cluster the
    /// others stay ready, and are neither parked nor woken each time that a container ends.
    pub(crate) fn may_be_served(&self) -> bool {
        self.ready_shapes.keys().any(|shape| !self.parked.contains_key(&Wait::Room(shape.clone())))
    }

    pub(crate) fn park(&mut self, tree: &QueueTree, id: GroupId, wait: Wait) {
        self.edit(tree, id, |group| group.parked = Some(wait.clone()));
        self.count_limited(&wait, |count| count + 1);
        self.parked.entry(wait).or_default().insert(id);
    }

    pub(crate) fn park_alone(&mut self, tree: &QueueTree, id: GroupId, turn: Turn) {
        let key = self.groups[id].key.clone();
        self.edit(tree, id, |group| group.members.remove(&turn));
        self.misplaced.insert(turn, key);
    }

    pub(crate) fn waits(&self, range: impl RangeBounds<Wait>) -> impl Iterator<Item = &Wait> {
        self.parked.range(range).map(|(wait, _)| wait)
    }

    pub(crate) fn misplaced(&self) -> impl Iterator<Item = Turn> {
        self.misplaced.keys().copied()
    }

    pub(crate) fn has_sleepers(&self) -> bool {
        !self.parked.is_empty() || !self.misplaced.is_empty()
    }

    /// Spares most grants and releases a search for whom to wake.
    pub(crate) fn is_limited_by(&self, queue: QueueId) -> bool {
        self.limited[queue.0] > 0
    }

    pub(crate) fn wake(&mut self, tree: &QueueTree, wait: &Wait) {
        for id in self.parked.remove(wait).unwrap_or_default() {
            self.count_limited(wait, |count| count - 1);
            self.edit(tree, id, |group| group.parked = None);
        }
    }

    fn count_limited(&mut self, wait: &Wait, change: impl FnOnce(usize) -> usize) {
        if let Some(queue) = wait.limiting_queue() {
            self.limited[queue.0] = change(self.limited[queue.0]);
        }
    }

    pub(crate) fn wake_alone(&mut self, tree: &QueueTree, turn: Turn) {
        if let Some(key) = self.misplaced.remove(&turn) {
            self.insert(tree, key, turn);
        }
    }

    pub(crate) fn wake_all(&mut self, tree: &QueueTree) {
        while let Some(wait) = self.parked.keys().next().cloned() {
            self.wake(tree, &wait);
        }
        for (turn, key) in std::mem::take(&mut self.misplaced) {
            self.insert(tree, key, turn);
        }
    }

    pub(crate) fn set_rank(&mut self, queue: &Queue, rank: QueueRank) {
        self.ready[queue.id.0].score = rank.score();
        self.relist(queue);
    }

    /// Changes a group, and brings every index into line with the change.
    fn edit<T>(&mut self, tree: &QueueTree, id: GroupId, change: impl FnOnce(&mut Group) -> T) {
        let head_if_ready =
            |group: &Group| group.members.first().copied().filter(|_| group.parked.is_none());
        let group = &mut self.groups[id];
        let before = head_if_ready(group);
        change(group);
        let after = head_if_ready(group);
        let leaf = group.key.leaf;
        if before != after {
            let ready = &mut self.ready[leaf.0].groups;
            if let Some(turn) = before {
                ready.remove(&(turn, id));
            }
            ready.extend(after.map(|turn| (turn, id)));
        }
        if before.is_some() != after.is_some() {
            count_shape(&mut self.ready_shapes, &group.key.shape, after.is_some());
            tree.lineage(leaf).for_each(|queue| self.relist(queue));
        }
        if self.groups[id].members.is_empty() {
            self.discard(id);
        }
    }

    /// A queue is listed in its parent exactly while something below it is ready.
    fn relist(&mut self, queue: &Queue) {
        let Some(parent) = queue.parent else { return };
        let own = &self.ready[queue.id.0];
        let (position, entry) = (own.position, (!own.is_empty()).then_some(own.score));
        self.ready[parent.0].children.set(position, entry);
    }

    fn discard(&mut self, id: GroupId) {
        let Some(group) = self.groups.remove(id) else { return };
        self.by_key.remove(&group.key);
        let Some(wait) = group.parked else { return };
        self.count_limited(&wait, |count| count - 1);
        if let Entry::Occupied(mut sleepers) = self.parked.entry(wait) {
            sleepers.get_mut().remove(&id);
            if sleepers.get().is_empty() {
                sleepers.remove();
            }
        }
    }

    /// Every ask in it, for the audit.
    pub(crate) fn turns(&self) -> BTreeSet<Turn> {
        self.groups
            .values()
            .flat_map(|group| group.members.iter().copied())
            .chain(self.misplaced())
            .collect()
    }
}

fn count_shape(counts: &mut BTreeMap<Resources, usize>, shape: &Resources, is_added: bool) {
    let count = counts.entry(shape.clone()).or_default();
    if is_added {
        *count += 1;
    } else if *count > 1 {
        *count -= 1;
    } else {
        counts.remove(shape);
    }
}
