//! Which hosts may be nodes, and how the others leave.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use creel_model::{Name, Timestamp};
use creel_scheduler::NodeKey;

use crate::{NodeState, ResourceManager};

/// How long a node may drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    For(Duration),
    Endless,
}

impl Patience {
    /// Hadoop writes "for ever" as a negative number.
    pub fn from_seconds(seconds: i32) -> Self {
        u64::try_from(seconds).map_or(Self::Endless, |own| Self::For(Duration::from_secs(own)))
    }
}

/// An entry is a host's name, in lower case, or its address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostLists {
    /// If it is empty, every host is included.
    pub included: BTreeSet<Name>,
    pub excluded: BTreeMap<Name, Option<Patience>>,
}

/// How a node that the lists no longer allow is to leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    AtOnce,
    /// A host's own entry may give another time.
    Draining(Patience),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Drain {
    pub since: Timestamp,
    pub patience: Patience,
}

pub(crate) struct Objection {
    pub(crate) text: &'static str,
    patience: Option<Patience>,
}

impl HostLists {
    pub(crate) fn objection(&self, host: &str, address: Option<&Name>) -> Option<Objection> {
        let host = host.to_ascii_lowercase();
        let names = || std::iter::once(host.as_str()).chain(address.map(|address| &**address));
        if let Some(patience) = names().find_map(|name| self.excluded.get(name)) {
            let text = "its host is listed in yarn.resourcemanager.nodes.exclude-path";
            return Some(Objection { text, patience: *patience });
        }
        let is_included =
            self.included.is_empty() || names().any(|name| self.included.contains(name));
        let text = "its host is not listed in yarn.resourcemanager.nodes.include-path";
        (!is_included).then_some(Objection { text, patience: None })
    }
}

impl ResourceManager {
    /// A draining node that the new lists allow goes back into service.
    pub fn refresh_nodes(&mut self, now: Timestamp, lists: HostLists, departure: Departure) {
        self.settings.hosts = lists;
        for key in self.nodes_in(NodeState::is_active) {
            let node = &mut self.nodes[key];
            let objection =
                self.settings.hosts.objection(&node.info.id.host, node.address.as_ref());
            node.drain = match (objection, departure) {
                (None, _) => None,
                (Some(_), Departure::AtOnce) => {
                    self.set_node_state(now, key, NodeState::Decommissioned);
                    continue;
                }
                (Some(Objection { patience, .. }), Departure::Draining(usual)) => Some(Drain {
                    since: node.drain.map_or(now, |drain| drain.since),
                    patience: patience.unwrap_or(usual),
                }),
            };
            self.follow_node(now, key);
        }
    }

    /// Ends every drain now.
    pub fn finish_draining(&mut self, now: Timestamp) {
        self.roll_call.awaited.values_mut().for_each(|drain| *drain = None);
        for key in self.nodes_in(|state| state == NodeState::Decommissioning) {
            self.set_node_state(now, key, NodeState::Decommissioned);
        }
    }

    fn nodes_in(&self, is_wanted: impl Fn(NodeState) -> bool) -> Vec<NodeKey> {
        self.nodes.iter().filter(|(_, node)| is_wanted(node.state)).map(|(key, _)| key).collect()
    }

    /// Gives a node that is in touch the state that its health and its drain call for. A drain
    /// waits for applications too, since they may need the node's shuffle data.
    pub(crate) fn follow_node(&mut self, now: Timestamp, key: NodeKey) {
        let node = &self.nodes[key];
        let is_over = |drain: Drain| match drain.patience {
            _ if node.containers.is_empty() && node.applications == 0 => true,
            Patience::For(patience) => now.since(drain.since) >= patience,
            Patience::Endless => false,
        };
        let state = match node.drain {
            Some(drain) if is_over(drain) => NodeState::Decommissioned,
            Some(_) => NodeState::Decommissioning,
            None if node.health.is_healthy => NodeState::Running,
            None => NodeState::Unhealthy,
        };
        self.set_node_state(now, key, state);
        if state == NodeState::Decommissioning {
            self.update_scheduler_node(key);
        }
    }
}
