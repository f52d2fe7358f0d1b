//! Preemption as plans. A plan names an ask, its nodes, and the containers that must end for it to
//! fit there. Every plan is made afresh before anything ends, so a victim that is no longer needed
//! is spared.

mod claims;
mod draft;
mod round;
mod search;
mod standing;

use std::collections::BTreeMap;
use std::time::Duration;

use creel_model::{ApplicationId, ContainerId, Partition, Ratio, Timestamp};

use crate::hold::{Hold, HoldId};
use crate::{Container, Scheduler};
pub use standing::Standing;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PreemptionPolicy {
    pub interval: Duration,
    /// From a victim's warning to its end.
    pub grace: Duration,
    /// The part of a partition that one round may warn. It may always make one plan.
    pub per_round: Ratio,
    /// The part of an ask that one round plans for, since some containers end by themselves.
    pub pace: Ratio,
    /// A leaf that is above its guarantee by no more than this part of it is left alone.
    pub dead_zone: Ratio,
    pub observes_only: bool,
    /// Queues that have their guarantees go on to even out what is left.
    pub balances: bool,
    /// A queue below its guarantee may take from any sibling of lower priority.
    pub follows_queue_priority: bool,
    pub within_queues: Option<WithinQueues>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WithinQueues {
    /// These two are parts of the leaf's guarantee: the least that it must use, and the most that
    /// one round may warn.
    pub threshold: Ratio,
    pub per_round: Ratio,
    /// Applications' priorities count, and before users' limits.
    pub follows_priority: bool,
}

impl Default for PreemptionPolicy {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(3),
            grace: Duration::from_secs(15),
            per_round: Ratio::percent(10),
            pace: Ratio::percent(20),
            dead_zone: Ratio::percent(10),
            observes_only: false,
            balances: false,
            follows_queue_priority: false,
            within_queues: None,
        }
    }
}

impl Default for WithinQueues {
    fn default() -> Self {
        Self {
            threshold: Ratio::percent(50),
            per_round: Ratio::percent(20),
            follows_priority: false,
        }
    }
}

/// By what right a container is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// It names no label, and is on a shared partition.
    Borrowed,
    Guarantee,
    Balance,
    QueuePriority,
    UserLimit,
    ApplicationPriority,
    Fairness,
}

impl Cause {
    pub fn is_within_queue(self) -> bool {
        matches!(self, Self::UserLimit | Self::ApplicationPriority | Self::Fairness)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Victim {
    pub container: ContainerId,
    pub cause: Cause,
}

/// What a round calls for.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// For each in turn, if [`Scheduler::ripe_hold`] gives it: end its victims, and then call
    /// [`Scheduler::fulfil`].
    pub due: Vec<HoldId>,
    /// What would have been planned, if the policy only observes.
    pub observed: Vec<Hold>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Preemption {
    next_round: Timestamp,
    /// When the first plan falls due.
    next_due: Option<Timestamp>,
    /// The containers that have been warned, and when their grace ends.
    warned: BTreeMap<ApplicationId, BTreeMap<ContainerId, Timestamp>>,
    /// How many asks to pass over, because the last round had no time for those behind them.
    resume_at: BTreeMap<Partition, usize>,
}

impl Preemption {
    fn end_of_grace(&self, id: ContainerId) -> Option<Timestamp> {
        self.warned.get(&id.application())?.get(&id).copied()
    }
}

impl Scheduler {
    /// When [`Self::preempt`] has work to do.
    pub fn next_preemption(&self) -> Option<Timestamp> {
        let Preemption { next_round, next_due, warned, .. } = &self.preemption;
        let is_on =
            self.tree.policy().preemption.is_some() || next_due.is_some() || !warned.is_empty();
        is_on.then(|| next_due.map_or(*next_round, |due| due.min(*next_round)))
    }

    /// Call it after a pass. It checks the plans that there are, and makes more if a round is due.
    pub fn preempt(&mut self, now: Timestamp) -> Verdict {
        let tree = std::sync::Arc::clone(&self.tree);
        let (mut plans, is_round) = (Vec::new(), now >= self.preemption.next_round);
        let Some(policy) = &tree.policy().preemption else {
            return self.adopt(now, plans, Duration::ZERO);
        };
        let mut resume_at = BTreeMap::new();
        for partition in self.partitions.values() {
            let outcome = round::plan(self, partition, policy, now, is_round);
            plans.extend(outcome.plans);
            resume_at.extend(outcome.resume_at.map(|count| (partition.name.clone(), count)));
        }
        if is_round {
            (self.preemption.next_round, self.preemption.resume_at) =
                (now + policy.interval, resume_at);
        }
        if policy.observes_only {
            return Verdict { observed: plans, ..self.adopt(now, Vec::new(), policy.grace) };
        }
        self.adopt(now, plans, policy.grace)
    }

    /// Replaces every plan and warning. A victim that stays one keeps its time.
    fn adopt(&mut self, now: Timestamp, plans: Vec<Hold>, grace: Duration) -> Verdict {
        for id in self.plans().map(|(id, _)| id).collect::<Vec<_>>() {
            self.drop_hold(id);
        }
        let (mut warned, mut verdict) = (BTreeMap::<_, BTreeMap<_, _>>::new(), Verdict::default());
        let (mut due_on_node, mut next_due) = (BTreeMap::new(), None);
        for mut plan in plans {
            // It may count on what an earlier plan leaves over on its nodes.
            let earlier = plan.places.keys().filter_map(|node| due_on_node.get(node));
            plan.due = earlier.copied().fold(now, Timestamp::max);
            for Victim { container, .. } in &plan.victims {
                let end = self.preemption.end_of_grace(*container).unwrap_or(now + grace);
                warned.entry(container.application()).or_default().insert(*container, end);
                plan.due = plan.due.max(end);
            }
            due_on_node.extend(plan.places.keys().map(|node| (*node, plan.due)));
            let holds = &self.applications[&plan.application].asks[&plan.ask].holds;
            if let Some(gang @ HoldId::Gang(_)) = holds.last().copied() {
                self.drop_hold(gang);
            }
            let due = plan.due;
            let id = self.place_hold(HoldId::Plan, plan);
            if due <= now {
                verdict.due.push(id);
            } else {
                next_due = Some(next_due.map_or(due, |next: Timestamp| next.min(due)));
            }
        }
        (self.preemption.warned, self.preemption.next_due) = (warned, next_due);
        verdict
    }

    /// Oldest first.
    pub fn plans(&self) -> impl Iterator<Item = (HoldId, &Hold)> {
        self.holds.range(..HoldId::Gang(0)).map(|(id, hold)| (*id, hold))
    }

    /// When the first of an application's warned containers may be ended.
    pub fn first_end_of_grace(&self, id: ApplicationId) -> Option<Timestamp> {
        self.preemption.warned.get(&id)?.values().copied().min()
    }

    /// An application's containers that are about to be preempted.
    pub fn warned(&self, id: ApplicationId) -> impl Iterator<Item = &Container> {
        let warned = self.preemption.warned.get(&id).into_iter().flat_map(BTreeMap::keys);
        warned.filter_map(|container| self.container(*container))
    }
}
