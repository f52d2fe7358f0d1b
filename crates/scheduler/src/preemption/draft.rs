//! One partition as it would be if the plans made so far were carried out.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use creel_model::{ApplicationId, ContainerId, Resources, Timestamp};

use super::PreemptionPolicy;
use crate::application::Application;
use crate::ask::{AskId, OpenAsk};
use crate::limits::Limits;
use crate::partition::PartitionState;
use crate::usage::{Change, Holding, QueueUsage};
use crate::{Container, HoldId, NodeKey, QueueId, Scheduler, Sharing};

/// An ask that a plan is being made for.
#[derive(Clone, Debug)]
pub(super) struct Claimant<'a> {
    pub(super) application: &'a Application,
    pub(super) id: AskId,
    pub(super) ask: &'a OpenAsk,
    /// What the plan has still to find: one container, or the rest of a gang.
    pub(super) need: Resources,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate<'a> {
    pub(super) container: &'a Container,
    pub(super) owner: &'a Application,
    pub(super) is_borrowed: bool,
    pub(super) is_warned: bool,
    /// Its share of the partition, times how long it has run.
    pub(super) work: u128,
}

#[derive(Clone, Debug, Default)]
struct Changes {
    gained: Resources,
    lost: Resources,
}

impl Changes {
    fn book(&mut self, is_gain: bool, change: Change, size: &Resources) {
        change.apply(if is_gain { &mut self.gained } else { &mut self.lost }, size);
    }
}

