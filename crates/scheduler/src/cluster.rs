//! Nodes and partitions coming, going and changing.

use std::collections::BTreeMap;
use std::sync::Arc;

use creel_model::{ContainerId, Name, Partition, Resources};

use crate::backlog::{Turn, Wait};
use crate::partition::{Lane, PartitionState};
use crate::reservation::Reservation;
use crate::room::{RackSlot, Slot};
use crate::usage::{Change, Holding};
use crate::{HoldId, QueueTree, Scheduler, Sharing, admission};

slotmap::new_key_type! {
    /// Issued by the caller, which also knows nodes that the scheduler does not use.
    pub struct NodeKey;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeSpec {
    pub host: Name,
    pub rack: Name,
    /// Must be one of the scheduler's partitions.
    pub partition: Partition,
    pub capacity: Resources,
    /// It keeps what it holds, and no ask can hope for it.
    pub is_draining: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) spec: NodeSpec,
    pub(crate) used: Resources,
    /// The part of `used` that masters hold, and that no waiting will free.
    pub(crate) masters: Resources,
    pub(crate) takes_grants: bool,
    pub(crate) reservation: Option<Reservation>,
    pub(crate) holds: BTreeMap<HoldId, Resources>,
    /// Their sum.
    pub(crate) held: Resources,
    pub(crate) slot: Slot,
    rack_slot: RackSlot,
}

impl Node {
    pub(crate) fn vacant(&self) -> Resources {
        if self.takes_grants { self.spec.capacity.minus(&self.used) } else { Resources::zero() }
    }

    /// What is vacant, less what gangs and plans hold.
    pub(crate) fn free(&self) -> Resources {
        if self.holds.is_empty() { self.vacant() } else { self.vacant().minus(&self.held) }
    }

    /// What it holds beyond its size, having been made smaller.
    pub(crate) fn overdrawn(&self) -> Resources {
        self.used.minus(&self.spec.capacity)
    }

    /// What is free, less what a reservation holds back.
    pub(crate) fn room(&self) -> Resources {
        match &self.reservation {
            Some(reservation) => self.free().minus(&reservation.shape),
            None => self.free(),
        }
    }
}

impl Scheduler {
    /// The node counts towards every share at once, but takes no grants until it is opened.
    pub fn add_node(&mut self, key: NodeKey, spec: NodeSpec) {
        let partition = self.partition_mut(&spec.partition);
        partition.division.total = partition.division.total.plus(&spec.capacity);
        partition.is_stale = true;
        if !spec.is_draining {
            *partition.node_sizes.entry(spec.capacity.clone()).or_default() += 1;
            partition.hosts.entry(spec.host.clone()).or_default().insert(key);
        }
        let slot = partition.room.insert(key, &spec.capacity);
        let rack_slot = partition.racks.insert(&spec.rack, key, &spec.capacity);
        let (used, masters) = (Resources::zero(), Resources::zero());
        self.nodes.insert(
            key,
            Node {
                spec,
                used,
                masters,
                takes_grants: false,
                reservation: None,
                holds: BTreeMap::new(),
                held: Resources::zero(),
                slot,
                rack_slot,
            },
        );
    }

    /// Its containers must have been released.
    pub fn remove_node(&mut self, key: NodeKey) {
        self.cancel_reservation(key);
        self.drop_holds_on(key);
        let Some(node) = self.nodes.remove(key) else { return };
        let (overdrawn, Node { spec, slot, rack_slot, .. }) = (node.overdrawn(), node);
        let partition = self.partition_mut(&spec.partition);
        partition.overdrawn = partition.overdrawn.minus(&overdrawn);
        partition.division.total = partition.division.total.minus(&spec.capacity);
        partition.is_stale = true;
        partition.room.remove(slot);
        partition.racks.remove(rack_slot);
        if spec.is_draining {
            return;
        }
        if let Some(count) = partition.node_sizes.get_mut(&spec.capacity) {
            *count -= 1;
        }
        partition.node_sizes.retain(|_, count| *count > 0);
        if partition
            .hosts
            .get_mut(&spec.host)
            .is_some_and(|nodes| nodes.remove(&key) && nodes.is_empty())
        {
            partition.hosts.remove(&spec.host);
        }
    }

    /// Gives a node another size, rack or label. `containers` are all that it holds; they stay,
    /// and are booked to its new partition.
    pub fn change_node(
        &mut self,
        key: NodeKey,
        spec: NodeSpec,
        containers: impl Iterator<Item = ContainerId>,
    ) {
        let Some(old) = self.nodes.get(key).filter(|old| old.spec != spec).cloned() else { return };
        if old.spec.partition != spec.partition {
            for id in containers {
                let Some(size) = self.container(id).map(|container| Holding::one(&container.size))
                else {
                    continue;
                };
                self.charge(id.application(), &old.spec.partition, Change::Remove, &size);
                self.charge(id.application(), &spec.partition, Change::Add, &size);
            }
        }
        self.remove_node(key);
        self.add_node(key, spec);
        let node = &mut self.nodes[key];
        (node.used, node.masters) = (old.used, old.masters);
        let (overdrawn, name) = (node.overdrawn(), node.spec.partition.clone());
        Change::Add.apply(&mut self.partition_mut(&name).overdrawn, &overdrawn);
        self.set_takes_grants(key, old.takes_grants);
    }

