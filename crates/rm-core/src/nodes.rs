//! Nodes joining, leaving and changing state.

use std::collections::BTreeSet;
use std::sync::Arc;

use creel_model::{
    ApplicationId, ContainerExit, ContainerId, ExitStatus, MAX_AMOUNT, Name, NodeId, Partition,
    Resources, Table, Timestamp,
};
use creel_scheduler::{NodeKey, NodeSpec, Survivor};

use crate::application::Application;
use crate::commit::Step;
use crate::decommission::Drain;
use crate::seats::Seat;
use crate::{ContainerReport, Effect, Event, Health, HeartbeatReply, ResourceManager, Utilization};

pub(crate) const MAX_NODES: usize = 200_000;
/// However many nodes have this much of a resource, the total fits in 62 bits.
pub(crate) const ORDINARY_AMOUNT: u64 = MAX_AMOUNT / 2 / MAX_NODES as u64;
/// A node on a port of the kernel's choosing comes back under a new id each time.
const MAX_INACTIVE_NODES: usize = 20_000;
/// To lose or forget a node takes a look at every application, and calls must be served in between.
const DEPARTURES_PER_SWEEP: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeInfo {
    pub id: NodeId,
    pub http_port: u16,
    pub rack: Name,
    pub version: Name,
}

impl NodeInfo {
    pub fn http_address(&self) -> String {
        format!("{}:{}", self.id.host, self.http_port)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeState {
    Running,
    Unhealthy,
    /// It keeps its containers, and gets no more.
    Decommissioning,
    Decommissioned,
    /// It stopped sending heartbeats.
    Lost,
    /// It said goodbye.
    Shutdown,
}

impl NodeState {
    pub const ALL: [Self; 6] = [
        Self::Running,
        Self::Unhealthy,
        Self::Decommissioning,
        Self::Decommissioned,
        Self::Lost,
        Self::Shutdown,
    ];
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "RUNNING",
            Self::Unhealthy => "UNHEALTHY",
            Self::Decommissioning => "DECOMMISSIONING",
            Self::Decommissioned => "DECOMMISSIONED",
            Self::Lost => "LOST",
            Self::Shutdown => "SHUTDOWN",
        }
    }

    /// It is expected to send heartbeats.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Unhealthy | Self::Decommissioning)
    }

    /// It may hold containers.
    pub fn is_usable(self) -> bool {
        matches!(self, Self::Running | Self::Decommissioning)
    }
}

#[derive(Clone, Debug)]
pub struct NodeRegistration {
    pub info: NodeInfo,
    /// What its host's name resolves to.
    pub address: Option<Name>,
    pub capacity: Resources,
    pub health: Health,
    /// What it holds from before.
    pub containers: Vec<ContainerReport>,
    /// More about those of them that still run.
    pub survivors: Vec<Survivor>,
    pub applications: Vec<ApplicationId>,
}

/// What a node has said about a container of the ledger's.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Sighting {
    Awaited { until: Timestamp },
    Running { in_heartbeat: u64 },
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) info: Arc<NodeInfo>,
    pub(crate) seat: Seat,
    pub(crate) address: Option<Name>,
    pub(crate) capacity: Resources,
    /// When containers that no longer fit it are ended.
    pub(crate) sheds_at: Option<Timestamp>,
    pub(crate) partition: Partition,
    /// The one that it has reported itself.
    pub(crate) own_label: Partition,
    pub(crate) drain: Option<Drain>,
    pub(crate) state: NodeState,
    pub(crate) health: Health,
    pub(crate) utilization: Utilization,
    pub(crate) last_heard: Timestamp,
    pub(crate) heartbeats: u64,
    /// What it last listed as running, if all of that was the ledger's and nothing has changed since.
    pub(crate) last_list: Vec<ContainerId>,
    pub(crate) takes_grants: bool,
    pub(crate) containers: Table<ContainerId, Sighting>,
    /// Finished containers whose masters have not heard yet.
    pub(crate) unacknowledged: Table<ContainerId, ()>,
    /// How many live applications have had containers here.
    pub(crate) applications: usize,
    pub(crate) last_reply: HeartbeatReply,
    pub(crate) next_reply: HeartbeatReply,
}

