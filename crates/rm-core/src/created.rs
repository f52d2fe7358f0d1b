//! Making queues on demand, and removing them when they have stood empty.

use std::sync::Arc;

use creel_model::{Name, Timestamp};
use creel_scheduler::{Origin, Queue, QueueId, QueueState, QueueTree, Refusal};

use crate::ResourceManager;

impl ResourceManager {
    /// The leaf at a path, made if need be, provided that it takes one more of a user's.
    pub(crate) fn open_leaf(
        &mut self,
        now: Timestamp,
        path: &Name,
        user: &Name,
    ) -> Result<QueueId, Refusal> {
        let tree = self.scheduler.tree();
        if tree.find(path).is_none() {
            let leaf = tree.leaf_for(path)?;
            if leaf.state == QueueState::Stopped {
                return Err(Refusal::Stopped(leaf.path.clone()));
            }
            tree.check_creation(&leaf)?;
            self.create_leaves(std::slice::from_ref(path));
        }
        let leaf = self.existing_leaf(path)?;
        self.scheduler.check_entry(leaf, user)?;
        let (id, is_created) = (leaf.id, leaf.origin != Origin::Listed);
        if is_created {
            self.last_used.insert(path.clone(), now);
        }
        Ok(id)
    }

    pub(crate) fn existing_leaf(&self, path: &str) -> Result<&Queue, Refusal> {
        let tree = self.scheduler.tree();
        let path = tree.leaf_for(path)?.path.clone();
        tree.find(&path).ok_or_else(|| Refusal::UnknownQueue(path.to_string()))
    }

    /// Those that cannot be made are left out.
    pub(crate) fn create_leaves(&mut self, paths: &[Name]) {
        self.regrow(&self.created_in_order(paths));
    }

    fn regrow(&mut self, leaves: &[Name]) {
        if let Ok(tree) = self.scheduler.tree().with_created(leaves) {
            self.replace_tree(tree);
        }
    }

    /// Those with applications come first, so that they have what capacity there is.
    pub(crate) fn created_in_order(&self, new: &[Name]) -> Vec<Name> {
        let (busy, idle): (Vec<_>, Vec<_>) =
            self.scheduler.tree().created().partition(|leaf| self.is_busy(leaf));
        let path = |leaf: &Queue| leaf.path.clone();
        let busy = busy.into_iter().map(path);
        busy.chain(new.iter().cloned()).chain(idle.into_iter().map(path)).collect()
    }

    fn is_busy(&self, leaf: &Queue) -> bool {
        self.scheduler.applications_in(leaf.id) > 0
    }

    pub(crate) fn replace_tree(&mut self, tree: QueueTree) {
        self.last_used.retain(|path, _| tree.find(path).is_some());
        self.scheduler.set_tree(Arc::new(tree));
        self.fold_tallies();
    }

    pub(crate) fn sweep_queues(&mut self, now: Timestamp) {
        let tree = Arc::clone(self.scheduler.tree());
        let (mut expired, mut must_hand_over) = (Vec::new(), false);
        // Siblings are listed in the order in which they are given capacity.
        let mut parents_of_idle = std::collections::BTreeSet::new();
        for leaf in tree.created() {
            let is_busy = self.is_busy(leaf);
            let last_used = self.last_used.entry(leaf.path.clone()).or_insert(now);
            if is_busy {
                *last_used = now;
                must_hand_over |= leaf.awaits_capacity && parents_of_idle.contains(&leaf.parent);
            } else if leaf.origin == (Origin::Flexible { expires: true })
                && now.since(*last_used) >= tree.policy().idle_queue_expiry
            {
                expired.push(&leaf.path);
            } else if !leaf.awaits_capacity {
                parents_of_idle.insert(leaf.parent);
            }
        }
        if must_hand_over || !expired.is_empty() {
            expired.sort_unstable();
            let mut leaves = self.created_in_order(&[]);
            leaves.retain(|path| expired.binary_search(&path).is_err());
            self.regrow(&leaves);
        }
    }
}