    pub fn set_takes_grants(&mut self, key: NodeKey, takes_grants: bool) {
        let Some(node) = self.nodes.get_mut(key) else { return };
        node.takes_grants = takes_grants;
        if takes_grants {
            self.offer_room(key);
        } else {
            self.cancel_reservation(key);
            self.drop_holds_on(key);
            self.publish_room(key);
        }
    }

    pub fn node(&self, key: NodeKey) -> Option<&NodeSpec> {
        self.nodes.get(key).map(|node| &node.spec)
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Replaces the labelled partitions. One that is left out must have no nodes.
    pub fn set_labels(&mut self, labels: &BTreeMap<Partition, Sharing>) {
        if self.labels != *labels {
            self.labels = labels.clone();
            self.set_tree(Arc::clone(&self.tree));
        }
    }

    /// Replaces the queues. Every application's leaf must be a leaf of the new tree too.
    /// Everything that is kept by queue is rebuilt from the applications.
    pub fn set_tree(&mut self, tree: Arc<QueueTree>) {
        self.rules = tree.rules().clone();
        let old_tree = std::mem::replace(&mut self.tree, tree);
        let named = self.tree.named_labels().iter().cloned().chain([Partition::DEFAULT]);
        let mut labels: BTreeMap<_, _> = named.map(|name| (name, Sharing::Exclusive)).collect();
        labels.extend(self.labels.clone());
        self.partitions.retain(|name, _| labels.contains_key(name));
        for (name, partition) in &mut self.partitions {
            partition.reset(labels[name], &self.tree, &self.rules);
        }
        for (name, sharing) in &labels {
            let create = || PartitionState::new(name.clone(), *sharing, &self.tree, &self.rules);
            self.partitions.entry(name.clone()).or_insert_with(create);
        }
        self.admission = admission::Admission::new(&self.tree);
        let ids: Vec<_> = self.applications.keys().copied().collect();
        for id in &ids {
            let Some(application) = self.applications.get_mut(id) else { continue };
            let leaf = self.tree.find(&old_tree[application.leaf].path);
            application.leaf = leaf.expect("a queue with applications is never removed").id;
        }
        for id in ids {
            self.book(id, Change::Add);
        }
    }

    pub(crate) fn partition_mut(&mut self, name: &Partition) -> &mut PartitionState {
        self.partitions.get_mut(name).expect("a node's partition exists")
    }

    /// Tells the indexes what a node has free now.
    pub(crate) fn publish_room(&mut self, key: NodeKey) {
        let node = &self.nodes[key];
        let Some(partition) = self.partitions.get_mut(&node.spec.partition) else { return };
        let room = node.room();
        partition.racks.set(node.rack_slot, room.clone());
        partition.room.set(node.slot, room);
    }

    /// A node has gained room: wakes the asks that could use it.
    pub(crate) fn offer_room(&mut self, key: NodeKey) {
        self.publish_room(key);
        self.gangs.may_fit = true;
        let name = self.nodes[key].spec.partition.clone();
        self.partition_mut(&name).last_freed = Some(key);
        for lane in [Lane::Own, Lane::Borrowing] {
            let (waits, turns) = self.sleepers_for(key, lane);
            let Some(backlog) =
                self.partitions.get_mut(&name).and_then(|state| state.backlog_mut(lane))
            else {
                continue;
            };
            for wait in &waits {
                backlog.wake(&self.tree, wait);
            }
            for turn in turns {
                backlog.wake_alone(&self.tree, turn);
            }
        }
    }

    fn sleepers_for(&self, key: NodeKey, lane: Lane) -> (Vec<Wait>, Vec<Turn>) {
        let node = &self.nodes[key];
        let partition = &self.partitions[&node.spec.partition];
        let Some(backlog) = partition.backlog(lane).filter(|backlog| backlog.has_sleepers()) else {
            return Default::default();
        };
        let room = node.room();
        let may_reserve = lane == Lane::Own && partition.has_reservations_to_spare();
        let is_of_use = |shape: &Resources| {
            shape.fits_in(&room) || (may_reserve && self.is_worth_reserving(node, shape))
        };
        let shapes =
            backlog.waits(Wait::Room(Resources::zero())..=Wait::Room(node.spec.capacity.clone()));
        let waits = shapes.filter(|wait| matches!(wait, Wait::Room(shape) if is_of_use(shape)));
        let turns = backlog.misplaced().filter(|turn| {
            let application = &self.applications[&turn.application.id];
            let ask = &application.asks[&turn.ask];
            !ask.is_gang && is_of_use(&ask.shape) && ask.accepts(&node.spec, &application.blacklist)
        });
        (waits.cloned().collect(), turns.collect())
    }
}
