//! Orders for a running attempt or container, from its owner or an administrator.

use creel_model::{AttemptId, Caller, ContainerId, ContainerSignal, ExitStatus, Timestamp};

use crate::{ResourceManager, Right, RmError};

/// For one node, between two of its heartbeats.
const MAX_SIGNALS: usize = 10_000;

impl ResourceManager {
    /// It counts as a failure. An attempt that has ended stays as it ended.
    pub fn fail_attempt_for(
        &mut self,
        now: Timestamp,
        caller: &Caller,
        id: AttemptId,
    ) -> Result<(), RmError> {
        self.check_right(caller, id.application, Right::Modify)?;
        self.attempt(id)?;
        self.fail_attempt(
            now,
            id,
            ExitStatus::NONE,
            format!("Attempt failed by user {}.", caller.user),
        );
        Ok(())
    }

    /// Its node is told at the next heartbeat.
    pub fn signal(
        &mut self,
        caller: &Caller,
        id: ContainerId,
        signal: ContainerSignal,
    ) -> Result<(), RmError> {
        self.check_right(caller, id.application(), Right::Modify)?;
        let container = self.scheduler.container(id).ok_or(RmError::UnknownContainer(id))?;
        let signals = &mut self.nodes[container.node].next_reply.signals;
        if signals.len() >= MAX_SIGNALS {
            return Err(RmError::Invalid(format!(
                "{MAX_SIGNALS} signals wait for that node, which is the limit"
            )));
        }
        signals.push((id, signal));
        Ok(())
    }
}
