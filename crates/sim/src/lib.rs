//! The real cores on a virtual clock, with seeded faults. A seed reproduces a run exactly.
//!
//! A run has two halves. In the first, messages are lost or repeated, writes fail, and masters, nodes and the
//! ResourceManager crash, while an operator changes queues, labels and nodes.
//! In the second nothing goes wrong, and all work must finish.

mod checks;
mod echoes;
mod failover;
mod faults;
mod jobs;
mod manager;
mod nodes;
mod operator;
mod plan;
mod queues;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use creel_model::{AttemptId, ContainerId, Timestamp};
use fastrand::Rng;

const FAULTS_END: Timestamp = Timestamp(60_000);
const DEADLINE: Timestamp = Timestamp(1_500_000);

/// A broken invariant.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("seed {seed}, at {at} ms: {what}")]
pub struct Violation {
    pub seed: u64,
    pub at: Timestamp,
    pub what: String,
}

/// What a run went through, by which a test can tell that its faults really happened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub steps: u64,
    pub containers: usize,
    pub counts: BTreeMap<&'static str, u64>,
}

#[derive(Clone, Debug)]
enum Event {
    Tick,
    Commit,
    Fault,
    Operator,
    Heartbeat(usize),
    Fetched { node: usize, life: u32, slot: u64 },
    Exit { node: usize, container: ContainerId, code: i32 },
    Client(usize),
    Master(AttemptId),
    Echo { epoch: u32, echo: Box<echoes::Echo> },
}

type Check = Result<(), String>;

#[derive(Debug)]
struct World {
    now: Timestamp,
    rng: Rng,
    agenda: BTreeMap<(Timestamp, u64), Event>,
    scheduled: u64,
    plan: plan::Plan,
    manager: manager::Manager,
    deposed: Option<failover::Deposed>,
    nodes: Vec<nodes::SimNode>,
    jobs: Vec<jobs::Job>,
    masters: BTreeMap<AttemptId, jobs::Master>,
    ever_launched: BTreeSet<ContainerId>,
    summary: Summary,
}

pub fn run(seed: u64) -> Result<Summary, Violation> {
    let mut world = plan::world(seed);
    match world.play() {
        Ok(()) => Ok(Summary { containers: world.ever_launched.len(), ..world.summary }),
        Err(what) => Err(Violation { seed, at: world.now, what }),
    }
}

impl World {
    fn play(&mut self) -> Check {
        while let Some(((at, _), event)) = self.agenda.pop_first() {
            self.now = at;
            self.summary.steps += 1;
            if !self.try_old_leader(&event)? {
                self.handle(&event)?;
            }
            self.advance_manager()?;
            self.check_step()?;
            if matches!(event, Event::Tick) && self.now > FAULTS_END {
                match self.check_all_is_done() {
                    Err(_) if self.now < DEADLINE => {}
                    outcome => return outcome,
                }
            }
        }
        Err("nothing is left to happen".to_owned())
    }

    fn handle(&mut self, event: &Event) -> Check {
        match *event {
            Event::Tick => self.after(500..501, Event::Tick),
            Event::Commit => self.commit_next(),
            Event::Fault => self.inject_fault(),
            Event::Operator => self.operate()?,
            Event::Heartbeat(node) => self.heartbeat(node),
            Event::Fetched { node, life, slot } => self.finish_fetch(node, life, slot),
            Event::Exit { node, container, code } => self.exit(node, container, code),
            Event::Echo { epoch, ref echo } => self.hear_echo(epoch, (**echo).clone()),
            Event::Client(job) => self.client_step(job),
            Event::Master(attempt) => self.master_step(attempt)?,
        }
        (0..self.nodes.len()).try_for_each(|node| self.carry_out_node_effects(node))
    }

    fn after(&mut self, millis: std::ops::Range<u64>, event: Event) {
        self.scheduled += 1;
        self.agenda.insert(
            (self.now + Duration::from_millis(self.rng.u64(millis)), self.scheduled),
            event,
        );
    }

    fn count(&mut self, what: &'static str) {
        *self.summary.counts.entry(what).or_default() += 1;
    }

    /// One time in `one_in`, while faults last.
    fn mishap(&mut self, what: &'static str, one_in: u32) -> bool {
        let happens = self.now < FAULTS_END && self.rng.u32(..one_in) == 0;
        if happens {
            self.count(what);
        }
        happens
    }
}
