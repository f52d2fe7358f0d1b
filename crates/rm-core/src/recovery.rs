//! Taking up stored applications after a restart.

use creel_model::{ApplicationId, ExitStatus, Timestamp};

use crate::application::{Application, Stored};
use crate::attempts::{Attempt, Stage};
use crate::{ApplicationRecord, AttemptRecord, Counters, EndState, ResourceManager};

impl ResourceManager {
    /// Ended applications can be read again, and live ones go on with a new attempt. Containers
    /// from before are stopped as their nodes report them.
    pub fn recover(
        &mut self,
        now: Timestamp,
        applications: Vec<ApplicationRecord>,
        mut attempts: Vec<AttemptRecord>,
    ) {
        for record in applications {
            let stored = if record.ending.is_some() { Stored::Ending } else { Stored::Submission };
            self.applications.insert(record.submission.id, Application::new(record, stored));
        }
        attempts.sort_by_key(|record| record.id);
        for record in attempts {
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
        for (ended_at, id) in order {
            match ended_at {
                Some(_) => self.retire(now, id),
                None => self.resume(now, id),
            }
        }
    }

    fn resume(&mut self, now: Timestamp, id: ApplicationId) {
        self.tally(id, &Counters { submitted: 1, ..Default::default() });
        match self.existing_leaf(&self.applications[&id].record.queue) {
            Ok(leaf) => self.enter_queue(now, id, leaf.id),
            Err(refusal) => return self.refuse(now, id, &refusal),
        }
        let Some(last) =
            self.applications.get_mut(&id).and_then(|application| application.attempts.last_mut())
        else {
            return self.start_attempt(now, id);
        };
        // Its end is decided again, since the store may hold it without what followed from it.
        let (status, diagnostics) = match last.record.ending.take() {
            Some(ending) => (last.record.master_exit, ending.diagnostics.to_string()),
            None => (ExitStatus::ABORTED, "The ResourceManager was restarted.".to_owned()),
        };
        let attempt = last.record.id;
        self.fail_attempt(now, attempt, status, diagnostics);
    }
}
