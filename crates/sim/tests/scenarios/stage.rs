//! A core with obedient nodes and masters round it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use creel_config::{Config, Environment};
use creel_model::{
    ApplicationId, AttemptId, ContainerExit, ContainerId, ExitStatus, NodeId, Timestamp,
};
use creel_rm_core::{
    AllocateRequest, AttemptState, Commit, ContainerReport, Effect, FinishedContainer,
    GrantedContainer, Health, Heartbeat, HostLists, Labels, MasterAddress, NodeRegistration,
    Records, ResourceManager, RmError, Utilization,
};
use creel_scheduler::Survivor;
use creel_settings::RmSettings;

/// The network between a node and the resource manager.
#[derive(Default, PartialEq)]
pub(crate) enum Link {
    #[default]
    Whole,
    LosesReplies,
    Cut,
}

#[derive(Default)]
pub(crate) struct Node {
    pub(crate) response_id: i32,
    pub(crate) link: Link,
    pub(crate) is_unhealthy: bool,
    pub(crate) containers: BTreeMap<ContainerId, Option<ContainerExit>>,
    /// As it first registered, with every container that has been started on it since.
    pub(crate) registration: Option<NodeRegistration>,
    pub(crate) must_register: bool,
}

#[derive(Default)]
pub(crate) struct Master {
    pub(crate) attempt: Option<AttemptId>,
    pub(crate) response_id: i32,
    /// It makes no calls.
    pub(crate) is_silent: bool,
    /// It starts none of its containers.
    pub(crate) is_idle: bool,
    pub(crate) held: BTreeMap<ContainerId, String>,
    pub(crate) exits: Vec<FinishedContainer>,
    /// Every grant, reply by reply.
    pub(crate) grants: Vec<Vec<GrantedContainer>>,
    /// What the last reply warned it of, and since when.
    pub(crate) warned: BTreeMap<ContainerId, Timestamp>,
    /// Containers that were preempted, with when it learnt that, and when it was first warned.
    pub(crate) losses: Vec<(ContainerId, Timestamp, Option<Timestamp>)>,
    /// Goes with its next call.
    pub(crate) wishes: AllocateRequest,
}

pub(crate) struct Stage {
    pub(crate) config: Config,
    core: Option<ResourceManager>,
    pub(crate) now: Timestamp,
    epoch: u32,
    pub(crate) nodes: BTreeMap<String, Node>,
    pub(crate) ids: BTreeMap<String, ApplicationId>,
    pub(crate) masters: BTreeMap<ApplicationId, Master>,
    /// While it is set, commits wait here.
    pub(crate) held_commits: Option<Vec<Commit>>,
    pub(crate) labels: Labels,
    pub(crate) hosts: HostLists,
    records: Records,
}

impl Default for Stage {
    fn default() -> Self {
        let mut config = Config::empty(Path::new("."), Environment::default());
        for (key, value) in [
            ("root.queues", "default"),
            ("root.default.capacity", "100"),
            ("maximum-am-resource-percent", "1"),
        ] {
            config.set(&format!("yarn.scheduler.capacity.{key}"), Some(value));
        }
        // Labels are kept here, so there must be none in files.
        config.set("yarn.node-labels.fs-store.root-dir", Some("file:no-such-folder"));
        Self {
            config,
            labels: Labels::default(),
            hosts: HostLists::default(),
            core: None,
            now: Timestamp(1),
            epoch: 0,
            nodes: BTreeMap::new(),
            ids: BTreeMap::new(),
            masters: BTreeMap::new(),
            held_commits: None,
            records: Records::default(),
        }
    }
}

pub(crate) fn node_id(name: &str) -> NodeId {
    NodeId { host: name.into(), port: 1 }
}

impl Stage {
    pub(crate) fn core(&mut self) -> &mut ResourceManager {
        self.core.get_or_insert_with(|| {
            let settings = RmSettings::read(&self.config).unwrap();
            let own = creel_rm_core::Settings { hosts: self.hosts.clone(), ..settings.core };
            let mut core =
                ResourceManager::new(self.now, own, Arc::clone(&settings.queues), self.epoch);
            core.set_labels(self.labels.clone());
            core.recover(self.now, self.records.clone());
            core
        })
    }

    pub(crate) fn restart(&mut self, keeps_nodes: bool) {
        (self.core, self.epoch, self.held_commits) = (None, self.epoch + 1, None);
        self.nodes.retain(|_, _| keeps_nodes);
        for node in self.nodes.values_mut() {
            node.must_register = true;
        }
    }

    pub(crate) fn wait(&mut self, span: Duration) {
        let end = self.now + span;
        while self.now < end {
            self.now = (self.now + Duration::from_millis(500)).min(end);
            self.exchange();
        }
    }

    /// Enough rounds of heartbeats for anything to have its effect, with no time passing.
    pub(crate) fn settle(&mut self) {
        for _ in 0..4 {
            self.exchange();
        }
    }

