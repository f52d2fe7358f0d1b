//! A node's heartbeat.

use std::collections::BTreeSet;

use creel_model::{
    ApplicationId, ContainerExit, ContainerId, ContainerSignal, NodeId, Resources, Timestamp,
};
use creel_scheduler::NodeKey;

use crate::nodes::Sighting;
use crate::{NodeState, ResourceManager};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    pub is_healthy: bool,
    pub report: String,
    pub checked_at: Timestamp,
}

impl Default for Health {
    fn default() -> Self {
        Self { is_healthy: true, report: String::new(), checked_at: Timestamp::default() }
    }
}

/// What is really in use. It is only passed on to readers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub physical_mb: i32,
    pub virtual_mb: i32,
    pub cores: f32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Utilization {
    pub node: Usage,
    pub containers: Usage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerReport {
    pub id: ContainerId,
    /// `None` while it lives.
    pub exit: Option<ContainerExit>,
}

/// Every container that lives, and those that have ended lately.
#[derive(Clone, Debug, Default)]
pub struct Reports {
    pub running: Vec<ContainerId>,
    pub ended: Vec<(ContainerId, ContainerExit)>,
}

impl FromIterator<ContainerReport> for Reports {
    fn from_iter<I: IntoIterator<Item = ContainerReport>>(reports: I) -> Self {
        let mut sorted = Self::default();
        for ContainerReport { id, exit } in reports {
            match exit {
                Some(exit) => sorted.ended.push((id, exit)),
                None => sorted.running.push(id),
            }
        }
        sorted
    }
}

#[derive(Clone, Debug)]
pub struct Heartbeat {
    pub node: NodeId,
    /// That of the last reply which the node received.
    pub response_id: i32,
    pub health: Health,
    pub utilization: Utilization,
    pub containers: Reports,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeartbeatReply {
    pub response_id: i32,
    pub stop: Vec<ContainerId>,
    /// Finished containers that the node need not report again.
    pub forget: Vec<ContainerId>,
    pub ended_applications: BTreeSet<ApplicationId>,
    pub signals: Vec<(ContainerId, ContainerSignal)>,
    /// Replaces the size that the node offered.
    pub capacity: Option<Resources>,
}

/// What a node must do instead of going on, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dismissal {
    RegisterAgain(String),
    ShutDown(String),
}

impl ResourceManager {
    fn dismissal(&self, id: &NodeId) -> Dismissal {
        match self.node_keys.get(id).map(|key| self.nodes[*key].state) {
            Some(NodeState::Decommissioned) => {
                Dismissal::ShutDown(format!("node {id} has been decommissioned"))
            }
            _ => Dismissal::RegisterAgain(format!("node {id} is not registered")),
        }
    }

    pub fn heartbeat(
        &mut self,
        now: Timestamp,
        beat: Heartbeat,
    ) -> Result<HeartbeatReply, Dismissal> {
        let key = self.active_key(&beat.node).ok_or_else(|| self.dismissal(&beat.node))?;
        let node = &mut self.nodes[key];
        let (expected, next_id) =
            (node.last_reply.response_id, beat.response_id.wrapping_add(1) & i32::MAX);
        if next_id == expected {
            node.last_heard = now;
            let repeat = node.last_reply.clone();
            // A node takes any reply to mean that the exits in its request have arrived.
            self.take_reports(now, key, Reports { running: Vec::new(), ..beat.containers });
            return Ok(repeat);
        }
        if beat.response_id != expected {
            return Err(Dismissal::RegisterAgain(format!(
                "node {} sent response id {}, not {expected}",
                beat.node, beat.response_id
            )));
        }

        (node.last_heard, node.health, node.utilization) = (now, beat.health, beat.utilization);
        self.follow_node(now, key);
        if self.take_reports(now, key, beat.containers) < self.nodes[key].containers.len() {
            self.abort_missing(now, key);
        }

        let node = &mut self.nodes[key];
        node.last_reply =
            HeartbeatReply { response_id: next_id, ..std::mem::take(&mut node.next_reply) };
        if !node.takes_grants && node.state == NodeState::Running {
            node.takes_grants = true;
            self.scheduler.set_takes_grants(key, true);
        }
        Ok(node.last_reply.clone())
    }

    /// If the count that it returns is that of the node's containers, none of them is missing.
    pub(crate) fn take_reports(&mut self, now: Timestamp, key: NodeKey, reports: Reports) -> usize {
        // First, since a master's exit can end containers that are listed as running.
        for (id, exit) in reports.ended {
            self.take_exit(now, key, id, exit);
        }
        let (node, running) = (&mut self.nodes[key], reports.running);
        // Most heartbeats repeat the last, and comparing is far cheaper than looking each one up.
        if !running.is_empty() && running == node.last_list {
            return running.len();
        }
        node.heartbeats += 1;
        let known = running.iter().filter(|id| self.take_sighting(key, **id)).count();
        self.nodes[key].last_list = if known == running.len() { running } else { Vec::new() };
        known
    }

    /// Whether it is one of the ledger's, which this heartbeat has not listed before.
    fn take_sighting(&mut self, key: NodeKey, id: ContainerId) -> bool {
        let node = &mut self.nodes[key];
        let Some(sighting) = node.containers.get_mut(&id) else {
            node.next_reply.stop.push(id);
            self.note_application_on(key, id.application());
            return false;
        };
        match std::mem::replace(sighting, Sighting::Running { in_heartbeat: node.heartbeats }) {
            Sighting::Running { in_heartbeat } => in_heartbeat != node.heartbeats,
            Sighting::Awaited { .. } => {
                self.expect_logs(key, id.application());
                true
            }
        }
    }

    fn take_exit(&mut self, now: Timestamp, key: NodeKey, id: ContainerId, exit: ContainerExit) {
        let node = &mut self.nodes[key];
        if node.containers.contains_key(&id) {
            node.unacknowledged.insert(id, ());
            self.expect_logs(key, id.application());
            self.end_container(now, id, exit, Some(key));
        } else if !node.unacknowledged.contains_key(&id) {
            if self.end_unadopted(now, id, &exit, Some(key)) {
                self.nodes[key].unacknowledged.insert(id, ());
            } else {
                self.nodes[key].next_reply.forget.push(id);
            }
            self.note_application_on(key, id.application());
            self.tell_of_aftermath(now, id, exit);
        }
    }

    fn abort_missing(&mut self, now: Timestamp, key: NodeKey) {
        let latest = self.nodes[key].heartbeats;
        self.abort_containers(now, key, "The node no longer reports the container.", |_, sighting| {
            matches!(sighting, Sighting::Running { in_heartbeat } if in_heartbeat != latest)
        });
        self.abort_containers(
            now,
            key,
            "The container expired, since it was never started.",
            |_, sighting| matches!(sighting, Sighting::Awaited { until } if until < now),
        );
    }
}
