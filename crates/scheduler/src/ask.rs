//! What applications ask for, and the checks that an ask must pass.

use std::collections::{BTreeMap, BTreeSet};

use creel_model::{Name, Partition, Resources, Timestamp};

use crate::gang::Vigil;
use crate::{HoldId, NodeKey, NodeSpec, Queue, Scheduler, queue_key};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Anywhere,
    Rack(Name),
    Host(Name),
}

impl Place {
    /// Hadoop's spelling: `*`, a rack's path, or a host.
    pub fn parse(name: &str) -> Self {
        match name {
            "*" => Self::Anywhere,
            rack if rack.starts_with('/') => Self::Rack(rack.into()),
            host => Self::Host(host.into()),
        }
    }
}

/// One line of a master's request. A container that prefers a host is counted in three lines:
/// the host's, its rack's, and the one for anywhere, which says how many are wanted in all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ask {
    pub priority: i32,
    pub request_id: i64,
    pub size: Resources,
    pub place: Place,
    /// The total still wanted, not a change.
    pub count: u32,
    /// If false, only a narrower line's place will do.
    pub is_relaxed: bool,
    /// `None` takes the queue's default.
    pub partition: Option<Partition>,
}

impl Ask {
    pub fn anywhere(priority: i32, size: Resources, count: u32) -> Self {
        Self {
            priority,
            request_id: 0,
            size,
            place: Place::Anywhere,
            count,
            is_relaxed: true,
            partition: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AskError {
    #[error(
        "Invalid resource request: {asked} is above the maximum allocation in queue {queue}, which \
         for {resource} is {largest} (set by {source_of_limit})"
    )]
    TooLarge { asked: String, resource: Name, largest: u64, queue: Name, source_of_limit: String },
    #[error("Invalid label request: the cluster has no label {0:?}")]
    UnknownLabel(String),
    #[error(
        "Invalid label request: queue {queue} cannot access the label {label:?}; \
         see yarn.scheduler.capacity.{queue}.accessible-node-labels"
    )]
    InaccessibleLabel { queue: Name, label: String },
    #[error("Invalid resource request: an application may have at most {limit} {what}")]
    TooMany { what: &'static str, limit: usize },
}

/// Orders an application's asks: the lowest priority number first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AskId {
    pub(crate) priority: i32,
    pub(crate) request_id: i64,
    /// Tells apart the sizes that share the two above.
    pub(crate) serial: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RackWish {
    pub(crate) count: u32,
    pub(crate) is_relaxed: bool,
}

/// All the lines of one priority, request id and size.
#[derive(Clone, Debug)]
pub(crate) struct OpenAsk {
    /// Before rounding, which is how the master keeps them apart.
    pub(crate) asked: Resources,
    pub(crate) size: Resources,
    /// The part of `size` that the calculator counts.
    pub(crate) shape: Resources,
    pub(crate) partition: Partition,
    pub(crate) is_master: bool,
    pub(crate) count: u32,
    /// Granted, and not yet known to the master.
    pub(crate) undelivered: u32,
    pub(crate) is_relaxed: bool,
    pub(crate) hosts: BTreeMap<Name, u32>,
    pub(crate) racks: BTreeMap<Name, RackWish>,
    /// Since when it has waited for a host that it prefers.
    pub(crate) waiting_since: Timestamp,
    pub(crate) reserved: BTreeSet<NodeKey>,
    pub(crate) is_gang: bool,
    pub(crate) holds: BTreeSet<HoldId>,
    pub(crate) vigil: Vigil,
}

impl OpenAsk {
    pub(crate) fn places(&self) -> usize {
        1 + self.hosts.len() + self.racks.len()
    }

    /// How many containers one grant gives.
    pub(crate) fn members(&self) -> u32 {
        if self.is_gang { self.count.max(1) } else { 1 }
    }

    /// Their summed shape.
    pub(crate) fn whole(&self) -> Resources {
        if self.is_gang { self.shape.times(self.members().into()) } else { self.shape.clone() }
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.count == 0 && self.undelivered == 0 && self.places() == 1
    }

    pub(crate) fn apply(&mut self, line: &Ask, now: Timestamp) {
        match (&line.place, line.count) {
            (Place::Anywhere, count) => {
                if self.count == 0 {
                    self.waiting_since = now;
                }
                // The master's total cannot allow for grants that it has not seen yet. A strict
                // ask's are not taken off, since they may be on hosts that it no longer wants.
                self.count =
                    if line.is_relaxed { count.saturating_sub(self.undelivered) } else { count };
                self.is_relaxed = line.is_relaxed;
            }
            (Place::Rack(rack), 0) => drop(self.racks.remove(rack)),
            (Place::Rack(rack), count) => {
                self.racks.insert(rack.clone(), RackWish { count, is_relaxed: line.is_relaxed });
            }
            (Place::Host(host), 0) => drop(self.hosts.remove(host)),
            (Place::Host(host), count) => drop(self.hosts.insert(host.clone(), count)),
        }
    }