impl Node {
    pub(crate) fn expect(&mut self, id: ContainerId, until: Timestamp) {
        self.containers.insert(id, Sighting::Awaited { until });
        self.last_list.clear();
    }

    pub(crate) fn untrack(&mut self, id: ContainerId) {
        self.containers.remove(&id);
        self.last_list.clear();
    }

    pub(crate) fn has_started(&self, id: ContainerId) -> bool {
        matches!(self.containers.get(&id), Some(Sighting::Running { .. }))
    }

    pub(crate) fn acknowledge(&mut self, id: ContainerId) {
        if self.unacknowledged.remove(&id).is_some() {
            self.next_reply.forget.push(id);
        }
    }

    pub(crate) fn end_application(&mut self, id: ApplicationId) {
        self.unacknowledged.retain(|container, ()| container.application() != id);
        if self.state.is_active() {
            self.next_reply.ended_applications.insert(id);
        }
    }

    /// What is free on a draining node belongs to no queue.
    fn spec(&self, used: &Resources) -> NodeSpec {
        let NodeInfo { id, rack, .. } = &*self.info;
        let is_draining = self.state == NodeState::Decommissioning;
        NodeSpec {
            host: id.host.clone(),
            rack: rack.clone(),
            partition: self.partition.clone(),
            capacity: if is_draining { self.capacity.at_most(used) } else { self.capacity.clone() },
            is_draining,
        }
    }
}

impl ResourceManager {
    /// A node that is known already keeps the containers that it reports, and loses the others.
    /// The error is the reason why the node must shut down.
    pub fn register_node(
        &mut self,
        now: Timestamp,
        registration: NodeRegistration,
    ) -> Result<(), String> {
        if let Err(why) = self.check_registration(&registration) {
            self.close_roll_call_for(now, &registration.info.id);
            return Err(why);
        }
        let NodeRegistration {
            info,
            address,
            capacity,
            health,
            containers,
            survivors,
            applications,
        } = registration;
        let key =
            self.node_keys.get(&info.id).copied().unwrap_or_else(|| self.add_node(now, &info));
        self.stop_granting(key);
        let node = &mut self.nodes[key];
        let size = self.settings.node_sizes.get(&info.id).cloned();
        (node.address, node.sheds_at) = (address, None);
        (node.info, node.capacity, node.health, node.last_heard) =
            (Arc::new(info), capacity, health, now);
        // Whatever it missed, it will be told again when it reports it.
        (node.last_reply, node.next_reply) = Default::default();
        node.unacknowledged = Table::default();

        let reported: BTreeSet<ContainerId> = containers.iter().map(|report| report.id).collect();
        // A node that has kept its applications can still start what was granted on it.
        let has_kept_state = !applications.is_empty();
        self.abort_containers(
            now,
            key,
            "The node came back without the container.",
            |id, sighting| {
                let may_yet_start = has_kept_state && matches!(sighting, Sighting::Awaited { .. });
                !reported.contains(&id) && !may_yet_start
            },
        );
        self.relabel(key);
        self.follow_node(now, key);
        match size {
            Some(size) => self.resize(now, key, &size),
            None => self.update_scheduler_node(key),
        }
        for survivor in &survivors {
            self.adopt(now, key, survivor);
        }
        self.take_reports(now, key, containers.into_iter().collect());
        for id in applications {
            self.note_application_on(key, id);
        }
        let drain = self.close_roll_call_for(now, &self.nodes[key].info.id.clone());
        let node = &mut self.nodes[key];
        if drain.is_some()
            && self.settings.hosts.objection(&node.info.id.host, node.address.as_ref()).is_some()
        {
            node.drain = drain;
            self.follow_node(now, key);
        }
        Ok(())
    }

