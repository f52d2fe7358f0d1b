//! Changing a live application's queue, priority or lifetime.

use creel_model::{ApplicationId, Caller, Name, Timestamp};
use creel_scheduler::{Queue, QueueId};

use crate::commit::Step;
use crate::{ApplicationRecord, CommitId, ResourceManager, Right, RmError};

/// A change applies at once, and is acknowledged when [`crate::Effect::Amended`] names its commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Amended<T> {
    pub value: T,
    pub commit: CommitId,
}

impl ResourceManager {
    pub fn set_max_priority(&mut self, highest: i32) {
        self.settings.max_priority = highest;
    }

    fn leaf_to_amend(&self, caller: &Caller, id: ApplicationId) -> Result<&Queue, RmError> {
        self.check_right(caller, id, Right::Modify)?;
        let is_live = self.known(id)?.record.ending.is_none();
        let leaf = self.scheduler.leaf_of(id).filter(|_| is_live);
        let leaf = leaf.ok_or_else(|| RmError::Invalid(format!("{id} has ended")))?;
        Ok(&self.scheduler.tree()[leaf])
    }

    fn amend<T>(
        &mut self,
        id: ApplicationId,
        leaf: QueueId,
        change: impl FnOnce(&mut ApplicationRecord) -> T,
    ) -> Result<Amended<T>, RmError> {
        let application = self.applications.get_mut(&id).ok_or(RmError::UnknownApplication(id))?;
        let value = change(&mut application.record);
        self.scheduler.reassign(id, leaf, application.record.priority);
        Ok(Amended { value, commit: self.write(Step::Amend(id)) })
    }

    /// It keeps its containers, even where they take the new queue past its maximum.
    pub fn move_application(
        &mut self,
        now: Timestamp,
        caller: &Caller,
        id: ApplicationId,
        target: &str,
    ) -> Result<Amended<Name>, RmError> {
        let refused = |why: &dyn std::fmt::Display| {
            RmError::Invalid(format!("{id} cannot be moved to {target:?}: {why}"))
        };
        let source = self.leaf_to_amend(caller, id)?;
        let leaf = self.scheduler.tree().leaf_for(target).map_err(|why| refused(&why))?;
        let (path, mut destination) = (leaf.path.clone(), source.id);
        if path != source.path {
            self.check_may_submit(caller, &leaf)?;
            self.scheduler.check_move(id, &leaf).map_err(|why| refused(&why))?;
            let user = self.user_of(id)?;
            destination = self.open_leaf(now, &path, &user).map_err(|why| refused(&why))?;
            self.tally_containers(id);
        }
        self.amend(id, destination, |record| {
            record.queue = path.clone();
            path
        })
    }

    /// The value is the priority that it has been given.
    pub fn set_priority(
        &mut self,
        caller: &Caller,
        id: ApplicationId,
        asked: i32,
    ) -> Result<Amended<i32>, RmError> {
        let leaf = self.leaf_to_amend(caller, id)?;
        let priority = self.priority_for(caller, leaf, Some(asked))?;
        self.amend(id, leaf.id, |record| {
            record.priority = priority;
            priority
        })
    }

    /// The value is when it will be killed, which the queue's maximum may bring forward.
    pub fn set_expiry(
        &mut self,
        now: Timestamp,
        caller: &Caller,
        id: ApplicationId,
        asked: Timestamp,
    ) -> Result<Amended<Timestamp>, RmError> {
        let leaf = self.leaf_to_amend(caller, id)?;
        if asked <= now {
            return Err(RmError::Invalid(format!("The new expiry time of {id} is in the past")));
        }
        let lifetimes = leaf.lifetimes;
        self.amend(id, leaf.id, |record| {
            let allowed = lifetimes.allowed(Some(asked.since(record.submitted_at)));
            *record.expires_at.insert(record.submitted_at + allowed.unwrap_or_default())
        })
    }
}
