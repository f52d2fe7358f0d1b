//! Replacing the queues of a running ResourceManager.

use creel_scheduler::{Origin, Queue, QueueError, QueueState, QueueTree, check_label_count};

use crate::{ResourceManager, RmError};

/// A made queue that has applications must keep a parent that could make it.
fn check_maker(made: &Queue, tree: &QueueTree) -> Result<(), QueueError> {
    let switch = if made.origin == Origin::Legacy {
        "auto-create-child-queue"
    } else {
        "auto-queue-creation-v2"
    };
    let nearest = tree.find_or_ancestor(&made.path);
    if nearest.path != made.path {
        let problem = format!("it must go on making {} while that has applications", made.path);
        return Err(QueueError::new(&nearest.path, &format!("{switch}.enabled"), problem));
    }
    let parent = nearest.parent.filter(|_| nearest.origin != Origin::Listed);
    parent.and_then(|parent| tree.child_without_weight(&tree[parent])).map_or(Ok(()), |sibling| {
        let problem = format!("its capacity must be a weight while {} has applications", made.path);
        Err(QueueError::new(&sibling.path, "capacity", problem))
    })
}

impl ResourceManager {
    /// All or nothing. Queues that were made on demand stay, under the new templates.
    pub fn refresh_queues(&mut self, listed: &QueueTree) -> Result<(), RmError> {
        let tree = self.tree_after(listed)?;
        self.replace_tree(tree);
        Ok(())
    }

    /// Whether [`Self::refresh_queues`] would succeed now.
    pub fn check_refresh(&self, listed: &QueueTree) -> Result<(), RmError> {
        self.tree_after(listed).map(drop)
    }

    fn tree_after(&self, listed: &QueueTree) -> Result<QueueTree, RmError> {
        let refusal = |error: QueueError| RmError::Invalid(format!("{error} ({})", error.key));
        let tree = listed.with_created(&self.created_in_order(&[])).map_err(refusal)?;
        check_label_count(tree.iter().len(), self.labels.kinds.len()).map_err(RmError::Invalid)?;
        // From the leaves up, so that the refusal names the queue that is in the way.
        for queue in self.scheduler.tree().iter().rev() {
            self.check_successor(queue, &tree).map_err(refusal)?;
        }
        Ok(tree)
    }

    fn check_successor(&self, queue: &Queue, tree: &QueueTree) -> Result<(), QueueError> {
        let successor = tree.find(&queue.path);
        if queue.origin != Origin::Listed && self.scheduler.applications_in(queue.id) > 0 {
            check_maker(queue, tree)?;
        }
        let change = match successor {
            None => "removed",
            Some(new) if queue.is_leaf && !new.is_leaf => "given children",
            Some(new) if queue.is_leaf => return self.check_largest_container(queue, new),
            Some(_) => return Ok(()),
        };
        let applications = self.scheduler.applications_in(queue.id);
        let is_stopped = |queue: &Queue| queue.state == QueueState::Stopped;
        let is_retired = |queue: &Queue| tree.policy().retired.contains(&queue.path);
        let problem = if applications > 0 {
            format!("it cannot be {change} until it is empty; its applications: {applications}")
        } else if queue.origin != Origin::Listed
            || is_stopped(queue)
            || successor.is_some_and(is_stopped)
            || self.scheduler.tree().lineage(queue.id).any(is_retired)
        {
            return Ok(());
        } else {
            format!("it cannot be {change} unless it is STOPPED")
        };
        Err(QueueError::new(&queue.path, "state", problem))
    }

    /// Running masters have been told the old size, and would fail on asking for it.
    fn check_largest_container(&self, old: &Queue, new: &Queue) -> Result<(), QueueError> {
        if old.largest_container.fits_in(&new.largest_container) {
            return Ok(());
        }
        let describe = |queue: &Queue| self.settings.rules.types.describe(&queue.largest_container);
        let problem = format!(
            "its largest container cannot shrink from {} to {} without a restart",
            describe(old),
            describe(new)
        );
        Err(QueueError::new(&old.path, "maximum-allocation", problem))
    }
}
