//! Giving a node another size than the one that it offers.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use creel_model::{NodeId, ResourceIndex, Resources, Timestamp};
use creel_scheduler::NodeKey;

use crate::nodes::ORDINARY_AMOUNT;
use crate::{ResourceManager, RmError};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resize {
    /// A resource that is left out stays as it is.
    pub amounts: BTreeMap<ResourceIndex, u64>,
    /// After this, containers that no longer fit are ended. `None` lets them finish.
    pub grace: Option<Duration>,
}

pub type NodeSizes = BTreeMap<NodeId, Resize>;

impl ResourceManager {
    /// All or nothing. It lasts until the node registers again.
    pub fn resize_nodes(&mut self, now: Timestamp, sizes: &NodeSizes) -> Result<(), RmError> {
        check_sizes(sizes)?;
        if let Some(id) = sizes.keys().find(|id| self.active_key(id).is_none()) {
            return Err(RmError::Invalid(format!("There is no active node {id} to resize")));
        }
        self.resize_active(now, sizes);
        Ok(())
    }

    /// Sizes that also apply to a node whenever it registers.
    pub fn set_node_sizes(&mut self, now: Timestamp, sizes: NodeSizes) -> Result<(), RmError> {
        check_sizes(&sizes)?;
        self.resize_active(now, &sizes);
        self.settings.node_sizes = sizes;
        Ok(())
    }

    fn resize_active(&mut self, now: Timestamp, sizes: &NodeSizes) {
        for (id, size) in sizes {
            if let Some(key) = self.active_key(id) {
                self.resize(now, key, size);
            }
        }
    }

    pub(crate) fn resize(&mut self, now: Timestamp, key: NodeKey, size: &Resize) {
        let node = &mut self.nodes[key];
        let set = |capacity: Resources, (index, amount): (&_, &_)| capacity.with(*index, *amount);
        node.capacity = size.amounts.iter().fold(node.capacity.clone(), set);
        node.next_reply.capacity = Some(node.capacity.clone());
        node.sheds_at = size.grace.map(|grace| now + grace);
        // Until it has heard, the node would hold back a container that only its new size allows.
        self.stop_granting(key);
        self.update_scheduler_node(key);
    }

    /// Ends the newest containers, and masters last, until the rest fit.
    pub(crate) fn shed_excess(&mut self, now: Timestamp, key: NodeKey) {
        self.nodes[key].sheds_at = None;
        let held = self.nodes[key].containers.keys().filter_map(|id| self.scheduler.container(*id));
        let mut victims: Vec<_> = held.cloned().collect();
        victims.sort_by_key(|victim| (victim.is_master, Reverse((victim.granted_at, victim.id))));
        for victim in victims {
            let used = self.settings.rules.calculator.counted(&self.scheduler.used_on(key));
            let excess = used.minus(&self.nodes[key].capacity);
            if !excess.at_most(&victim.size).is_zero() {
                let why = "Container preempted, because its node was made smaller";
                self.preempt(now, victim.id, why.to_owned());
            }
        }
    }
}

pub fn check_sizes(sizes: &NodeSizes) -> Result<(), RmError> {
    let is_huge = |size: &Resize| size.amounts.values().any(|amount| *amount > ORDINARY_AMOUNT);
    sizes.iter().find(|(_, size)| is_huge(size)).map_or(Ok(()), |(id, _)| {
        Err(RmError::Invalid(format!("{id} is given more than the limit of {ORDINARY_AMOUNT}")))
    })
}
