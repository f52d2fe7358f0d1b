//! The Capacity Scheduler. Pure: no I/O, no clock, no hash order, and no float in a decision.
//!
//! Callers report changes (a node, an ask, a release) and then call [`Scheduler::schedule`], which
//! does only the work that those changes made possible.

mod admission;
mod advice;
mod application;
mod ask;
mod audit;
mod backlog;
mod cluster;
mod containers;
mod entitlement;
mod figures;
mod fit;
mod gang;
mod hold;
mod ledger;
mod limits;
mod locality;
mod obstacles;
mod partition;
mod pass;
mod precedence;
mod preemption;
mod queues;
mod report;
mod reservation;
mod room;
mod rules;
mod small_map;
mod tournament;
mod usage;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use creel_model::{ApplicationId, Partition, Table, Timestamp};
use slotmap::SecondaryMap;

pub use admission::Refusal;
pub use advice::Remedy;
pub use application::{ApplicationSpec, AttemptSpec};
pub use ask::{Ask, AskError, Place};
pub use cluster::{NodeKey, NodeSpec};
pub use entitlement::{Entitlement, Shares};
pub use figures::{Figures, QueueFigures, UserFigures};
pub use fit::Reason;
pub use hold::{Hold, HoldId, Places};
pub use ledger::{Container, Released, Survivor};
pub use obstacles::{Holder, Obstacle};
pub use pass::Grant;
pub use preemption::{Cause, PreemptionPolicy, Standing, Verdict, Victim, WithinQueues};
pub use queues::*;
pub use report::{ApplicationUsage, PartitionUsage};
pub use rules::{Calculator, Rules};
pub use usage::Holding;

/// Whether a partition lends idle room to asks that name no label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Exclusive,
    Shared,
}

#[derive(Clone, Debug)]
pub struct Scheduler {
    rules: Rules,
    tree: Arc<QueueTree>,
    /// The labels that asks may name.
    labels: BTreeMap<Partition, Sharing>,
    /// The default one, those of the labels, and those that only the queues' keys name.
    partitions: BTreeMap<Partition, partition::PartitionState>,
    nodes: SecondaryMap<NodeKey, cluster::Node>,
    applications: Table<ApplicationId, application::Application>,
    admission: admission::Admission,
    holds: BTreeMap<HoldId, Hold>,
    last_hold: u64,
    gangs: gang::Gangs,
    preemption: preemption::Preemption,
    /// Reserved and held nodes that have gained room since the last pass.
    redeemable: BTreeSet<NodeKey>,
    locality_waits: BTreeSet<(Timestamp, ApplicationId, ask::AskId)>,
    /// Goes into every container id, so that ids stay unique across restarts.
    epoch: u32,
}

impl Scheduler {
    pub fn new(tree: Arc<QueueTree>, epoch: u32) -> Self {
        let mut scheduler = Self {
            labels: BTreeMap::new(),
            partitions: BTreeMap::new(),
            nodes: SecondaryMap::new(),
            applications: Table::default(),
            admission: admission::Admission::new(&tree),
            holds: BTreeMap::new(),
            last_hold: 0,
            gangs: gang::Gangs::default(),
            preemption: preemption::Preemption::default(),
            redeemable: BTreeSet::new(),
            locality_waits: BTreeSet::new(),
            rules: tree.rules().clone(),
            tree: Arc::clone(&tree),
            epoch,
        };
        scheduler.set_tree(tree);
        scheduler
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn tree(&self) -> &Arc<QueueTree> {
        &self.tree
    }
}
