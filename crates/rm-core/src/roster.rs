//! The stored list of nodes. After a restart nothing is granted until they are back, since their
//! containers count towards every limit.

use std::collections::BTreeMap;

use creel_model::{AttemptId, ContainerExit, ExitStatus, NodeId, Timestamp};

use crate::commit::Step;
use crate::{Amended, Drain, NodeInfo, NodeState, ResourceManager};

/// Every live application is told of a node that never came back, but only of so many.
const MAX_ANNOUNCED_LOSSES: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Roster {
    /// Of the run that wrote it.
    pub epoch: u32,
    pub nodes: BTreeMap<NodeId, Option<Drain>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RollCall {
    /// Nodes of the last run that have not registered yet.
    pub(crate) awaited: BTreeMap<NodeId, Option<Drain>>,
    /// Attempts whose masters ran on a node that has not registered yet.
    masters: BTreeMap<NodeId, Vec<AttemptId>>,
    /// Hadoop's ResourceManager keeps no roster, so there may be nodes that are not awaited.
    is_complete: bool,
    expects_survivors: bool,
    pub(crate) is_stale: bool,
}

impl ResourceManager {
    pub(crate) fn await_nodes(&mut self, roster: Option<Roster>) {
        if let Some(Roster { nodes, .. }) =
            roster.filter(|roster| roster.epoch.wrapping_add(1) == self.epoch)
        {
            self.roll_call = RollCall { awaited: nodes, is_complete: true, ..RollCall::default() };
            self.save(Step::Roster);
        }
    }

    pub(crate) fn await_survivors_of(&mut self, attempt: AttemptId, home: Option<NodeId>) {
        self.roll_call.expects_survivors = true;
        if let Some(home) = home {
            self.roll_call.awaited.entry(home.clone()).or_default();
            self.roll_call.masters.entry(home).or_default().push(attempt);
        }
    }

    /// Nothing is granted or preempted meanwhile.
    pub fn is_recovering(&self, now: Timestamp) -> bool {
        let RollCall { awaited, is_complete, expects_survivors, .. } = &self.roll_call;
        *expects_survivors
            && !(*is_complete && awaited.is_empty())
            && now < self.started_at + self.settings.recovery_wait
    }

    pub(crate) fn explain_recovery(&self, now: Timestamp) -> String {
        let seconds =
            (self.started_at + self.settings.recovery_wait).millis_since(now).div_ceil(1000);
        let which = match self.roll_call.awaited.len() {
            count if self.roll_call.is_complete => format!("{count} of the nodes"),
            _ => "the nodes".to_owned(),
        };
        format!(
            "Waiting for {which} to come back after a restart of the ResourceManager, for at most {seconds} s more."
        )
    }

    pub(crate) fn roster(&self) -> Roster {
        let active = self.nodes.values().filter(|node| node.state.is_active());
        let mut nodes = self.roll_call.awaited.clone();
        nodes.extend(active.map(|node| (node.info.id.clone(), node.drain)));
        Roster { epoch: self.epoch, nodes }
    }

    /// For a change of drains, which is acknowledged only once it is durable.
    pub fn store_roster(&mut self) -> Amended<()> {
        Amended { value: (), commit: self.write(Step::Roster) }
    }

    /// A node is back, or never will be. Masters that it has not brought along are lost.
    pub(crate) fn close_roll_call_for(&mut self, now: Timestamp, node: &NodeId) -> Option<Drain> {
        for id in self.roll_call.masters.remove(node).unwrap_or_default() {
            let master = self
                .latest_mut(id)
                .and_then(|attempt| attempt.record.master.as_ref())
                .map(|master| master.id);
            if master.is_some_and(|master| {
                self.may_inherit(master) && self.scheduler.container(master).is_none()
            }) {
                let why =
                    "The ResourceManager was restarted, and no node has reported the container.";
                self.on_master_exit(now, id, &ContainerExit::new(ExitStatus::ABORTED, why));
            }
        }
        self.roll_call.awaited.remove(node).flatten()
    }

    pub(crate) fn sweep_roster(&mut self, now: Timestamp) {
        if now.since(self.started_at) > self.settings.node_expiry {
            for (count, id) in
                self.roll_call.awaited.keys().cloned().enumerate().collect::<Vec<_>>()
            {
                self.give_up_on(now, id, count < MAX_ANNOUNCED_LOSSES);
            }
        }
        // Nodes come in crowds, so their arrivals are written together.
        if self.roll_call.is_stale {
            self.save(Step::Roster);
        }
    }

    /// Only the masters know what they had there.
    fn give_up_on(&mut self, now: Timestamp, id: NodeId, is_announced: bool) {
        self.close_roll_call_for(now, &id);
        let key =
            self.add_node(now, &NodeInfo { id, http_port: 0, rack: "".into(), version: "".into() });
        self.set_node_state(now, key, NodeState::Lost);
        if is_announced {
            let started_at = self.started_at;
            self.announce_node(key, |own| {
                own.record.submitted_at < started_at && own.record.ending.is_none()
            });
        }
    }
}
