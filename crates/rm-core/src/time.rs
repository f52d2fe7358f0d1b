//! What happens because time passes.

use std::time::Duration;

use creel_model::{ExitStatus, Timestamp};

use crate::application::Stored;
use crate::attempts::Stage;
use crate::{Ending, ResourceManager};

/// Deadlines are found by looking, so that a heartbeat has no timer to move.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

impl ResourceManager {
    /// Acts on what has expired, and runs a pass if anything has made one worthwhile.
    pub fn advance(&mut self, now: Timestamp) {
        if now >= self.next_sweep {
            self.next_sweep = now + SWEEP_INTERVAL.min(self.settings.rules.heartbeat_interval);
            self.retry_failed_writes();
            self.sweep_nodes(now);
            self.sweep_roster(now);
            self.sweep_applications(now);
            self.sweep_queues(now);
            self.scheduler.review(now);
        }
        self.run_pass(now);
        if self.scheduler.next_preemption().is_some_and(|due| due <= now)
            && !self.is_recovering(now)
        {
            self.run_preemption(now);
            self.run_pass(now);
        }
    }

    /// When [`Self::advance`] is due even without an input.
    pub fn next_deadline(&self, now: Timestamp) -> Timestamp {
        if self.is_recovering(now) {
            return self.next_sweep;
        }
        let for_pass = if self.is_pass_due { Some(now) } else { self.scheduler.next_deadline() };
        for_pass
            .into_iter()
            .chain(self.scheduler.next_preemption())
            .fold(self.next_sweep, Timestamp::min)
    }

    fn sweep_applications(&mut self, now: Timestamp) {
        let expiry = self.settings.master_expiry;
        let (mut silent, mut too_old) = (Vec::new(), Vec::new());
        for (id, application) in &self.applications {
            let record = &application.record;
            if application.stored == Stored::Submission
                && record.ending.is_none()
                && record.expires_at.is_some_and(|at| at <= now)
            {
                too_old.push((*id, now.since(record.submitted_at).as_secs()));
            } else if let Some(attempt) = application.attempts.last()
                && matches!(
                    attempt.stage,
                    Stage::Launched | Stage::Registered(_) | Stage::Unregistered
                )
                && now.since(attempt.last_heard) > expiry
            {
                silent.push((attempt.record.id, attempt.record.ending.is_some()));
            }
        }
        for (id, age) in too_old {
            let diagnostics = format!(
                "Application {id} was killed after {age} seconds, at the end of its lifetime."
            );
            self.end_application(now, id, Ending::killed(now, diagnostics));
        }
        for (id, has_unregistered) in silent {
            if has_unregistered {
                self.close_unregistered(now, id);
            } else {
                let diagnostics = format!(
                    "ApplicationMaster for attempt {id} timed out: it was silent for {} ms \
                     (yarn.am.liveness-monitor.expiry-interval-ms).",
                    expiry.as_millis()
                );
                self.fail_attempt(now, id, ExitStatus::NONE, diagnostics);
            }
        }
    }
}
