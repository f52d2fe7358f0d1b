//! Who may take a container from whom. Each rule leaves the taker in no position to be taken from
//! by the same rule, which is why preemption comes to rest.

use creel_model::{Ratio, Resources};

use super::Cause;
use super::draft::{Candidate, Claimant, Draft};
use crate::rules::Load;
use crate::{Ordering, Queue, QueueId};

impl<'a> Draft<'a> {
    fn used(&self, queue: QueueId) -> &Resources {
        &self.usage[queue.0].used.amount
    }

    fn guarantee(&self, queue: QueueId) -> &Resources {
        &self.partition.division.entitlements[queue.0].guaranteed
    }

    pub(super) fn is_within_guarantee(&self, queue: QueueId, more: &Resources) -> bool {
        more.fits_in(&self.guarantee(queue).minus(self.used(queue)))
    }

    /// How many guarantees a queue would hold.
    pub(super) fn utilization(&self, queue: QueueId, used: &Resources) -> Load {
        let guarantee = self.partition.division.entitlements[queue.0].guaranteed_load;
        self.limits().load(used).relative_to(guarantee)
    }

    /// A leaf, and its ancestors that the other leaf is not under.
    fn side(&self, leaf: QueueId, other: QueueId) -> impl Iterator<Item = &'a Queue> + use<'a> {
        let tree = &*self.scheduler.tree;
        tree.lineage(leaf)
            .take_while(move |queue| tree.lineage(other).all(|own| own.id != queue.id))
    }

    /// `lack` is what the claimant is short of, on a node or below a maximum. `loss` is what
    /// the victim and those that are chosen with it come to.
    pub(super) fn cause(
        &self,
        claimant: &Claimant<'_>,
        victim: &Candidate<'_>,
        lack: &Resources,
        loss: &Resources,
    ) -> Option<Cause> {
        let (taker, owner, tree) = (claimant.application, victim.owner, &self.scheduler.tree);
        let contested = lack.at_most(&victim.container.size);
        if contested.is_zero() || taker.id == owner.id {
            return None;
        }

        let shelter = tree.shelter(&tree[owner.leaf]);
        if victim.is_borrowed && !shelter.from_other_queues {
            Some(Cause::Borrowed)
        } else if taker.leaf == owner.leaf {
            self.cause_within_queue(claimant, victim, loss).filter(|_| !shelter.from_own_queue)
        } else if shelter.from_other_queues {
            None
        } else {
            self.cause_between_queues(claimant, owner.leaf, &contested, loss)
        }
    }

    fn cause_between_queues(
        &self,
        claimant: &Claimant<'_>,
        theirs: QueueId,
        contested: &Resources,
        loss: &Resources,
    ) -> Option<Cause> {
        let (ours, need) = (claimant.application.leaf, &claimant.need);
        let is_above =
            |used: &Resources, bound: &Resources| !used.minus(bound).at_most(contested).is_zero();
        let tolerated = self
            .guarantee(theirs)
            .map(|amount| (Ratio::ONE + self.policy.dead_zone).of_rounded_down(amount));
        let has_excess = is_above(&self.partition.usage[theirs.0].used.amount, &tolerated)
            && self
                .side(theirs, ours)
                .all(|queue| is_above(self.used(queue.id), self.guarantee(queue.id)));
        let is_entitled =
            self.side(ours, theirs).all(|queue| self.is_within_guarantee(queue.id, need));
        if is_entitled && has_excess {
            return Some(Cause::Guarantee);
        }
        let (our_top, their_top) =
            (self.side(ours, theirs).last()?, self.side(theirs, ours).last()?);
        let follows_priority = self.policy.follows_queue_priority
            && self.scheduler.tree[our_top.parent?].ordering == Ordering::PriorityUtilization;
        if is_entitled && follows_priority && our_top.policy.priority > their_top.policy.priority {
            return Some(Cause::QueuePriority);
        }
        let stays_ahead = || {
            let left = self.utilization(their_top.id, &self.used(their_top.id).minus(loss));
            left >= Load::FULL
                && left >= self.utilization(our_top.id, &self.used(our_top.id).plus(need))
        };
        let has_guarantee = !self.guarantee(our_top.id).is_zero();
        (self.policy.balances && has_excess && has_guarantee && stays_ahead())
            .then_some(Cause::Balance)
    }

    fn cause_within_queue(
        &self,
        claimant: &Claimant<'_>,
        victim: &Candidate<'_>,
        loss: &Resources,
    ) -> Option<Cause> {
        let (policy, limits) = (self.policy.within_queues.as_ref()?, self.limits());
        let (taker, owner) = (claimant.application, victim.owner);
        let (leaf, base_limit) =
            (&self.scheduler.tree[taker.leaf], self.user_limits.get(&taker.leaf)?);
        let by_priority = policy.follows_priority && leaf.ordering == Ordering::Fifo;
        if by_priority && taker.priority != owner.priority {
            return (taker.priority > owner.priority).then_some(Cause::ApplicationPriority);
        }
        if taker.user == owner.user {
            let left = self.memory_held(owner).saturating_sub(loss.memory_mb());
            let stays_ahead = left >= self.memory_held(taker) + claimant.need.memory_mb();
            return (leaf.ordering == Ordering::Fair && stays_ahead).then_some(Cause::Fairness);
        }
        let limit = |user| limits.load(&limits.weighted(base_limit, leaf, user));
        let ours = limits.load(&limits.used_by(leaf.id, &taker.user).plus(&claimant.need));
        let theirs = limits.load(&limits.used_by(leaf.id, &owner.user).minus(loss));
        (ours <= limit(&taker.user) && theirs >= limit(&owner.user)).then_some(Cause::UserLimit)
    }
}
