//! What must hold of a contest. It is worked out from what masters were told and from the queues'
//! guarantees, and shares no code with the planner.

use std::collections::BTreeMap;
use std::time::Duration;

use creel_model::{ApplicationId, ContainerId, Partition, Ratio, Resources, Timestamp};
use creel_rm_core::{AttemptState, GrantedContainer, Preempted, QueueReport, Wait};
use creel_scheduler::{Queue, QueueId, QueueTree, Reason};

use super::setup::{Contest, Job};
use super::{Check, STEP};
use crate::stage::Stage;

pub(super) const GRACE: Duration = Duration::from_secs(5);

fn ensure(holds: bool, complaint: impl FnOnce() -> String) -> Check {
    if holds { Ok(()) } else { Err(complaint()) }
}

/// One partition at rest.
struct Board<'a> {
    tree: &'a QueueTree,
    guarantees: Vec<Resources>,
    maximums: Vec<Resources>,
    used: Vec<Resources>,
    /// Each node's free room, and its containers but masters, with their leaves.
    nodes: Vec<(Resources, Vec<(QueueId, Resources)>)>,
}

impl Board<'_> {
    /// The queues that hold one leaf and not the other.
    fn side(&self, leaf: QueueId, other: QueueId) -> Vec<QueueId> {
        let ids = |leaf| self.tree.lineage(leaf).map(|queue: &Queue| queue.id);
        ids(leaf).filter(|id| ids(other).all(|shared| shared != *id)).collect()
    }

    fn has_room(&self, bounds: &[Resources], queue: QueueId, more: &Resources) -> bool {
        more.fits_in(&bounds[queue.index()].minus(&self.used[queue.index()]))
    }

    /// How many containers could be seated while every queue that loses any stays above its
    /// guarantee and the dead zone in all that it loses.
    fn seats(mut self, leaf: QueueId, size: &Resources, whole: &Resources) -> u64 {
        let margin = Ratio::ONE + self.tree.policy().preemption.as_ref().unwrap().dead_zone;
        let mut seats = 0;
        for (mut free, containers) in std::mem::take(&mut self.nodes) {
            for (owner, held) in containers.into_iter().filter(|(owner, _)| *owner != leaf) {
                let theirs = self.side(owner, leaf);
                let can_spare = |queue: &QueueId| {
                    let kept =
                        self.guarantees[queue.index()].map(|amount| margin.of_rounded_up(amount));
                    held.fits_in(&self.used[queue.index()].minus(&kept))
                };
                if !self.tree.shelter(&self.tree[owner]).from_other_queues
                    && theirs.iter().all(can_spare)
                    && self
                        .side(leaf, owner)
                        .iter()
                        .all(|queue| self.has_room(&self.guarantees, *queue, whole))
                {
                    free = free.plus(&held);
                    for queue in theirs {
                        self.used[queue.index()] = self.used[queue.index()].minus(&held);
                    }
                }
            }
            seats += size
                .iter()
                .filter_map(|(index, each)| free.get(index).checked_div(each))
                .min()
                .unwrap();
        }
        seats
    }
}

impl Job {
    /// Since it last asked, a gang has got nothing, or all of that in one reply.
    pub(super) fn check_grants(&self, stage: &mut Stage) -> Check {
        let (replies_before, count) = self.asked.get();
        let replies = &stage.master(&self.name).grants[replies_before..];
        let sizes: Vec<_> = replies.iter().map(Vec::len).collect();
        ensure(!self.is_gang || sizes.is_empty() || sizes == [count as usize], || {
            format!("{} asked for a gang of {count}, and got {sizes:?}", self.name)
        })
    }
}

