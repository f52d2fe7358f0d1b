//! The one validator. Whatever it accepts, a daemon can start with.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use creel_model::{Name, Partition};

use super::creation::Taken;
use super::inherit::resolve;
use super::{Origin, Queue, QueueId, QueueSpec, QueueTree, TreeSpec, queue_key, siblings};
use crate::Rules;

pub const MAX_QUEUES: usize = 100_000;
const MAX_LABELS: usize = 1000;
/// Every queue has figures for every label.
const MAX_QUEUES_TIMES_LABELS: usize = 2_000_000;

/// What is wrong, and at which property of which queue.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("queue {queue}: {problem}")]
pub struct QueueError {
    pub queue: Name,
    /// The key that is at fault.
    pub key: String,
    pub problem: String,
}

impl QueueError {
    pub fn new(queue: &Name, property: &str, problem: impl Into<String>) -> Self {
        Self { queue: queue.clone(), key: queue_key(queue, property), problem: problem.into() }
    }
}

pub fn check_label_count(queues: usize, labels: usize) -> Result<(), String> {
    let limit = MAX_LABELS.min(MAX_QUEUES_TIMES_LABELS / queues.max(1));
    if labels <= limit {
        return Ok(());
    }
    Err(format!("that makes {labels} labels, and the limit beside {queues} queues is {limit}"))
}

/// By parent's path: the names of the children to make, and whether each is a leaf.
type Wanted<'a> = BTreeMap<&'a str, Vec<(&'a str, bool)>>;

impl QueueTree {
    pub fn build(spec: TreeSpec, rules: &Rules) -> Result<Self, QueueError> {
        let tree = Self::assemble(&Arc::new(spec), rules, &Wanted::new())?;
        let root = &tree[QueueId::ROOT];
        if root.is_leaf {
            return Err(QueueError::new(&root.path, "queues", "it needs at least one child"));
        }
        check_label_count(tree.queues.len(), tree.named_labels.len())
            .map_err(|problem| QueueError::new(&root.path, "accessible-node-labels", problem))?;
        for queue in tree.iter() {
            check_templates(queue, rules)?;
            if tree.policy().is_strict {
                siblings::check(&tree, queue, rules)?;
            }
        }
        tree.check_mapping()?;
        Ok(tree)
    }

    /// The listed queues, and those of these leaves that their parents can make. Where capacity
    /// runs out, the earlier ones have it.
    pub fn with_created(&self, leaves: &[Name]) -> Result<Self, QueueError> {
        let (mut wanted, mut seen) = (Wanted::new(), BTreeSet::new());
        for leaf in leaves.iter().filter(|leaf| self.leaf_for(leaf).is_ok()) {
            let mut path: &str = leaf;
            while let Some((parent, name)) = path.rsplit_once('.')
                && seen.insert(path)
            {
                wanted.entry(parent).or_default().push((name, path.len() == leaf.len()));
                path = parent;
            }
        }
        Self::assemble(&self.spec, &self.rules, &wanted)
    }

    fn assemble(
        spec: &Arc<TreeSpec>,
        rules: &Rules,
        wanted: &Wanted<'_>,
    ) -> Result<Self, QueueError> {
        let mut tree = Self {
            queues: Vec::new(),
            by_path: BTreeMap::new(),
            by_name: BTreeMap::new(),
            named_labels: BTreeSet::new(),
            spec: Arc::clone(spec),
            rules: rules.clone(),
        };
        let root = resolve(QueueId::ROOT, "root", &spec.root, None, rules)?;
        tree.add(root, &spec.root.children, wanted)?;
        Ok(tree)
    }

    fn add(
        &mut self,
        queue: Queue,
        listed: &[QueueSpec],
        wanted: &Wanted<'_>,
    ) -> Result<(), QueueError> {
        let (id, creation) = (queue.id, queue.creation.clone());
        if let (Some(_), Some(parent)) = (self.by_path.insert(queue.path.clone(), id), queue.parent)
        {
            let problem = format!("{} is listed twice", queue.name());
            return Err(QueueError::new(&self[parent].path, "queues", problem));
        }
        self.by_name.entry(queue.name().to_owned()).or_default().push(id);
        let labels = queue.shares.keys().filter(|partition| **partition != Partition::DEFAULT);
        self.named_labels.extend(labels.cloned());
        self.queues.push(queue);

        let names: BTreeSet<&str> = listed.iter().map(|child| child.name.as_str()).collect();
        let unlisted = wanted.get(&*self[id].path).into_iter().flatten();
        let created =
            unlisted.filter(|(name, _)| !names.contains(name)).filter_map(|(name, is_leaf)| {
                Some((*name, creation.as_ref()?.spec_for(name, *is_leaf)?))
            });
        let is_rationed = creation.as_ref().is_some_and(|creation| creation.is_legacy());
        let mut taken = Taken::default();
        for (name, spec) in listed.iter().map(|child| (child.name.as_str(), child)).chain(created) {
            let next = QueueId(self.queues.len());
            let mut child = resolve(next, name, spec, Some(&self[id]), &self.rules)?;
            if is_rationed {
                taken.serve(&self[id], &mut child);
            }
            self.queues[id.0].children.push(next);
            self.add(child, &spec.children, wanted)?;
        }
        Ok(())
    }

    /// The leaves that were made on demand.
    pub fn created(&self) -> impl Iterator<Item = &Queue> {
        self.iter().filter(|queue| queue.is_leaf && queue.origin != Origin::Listed)
    }
}

/// A fault in a template is found now, not by the first user to need it.
fn check_templates(parent: &Queue, rules: &Rules) -> Result<(), QueueError> {
    let Some(creation) = &parent.creation else { return Ok(()) };
    let named = creation.by_name.iter().map(|(name, template)| (name.as_str(), template));
    for (name, template) in named.chain([("*", &creation.usual)]) {
        resolve(parent.id, name, &template.leaf, Some(parent), rules)?;
        if let Some(spec) = &template.parent {
            check_templates(&resolve(parent.id, name, spec, Some(parent), rules)?, rules)?;
        }
    }
    Ok(())
}
