//! What holds and preemption will do for an application, or to it, in words.

use creel_model::{ApplicationId, Timestamp};
use creel_scheduler::{Hold, HoldId, Obstacle, QueueId, Reason, Standing};

use crate::ResourceManager;

const SWITCH: &str = "yarn.resourcemanager.scheduler.monitor.enable";

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl ResourceManager {
    /// What is being done for it.
    pub(crate) fn prospect(
        &self,
        now: Timestamp,
        id: ApplicationId,
        obstacle: &Obstacle,
    ) -> Option<String> {
        let holds = || obstacle.holds.iter().filter_map(|id| self.scheduler.hold(*id));
        let Some(first) = obstacle.holds.first() else {
            let lacks_room =
                |reason: &Reason| matches!(reason, Reason::NoRoom | Reason::GangRoom { .. });
            obstacle.reasons.iter().find(|reason| lacks_room(reason))?;
            let holder = self.scheduler.holders_of_free_room(id, obstacle).next();
            return Some(format!("Some free room is being held for {}.", holder?));
        };
        if let HoldId::Gang(_) = first {
            let nodes = counted(holds().map(|hold| hold.places.len()).sum(), "node");
            return Some(format!("Room is being held for it on {nodes}, as it comes free."));
        }
        let seconds = holds().map(|hold| hold.due.millis_since(now).div_ceil(1000)).max()?;
        let members: u32 = holds().map(Hold::members).sum();
        let victims = counted(holds().map(|hold| hold.victims.len()).sum(), "container");
        Some(format!(
            "Preemption will end {victims} within {seconds} s, which makes room for {members}."
        ))
    }

    /// Why preemption has no plan for it, where a user might expect one.
    pub(crate) fn standing(&self, id: ApplicationId, obstacle: &Obstacle) -> Option<String> {
        let tree = self.scheduler.tree();
        let leaf = &tree[self.scheduler.leaf_of(id)?].path;
        let owed = |borrower: QueueId, but: &str| {
            format!(
                "{leaf} is below its guarantee, and {} is above its own, but {but}.",
                tree[borrower].path
            )
        };
        Some(match (self.scheduler.standing(id, obstacle)?, &tree.policy().preemption) {
            (Standing::OwedBy(borrower), None) => {
                owed(borrower, &format!("preemption is off ({SWITCH})"))
            }
            (Standing::OwedBy(borrower), Some(policy)) if policy.observes_only => {
                owed(borrower, "preemption only observes (observe_only)")
            }
            (Standing::OwedBy(borrower), Some(_)) => owed(
                borrower,
                "preemption has found no containers yet that it may take and that would make room",
            ),
            (Standing::Sheltered(borrower), _) => {
                owed(borrower, "it is sheltered (disable_preemption)")
            }
            (Standing::BeyondGuarantee(guarantee), Some(_)) => {
                let guarantee = self.settings.rules.types.describe(&guarantee);
                format!(
                    "It is owed nothing by preemption, since it would take {leaf} past its guarantee of {guarantee}."
                )
            }
            (Standing::NobodyHasBorrowed, Some(_)) => {
                "Preemption cannot help, since no other queue is above its guarantee.".to_owned()
            }
            (Standing::BeyondGuarantee(_) | Standing::NobodyHasBorrowed, None) => return None,
        })
    }

    /// What is about to be taken from it.
    pub(crate) fn warning(&self, now: Timestamp, id: ApplicationId) -> Option<String> {
        let seconds = self.scheduler.first_end_of_grace(id)?.millis_since(now).div_ceil(1000);
        let count = Some(self.scheduler.warned(id).count()).filter(|count| *count > 0)?;
        Some(format!(
            "It is about to lose {} to preemption, starting in {seconds} s.",
            counted(count, "container")
        ))
    }
}
