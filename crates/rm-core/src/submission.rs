//! From a new id to an application in its queue.

use std::sync::Arc;

use creel_model::{ApplicationId, Caller, Resources, Timestamp};
use creel_scheduler::{ApplicationSpec, Ask, Place, QueueId, Refusal};

use crate::application::{Application, Stored};
use crate::commit::Step;
use crate::error::bounded;
use crate::{
    ApplicationRecord, Counters, Durability, Effect, Ending, Event, ResourceManager, RmError,
    Submission,
};

const MAX_TEXT_BYTES: usize = 64 * 1024;
/// Hadoop cuts a longer type short.
const MAX_KIND_CHARS: usize = 20;
const MASTER_PRIORITY: i32 = 0;

impl ResourceManager {
    pub fn new_application(&mut self) -> ApplicationId {
        self.last_application_number = self.last_application_number.wrapping_add(1);
        ApplicationId { cluster: self.started_at.0, number: self.last_application_number }
    }

    pub(crate) fn nodes_have_joined(&self, now: Timestamp) -> bool {
        now.since(self.started_at) >= self.settings.nodes_join_within
    }

    pub fn largest_container(&self, now: Timestamp, queue: QueueId) -> Resources {
        self.scheduler.largest_container(&self.scheduler.tree()[queue], self.nodes_have_joined(now))
    }

    /// Safe to repeat. The application exists once its record is durable, and not before.
    pub fn submit(
        &mut self,
        now: Timestamp,
        caller: &Caller,
        mut submission: Submission,
        context: Arc<[u8]>,
    ) -> Result<Durability, RmError> {
        let id = submission.id;
        if let Some(earlier) = self.applications.get(&id) {
            return match earlier.stored {
                _ if earlier.record.submission.user != submission.user => Err(RmError::Invalid(
                    format!("{id} has been submitted already, by another user"),
                )),
                Stored::Nothing => Ok(Durability::Pending),
                Stored::Submission | Stored::Ending => Ok(Durability::Stored),
            };
        }
        self.check_text(&submission)?;
        submission.normalize()?;

        // A queue that will refuse it does so after the commit, as in Hadoop.
        let tree = self.scheduler.tree();
        let placed = tree.place(caller, &submission.name, &submission.queue).map_err(|why| {
            RmError::Invalid(format!("{id} of user {} has no queue: {why}", caller.user))
        })?;
        let leaf = tree.leaf_for(&placed);
        if let Ok(leaf) = &leaf {
            self.check_may_submit(caller, leaf)?;
        }
        let queue = leaf.as_deref().unwrap_or(&tree[QueueId::ROOT]);
        if let Some(partition) = &submission.partition {
            self.scheduler.check_label(queue, partition)?;
        }
        let master = submission.master.as_deref().unwrap_or_default();
        self.scheduler.check_asks(queue, master, self.nodes_have_joined(now))?;

        let record = ApplicationRecord {
            queue: leaf.as_ref().map_or(placed, |leaf| leaf.path.clone()),
            priority: self.priority_for(caller, queue, submission.priority)?,
            submitted_at: now,
            launched_at: None,
            expires_at: queue.lifetimes.allowed(submission.lifetime).map(|lifetime| now + lifetime),
            ending: None,
            submission: Arc::new(submission),
            context,
        };
        let mut application = Application::new(record, Stored::Nothing);
        application.refusal = leaf.err();
        self.applications.insert(id, application);
        self.save(Step::Submit(id));
        Ok(Durability::Pending)
    }

    fn check_text(&self, submission: &Submission) -> Result<(), RmError> {
        bounded("application's name", &submission.name, MAX_TEXT_BYTES)?;
        bounded("queue's name", &submission.queue, MAX_TEXT_BYTES)?;
        for acl in [&submission.view_acl, &submission.modify_acl].into_iter().flatten() {
            bounded("application's ACL", acl, MAX_TEXT_BYTES)?;
        }
        let (tags, max_tags) = (submission.tags.len(), self.settings.max_tags);
        if tags > max_tags {
            return Err(RmError::Invalid(format!(
                "The application has {tags} tags, and the limit is {max_tags} (yarn.resourcemanager.application.max-tags)"
            )));
        }
        for tag in &submission.tags {
            bounded(
                "tag (yarn.resourcemanager.application.max-tag.length)",
                tag,
                self.settings.max_tag_bytes,
            )?;
        }
        Ok(())
    }

    pub(crate) fn on_submission_stored(&mut self, now: Timestamp, id: ApplicationId) {
        let Some(application) = self.applications.get_mut(&id) else { return };
        application.stored = Stored::Submission;
        let (refusal, record) = (application.refusal.take(), &application.record);
        let (queue, user) = (record.queue.clone(), record.submission.user.clone());
        let leaf = refusal.map_or_else(|| self.open_leaf(now, &queue, &user), Err);
        self.tally(id, &Counters { submitted: 1, ..Default::default() });
        match leaf.and_then(|leaf| self.scheduler.check_cluster_entry().map(|()| leaf)) {
            Ok(leaf) => {
                self.enter_queue(now, id, leaf);
                self.start_attempt(now, id);
            }
            Err(refusal) => self.refuse(now, id, &refusal),
        }
    }

    pub(crate) fn enter_queue(&mut self, now: Timestamp, id: ApplicationId, leaf: QueueId) {
        let record = &self.applications[&id].record;
        let (user, queue) = (record.submission.user.clone(), record.queue.clone());
        let (priority, is_gang) = (record.priority, record.submission.is_gang());
        self.scheduler.add_application(
            now,
            ApplicationSpec { id, user: user.clone(), leaf, priority, is_gang },
        );
        self.effects.push(Effect::Event(Event::Accepted { application: id, user, queue }));
    }

    pub(crate) fn refuse(&mut self, now: Timestamp, id: ApplicationId, refusal: &Refusal) {
        let user = &self.applications[&id].record.submission.user;
        let diagnostics =
            self.trim(format!("Application {id} of user {user} was refused: {refusal}."));
        self.end_application(now, id, Ending::failed(now, diagnostics));
    }
}

impl Submission {
    /// Brings what a client wrote into the form that Hadoop keeps. Doing it again changes nothing.
    pub fn normalize(&mut self) -> Result<(), RmError> {
        self.tags = self.tags.iter().map(|tag| tag.to_lowercase()).collect();
        self.kind = self.kind.chars().take(MAX_KIND_CHARS).collect();
        normalize_master(self)
    }
}

/// Whatever the client wrote, the master is one container, of the size on its line for anywhere.
fn normalize_master(submission: &mut Submission) -> Result<(), RmError> {
    let Some(lines) = &mut submission.master else { return Ok(()) };
    let mut anywhere = lines.iter().filter(|line| line.place == Place::Anywhere);
    let whole = match (anywhere.next(), anywhere.next()) {
        (Some(only), None) => only.clone(),
        (None, _) => {
            return Err(RmError::MasterRequest("the master needs a request for the place *"));
        }
        (Some(_), Some(_)) => {
            return Err(RmError::MasterRequest(
                "the master may have only one request for the place *",
            ));
        }
    };
    let partition =
        whole.partition.clone().filter(|own| !own.is_default()).or(submission.partition.clone());
    for line in lines {
        *line = Ask {
            place: line.place.clone(),
            is_relaxed: line.is_relaxed,
            partition: partition.clone(),
            ..Ask::anywhere(MASTER_PRIORITY, whole.size.clone(), 1)
        };
    }
    Ok(())
}
