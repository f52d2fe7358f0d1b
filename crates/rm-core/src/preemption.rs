//! Carrying out the scheduler's plans of preemption, and remembering them.

use std::collections::VecDeque;
use std::sync::Arc;

use creel_model::{
    ApplicationId, ContainerExit, ContainerId, ExitStatus, Name, NodeId, Partition, Resources,
    Timestamp,
};
use creel_scheduler::{Cause, Hold, Victim};

use crate::records::add_seconds;
use crate::{Effect, Event, Preempted, ResourceManager};

const ROUNDS_KEPT: usize = 1000;
const VICTIMS_KEPT: usize = 100_000;

/// An application, as it was at the time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Party {
    pub application: ApplicationId,
    pub user: Name,
    pub queue: Name,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VictimView {
    pub container: ContainerId,
    pub owner: Party,
    pub node: NodeId,
    pub size: Resources,
    pub is_master: bool,
    pub granted_at: Timestamp,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlanView {
    pub beneficiary: Party,
    pub partition: Partition,
    /// Of each container that it is for.
    pub size: Resources,
    /// With how many go on each.
    pub nodes: Vec<(NodeId, u32)>,
    pub victims: Vec<VictimView>,
    pub due: Timestamp,
}

/// The plans that were carried out at one time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PreemptionRound {
    pub at: Timestamp,
    /// Nothing was ended, since preemption only observes.
    pub is_observed: bool,
    pub plans: Vec<PlanView>,
}

impl PreemptionRound {
    pub fn victims(&self) -> impl Iterator<Item = &VictimView> {
        self.plans.iter().flat_map(|plan| &plan.victims)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Rounds {
    recent: VecDeque<Arc<PreemptionRound>>,
    victims: usize,
}

impl Rounds {
    /// A plan that is not carried out is made again at every round.
    fn has_just_observed(&self, plans: &[PlanView]) -> bool {
        self.recent.back().is_some_and(|last| last.is_observed && last.plans == plans)
    }

    fn add(&mut self, round: PreemptionRound) {
        self.victims += round.victims().count();
        self.recent.push_back(Arc::new(round));
        while (self.recent.len() > ROUNDS_KEPT
            || (self.victims > VICTIMS_KEPT && self.recent.len() > 1))
            && let Some(oldest) = self.recent.pop_front()
        {
            self.victims -= oldest.victims().count();
        }
    }
}

impl VictimView {
    /// By what right it is taken.
    pub fn reason(&self, taker: &Party) -> String {
        let (ours, theirs) = (&taker.queue, &self.owner.queue);
        match self.cause {
            Cause::Borrowed => {
                "it names no label, and had borrowed room on a shared partition".to_owned()
            }
            Cause::Guarantee => {
                format!("{ours} is below its guarantee, and {theirs} is above its own")
            }
            Cause::Balance => format!("{theirs} is further above its guarantee than {ours}"),
            Cause::QueuePriority => {
                format!("{ours} is below its guarantee, and has a higher priority than {theirs}")
            }
            Cause::UserLimit => format!(
                "{} is above the user limit, and {} is below it",
                self.owner.user, taker.user
            ),
            Cause::ApplicationPriority => "that application has a higher priority".to_owned(),
            Cause::Fairness => "the queue is fair, and that application holds less".to_owned(),
        }
    }
}

impl ResourceManager {
    /// Newest first.
    pub fn preemption_rounds(&self) -> impl Iterator<Item = &Arc<PreemptionRound>> {
        self.rounds.recent.iter().rev()
    }

    /// Those whose victims have been warned, oldest first.
    pub fn preemption_plans(&self) -> impl Iterator<Item = PlanView> {
        self.scheduler.plans().filter_map(|(_, hold)| self.plan_view(hold))
    }

    fn party(&self, application: ApplicationId) -> Option<Party> {
        let record = &self.applications.get(&application)?.record;
        Some(Party {
            application,
            user: record.submission.user.clone(),
            queue: record.queue.clone(),
        })
    }

    pub(crate) fn plan_view(&self, hold: &Hold) -> Option<PlanView> {
        let victim = |Victim { container, cause }: &Victim| {
            let container = self.scheduler.container(*container)?;
            Some(VictimView {
                container: container.id,
                owner: self.party(container.id.application())?,
                node: self.nodes[container.node].info.id.clone(),
                size: container.size.clone(),
                is_master: container.is_master,
                granted_at: container.granted_at,
                cause: *cause,
            })
        };
        Some(PlanView {
            beneficiary: self.party(hold.application)?,
            partition: self.nodes[*hold.places.keys().next()?].partition.clone(),
            size: hold.size.clone(),
            nodes: hold
                .places
                .iter()
                .map(|(key, count)| (self.nodes[*key].info.id.clone(), *count))
                .collect(),
            victims: hold.victims.iter().filter_map(victim).collect(),
            due: hold.due,
        })
    }

    /// A plan's victims end, and its ask is granted, in one step: nobody can come between.
    pub(crate) fn run_preemption(&mut self, now: Timestamp) {
        let verdict = self.scheduler.preempt(now);
        let mut plans: Vec<_> =
            verdict.observed.iter().filter_map(|hold| self.plan_view(hold)).collect();
        let is_observed = !plans.is_empty();
        for id in verdict.due {
            let Some(plan) = self.scheduler.ripe_hold(id).and_then(|hold| self.plan_view(hold))
            else {
                continue;
            };
            // A master takes its application's other containers with it, which would go uncounted.
            let (masters, workers): (Vec<_>, Vec<_>) =
                plan.victims.iter().partition(|victim| victim.is_master);
            for victim in workers.into_iter().chain(masters) {
                let Party { application, queue, .. } = &plan.beneficiary;
                let why = victim.reason(&plan.beneficiary);
                self.preempt(
                    now,
                    victim.container,
                    format!("Container preempted for {application} in {queue}: {why}."),
                );
            }
            let mut grants = Vec::new();
            self.scheduler.fulfil(now, id, &mut grants);
            self.note_grants(now, grants);
            plans.push(plan);
        }
        plans.retain(|plan| !plan.victims.is_empty());
        let is_news = !(is_observed && self.rounds.has_just_observed(&plans));
        if !plans.is_empty() && is_news {
            let round = PreemptionRound { at: now, is_observed, plans };
            let (plans, victims) = (round.plans.len(), round.victims().count());
            self.effects.push(Effect::Event(Event::Preempted { plans, victims, is_observed }));
            self.rounds.add(round);
        }
    }

    /// Every container that is preempted ends here, and is counted once.
    pub(crate) fn preempt(&mut self, now: Timestamp, id: ContainerId, why: String) {
        let Some(container) = self.scheduler.container(id) else { return };

        let loss = Preempted {
            containers: 1,
            masters: container.is_master.into(),
            amount: container.size.clone(),
            seconds: container.size.for_time(now.since(container.granted_at)),
        };
        let partition = self.nodes[container.node].partition.clone();
        let Some(application) = self.applications.get_mut(&id.application()) else { return };
        application.counters.preempted.entry(partition).or_default().add(&loss);
        application.preempted.add(&loss);
        if let Some(attempt) = application.attempts.last_mut() {
            let types = self.settings.rules.types.iter();
            let named =
                types.map(|resource| (resource.name.clone(), loss.seconds.get(resource.index)));
            add_seconds(&mut attempt.record.preempted_seconds, &named.collect());
        }
        self.end_container(now, id, ContainerExit::new(ExitStatus::PREEMPTED, why), None);
    }
}
