//! Containers that an earlier ResourceManager granted. Grants are not stored, so only their nodes
//! know of them.

use creel_model::{ContainerExit, ContainerId, ExitStatus, Timestamp};
use creel_scheduler::{NodeKey, Survivor};

use crate::attempts::Stage;
use crate::containers::shortened;
use crate::{FinishedContainer, ResourceManager};

/// Of one application. Beyond it, a release of a container that no node has reported is ignored.
const MAX_SETTLED: usize = 1_000_000;

impl ResourceManager {
    /// Whether a container of an earlier run still belongs to a master that will want it.
    pub(crate) fn may_inherit(&self, id: ContainerId) -> bool {
        let application = self
            .applications
            .get(&id.application())
            .filter(|_| id.epoch() != i64::from(self.epoch));
        let Some(application) = application.filter(|own| own.record.ending.is_none()) else {
            return false;
        };
        let Some(last) = application.attempts.last() else { return false };
        let can_learn_of_it =
            last.record.started_at < self.started_at || !matches!(last.stage, Stage::Registered(_));
        let is_kept = application.record.submission.keeps_containers
            && !self.was_master(id)
            && can_learn_of_it;
        (last.record.id == id.attempt || is_kept) && !application.settled.contains(&id)
    }

    fn was_master(&self, id: ContainerId) -> bool {
        let attempts =
            self.applications.get(&id.application()).into_iter().flat_map(|own| &own.attempts);
        attempts.filter_map(|attempt| attempt.record.master.as_ref()).any(|master| master.id == id)
    }

    /// One that is not adopted is stopped, like any container that the ledger lacks.
    pub(crate) fn adopt(&mut self, now: Timestamp, key: NodeKey, survivor: &Survivor) {
        let (id, is_master) = (survivor.id, self.was_master(survivor.id));
        if !self.nodes[key].state.is_usable()
            || !self.may_inherit(id)
            || self.scheduler.container(id).is_some()
        {
            return;
        }
        let Some(application) = self.applications.get_mut(&id.application()) else { return };
        application.counters.containers_granted += 1;
        application.has_had_container = true;
        // What it used under earlier attempts is in their records.
        let metered_until = application.attempts.last().map_or(now, |last| last.record.started_at);
        self.scheduler.take_over(now, key, survivor, is_master, metered_until);
        self.nodes[key].expect(id, now);
        self.note_application_on(key, id.application());
        self.tell_of_grant(id);
    }

    /// Its end has been dealt with, so it is neither adopted nor told of again.
    pub(crate) fn settle(&mut self, id: ContainerId) {
        if id.epoch() != i64::from(self.epoch)
            && let Some(application) = self.applications.get_mut(&id.application())
        {
            application.settled.insert(id);
        }
    }

    /// Ends one that was never adopted. Says whether its master is to hear of that.
    pub(crate) fn end_unadopted(
        &mut self,
        now: Timestamp,
        id: ContainerId,
        exit: &ContainerExit,
        reported_by: Option<NodeKey>,
    ) -> bool {
        if !self.may_inherit(id)
            || self.applications[&id.application()].settled.len() >= MAX_SETTLED
        {
            return false;
        }
        self.settle(id);
        let exit = shortened(exit.clone());
        if self.was_master(id) {
            self.on_master_exit(now, id.attempt, &exit);
            return false;
        }
        if let Some(application) = self.applications.get_mut(&id.application()) {
            application.finished.push(FinishedContainer { id, exit, reported_by });
        }
        true
    }

    /// A master may be back before the container's node is.
    pub(crate) fn release_for_master(&mut self, now: Timestamp, id: ContainerId) {
        let exit = ContainerExit::new(ExitStatus::ABORTED, "Container released by application");
        if self.scheduler.container(id).is_some() {
            self.end_container(now, id, exit, None);
        } else {
            self.end_unadopted(now, id, &exit, None);
        }
    }
}