    fn check_registration(&self, registration: &NodeRegistration) -> Result<(), String> {
        let (rules, id) = (&self.settings.rules, &registration.info.id);
        let is_draining = self.active_key(id).is_some_and(|key| self.nodes[key].drain.is_some())
            || self.roll_call.awaited.get(id).is_some_and(Option::is_some);
        let objection = self.settings.hosts.objection(&id.host, registration.address.as_ref());
        if let Some(objection) = objection.filter(|_| !is_draining) {
            return Err(format!("node {id} is not allowed: {}", objection.text));
        }
        let offered = rules.types.describe(&registration.capacity);
        let least: Resources =
            [rules.minimum.memory_mb(), rules.minimum.vcores()].into_iter().collect();
        if !least.fits_in(&registration.capacity) {
            let least = rules.types.describe(&least);
            return Err(format!(
                "node {id} offers {offered}, which is below the minimum allocation, {least}"
            ));
        }
        let is_huge =
            |capacity: &Resources| capacity.iter().any(|(_, amount)| amount > ORDINARY_AMOUNT);
        let others =
            self.nodes.values().filter(|node| node.state.is_active() && node.info.id != *id);
        let total =
            || others.map(|node| &node.capacity).sum::<Resources>().plus(&registration.capacity);
        if is_huge(&registration.capacity)
            && total().iter().any(|(_, amount)| amount > MAX_AMOUNT / 2)
        {
            return Err(format!(
                "node {id} offers {offered}, which would take the cluster's total past 62 bits"
            ));
        }
        if self.nodes.len() >= MAX_NODES && !self.node_keys.contains_key(id) {
            return Err(format!("the cluster has {MAX_NODES} nodes, which is the limit"));
        }
        Ok(())
    }

    pub(crate) fn add_node(&mut self, now: Timestamp, info: &NodeInfo) -> NodeKey {
        let key = self.nodes.insert_with_key(|key| Node {
            info: Arc::new(info.clone()),
            seat: self.seats.take(key),
            address: None,
            capacity: Resources::zero(),
            sheds_at: None,
            partition: Partition::DEFAULT,
            own_label: Partition::DEFAULT,
            drain: None,
            state: NodeState::Shutdown,
            health: Health::default(),
            utilization: Utilization::default(),
            last_heard: now,
            heartbeats: 0,
            last_list: Vec::new(),
            takes_grants: false,
            containers: Table::default(),
            unacknowledged: Table::default(),
            applications: 0,
            last_reply: HeartbeatReply::default(),
            next_reply: HeartbeatReply::default(),
        });
        self.node_keys.insert(info.id.clone(), key);
        key
    }

    pub(crate) fn active_key(&self, id: &NodeId) -> Option<NodeKey> {
        self.node_keys.get(id).copied().filter(|key| self.nodes[*key].state.is_active())
    }

    pub fn unregister_node(&mut self, now: Timestamp, id: &NodeId) {
        if let Some(key) = self.active_key(id) {
            self.set_node_state(now, key, NodeState::Shutdown);
            // The ResourceManager may be the next to stop, and should not wait for it afterwards.
            if self.scheduler.node_count() == 0 {
                self.save(Step::Roster);
            }
        }
    }

    /// The node has files of this application's. It is told to remove them when that is over.
    pub(crate) fn note_application_on(&mut self, key: NodeKey, id: ApplicationId) {
        match self.applications.get_mut(&id).filter(|_| self.scheduler.leaf_of(id).is_some()) {
            Some(application) => {
                application.note_node(&mut self.nodes[key]);
                self.expect_logs(key, id);
            }
            None => self.nodes[key].end_application(id),
        }
    }

