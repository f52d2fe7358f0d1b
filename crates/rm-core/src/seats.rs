//! Small numbers for nodes, so that a set of them takes a bit for each.
//!
//! A long application comes to have been on every node. With a set of keys for each, memory would
//! grow for hours, to gigabytes at 10,000 applications on 20,000 nodes.

use creel_scheduler::NodeKey;
use fixedbitset::FixedBitSet;

/// It goes to another node once this one is forgotten, so it must leave every set then.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seat(usize);

#[derive(Clone, Debug, Default)]
pub(crate) struct Seats {
    keys: Vec<NodeKey>,
    vacant: Vec<Seat>,
}

impl Seats {
    pub(crate) fn take(&mut self, key: NodeKey) -> Seat {
        if let Some(seat) = self.vacant.pop() {
            self.keys[seat.0] = key;
            return seat;
        }
        self.keys.push(key);
        Seat(self.keys.len() - 1)
    }

    pub(crate) fn vacate(&mut self, seat: Seat) {
        self.vacant.push(seat);
    }

    pub(crate) fn keys_of(&self, set: &NodeSet) -> impl Iterator<Item = NodeKey> {
        set.0.ones().map(|index| self.keys[index])
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct NodeSet(FixedBitSet);

impl NodeSet {
    /// Whether it is new.
    pub(crate) fn insert(&mut self, seat: Seat) -> bool {
        self.0.grow(seat.0 + 1);
        !self.0.put(seat.0)
    }

    pub(crate) fn remove(&mut self, seat: Seat) {
        if self.contains(seat) {
            self.0.remove(seat.0);
        }
    }

    pub(crate) fn contains(&self, seat: Seat) -> bool {
        self.0.contains(seat.0)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_clear()
    }
}
