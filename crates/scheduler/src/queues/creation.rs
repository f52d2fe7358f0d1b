//! Queues that come into being when an application is sent to them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use creel_model::{Partition, Ratio, Resources};

use super::inherit::resolve;
use super::{Capacity, CapacityMode, MAX_QUEUES, Queue, QueueSpec, QueueTree, check_label_count};
use crate::Refusal;

const MAX_NAME_BYTES: usize = 255;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Listed,
    /// Made by `auto-create-child-queue`. It has the template's capacity or none.
    Legacy,
    /// Made by `auto-queue-creation-v2`.
    Flexible { expires: bool },
}

/// How a parent makes children.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Creation {
    /// Listed children count too.
    pub max_queues: u32,
    /// No leaf is made once the template's capacity has run out.
    pub refuses_when_full: bool,
    pub usual: Template,
    /// For names that have keys of their own.
    pub by_name: BTreeMap<String, Template>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    pub leaf: QueueSpec,
    /// `None` where the children must be leaves.
    pub parent: Option<QueueSpec>,
}

impl Creation {
    pub fn is_legacy(&self) -> bool {
        self.usual.leaf.origin == Origin::Legacy
    }

    /// The start of its keys.
    pub fn property(&self) -> &'static str {
        if self.is_legacy() { "auto-create-child-queue" } else { "auto-queue-creation-v2" }
    }

    pub(super) fn spec_for(&self, name: &str, is_leaf: bool) -> Option<&QueueSpec> {
        let template = self.by_name.get(name).unwrap_or(&self.usual);
        if is_leaf { Some(&template.leaf) } else { template.parent.as_ref() }
    }
}

/// What the children of a legacy parent have taken so far, in each partition.
#[derive(Default)]
pub(super) struct Taken(BTreeMap<Partition, (Ratio, Resources)>);

impl Taken {
    /// Takes the capacity if the parent has that much left.
    fn take(&mut self, parent: &Queue, partition: &Partition, capacity: &Capacity) -> bool {
        let taken = self.0.entry(partition.clone()).or_default();
        let fraction = taken.0 + capacity.uniform_fraction().unwrap_or_default();
        let (amounts, bound) = (taken.1.plus(&capacity.amounts()), parent.capacity(partition));
        let fits =
            fraction <= Ratio::ONE && (!bound.is_absolute() || amounts.fits_in(&bound.amounts()));
        if fits {
            *taken = (fraction, amounts);
        }
        fits
    }

    /// Leaves a created child without capacity wherever none is left.
    pub(super) fn serve(&mut self, parent: &Queue, child: &mut Queue) {
        for (partition, share) in &mut child.shares {
            let fits = share.capacity.as_ref().is_none_or(|own| self.take(parent, partition, own));
            if !fits && child.origin == Origin::Legacy {
                share.capacity = None;
                child.awaits_capacity = true;
            }
        }
    }
}

impl QueueTree {
    /// The leaf that a submission names. One that is owned does not exist yet, and could be made.
    pub fn leaf_for(&self, name: &str) -> Result<Cow<'_, Queue>, Refusal> {
        let (existing, missing) = self.nearest(name)?;
        if missing.is_empty() && !existing.is_leaf {
            return Err(Refusal::NotALeaf(existing.path.clone()));
        }
        let mut queue = Cow::Borrowed(existing);
        for (index, part) in missing.iter().enumerate() {
            let cannot = |why| Refusal::CannotCreate { queue: name.to_owned(), why };
            let creation = queue.creation.as_ref();
            let creation = creation.ok_or_else(|| Refusal::UnknownQueue(name.to_owned()))?;
            check_name(part).map_err(cannot)?;
            let spec = creation.spec_for(part, index + 1 == missing.len()).ok_or_else(|| {
                cannot(format!("the queues that {} makes must be leaves", queue.path))
            })?;
            let child = resolve(queue.id, part, spec, Some(&queue), &self.rules);
            queue = Cow::Owned(child.map_err(|error| cannot(error.problem))?);
        }
        Ok(queue)
    }

    /// The deepest queue on a path that exists, and the names after it. The first name need not
    /// be root.
    pub(super) fn nearest<'a>(&self, path: &'a str) -> Result<(&Queue, Vec<&'a str>), Refusal> {
        if let Some(id) = self.by_path.get(path) {
            return Ok((&self[*id], Vec::new()));
        }
        let mut names = path.split('.').peekable();
        let first = names.next().unwrap_or_default();
        let mut queue = self.find(first).ok_or_else(|| match self.named(first) {
            [] => Refusal::UnknownQueue(path.to_owned()),
            _ => Refusal::AmbiguousQueue(first.to_owned()),
        })?;
        while let Some(child) =
            names.peek().and_then(|name| self.find(&format!("{}.{name}", queue.path)))
        {
            queue = child;
            names.next();
        }
        Ok((queue, names.collect()))
    }

    /// Whether the limits allow a leaf from [`Self::leaf_for`] to be made now.
    pub fn check_creation(&self, leaf: &Queue) -> Result<(), Refusal> {
        let (parent, missing) = self.nearest(&leaf.path)?;
        let Some(creation) = parent.creation.as_ref().filter(|_| !missing.is_empty()) else {
            return Ok(());
        };
        let key = |name| crate::queue_key(&parent.path, &format!("{}.{name}", creation.property()));
        let why = if parent.children.len() >= creation.max_queues as usize {
            let limit = creation.max_queues;
            format!("{} is at its limit of {limit} queues ({})", parent.path, key("max-queues"))
        } else if self.queues.len() + missing.len() > MAX_QUEUES {
            format!("the cluster is at its limit of {MAX_QUEUES} queues")
        } else if let Err(why) =
            check_label_count(self.queues.len() + missing.len(), self.named_labels.len())
        {
            why
        } else if let Some(sibling) = self.child_without_weight(parent) {
            format!("it would have a weight, and the capacity of {} is not one", sibling.path)
        } else if creation.refuses_when_full && !self.has_capacity_for(parent, leaf) {
            let key = key("fail-on-exceeding-parent-capacity");
            format!("{} has no capacity left for it ({key})", parent.path)
        } else {
            return Ok(());
        };
        Err(Refusal::CannotCreate { queue: leaf.path.to_string(), why })
    }

    /// In Hadoop's legacy mode, such a child keeps a flexible parent from making any.
    pub fn child_without_weight(&self, parent: &Queue) -> Option<&Queue> {
        parent.creation.as_ref().filter(|own| self.policy().is_strict && !own.is_legacy())?;
        let mut children = parent.children.iter().map(|child| &self[*child]);
        children
            .find(|child| child.origin == Origin::Listed && child.mode() != CapacityMode::Weight)
    }

    fn has_capacity_for(&self, parent: &Queue, leaf: &Queue) -> bool {
        let (mut taken, partition) = (Taken::default(), &Partition::DEFAULT);
        let mut family = parent.children.iter().map(|child| &self[*child]).chain([leaf]);
        family.all(|child| taken.take(parent, partition, child.capacity(partition)))
    }
}

fn check_name(name: &str) -> Result<(), String> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES {
        Err(format!("each name in its path must have 1 to {MAX_NAME_BYTES} bytes"))
    } else if name.trim() != name || name == "*" || name.contains(char::is_control) {
        Err("a name may not be *, hold a control character, or begin or end with a space"
            .to_owned())
    } else {
        Ok(())
    }
}
