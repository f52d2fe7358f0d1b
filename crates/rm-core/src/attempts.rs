//! An attempt from its start to its failure, and the decision to try again.

use std::collections::BTreeSet;
use std::sync::Arc;

use creel_model::{ApplicationId, AttemptId, ContainerExit, ExitStatus, Name, Timestamp};
use creel_scheduler::AttemptSpec;

use crate::application::Application;
use crate::commit::Step;
use crate::master::{MasterAddress, Session};
use crate::records::add_seconds;
use crate::{AttemptRecord, Effect, Ending, Event, MasterLaunch, ResourceManager, ResourceSeconds};

/// An application may fail and be forgiven for years. Older attempts that no longer count are dropped.
const ATTEMPTS_KEPT: usize = 100;
/// Nodes on which masters failed are avoided only while they are fewer than one in this many.
const NODES_PER_AVOIDED: usize = 5;

#[derive(Clone, Debug)]
pub(crate) enum Stage {
    AwaitingContainer,
    /// Its record is on its way to the store.
    Granted,
    Launched,
    Registered(Box<Session>),
    /// The master has said goodbye, and its container has not exited yet.
    Unregistered,
    Closed,
}

#[derive(Clone, Debug)]
pub(crate) struct Attempt {
    pub(crate) record: AttemptRecord,
    pub(crate) stage: Stage,
    pub(crate) address: Option<MasterAddress>,
    pub(crate) registered_at: Option<Timestamp>,
    pub(crate) progress: f32,
    pub(crate) last_heard: Timestamp,
}

impl Attempt {
    pub(crate) fn new(record: AttemptRecord, stage: Stage) -> Self {
        Self {
            last_heard: record.started_at,
            record,
            stage,
            address: None,
            registered_at: None,
            progress: 0.0,
        }
    }

    pub(crate) fn close(&mut self) {
        self.stage = Stage::Closed;
    }
}

impl Application {
    fn counts_as_failure(&self, now: Timestamp, attempt: &Attempt) -> bool {
        let window = self.record.submission.failure_window;
        let is_recent =
            |ending: &Ending| window.is_none_or(|window| now.since(ending.at) <= window);
        attempt.record.ending.as_ref().is_some_and(is_recent)
            && !attempt.record.master_exit.is_the_clusters_doing()
    }
}

impl ResourceManager {
    /// The attempt, if it is its application's latest.
    pub(crate) fn latest_mut(&mut self, id: AttemptId) -> Option<&mut Attempt> {
        self.applications
            .get_mut(&id.application)?
            .attempts
            .last_mut()
            .filter(|attempt| attempt.record.id == id)
    }

    pub(crate) fn max_attempts(&self, application: &Application) -> u32 {
        let own = application.record.submission.max_attempts;
        own.map_or(self.settings.default_max_attempts, |own| {
            own.min(self.settings.global_max_attempts)
        })
    }

    pub(crate) fn start_attempt(&mut self, now: Timestamp, id: ApplicationId) {
        let avoid = self.hosts_to_avoid(id);
        let Some(application) = self.applications.get_mut(&id) else { return };
        let id = id.attempt(
            application.attempts.last().map_or(1, |last| last.record.id.number.saturating_add(1)),
        );
        let record = AttemptRecord {
            id,
            started_at: now,
            master: None,
            master_exit: ExitStatus::NONE,
            tracking_url: None,
            resource_seconds: ResourceSeconds::new(),
            preempted_seconds: ResourceSeconds::new(),
            ending: None,
        };
        let master = application.record.submission.master.clone();
        let stage = if master.is_some() { Stage::AwaitingContainer } else { Stage::Granted };
        application.attempts.push(Attempt::new(record, stage));
        if master.is_none() {
            self.save(Step::Launch(id));
        }
        self.scheduler
            .start_attempt(now, AttemptSpec { id, master: master.unwrap_or_default(), avoid });
    }

    fn hosts_to_avoid(&self, id: ApplicationId) -> BTreeSet<Name> {
        let application = &self.applications[&id];
        let doubted = application
            .attempts
            .iter()
            .filter(|attempt| attempt.record.master_exit.casts_doubt_on_node());
        let masters = doubted.filter_map(|attempt| attempt.record.master.as_ref());
        let hosts: BTreeSet<Name> = masters.map(|master| master.node.id.host.clone()).collect();
        let master = application.record.submission.master.as_deref().unwrap_or_default();
        let leaf = self.scheduler.leaf_of(id).map(|leaf| &self.scheduler.tree()[leaf]);
        let choices = leaf
            .filter(|_| !hosts.is_empty())
            .map_or(0, |leaf| self.scheduler.hosts_that_could_hold(leaf, master));
        if hosts.len() * NODES_PER_AVOIDED < choices { hosts } else { BTreeSet::new() }
    }

    pub(crate) fn on_master_granted(&mut self, now: Timestamp, id: AttemptId) {
        let master = self.scheduler.deliver(id.application).last().map(|own| self.describe(own));
        let Some(attempt) = self.latest_mut(id) else { return };
        attempt.record.master = master;
        attempt.stage = Stage::Granted;
        let waited = now.since(attempt.record.started_at);
        self.master_delays.grant.record(waited);
        self.save(Step::Launch(id));
    }