impl Contest {
    fn board<'a>(&mut self, report: &'a QueueReport, partition: &Partition) -> Board<'a> {
        let (tree, activity) = (&*report.figures.tree, report.rolled_up());
        let share = |queue: &Queue| report.figures.queue(queue.id, partition).entitlement;
        let ids: Vec<_> = self.stage.ids.values().copied().collect();
        let core = &*self.stage.core();
        let nodes = core
            .nodes(|_| true)
            .into_iter()
            .filter(|node| node.partition == *partition)
            .map(|node| {
                let held = ids.iter().flat_map(|id| core.scheduler().containers(*id));
                let here = held.filter(|held| {
                    !held.is_master && core.container(held.id).unwrap().node.id == node.info.id
                });
                let here = here.map(|held| {
                    (core.scheduler().leaf_of(held.id.application()).unwrap(), held.size.clone())
                });
                (node.capacity.minus(&node.used), here.collect())
            });
        Board {
            tree,
            guarantees: tree.iter().map(|queue| share(queue).guaranteed).collect(),
            maximums: tree.iter().map(|queue| share(queue).maximum).collect(),
            used: activity.iter().map(|queue| queue.all.within(partition).used.amount).collect(),
            nodes: nodes.collect(),
        }
    }

    pub(super) fn check_guarantees(&mut self) -> Check {
        let (now, jobs) = (self.stage.now, std::mem::take(&mut self.jobs));
        let report = self.stage.core().queue_report(now);
        let outcome = jobs.iter().try_for_each(|job| self.check_guarantee(&report, job));
        self.jobs = jobs;
        outcome
    }

    fn check_guarantee(&mut self, report: &QueueReport, job: &Job) -> Check {
        let view = self.stage.view(&job.name).unwrap();
        let missing = job.missing(self.stage.master(&job.name));
        let (id, now) = (view.record.submission.id, self.stage.now);
        let waits = self.stage.core().explain(now, id).unwrap().waits;
        // A guarantee is a queue's. The queue's own limits and large asks may keep one application from it.
        let scheduler = self.stage.core().scheduler();
        let is_of_own_queue = |other: &ApplicationId| {
            *other != id && scheduler.leaf_of(*other) == scheduler.leaf_of(id)
        };
        let yields = |wait: &Wait| {
            scheduler
                .holders_of_free_room(id, &wait.obstacle)
                .any(|holder| is_of_own_queue(&holder))
        };
        let is_limited = waits.iter().any(yields)
            || waits.iter().flat_map(|wait| &wait.limits).any(|limit| match limit.reason {
                Reason::UserLimit { .. }
                | Reason::MasterLimit { .. }
                | Reason::UserMasterLimit { .. } => true,
                Reason::BehindGang { gang, .. } => is_of_own_queue(&gang),
                _ => false,
            });
        if missing == 0 || is_limited || view.attempt.unwrap().state != AttemptState::Running {
            return Ok(());
        }
        let board = self.board(report, job.label.as_ref().unwrap_or(&Partition::DEFAULT));
        let (leaf, members) = (
            board.tree.find(&view.record.queue).unwrap().id,
            if job.is_gang { missing.into() } else { 1 },
        );
        let whole = job.size.times(members);
        let is_owed = board.has_room(&board.guarantees, leaf, &whole)
            && board.has_room(&board.maximums, leaf, &whole);
        let is_allowed =
            board.tree.lineage(leaf).all(|queue| board.has_room(&board.maximums, queue.id, &whole));
        let could_have = is_owed
            && (self.is_even || (is_allowed && board.seats(leaf, &job.size, &whole) >= members));
        ensure(!could_have, || {
            format!("{} is within its queue's guarantee, would fit, and waits", job.name)
        })
    }

    fn grants(&self) -> BTreeMap<ContainerId, GrantedContainer> {
        let replies = self.stage.masters.values().flat_map(|master| &master.grants);
        replies.flatten().map(|granted| (granted.id, granted.clone())).collect()
    }

    /// Each was warned in time, and made room that its beneficiary got at once.
    pub(super) fn check_victims(&mut self) -> Check {
        for (id, lost_at, warned_at) in
            self.stage.masters.values().flat_map(|master| &master.losses)
        {
            ensure(warned_at.is_some_and(|at| lost_at.since(at) + STEP >= GRACE), || {
                format!("{id} was warned at {warned_at:?}, and ended at {lost_at}")
            })?;
        }
        let grants = self.grants();
        let rounds: Vec<_> = self.stage.core().preemption_rounds().cloned().collect();
        for (at, plan) in
            rounds.iter().flat_map(|round| round.plans.iter().map(|plan| (round.at, plan)))
        {
            let id = plan.beneficiary.application;
            let masters = self
                .stage
                .core()
                .attempts(id)
                .unwrap()
                .into_iter()
                .filter_map(|attempt| attempt.record.master);
            let own: Vec<_> = grants
                .values()
                .filter(|granted| granted.id.application() == id)
                .cloned()
                .chain(masters)
                .collect();
            let got = |node| {
                own.iter()
                    .filter(|granted| granted.granted_at == at && granted.node.id == node)
                    .count()
            };
            ensure(
                plan.nodes.iter().all(|(node, count)| got(node.clone()) >= *count as usize),
                || format!("containers died in vain at {at}: {plan:?}"),
            )?;
        }
        Ok(())
    }

    /// Every loss as its master heard of it, and the masters' own as their attempts record them.
    fn losses(&mut self) -> Vec<(GrantedContainer, Timestamp)> {
        let grants = self.grants();
        let heard = self.stage.masters.values().flat_map(|master| &master.losses);
        let mut losses: Vec<_> = heard.map(|(id, at, _)| (grants[id].clone(), *at)).collect();
        let rounds: Vec<_> = self.stage.core().preemption_rounds().cloned().collect();
        for round in rounds {
            for victim in round.victims() {
                // Nobody hears of a master's end, or of what ends in the same instant.
                let attempt = self.stage.core().attempt(victim.container.attempt).unwrap().record;
                let master = attempt.master.filter(|master| master.id == victim.container);
                let unheard = master.or_else(|| grants.get(&victim.container).cloned());
                let is_known = losses.iter().any(|(lost, _)| lost.id == victim.container);
                if attempt.ending.is_some_and(|ending| ending.at == round.at) && !is_known {
                    losses.extend(unheard.map(|lost| (lost, round.at)));
                }
            }
        }
        losses
    }

    /// Returns how many containers were preempted.
    pub(super) fn check_counters(&mut self) -> Result<u64, String> {
        let (losses, now) = (self.losses(), self.stage.now);
        let recount = |is_counted: &dyn Fn(&GrantedContainer) -> bool| {
            let mut total = Preempted::default();
            for (lost, at) in losses.iter().filter(|(lost, _)| is_counted(lost)) {
                let seconds = lost.size.times(at.since(lost.granted_at).as_secs());
                total.add(&Preempted {
                    containers: 1,
                    masters: lost.is_master.into(),
                    amount: lost.size.clone(),
                    seconds,
                });
            }
            total
        };
        let ids: Vec<_> = self.stage.ids.values().copied().collect();
        let core = &*self.stage.core();
        for id in ids {
            let counted = core.application(now, id).unwrap().preempted;
            let recounted = recount(&|lost| lost.id.application() == id);
            ensure(counted == recounted, || {
                format!("{id} has counted {counted:?}, not {recounted:?}")
            })?;
        }
        let report = core.queue_report(now);
        let tree = &report.figures.tree;
        for (queue, activity) in tree.iter().zip(report.rolled_up()) {
            for partition in report.figures.partitions_of(queue) {
                let is_below = |lost: &GrantedContainer| {
                    let leaf = core.scheduler().leaf_of(lost.id.application()).unwrap();
                    lost.partition == *partition && tree.lineage(leaf).any(|own| own.id == queue.id)
                };
                ensure(
                    activity.all.counters.preempted_in(partition) == recount(&is_below),
                    || {
                        format!(
                            "the counters of {} in {partition} differ from a recount",
                            queue.path
                        )
                    },
                )?;
            }
        }
        let in_rounds =
            core.preemption_rounds().map(|round| round.victims().count()).sum::<usize>();
        ensure(in_rounds == losses.len(), || {
            format!("the rounds have {in_rounds} victims, not {}", losses.len())
        })?;
        Ok(losses.len() as u64)
    }
}