    pub(crate) fn exchange(&mut self) {
        self.carry_out();
        for name in self.nodes.keys().cloned().collect::<Vec<_>>() {
            self.heartbeat(&name);
        }
        self.carry_out();
        for id in self.masters.keys().copied().collect::<Vec<_>>() {
            let _ = self.call(id);
        }
        self.core().scheduler().audit().unwrap();
    }

    fn carry_out(&mut self) {
        let now = self.now;
        loop {
            self.core().advance(now);
            let effects = self.core().take_effects();
            if effects.is_empty() {
                if !self.core().is_recovering(now) {
                    self.core().scheduler().audit_nothing_fits(now).unwrap();
                }
                return;
            }
            for effect in effects {
                match (effect, &mut self.held_commits) {
                    (Effect::Commit(commit), Some(held)) => held.push(commit),
                    (Effect::Commit(commit), None) => self.commit(commit),
                    (Effect::LaunchMaster(launch), _) => self.start(&launch.container),
                    _ => {}
                }
            }
        }
    }

    pub(crate) fn commit(&mut self, commit: Commit) {
        for write in commit.writes {
            self.records.apply(write);
        }
        let now = self.now;
        self.core().on_commit(now, commit.id, Ok(()));
    }

    fn start(&mut self, container: &GrantedContainer) {
        let GrantedContainer { id, node, size, priority, request_id, granted_at, .. } =
            container.clone();
        if let Some(node) = self.nodes.get_mut(&*node.id.host) {
            node.containers.insert(id, None);
            node.registration.as_mut().unwrap().survivors.push(Survivor {
                id,
                size,
                priority,
                request_id,
                granted_at,
            });
        }
    }

    fn register_again(&mut self, name: &str, health: Health, containers: Vec<ContainerReport>) {
        let (now, node) = (self.now, self.nodes.get_mut(name).unwrap());
        let mut registration =
            NodeRegistration { health, containers, ..node.registration.clone().unwrap() };
        registration.survivors.retain(|own| node.containers.get(&own.id) == Some(&None));
        (node.response_id, node.must_register) = (0, false);
        let _ = self.core().register_node(now, registration);
    }

    fn heartbeat(&mut self, name: &str) {
        let (node, now) = (&self.nodes[name], self.now);
        let reports = node.containers.iter();
        let reports: Vec<_> =
            reports.map(|(id, exit)| ContainerReport { id: *id, exit: exit.clone() }).collect();
        let beat = Heartbeat {
            node: node_id(name),
            response_id: node.response_id,
            health: Health { is_healthy: !node.is_unhealthy, ..Default::default() },
            utilization: Utilization::default(),
            containers: reports.iter().cloned().collect(),
        };
        if node.link == Link::Cut {
            return;
        }
        if node.must_register {
            return self.register_again(name, beat.health, reports);
        }
        let Ok(reply) = self.core().heartbeat(now, beat) else { return };
        let node = self.nodes.get_mut(name).unwrap();
        if node.link == Link::LosesReplies {
            return;
        }
        node.response_id = reply.response_id;
        let stopped: BTreeSet<_> = reply.stop.into_iter().collect();
        node.containers.retain(|id, exit| exit.is_none() && !stopped.contains(id));
    }

    /// Registers a new attempt's master, or makes the present one's next allocate call.
    pub(crate) fn call(&mut self, id: ApplicationId) -> Result<(), RmError> {
        let now = self.now;
        let Some(attempt) =
            self.core().application(now, id)?.attempt.filter(|_| !self.masters[&id].is_silent)
        else {
            return Ok(());
        };
        if attempt.state == AttemptState::Launched {
            let inherited = self
                .core()
                .register_master(now, attempt.record.id, MasterAddress::default(), None)?
                .inherited;
            let master = self.masters.get_mut(&id).unwrap();
            master.response_id = 0;
            if master.attempt.replace(attempt.record.id) != Some(attempt.record.id) {
                master.held =
                    inherited.iter().map(|kept| (kept.id, kept.node.id.host.to_string())).collect();
            }
        } else if attempt.state != AttemptState::Running {
            return Ok(());
        }
        let master = self.masters.get_mut(&id).unwrap();
        let request = AllocateRequest {
            response_id: master.response_id,
            ..std::mem::take(&mut master.wishes)
        };
        let reply = self.core().allocate(now, attempt.record.id, request)?;
        let master = self.masters.get_mut(&id).unwrap();
        master.response_id = reply.response_id;
        master.held.extend(
            reply
                .granted
                .iter()
                .map(|container| (container.id, container.node.id.host.to_string())),
        );
        for finished in &reply.finished {
            master.held.remove(&finished.id);
            master.exits.push(finished.clone());
            if finished.exit.status == ExitStatus::PREEMPTED {
                master.losses.push((finished.id, now, master.warned.get(&finished.id).copied()));
            }
        }
        let since = |id| master.warned.get(&id).copied().unwrap_or(now);
        master.warned = reply.warned.iter().map(|victim| (victim.id, since(victim.id))).collect();
        master.grants.extend(Some(reply.granted.clone()).filter(|granted| !granted.is_empty()));
        let is_idle = master.is_idle;
        for container in reply.granted.iter().filter(|_| !is_idle) {
            self.start(container);
        }
        Ok(())
    }
}
