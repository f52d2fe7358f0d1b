//! What history is told. Each chapter says how things stand, so it can be told twice.

use std::sync::Arc;

use creel_model::{ApplicationId, ContainerExit, ContainerId, Measured, Name, Timestamp};
use creel_scheduler::Container;

use crate::application::Stored;
use crate::{
    ApplicationRecord, AttemptView, Effect, GrantedContainer, ResourceManager, ResourceSeconds,
    Submission,
};

#[derive(Clone, Debug)]
pub enum Chapter {
    Application(Box<ApplicationChapter>),
    Container(Box<ContainerChapter>),
    /// A node's word on a container that the ledger no longer has.
    Aftermath {
        id: ContainerId,
        measured: Option<Measured>,
        /// Only of one that an earlier ResourceManager granted, whose end may not have been told.
        end: Option<(Timestamp, ContainerExit)>,
    },
}

#[derive(Clone, Debug)]
pub struct ApplicationChapter {
    /// Its ending is here only once it holds nothing, so its resource-seconds are final then.
    pub record: ApplicationRecord,
    pub attempts: Vec<AttemptView>,
    pub resource_seconds: ResourceSeconds,
    pub preempted_seconds: ResourceSeconds,
}

#[derive(Clone, Debug)]
pub struct ContainerChapter {
    pub container: GrantedContainer,
    pub submission: Arc<Submission>,
    pub queue: Name,
    pub end: Option<(Timestamp, ContainerExit)>,
}

impl ResourceManager {
    pub(crate) fn tell_of_application(&mut self, now: Timestamp, id: ApplicationId) {
        let Some(application) = self.known(id).ok().filter(|_| self.settings.keeps_history) else {
            return;
        };
        let is_over = application.stored == Stored::Ending && self.scheduler.leaf_of(id).is_none();
        let ending = application.record.ending.clone().filter(|_| is_over);
        let (resource_seconds, preempted_seconds) = self.seconds_of(now, application);
        let chapter = ApplicationChapter {
            record: ApplicationRecord { ending, ..application.record.clone() },
            attempts: self.attempts(id).unwrap_or_default(),
            resource_seconds,
            preempted_seconds,
        };
        self.effects.push(Effect::History(Chapter::Application(Box::new(chapter))));
    }

    pub(crate) fn tell_of_grant(&mut self, id: ContainerId) {
        if self.settings.keeps_history
            && let Some(container) = self.scheduler.container(id)
        {
            self.tell_of_container(self.describe(container), None);
        }
    }

    pub(crate) fn tell_of_end(
        &mut self,
        now: Timestamp,
        container: &Container,
        exit: &ContainerExit,
    ) {
        if self.settings.keeps_history {
            self.tell_of_container(self.describe(container), Some((now, exit.clone())));
        }
    }

    fn tell_of_container(
        &mut self,
        container: GrantedContainer,
        end: Option<(Timestamp, ContainerExit)>,
    ) {
        let Some(application) = self.applications.get(&container.id.application()) else { return };
        let ApplicationRecord { submission, queue, .. } = &application.record;
        let chapter = ContainerChapter {
            container,
            submission: Arc::clone(submission),
            queue: queue.clone(),
            end,
        };
        self.effects.push(Effect::History(Chapter::Container(Box::new(chapter))));
    }

    pub(crate) fn tell_of_aftermath(
        &mut self,
        now: Timestamp,
        id: ContainerId,
        exit: ContainerExit,
    ) {
        let is_ours = id.epoch() == i64::from(self.epoch)
            && self.applications.contains_key(&id.application());
        let (at, measured) = (exit.at.map_or(now, |at| at.min(now)), exit.measured);
        let end = (!is_ours).then(|| (at, crate::containers::shortened(exit)));
        if self.settings.keeps_history && (measured.is_some() || end.is_some()) {
            self.effects.push(Effect::History(Chapter::Aftermath { id, measured, end }));
        }
    }
}
