//! Restarts of the ResourceManager, and an old leader that goes on until its lease lapses.

use std::sync::Arc;
use std::time::Duration;

use creel_model::Timestamp;
use creel_rm_core::{Effect, ResourceManager};

use crate::{Check, Event, World};

#[derive(Debug)]
pub(crate) struct Deposed {
    core: ResourceManager,
    epoch: u32,
    lease_ends: Timestamp,
}

impl World {
    /// Some of the writes in flight reach the store, before the fence is raised, without anyone
    /// learning of it.
    pub(crate) fn restart_manager(&mut self) -> ResourceManager {
        let manager = &mut self.manager;
        let survivors = self.rng.usize(..=manager.in_flight.len());
        for commit in std::mem::take(&mut manager.in_flight).into_iter().take(survivors) {
            manager.store(commit);
        }
        manager.epoch += 1;
        let mut core = ResourceManager::new(
            self.now,
            manager.settings.clone(),
            Arc::clone(&manager.tree),
            manager.epoch,
        );
        core.set_labels(manager.labels.clone());
        core.recover(self.now, manager.records.clone());
        self.deposed = None;
        std::mem::replace(&mut manager.core, core)
    }

    pub(crate) fn fail_over(&mut self) {
        let (epoch, core) = (self.manager.epoch, self.restart_manager());
        self.deposed = Some(Deposed {
            core,
            epoch,
            lease_ends: self.now + Duration::from_millis(self.rng.u64(..7000)),
        });
    }

    /// Those who last spoke to the old leader may reach it still. Says whether this one has.
    pub(crate) fn try_old_leader(&mut self, event: &Event) -> Result<bool, String> {
        let last_heard_from = match event {
            Event::Heartbeat(node) => self.nodes[*node].epoch(),
            Event::Master(attempt) => self.masters.get(attempt).and_then(|master| master.epoch),
            _ => None,
        };
        let is_reached = |old: &mut Deposed| {
            self.now < old.lease_ends && last_heard_from == Some(old.epoch) && self.rng.u8(..4) > 0
        };
        let Some(mut old) = self.deposed.take_if(is_reached) else { return Ok(false) };
        self.count("calls to an old leader");
        self.swap_leader(&mut old);
        let outcome: Check = self.handle(event);
        self.swap_leader(&mut old);

        old.core.advance(self.now);
        let effects = old.core.take_effects();
        if effects.iter().any(|effect| matches!(effect, Effect::LaunchMaster(_))) {
            return Err("an old leader launches a master without a write".to_owned());
        } else if effects.iter().any(|effect| matches!(effect, Effect::Commit(_))) {
            self.count("fenced writes");
        } else {
            self.deposed = Some(old);
        }
        outcome.map(|()| true)
    }

    fn swap_leader(&mut self, old: &mut Deposed) {
        std::mem::swap(&mut self.manager.core, &mut old.core);
        std::mem::swap(&mut self.manager.epoch, &mut old.epoch);
    }
}
