//! Messages that arrive late, whether or not they have arrived before. Nobody hears the answer.

use creel_model::AttemptId;
use creel_rm_core::{AllocateRequest, GrantedContainer, Heartbeat};

use crate::{Event, World};

#[derive(Clone, Debug)]
pub(crate) enum Echo {
    Heartbeat(Heartbeat),
    Allocate(AttemptId, AllocateRequest),
    Start(GrantedContainer),
}

impl World {
    pub(crate) fn maybe_echo(&mut self, echo: impl FnOnce() -> Echo) {
        if self.mishap("late and repeated messages", 10) {
            self.after(1..5000, Event::Echo { epoch: self.manager.epoch, echo: Box::new(echo()) });
        }
    }

    pub(crate) fn hear_echo(&mut self, epoch: u32, echo: Echo) {
        match echo {
            Echo::Start(container) => drop(self.start_container(&container)),
            // A connection ends with its server.
            _ if epoch != self.manager.epoch => {}
            Echo::Heartbeat(beat) => drop(self.manager.core.heartbeat(self.now, beat)),
            Echo::Allocate(attempt, request) => {
                drop(self.manager.core.allocate(self.now, attempt, request))
            }
        }
    }
}