    /// Whether the node will ever do, once any wait for a better one is over.
    pub(crate) fn accepts(&self, node: &NodeSpec, blacklist: &BTreeSet<Name>) -> bool {
        let is_wanted = || {
            self.hosts.contains_key(&node.host)
                || self.racks.get(&node.rack).map_or(self.is_relaxed, |rack| rack.is_relaxed)
        };
        !blacklist.contains(&node.host) && !blacklist.contains(&node.rack) && is_wanted()
    }

    pub(crate) fn record_grant(&mut self, node: &NodeSpec, now: Timestamp) {
        self.count -= 1;
        self.undelivered += 1;
        if let Some(count) = self.hosts.get_mut(&node.host) {
            *count -= 1;
            self.waiting_since = now;
            if *count == 0 {
                self.hosts.remove(&node.host);
            }
        }
        if let Some(rack) = self.racks.get_mut(&node.rack) {
            rack.count -= 1;
            if rack.count == 0 {
                self.racks.remove(&node.rack);
            }
        }
    }

    /// Undoes a grant that its master never heard of.
    pub(crate) fn restore(&mut self, node: &NodeSpec) {
        self.undelivered = self.undelivered.saturating_sub(1);
        self.count = self.count.saturating_add(1);
        if !self.is_relaxed && !self.accepts(node, &BTreeSet::new()) {
            self.hosts.insert(node.host.clone(), 1);
        }
    }
}

impl Scheduler {
    /// The largest container that a queue may ask for. Once `cap_by_nodes` is set, that is also no
    /// more of any resource than some node has.
    pub fn largest_container(&self, queue: &Queue, cap_by_nodes: bool) -> Resources {
        let sizes = self.partitions.values().flat_map(|partition| partition.node_sizes.keys());
        match sizes.cloned().reduce(|most, size| most.at_least(&size)) {
            Some(largest_node) if cap_by_nodes => queue.largest_container.at_most(&largest_node),
            _ => queue.largest_container.clone(),
        }
    }

    /// A line that cancels is never refused, so a master can always withdraw what it asked for.
    pub fn check_asks(
        &self,
        queue: &Queue,
        asks: &[Ask],
        cap_by_nodes: bool,
    ) -> Result<(), AskError> {
        let mut wanted = asks.iter().filter(|ask| ask.count > 0).peekable();
        if wanted.peek().is_none() {
            return Ok(());
        }
        let largest = self.largest_container(queue, cap_by_nodes);
        wanted.try_for_each(|ask| {
            self.check_size(queue, &ask.size, &largest)?;
            self.check_label(queue, &partition_for(queue, ask.partition.as_ref()))
        })
    }

    fn check_size(
        &self,
        queue: &Queue,
        size: &Resources,
        largest: &Resources,
    ) -> Result<(), AskError> {
        let Some((index, _)) = size.minus(largest).iter().next() else { return Ok(()) };
        let resource = self.rules.types.get(index).name.clone();
        let source_of_limit = if largest.get(index) < queue.largest_container.get(index) {
            "the largest node".to_owned()
        } else if largest.get(index) < self.rules.maximum.get(index) {
            queue_key(&queue.path, "maximum-allocation")
        } else {
            match &*resource {
                creel_model::MEMORY => "yarn.scheduler.maximum-allocation-mb".to_owned(),
                creel_model::VCORES => "yarn.scheduler.maximum-allocation-vcores".to_owned(),
                custom => format!("yarn.resource-types.{custom}.maximum-allocation"),
            }
        };
        Err(AskError::TooLarge {
            asked: self.rules.types.describe(size),
            largest: largest.get(index),
            resource,
            queue: queue.path.clone(),
            source_of_limit,
        })
    }

    pub fn check_label(&self, queue: &Queue, partition: &Partition) -> Result<(), AskError> {
        let label = || partition.label().to_owned();
        if !partition.is_default() && !self.labels.contains_key(partition) {
            Err(AskError::UnknownLabel(label()))
        } else if !queue.labels.admits(partition) {
            Err(AskError::InaccessibleLabel { queue: queue.path.clone(), label: label() })
        } else {
            Ok(())
        }
    }
}

pub(crate) fn partition_for(queue: &Queue, named: Option<&Partition>) -> Partition {
    named.or(queue.default_label.as_ref()).cloned().unwrap_or_default()
}