pub(super) struct Draft<'a> {
    pub(super) scheduler: &'a Scheduler,
    pub(super) partition: &'a PartitionState,
    pub(super) policy: &'a PreemptionPolicy,
    pub(super) usage: Vec<QueueUsage>,
    /// For leaves whose applications may take from each other: the limit of a user of weight one.
    pub(super) user_limits: BTreeMap<QueueId, Resources>,
    pub(super) candidates: BTreeMap<NodeKey, Vec<Candidate<'a>>>,
    taken: BTreeSet<ContainerId>,
    by_node: BTreeMap<NodeKey, Changes>,
    by_application: BTreeMap<ApplicationId, Changes>,
    /// What is left of the asks that have plans.
    rests: BTreeMap<(ApplicationId, AskId), OpenAsk>,
    /// How many containers have been looked at.
    pub(super) effort: Cell<usize>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(
        scheduler: &'a Scheduler,
        partition: &'a PartitionState,
        policy: &'a PreemptionPolicy,
        claiming_leaves: &BTreeSet<QueueId>,
        now: Timestamp,
    ) -> Self {
        let (tree, limits) =
            (&*scheduler.tree, partition.limits(&scheduler.tree, &scheduler.rules));
        let contested =
            claiming_leaves.iter().filter(|leaf| preempts_within(scheduler, partition, **leaf));
        let mut draft = Self {
            scheduler,
            partition,
            policy,
            usage: partition.usage.clone(),
            user_limits: contested
                .map(|leaf| (*leaf, limits.limit_among_all_users(&tree[*leaf])))
                .collect(),
            candidates: BTreeMap::new(),
            taken: BTreeSet::new(),
            by_node: BTreeMap::new(),
            by_application: BTreeMap::new(),
            rests: BTreeMap::new(),
            effort: Cell::new(0),
        };
        draft.find_candidates(now);
        draft
    }

    fn find_candidates(&mut self, now: Timestamp) {
        let (scheduler, partition) = (self.scheduler, self.partition);
        let is_shared = partition.sharing() == Sharing::Shared;
        let limits = partition.limits(&scheduler.tree, &scheduler.rules);
        for owner in
            scheduler.applications.values().filter(|owner| owner.used.contains_key(&partition.name))
        {
            let used =
                scheduler.rules.calculator.counted(&partition.usage[owner.leaf.0].used.amount);
            let may_lose = is_shared
                || self.policy.follows_queue_priority
                || self.user_limits.contains_key(&owner.leaf)
                || !used.fits_in(&limits.entitlements[owner.leaf.0].guaranteed);
            if !may_lose {
                continue;
            }
            let is_here = |container: &&Container| {
                scheduler.nodes[container.node].spec.partition == partition.name
            };
            for container in owner.containers.iter().filter(is_here) {
                self.candidates.entry(container.node).or_default().push(Candidate {
                    container,
                    owner,
                    is_borrowed: is_shared && container.names_no_label && !container.is_master,
                    is_warned: scheduler.preemption.end_of_grace(container.id).is_some(),
                    work: limits
                        .load(&container.size)
                        .times(now.millis_since(container.granted_at)),
                });
            }
        }
    }

    pub(super) fn limits(&self) -> Limits<'_> {
        Limits {
            usage: &self.usage,
            ..self.partition.limits(&self.scheduler.tree, &self.scheduler.rules)
        }
    }

    pub(super) fn is_taken(&self, candidate: &Candidate<'_>) -> bool {
        self.taken.contains(&candidate.container.id)
    }

    pub(super) fn memory_held(&self, application: &Application) -> u64 {
        let held: u64 = application.used.values().map(|held| held.amount.memory_mb()).sum();
        let Changes { gained, lost } =
            self.by_application.get(&application.id).cloned().unwrap_or_default();
        (held + gained.memory_mb()).saturating_sub(lost.memory_mb())
    }

    /// What of an ask has no plan yet.
    pub(super) fn rest<'b>(&'b self, claimant: &'b Claimant<'_>) -> &'b OpenAsk {
        self.rests.get(&(claimant.application.id, claimant.id)).unwrap_or(claimant.ask)
    }

    pub(super) fn has_plan_on(&self, node: NodeKey) -> bool {
        self.by_node.get(&node).is_some_and(|changes| !changes.lost.is_zero())
    }

    /// What a node lacks for one more of an ask. `None` if it will not do at all.
    pub(super) fn lack_on(&self, claimant: &Claimant<'_>, key: NodeKey) -> Option<Resources> {
        let (node, shape) = (self.scheduler.nodes.get(key)?, &claimant.ask.shape);
        let will_do = node.takes_grants
            && node.spec.partition == self.partition.name
            && shape.fits_in(&node.spec.capacity)
            && self.rest(claimant).accepts(&node.spec, &claimant.application.blacklist);
        will_do.then(|| {
            let Changes { gained, lost } = self.by_node.get(&key).cloned().unwrap_or_default();
            let spoken_for = self.held_for_others(claimant, key).at_most(&node.vacant());
            let wanted = node.used.plus(&gained).plus(&spoken_for).plus(shape);
            let lack = wanted.minus(&node.spec.capacity.plus(&lost));
            lack.zip_with(shape, |lack, wanted| if wanted > 0 { lack } else { 0 })
        })
    }

    /// Idle room stays with a gang or a large ask of the claimant's own queue. One of another queue
    /// keeps it only within its guarantee, and not against a guarantee: it may never get the rest.
    fn held_for_others(&self, claimant: &Claimant<'_>, key: NodeKey) -> Resources {
        let (scheduler, node) = (self.scheduler, &self.scheduler.nodes[key]);
        let gangs = node.holds.range(HoldId::Gang(0)..).map(|(id, amount)| {
            let hold = &scheduler.holds[id];
            (hold.application, hold.ask, amount)
        });
        let reserved =
            node.reservation.iter().map(|held| (held.application, held.ask, &held.shape));
        let respected = gangs.chain(reserved).filter(|(id, ask, _)| {
            let (holder, is_own) = (
                &scheduler.applications[id],
                (*id, *ask) == (claimant.application.id, claimant.id),
            );
            !is_own
                && !self.rests.contains_key(&(*id, *ask))
                && (holder.leaf == claimant.application.leaf
                    || (self.is_within_guarantee(holder.leaf, &holder.asks[ask].whole())
                        && !self.is_within_guarantee(claimant.application.leaf, &claimant.need)))
        });
        respected.map(|(.., amount)| amount).sum()
    }

    /// Books a victim's end, or undoes that.
    pub(super) fn take(&mut self, victim: &Candidate<'_>, change: Change) {
        let Candidate { container, owner, .. } = victim;
        match change {
            Change::Add => self.taken.insert(container.id),
            Change::Remove => self.taken.remove(&container.id),
        };
        self.book(owner, container.node, &container.size, false, change);
    }

    pub(super) fn seat(&mut self, claimant: &Claimant<'_>, node: NodeKey) {
        let key = (claimant.application.id, claimant.id);
        let rest = self.rests.entry(key).or_insert_with(|| claimant.ask.clone());
        rest.record_grant(&self.scheduler.nodes[node].spec, rest.waiting_since);
        self.book(claimant.application, node, &claimant.ask.size, true, Change::Add);
    }

    /// Only for a plan that is given up, after which its ask gets no other in this round.
    pub(super) fn unseat(&mut self, claimant: &Claimant<'_>, node: NodeKey) {
        if claimant.ask.is_gang {
            self.rests.remove(&(claimant.application.id, claimant.id));
        }
        self.book(claimant.application, node, &claimant.ask.size, true, Change::Remove);
    }

    fn book(
        &mut self,
        owner: &Application,
        node: NodeKey,
        size: &Resources,
        is_gain: bool,
        change: Change,
    ) {
        self.by_node.entry(node).or_default().book(is_gain, change, size);
        self.by_application.entry(owner.id).or_default().book(is_gain, change, size);
        let effect = if is_gain == (change == Change::Add) { Change::Add } else { Change::Remove };
        self.usage[owner.leaf.0].charge_user(&owner.user, effect, size);
        for queue in self.scheduler.tree.lineage(owner.leaf) {
            self.usage[queue.id.0].used.change(effect, &Holding::one(size));
        }
    }
}

/// Whether a leaf's applications may take from each other now.
pub(super) fn preempts_within(
    scheduler: &Scheduler,
    partition: &PartitionState,
    leaf: QueueId,
) -> bool {
    let (tree, limits) = (&*scheduler.tree, partition.limits(&scheduler.tree, &scheduler.rules));
    let policy = tree.policy().preemption.as_ref().and_then(|policy| policy.within_queues.as_ref());
    policy.filter(|_| !tree.shelter(&tree[leaf]).from_own_queue).is_some_and(|policy| {
        let least = limits.entitlements[leaf.0]
            .guaranteed
            .map(|amount| policy.threshold.of_rounded_down(amount));
        limits.load(&partition.usage[leaf.0].used.amount) >= limits.load(&least)
    })
}
