//! Why an ask that lacks room has no plan.

use creel_model::{ApplicationId, Resources};

use crate::{HoldId, Obstacle, Queue, QueueId, Reason, Scheduler};

/// An ask's claim on other queues.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It would take its leaf past this guarantee.
    BeyondGuarantee(Resources),
    /// It is within its guarantee, and so is every other leaf.
    NobodyHasBorrowed,
    /// Every leaf that has borrowed is sheltered by its own settings. This is one.
    Sheltered(QueueId),
    /// It is within its guarantee, and this leaf is above its own.
    OwedBy(QueueId),
}

impl Scheduler {
    /// `None` if it has a plan, or if more room would not help. It looks at every queue.
    pub fn standing(&self, id: ApplicationId, obstacle: &Obstacle) -> Option<Standing> {
        let (leaf, partition) = (self.leaf_of(id)?, self.partitions.get(&obstacle.partition)?);
        let is_about_room = |reason: &Reason| {
            matches!(reason, Reason::NoRoom | Reason::NoAcceptableNode | Reason::GangRoom { .. })
        };
        let has_plan = obstacle.holds.iter().any(|hold| matches!(hold, HoldId::Plan(_)));
        if has_plan || !obstacle.permanent.is_empty() || !obstacle.reasons.iter().all(is_about_room)
        {
            return None;
        }
        let counted = |amount: &Resources| self.rules.calculator.counted(amount);
        let used = |queue: QueueId| &partition.usage[queue.0].used.amount;
        let guarantee = |queue: QueueId| &partition.division.entitlements[queue.0].guaranteed;
        if !counted(&obstacle.whole()).fits_in(&guarantee(leaf).minus(used(leaf))) {
            return Some(Standing::BeyondGuarantee(guarantee(leaf).clone()));
        }
        let has_borrowed = |queue: &&Queue| {
            queue.is_leaf
                && queue.id != leaf
                && !counted(used(queue.id)).fits_in(guarantee(queue.id))
        };
        Some(
            match self
                .tree
                .iter()
                .filter(has_borrowed)
                .min_by_key(|queue| queue.shelter.from_other_queues)
            {
                None => Standing::NobodyHasBorrowed,
                Some(queue) if queue.shelter.from_other_queues => Standing::Sheltered(queue.id),
                Some(queue) => Standing::OwedBy(queue.id),
            },
        )
    }
}
