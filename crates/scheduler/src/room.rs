//! Finds a node with room in logarithmic time.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use creel_model::{Name, ResourceIndex, Resources};

use crate::NodeKey;

/// Nodes are pooled by the custom resources that they have. Pools with fewer come first, so work
/// that needs no GPU goes to a GPU node last.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct PoolKey(usize, Vec<ResourceIndex>);

#[derive(Clone, Copy, Debug)]
enum Order {
    Roomiest,
    FewestDevices,
}

/// A node's position in the index.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pool: usize,
    leaf: usize,
}

/// The free room of one partition's nodes.
#[derive(Clone, Debug, Default)]
pub(crate) struct RoomIndex {
    pools: Vec<Pool>,
    order: BTreeMap<PoolKey, usize>,
}

impl RoomIndex {
    pub(crate) fn insert(&mut self, node: NodeKey, capacity: &Resources) -> Slot {
        let custom: Vec<_> =
            capacity.iter().map(|(index, _)| index).filter(|index| index.is_custom()).collect();
        let device = custom.first().copied();
        let pool = *self.order.entry(PoolKey(custom.len(), custom)).or_insert_with(|| {
            self.pools.push(Pool { device, ..Pool::default() });
            self.pools.len() - 1
        });
        Slot { pool, leaf: self.pools[pool].insert(node) }
    }

    pub(crate) fn remove(&mut self, slot: Slot) {
        self.set(slot, Resources::zero());
        let pool = &mut self.pools[slot.pool];
        pool.nodes[slot.leaf] = None;
        pool.vacant.push(slot.leaf);
    }

    pub(crate) fn set(&mut self, slot: Slot, room: Resources) {
        self.pools[slot.pool].set(slot.leaf, room);
    }

    pub(crate) fn get(&self, slot: Slot) -> &Resources {
        let pool = &self.pools[slot.pool];
        &pool.most[pool.nodes.len() + slot.leaf]
    }

    /// Offers nodes with room for `shape`, which is not zero, until `visit` breaks. The roomiest
    /// come early, which spreads a job over nodes as Hadoop's heartbeats do.
    pub(crate) fn search<T>(
        &self,
        shape: &Resources,
        visit: impl FnMut(NodeKey) -> ControlFlow<T>,
    ) -> Option<T> {
        self.search_in(Order::Roomiest, shape, visit)
    }

    fn search_in<T>(
        &self,
        order: Order,
        shape: &Resources,
        mut visit: impl FnMut(NodeKey) -> ControlFlow<T>,
    ) -> Option<T> {
        self.order
            .values()
            .try_for_each(|pool| self.pools[*pool].search(order, shape, &mut visit))
            .break_value()
    }

    /// A node for one container. Those that want devices are packed, which keeps whole nodes free
    /// for asks that need all of one's.
    pub(crate) fn find(
        &self,
        shape: &Resources,
        accepts: impl Fn(NodeKey) -> bool,
    ) -> Option<NodeKey> {
        let order = if shape.has_custom() { Order::FewestDevices } else { Order::Roomiest };
        self.search_in(order, shape, |node| {
            if accepts(node) { ControlFlow::Break(node) } else { ControlFlow::Continue(()) }
        })
    }
}

/// A node's position among the racks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RackSlot {
    rack: usize,
    slot: Slot,
}

/// The free room of each rack's nodes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Racks {
    numbers: BTreeMap<Name, usize>,
    rooms: Vec<RoomIndex>,
}

impl Racks {
    pub(crate) fn insert(&mut self, name: &Name, node: NodeKey, capacity: &Resources) -> RackSlot {
        let rack = *self.numbers.entry(name.clone()).or_insert_with(|| {
            self.rooms.push(RoomIndex::default());
            self.rooms.len() - 1
        });
        RackSlot { rack, slot: self.rooms[rack].insert(node, capacity) }
    }

    pub(crate) fn remove(&mut self, RackSlot { rack, slot }: RackSlot) {
        self.rooms[rack].remove(slot);
    }

    pub(crate) fn set(&mut self, RackSlot { rack, slot }: RackSlot, room: Resources) {
        self.rooms[rack].set(slot, room);
    }

    pub(crate) fn get(&self, name: &str) -> Option<&RoomIndex> {
        self.numbers.get(name).map(|rack| &self.rooms[*rack])
    }
}

/// A complete binary tree in an array: the children of `i` are `2i` and `2i + 1`.
#[derive(Clone, Debug, Default)]
struct Pool {
    /// For each subtree, the most that any one node in it has free of each resource.
    most: Vec<Resources>,
    /// The pool's first custom resource, and for each subtree the least of it that a node with any has free.
    device: Option<ResourceIndex>,
    fewest: Vec<u64>,
    /// By leaf. The length is a power of two.
    nodes: Vec<Option<NodeKey>>,
    vacant: Vec<usize>,
}

impl Pool {
    fn insert(&mut self, node: NodeKey) -> usize {
        let leaf = self.vacant.pop().unwrap_or_else(|| self.grow());
        self.nodes[leaf] = Some(node);
        leaf
    }

    /// Doubles the tree, and returns the first new leaf.
    fn grow(&mut self) -> usize {
        let old_width = self.nodes.len();
        let width = (old_width * 2).max(1);
        let rooms = self.most.split_off(old_width);
        self.most = vec![Resources::zero(); width * 2];
        self.fewest = vec![u64::MAX; width * 2];
        self.nodes.resize(width, None);
        for (leaf, room) in rooms.into_iter().enumerate() {
            self.set(leaf, room);
        }
        self.vacant.extend((old_width + 1..width).rev());
        old_width
    }

    fn set(&mut self, leaf: usize, room: Resources) {
        let mut index = self.nodes.len() + leaf;
        if let Some(device) = self.device {
            self.set_devices(index, room.get(device));
        }
        self.most[index] = room;
        while index > 1 {
            let (above, children) = self.most.split_at_mut(index & !1);
            index /= 2;
            if !above[index].become_most_of(&children[0], &children[1]) {
                break;
            }
        }
    }

    fn set_devices(&mut self, mut index: usize, free: u64) {
        self.fewest[index] = if free > 0 { free } else { u64::MAX };
        while index > 1 {
            self.fewest[index / 2] = self.fewest[index].min(self.fewest[index ^ 1]);
            index /= 2;
        }
    }

    /// Depth first, and the better child first.
    fn search<T>(
        &self,
        order: Order,
        shape: &Resources,
        visit: &mut impl FnMut(NodeKey) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        let mut index = 1;
        loop {
            if shape.fits_in(&self.most[index]) {
                let Some(leaf) = index.checked_sub(self.nodes.len()) else {
                    index = self.better_child(index, order);
                    continue;
                };
                self.nodes[leaf].map_or(ControlFlow::Continue(()), &mut *visit)?;
            }
            // Up to the nearest subtree whose sibling has not been searched.
            while index > 1 && index != self.better_child(index / 2, order) {
                index /= 2;
            }
            if index == 1 {
                return ControlFlow::Continue(());
            }
            index ^= 1;
        }
    }

    fn better_child(&self, index: usize, order: Order) -> usize {
        let (left, right) = (2 * index, 2 * index + 1);
        let is_right_better = match order {
            Order::Roomiest => self.most[right].memory_mb() > self.most[left].memory_mb(),
            Order::FewestDevices => self.fewest[right] < self.fewest[left],
        };
        left + usize::from(is_right_better)
    }
}
