//! The ResourceManager's shell: a store that can fail and lose what is in flight, and the launcher.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use creel_model::{ApplicationId, AttemptId, Timestamp};
use creel_rm_core::{
    ApplicationRecord, AttemptRecord, Commit, Effect, Labels, MasterLaunch, ResourceManager,
    Settings, Write,
};
use creel_scheduler::QueueTree;

use crate::jobs::Master;
use crate::{Check, Event, World};

#[derive(Debug)]
pub(crate) struct Manager {
    pub(crate) core: ResourceManager,
    pub(crate) epoch: u32,
    pub(crate) settings: Settings,
    /// These two are in the site's files, from which a restart reads them.
    pub(crate) tree: Arc<QueueTree>,
    pub(crate) labels: Labels,
    in_flight: VecDeque<Commit>,
    applications: BTreeMap<ApplicationId, ApplicationRecord>,
    attempts: BTreeMap<AttemptId, AttemptRecord>,
}

impl Manager {
    pub(crate) fn new(settings: Settings, tree: Arc<QueueTree>, labels: Labels) -> Self {
        let mut core = ResourceManager::new(Timestamp(0), settings.clone(), Arc::clone(&tree), 0);
        core.set_labels(labels.clone());
        Self {
            core,
            epoch: 0,
            settings,
            tree,
            labels,
            in_flight: VecDeque::new(),
            applications: BTreeMap::new(),
            attempts: BTreeMap::new(),
        }
    }

    fn store(&mut self, commit: Commit) {
        for write in commit.writes {
            match write {
                Write::Application(record) => {
                    drop(self.applications.insert(record.submission.id, record))
                }
                Write::Attempt(record) => drop(self.attempts.insert(record.id, record)),
                Write::RemoveAttempt(id) => drop(self.attempts.remove(&id)),
                Write::RemoveApplication(id) => {
                    self.applications.remove(&id);
                    self.attempts.retain(|attempt, _| attempt.application != id);
                }
            }
        }
    }
}

impl World {
    pub(crate) fn advance_manager(&mut self) -> Check {
        loop {
            self.manager.core.advance(self.now);
            let effects = self.manager.core.take_effects();
            if effects.is_empty() && self.manager.core.next_deadline(self.now) > self.now {
                return Ok(());
            }
            for effect in effects {
                match effect {
                    Effect::Commit(commit) => {
                        self.manager.in_flight.push_back(commit);
                        self.after(1..300, Event::Commit);
                    }
                    Effect::LaunchMaster(launch) => self.launch_master(&launch)?,
                    Effect::Settled { .. }
                    | Effect::Amended { .. }
                    | Effect::History(_)
                    | Effect::Event(_) => {}
                }
            }
        }
    }

    pub(crate) fn commit_next(&mut self) {
        let Some(commit) = self.manager.in_flight.pop_front() else { return };
        let id = commit.id;
        let outcome = if self.mishap("failed writes", 12) {
            Err("the disk is full".to_owned())
        } else {
            self.manager.store(commit);
            Ok(())
        };
        self.manager.core.on_commit(self.now, id, outcome);
    }

    fn launch_master(&mut self, launch: &MasterLaunch) -> Check {
        let attempt = launch.container.id.attempt;
        if !self.manager.attempts.contains_key(&attempt) {
            return Err(format!("{attempt} is launched before it is stored"));
        }
        match self.start_container(&launch.container) {
            Ok(()) => {
                self.masters.insert(attempt, Master::new(Some(launch.container.id)));
                self.after(100..1500, Event::Master(attempt));
            }
            Err(why) => self.manager.core.on_launch_failed(self.now, attempt, &why),
        }
        Ok(())
    }

    /// Some of the writes in flight reach the disk without anyone learning of it.
    pub(crate) fn restart_manager(&mut self) {
        let manager = &mut self.manager;
        let survivors = self.rng.usize(..=manager.in_flight.len());
        for commit in std::mem::take(&mut manager.in_flight).into_iter().take(survivors) {
            manager.store(commit);
        }
        manager.epoch += 1;
        manager.core = ResourceManager::new(
            self.now,
            manager.settings.clone(),
            Arc::clone(&manager.tree),
            manager.epoch,
        );
        manager.core.set_labels(manager.labels.clone());
        manager.core.recover(
            self.now,
            manager.applications.values().cloned().collect(),
            manager.attempts.values().cloned().collect(),
        );
    }
}