    /// Only an attempt that a restart would know of may run.
    pub(crate) fn on_attempt_stored(&mut self, now: Timestamp, id: AttemptId) {
        let Some(attempt) =
            self.latest_mut(id).filter(|attempt| matches!(attempt.stage, Stage::Granted))
        else {
            return;
        };
        attempt.stage = Stage::Launched;
        attempt.last_heard = now;
        let master = attempt.record.master.clone();
        if let Some(master) = &master {
            self.master_delays.launch.record(now.since(master.granted_at));
        }

        let Some(Application { record, .. }) = self.applications.get_mut(&id.application) else {
            return;
        };
        record.launched_at.get_or_insert(now);
        self.effects.extend(master.map(|container| {
            let (submission, context) =
                (Arc::clone(&record.submission), Arc::clone(&record.context));
            Effect::LaunchMaster(MasterLaunch {
                container,
                submission,
                context,
                submitted_at: record.submitted_at,
            })
        }));
    }

    /// A master that has registered did start, whatever the call to its node said.
    pub fn on_launch_failed(&mut self, now: Timestamp, id: AttemptId, why: &str) {
        if self.latest_mut(id).is_some_and(|attempt| matches!(attempt.stage, Stage::Launched)) {
            self.fail_attempt(
                now,
                id,
                ExitStatus::NONE,
                format!("The master of {id} could not be launched: {why}"),
            );
        }
    }

    pub(crate) fn on_master_exit(&mut self, now: Timestamp, id: AttemptId, exit: &ContainerExit) {
        let Some(attempt) = self.latest_mut(id) else { return };
        attempt.record.master_exit = exit.status;
        if matches!(attempt.stage, Stage::Unregistered) {
            return self.close_unregistered(now, id);
        }
        let ContainerExit { status, diagnostics, .. } = exit;
        let diagnostics = format!(
            "AM Container for {id} exited with exitCode: {status} before it unregistered. {diagnostics}"
        );
        self.fail_attempt(now, id, *status, diagnostics);
    }

    pub(crate) fn close_unregistered(&mut self, now: Timestamp, id: AttemptId) {
        self.dismantle(now, id.application);
        self.save(Step::Update(id));
    }

    pub(crate) fn fail_attempt(
        &mut self,
        now: Timestamp,
        id: AttemptId,
        status: ExitStatus,
        diagnostics: String,
    ) {
        let diagnostics: Name = self.trim(diagnostics).trim_end().into();
        self.meter(now, id.application);
        let Some(attempt) = self.latest_mut(id).filter(|attempt| attempt.record.ending.is_none())
        else {
            return;
        };
        attempt.record.master_exit = status;
        attempt.record.ending = Some(Ending::failed(now, diagnostics.clone()));
        let stage = std::mem::replace(&mut attempt.stage, Stage::Closed);
        self.effects.push(Effect::Event(Event::AttemptFailed {
            attempt: id,
            diagnostics: diagnostics.clone(),
        }));

        if let Some(verdict) = self.verdict(now, &self.applications[&id.application]) {
            let diagnostics = format!("{verdict} due to: {diagnostics}\nFailing the application.");
            return self.end_application(now, id.application, Ending::failed(now, diagnostics));
        }
        self.hand_over(now, id.application, stage);
        self.save(Step::Update(id));
        self.drop_old_attempt(now, id.application);
        self.start_attempt(now, id.application);
    }

    /// Why there will be no further attempt, if there will not.
    fn verdict(&self, now: Timestamp, application: &Application) -> Option<String> {
        let (id, submission) = (application.id(), &application.record.submission);
        let failures = application
            .attempts
            .iter()
            .filter(|attempt| application.counts_as_failure(now, attempt))
            .count();
        let allowed = self.max_attempts(application) as usize;
        if submission.is_unmanaged() {
            return Some(format!("Unmanaged application {id} failed"));
        }
        // A job that allows one attempt may not be safe to run twice, whoever was at fault.
        (allowed == 1 || failures >= allowed).then(|| {
            let window = submission
                .failure_window
                .map(|window| format!(" in previous {} milliseconds", window.as_millis()));
            format!("Application {id} failed {allowed} times{}", window.unwrap_or_default())
        })
    }

    /// Ends what the next attempt will not inherit.
    fn hand_over(&mut self, now: Timestamp, id: ApplicationId, last_stage: Stage) {
        let keeps_containers = self.applications[&id].record.submission.keeps_containers;
        self.withdraw_asks(now, id);
        self.scheduler.end_attempt(id);
        let running = self
            .scheduler
            .containers(id)
            .filter(|held| !held.is_master && self.nodes[held.node].has_started(held.id));
        let kept: BTreeSet<_> = running.filter(|_| keeps_containers).map(|held| held.id).collect();
        self.release_all(now, id, |container| !kept.contains(&container.id));

        let Some(application) = self.applications.get_mut(&id) else { return };
        if let Stage::Registered(session) = last_stage {
            application.finished.extend(session.unacknowledged().iter().cloned());
        }
        if !keeps_containers {
            let untold = std::mem::take(&mut application.finished);
            self.let_nodes_forget(&untold);
        }
    }

    /// What it used is put down to the next, so that the application's total stays right.
    fn drop_old_attempt(&mut self, now: Timestamp, id: ApplicationId) {
        let Some(application) = self.applications.get_mut(&id) else { return };
        let older =
            &application.attempts[..application.attempts.len().saturating_sub(ATTEMPTS_KEPT)];
        let Some(index) =
            older.iter().position(|attempt| !application.counts_as_failure(now, attempt))
        else {
            return;
        };
        let dropped = application.attempts.remove(index).record;
        let heir = &mut application.attempts[index].record;
        add_seconds(&mut heir.resource_seconds, &dropped.resource_seconds);
        add_seconds(&mut heir.preempted_seconds, &dropped.preempted_seconds);
        let heir = heir.id;
        self.save(Step::DropAttempt { dropped: dropped.id, heir });
    }
}