    pub(crate) fn set_node_state(&mut self, now: Timestamp, key: NodeKey, state: NodeState) {
        let node = &mut self.nodes[key];
        if std::mem::replace(&mut node.state, state) == state {
            return;
        }
        let id = node.info.id.clone();
        node.drain = node.drain.filter(|_| state.is_active());
        self.roll_call.is_stale = true;
        if state != NodeState::Running {
            self.stop_granting(key);
        }
        if !state.is_usable() {
            let why = format!("Container released on a node that is {}: {id}", state.name());
            self.abort_containers(now, key, &why, |_, _| true);
        }
        self.update_scheduler_node(key);
        let Node { seat, applications, .. } = self.nodes[key];
        if applications > 0 {
            self.announce_node(key, |application| application.nodes.contains(seat));
        }
        self.effects.push(Effect::Event(Event::NodeChanged { node: id, state }));
    }

    pub(crate) fn announce_node(&mut self, key: NodeKey, is_told: impl Fn(&Application) -> bool) {
        let view = self.node_view(key);
        for application in self.applications.values_mut().filter(|own| is_told(own)) {
            application.updated_nodes.insert(view.info.id.clone(), view.clone());
        }
    }

    fn forget_node(&mut self, key: NodeKey) {
        let Some(node) = self.nodes.remove(key) else { return };
        self.node_keys.remove(&node.info.id);
        for application in self.applications.values_mut() {
            application.forget_node(node.seat);
        }
        self.seats.vacate(node.seat);
    }

    /// The scheduler has exactly the usable nodes, as they are described here.
    pub(crate) fn update_scheduler_node(&mut self, key: NodeKey) {
        let node = &self.nodes[key];
        let spec = node.spec(&self.scheduler.used_on(key));
        match (node.state.is_usable(), self.scheduler.node(key).is_some()) {
            (true, true) => self.scheduler.change_node(key, spec, node.containers.keys().copied()),
            (true, false) => self.scheduler.add_node(key, spec),
            (false, _) => self.scheduler.remove_node(key),
        }
    }

    pub(crate) fn stop_granting(&mut self, key: NodeKey) {
        self.nodes[key].takes_grants = false;
        self.scheduler.set_takes_grants(key, false);
    }

    pub(crate) fn abort_containers(
        &mut self,
        now: Timestamp,
        key: NodeKey,
        why: &str,
        is_lost: impl Fn(ContainerId, Sighting) -> bool,
    ) {
        let lost = self.nodes[key].containers.select(|id, sighting| is_lost(*id, *sighting));
        for id in lost.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.end_container(now, id, ContainerExit::new(ExitStatus::ABORTED, why), None);
        }
    }

    pub(crate) fn sweep_nodes(&mut self, now: Timestamp) {
        let overdue_after =
            self.settings.rules.heartbeat_interval.saturating_mul(self.settings.missed_heartbeats);
        let (mut overdue, mut lost, mut inactive) = (Vec::new(), Vec::new(), Vec::new());
        let (mut draining, mut overfull) = (Vec::new(), Vec::new());
        for (key, node) in &self.nodes {
            draining.extend(node.drain.map(|_| key));
            overfull.extend(node.sheds_at.filter(|at| *at <= now).map(|_| key));
            match now.since(node.last_heard) {
                _ if !node.state.is_active() => inactive.push((node.last_heard, key)),
                silence if silence > self.settings.node_expiry => lost.push(key),
                silence if silence > overdue_after && node.takes_grants => overdue.push(key),
                _ => {}
            }
        }
        for key in overfull {
            self.shed_excess(now, key);
        }
        for key in draining {
            self.follow_node(now, key);
        }
        for key in overdue {
            self.stop_granting(key);
        }
        let excess = inactive.len().saturating_sub(MAX_INACTIVE_NODES);
        if lost.len().max(excess) > DEPARTURES_PER_SWEEP {
            self.next_sweep = now;
        }
        for key in lost.into_iter().take(DEPARTURES_PER_SWEEP) {
            if self.nodes[key].state.is_active() {
                self.set_node_state(now, key, NodeState::Lost);
            }
        }
        if excess > 0 {
            inactive.sort_unstable();
            for (_, key) in &inactive[..excess.min(DEPARTURES_PER_SWEEP)] {
                self.forget_node(*key);
            }
        }
    }
}
