//! The ResourceManager's shell: a store that can fail and lose what is in flight, and the launcher.

use std::collections::VecDeque;
use std::sync::Arc;

use creel_model::Timestamp;
use creel_rm_core::{Commit, Effect, Labels, MasterLaunch, Records, ResourceManager, Settings};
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
    pub(crate) in_flight: VecDeque<Commit>,
    pub(crate) records: Records,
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
            records: Records::default(),
        }
    }

    pub(crate) fn store(&mut self, commit: Commit) {
        for write in commit.writes {
            self.records.apply(write);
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
        if !self.manager.in_flight.is_empty() && self.mishap("crashes at a write", 40) {
            return drop(self.restart_manager());
        }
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
        if self
            .manager
            .records
            .attempts
            .get(&attempt)
            .is_none_or(|stored| stored.master.as_ref() != Some(&launch.container))
        {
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
}
