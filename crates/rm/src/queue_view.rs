//! The queues as every reader sees them: RPC, REST and JMX.

use std::collections::{BTreeMap, BTreeSet};

use creel_model::{Partition, Ratio, ResourceTypes, Resources};
use creel_rm_core::{Activity, QueueActivity, QueueReport};
use creel_scheduler::{
    Capacity, Claim, Figures, LabelAccess, Queue, QueueId, QueueState, QueueTree,
};

use crate::Daemon;
use crate::owner::Stopping;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ShownState {
    Running,
    /// Stopped, and not empty yet.
    Draining,
    Stopped,
}

pub(crate) struct Queues {
    pub(crate) figures: Figures,
    activity: Vec<QueueActivity>,
    /// Of each parent's children together.
    weights: BTreeMap<(Option<QueueId>, Partition), Ratio>,
}

impl Daemon {
    /// Lets `describe` take its time, away from the threads that answer nodes and masters.
    pub(crate) async fn with_queues<T: Send + 'static>(
        &self,
        describe: impl FnOnce(&Queues) -> T + Send + 'static,
    ) -> Result<T, Stopping> {
        let turn = self.reading_turn().await?;
        let report: QueueReport = self.owner.call(|core, now| core.queue_report(now)).await?;
        turn.run(move || describe(&Queues::new(report))).await
    }
}

impl Queues {
    pub(crate) fn new(report: QueueReport) -> Self {
        let mut weights = BTreeMap::<_, Ratio>::new();
        for queue in report.figures.tree.iter() {
            for partition in queue.shares.keys() {
                if let Some(own) = weight(queue, partition) {
                    let sum = weights.entry((queue.parent, partition.clone())).or_default();
                    *sum = *sum + own;
                }
            }
        }
        Self { activity: report.rolled_up(), figures: report.figures, weights }
    }

    /// In Hadoop's legacy mode, a queue with a weight shows that in place of a capacity.
    pub(crate) fn shown_capacity(&self, queue: &Queue, partition: &Partition) -> Ratio {
        let has_weight = queue.parent.is_some() && weight(queue, partition).is_some();
        if has_weight && self.tree().policy().is_strict {
            return Ratio::ZERO;
        }
        self.figures.queue(queue.id, partition).capacity
    }

    /// Its own included.
    pub(crate) fn siblings_weight(&self, queue: &Queue, partition: &Partition) -> Ratio {
        self.weights.get(&(queue.parent, partition.clone())).copied().unwrap_or_default()
    }

    /// With those in which it has lost containers, and has no part any more.
    pub(crate) fn partitions_of<'a>(&'a self, queue: &'a Queue) -> BTreeSet<&'a Partition> {
        self.figures
            .partitions_of(queue)
            .chain(self.of(queue).all.counters.preempted.keys())
            .collect()
    }

    pub(crate) fn tree(&self) -> &QueueTree {
        &self.figures.tree
    }

    pub(crate) fn types(&self) -> &ResourceTypes {
        &self.tree().rules().types
    }

    pub(crate) fn of(&self, queue: &Queue) -> &QueueActivity {
        &self.activity[queue.id.index()]
    }

    pub(crate) fn state(&self, queue: &Queue) -> ShownState {
        match queue.state {
            QueueState::Running => ShownState::Running,
            QueueState::Stopped if self.of(queue).all.applications() > 0 => ShownState::Draining,
            QueueState::Stopped => ShownState::Stopped,
        }
    }

    /// What is left of its guarantee.
    pub(crate) fn available(&self, queue: &Queue, partition: &Partition) -> Resources {
        let guaranteed = self.figures.queue(queue.id, partition).entitlement.guaranteed;
        guaranteed.minus(&self.of(queue).all.within(partition).used.amount)
    }

    pub(crate) fn asking_users(&self, queue: &Queue) -> usize {
        self.of(queue).users.values().filter(|user: &&Activity| user.asking > 0).count()
    }
}

pub(crate) fn weight(queue: &Queue, partition: &Partition) -> Option<Ratio> {
    match queue.shares.get(partition)?.capacity.as_ref()? {
        Capacity::Uniform(Claim::Weight(weight)) => Some(*weight),
        _ => None,
    }
}

pub(crate) fn label_names(queue: &Queue) -> Vec<String> {
    match &queue.labels {
        LabelAccess::All => vec!["*".to_owned()],
        LabelAccess::Only(labels) => labels.iter().map(|label| label.label().to_owned()).collect(),
    }
}
