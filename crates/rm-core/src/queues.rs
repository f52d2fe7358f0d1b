//! Replacing the queues of a running ResourceManager.

use std::sync::Arc;

use creel_scheduler::{Queue, QueueState, QueueTree};

use crate::{ResourceManager, RmError};

impl ResourceManager {
    /// All or nothing.
    pub fn refresh_queues(&mut self, tree: Arc<QueueTree>) -> Result<(), RmError> {
        for queue in self.scheduler.tree().iter() {
            let key = |property| format!("yarn.scheduler.capacity.{}.{property}", queue.path);
            if let Err((problem, property)) = self.check_successor(queue, &tree) {
                let message = format!("queue {}: {problem} ({})", queue.path, key(property));
                return Err(RmError::Invalid(message));
            }
        }
        self.scheduler.set_tree(tree);
        Ok(())
    }

    /// The error is what is wrong, and the property to look at.
    fn check_successor(
        &self,
        queue: &Queue,
        tree: &QueueTree,
    ) -> Result<(), (String, &'static str)> {
        let applications = self.scheduler.applications_in(queue.id);
        let successor = tree.find(&queue.path);
        let change = match successor {
            None => "removed",
            Some(new) if queue.is_leaf && !new.is_leaf => "given children",
            Some(new)
                if new.is_leaf && !queue.largest_container.fits_in(&new.largest_container) =>
            {
                let describe =
                    |queue: &Queue| self.settings.rules.types.describe(&queue.largest_container);
                let problem = format!(
                    "its largest container cannot shrink from {} to {} without a restart",
                    describe(queue),
                    describe(new)
                );
                return Err((problem, "maximum-allocation"));
            }
            Some(_) => return Ok(()),
        };
        let is_stopped = |queue: &Queue| queue.state == QueueState::Stopped;
        if applications > 0 {
            Err((
                format!(
                    "it cannot be {change} until it is empty; its applications: {applications}"
                ),
                "state",
            ))
        } else if is_stopped(queue) || successor.is_some_and(is_stopped) {
            Ok(())
        } else {
            Err((format!("it cannot be {change} until a refresh has made it STOPPED"), "state"))
        }
    }
}
