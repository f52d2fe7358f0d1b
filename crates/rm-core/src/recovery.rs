//! Taking up stored applications after a restart.

use std::collections::BTreeMap;

use creel_model::{ApplicationId, AttemptId, ExitStatus, Timestamp};
use creel_scheduler::AttemptSpec;

use crate::application::{Application, Stored};
use crate::attempts::{Attempt, Stage};
use crate::{ApplicationRecord, AttemptRecord, Counters, EndState, ResourceManager, Roster, Write};

/// What a store holds.
#[derive(Clone, Debug, Default)]
pub struct Records {
    pub applications: BTreeMap<ApplicationId, ApplicationRecord>,
    pub attempts: BTreeMap<AttemptId, AttemptRecord>,
    pub roster: Option<Roster>,
}

impl Records {
    pub fn apply(&mut self, write: Write) {
        match write {
            Write::Application(record) => {
                drop(self.applications.insert(record.submission.id, record))
            }
            Write::Attempt(record) => drop(self.attempts.insert(record.id, record)),
            Write::Roster(roster) => self.roster = Some(roster),
            Write::RemoveAttempt(id) => drop(self.attempts.remove(&id)),
            Write::RemoveApplication(id) => {
                self.applications.remove(&id);
                self.attempts.retain(|attempt, _| attempt.application != id);
            }
        }
    }
}

impl ResourceManager {
    /// Ended applications can be read again. Live ones go on with the attempt that they had, and
    /// get their containers back as the nodes report them.
    pub fn recover(&mut self, now: Timestamp, records: Records) {
        for (id, record) in records.applications {
            let stored = if record.ending.is_some() { Stored::Ending } else { Stored::Submission };
            self.applications.insert(id, Application::new(record, stored));
        }
        for record in records.attempts.into_values() {
            if let Some(application) = self.applications.get_mut(&record.id.application) {
                // Only the attempt's record has the master's verdict.
                if let (Some(ending), Some(attempts)) =
                    (&mut application.record.ending, &record.ending)
                    && (ending.state, attempts.state) == (EndState::Finished, EndState::Finished)
                {
                    ending.final_status = attempts.final_status;
                }
                application.has_had_container |= record.master.is_some();
                application.attempts.push(Attempt::new(record, Stage::Closed));
            }
        }
        let ended_at =
            |application: &Application| application.record.ending.as_ref().map(|ending| ending.at);
        let mut order: Vec<_> = self
            .applications
            .iter()
            .map(|(id, application)| (ended_at(application), *id))
            .collect();
        order.sort_unstable();

        let live = self.applications.values().filter(|application| ended_at(application).is_none());
        let queues = live.map(|application| application.record.queue.clone());
        self.create_leaves(&queues.collect::<Vec<_>>());
        self.await_nodes(records.roster);
        for (ended_at, id) in order {
            match ended_at {
                Some(_) => self.retire(now, id),
                None => self.resume(now, id),
            }
        }
    }

    fn resume(&mut self, now: Timestamp, id: ApplicationId) {
        let leaf = self
            .existing_leaf(&self.applications[&id].record.queue)
            .map(|leaf| (leaf.id, leaf.path.clone()));
        let Some(application) = self.applications.get_mut(&id) else { return };
        // Hadoop may have stored only the leaf's last name.
        if let Ok((_, path)) = &leaf {
            application.record.queue = path.clone();
        }
        let last = application
            .attempts
            .last_mut()
            .map(|last| (last.record.id, last.record.master_exit, last.record.ending.take()));
        self.tally(id, &Counters { submitted: 1, ..Default::default() });
        match leaf {
            Ok((leaf, _)) => self.enter_queue(now, id, leaf),
            Err(refusal) => return self.refuse(now, id, &refusal),
        }
        match last {
            None => self.start_attempt(now, id),
            // The store may hold an attempt's end without what followed from it.
            Some((attempt, status, Some(ending))) if ending.state == EndState::Failed => {
                self.fail_attempt(now, attempt, status, ending.diagnostics.to_string());
            }
            Some((_, _, Some(ending))) => self.end_application(now, id, ending),
            Some((attempt, _, None)) => self.resume_attempt(now, attempt),
        }
    }

    fn resume_attempt(&mut self, now: Timestamp, id: AttemptId) {
        let Some(Application { record, attempts, .. }) = self.applications.get_mut(&id.application)
        else {
            return;
        };
        let Some(attempt) = attempts.last_mut() else { return };
        let spec = AttemptSpec {
            id,
            master: record.submission.master.clone().unwrap_or_default(),
            avoid: [].into(),
        };
        if !record.submission.is_unmanaged() && attempt.record.master.is_none() {
            attempt.stage = Stage::AwaitingContainer;
            return self.scheduler.start_attempt(now, spec);
        }
        if !self.settings.keeps_work {
            return self.fail_attempt(
                now,
                id,
                ExitStatus::ABORTED,
                "The ResourceManager was restarted.".to_owned(),
            );
        }
        (attempt.stage, attempt.last_heard) = (Stage::Launched, now);
        record.launched_at.get_or_insert(attempt.record.started_at);
        let home = attempt.record.master.as_ref().map(|master| master.node.id.clone());
        self.scheduler.resume_attempt(now, spec);
        self.await_survivors_of(id, home);
    }
}
