//! One queue's settings, with what it inherits filled in.

use std::sync::Arc;

use creel_model::{Name, Partition, Resources};

use super::{
    Access, LabelAccess, Ordering, Queue, QueueError, QueueId, QueueSpec, QueueState, Shelter,
};
use crate::Rules;

pub(super) fn resolve(
    id: QueueId,
    name: &str,
    spec: &QueueSpec,
    parent: Option<&Queue>,
    rules: &Rules,
) -> Result<Queue, QueueError> {
    let path: Name = match parent {
        Some(parent) => format!("{}.{name}", parent.path).into(),
        None => "root".into(),
    };
    let is_leaf = spec.children.is_empty() && spec.creation.is_none();
    let lifetimes =
        spec.lifetimes.inheriting(parent.map(|parent| parent.lifetimes).unwrap_or_default());
    let access = Access::resolve(&spec.access, parent.map(|parent| Arc::clone(&parent.access)));
    let shelter = parent.map(|parent| parent.shelter).unwrap_or_default();
    let labels = labels(&path, spec, parent)?;
    let mut user_weights = parent.map(|parent| parent.user_weights.clone()).unwrap_or_default();
    user_weights.extend(spec.user_weights.clone());
    Ok(Queue {
        id,
        parent: parent.map(|parent| parent.id),
        children: Vec::new(),
        is_leaf,
        shares: spec.shares.clone(),
        state: state(&path, spec, parent)?,
        default_label: default_label(&path, spec, parent, &labels, is_leaf)?,
        labels,
        largest_container: largest_container(&path, spec, parent, rules)?,
        ordering: ordering(&path, spec, parent, is_leaf)?,
        user_weights,
        policy: spec.policy.clone(),
        allows_zero_sum: spec.allows_zero_sum,
        access: Arc::new(access),
        lifetimes: lifetimes
            .map_err(|problem| QueueError::new(&path, "default-application-lifetime", problem))?,
        shelter: Shelter {
            from_other_queues: spec.shelter.from_other_queues.unwrap_or(shelter.from_other_queues),
            from_own_queue: spec.shelter.from_own_queue.unwrap_or(shelter.from_own_queue),
        },
        creation: spec.creation.clone(),
        origin: spec.origin,
        awaits_capacity: false,
        path,
    })
}

fn state(path: &Name, spec: &QueueSpec, parent: Option<&Queue>) -> Result<QueueState, QueueError> {
    let inherited = parent.map_or(QueueState::Running, |parent| parent.state);
    match (spec.state, inherited) {
        (Some(QueueState::Running), QueueState::Stopped) => {
            Err(QueueError::new(path, "state", "it cannot be RUNNING while its parent is STOPPED"))
        }
        (own, _) => Ok(own.unwrap_or(inherited)),
    }
}

fn labels(
    path: &Name,
    spec: &QueueSpec,
    parent: Option<&Queue>,
) -> Result<LabelAccess, QueueError> {
    let Some(parent) = parent else { return Ok(LabelAccess::All) };
    let own = spec.labels.as_ref().unwrap_or(&parent.labels);
    let beyond_parent = match own {
        LabelAccess::All => (parent.labels != LabelAccess::All).then_some("*"),
        LabelAccess::Only(labels) => {
            labels.iter().find(|label| !parent.labels.admits(label)).map(Partition::label)
        }
    };
    match beyond_parent {
        Some(label) => {
            let problem =
                format!("it lists the label {label}, which {} cannot access", parent.path);
            Err(QueueError::new(path, "accessible-node-labels", problem))
        }
        None => Ok(own.clone()),
    }
}

fn default_label(
    path: &Name,
    spec: &QueueSpec,
    parent: Option<&Queue>,
    labels: &LabelAccess,
    is_leaf: bool,
) -> Result<Option<Partition>, QueueError> {
    match &spec.default_label {
        Some(label) if is_leaf && !labels.admits(label) => {
            let problem = format!("it cannot access its default label, {}", label.label());
            Err(QueueError::new(path, "default-node-label-expression", problem))
        }
        Some(label) => Ok(Some(label.clone())),
        None => Ok(parent
            .filter(|parent| parent.labels == *labels)
            .and_then(|parent| parent.default_label.clone())),
    }
}

fn largest_container(
    path: &Name,
    spec: &QueueSpec,
    parent: Option<&Queue>,
    rules: &Rules,
) -> Result<Resources, QueueError> {
    let inherited = parent.map_or(&rules.maximum, |parent| &parent.largest_container).clone();
    let own = spec
        .largest_container
        .iter()
        .fold(inherited, |size, (index, amount)| size.with(*index, *amount));
    let (bound, relation) = if !own.fits_in(&rules.maximum) {
        (&rules.maximum, "above the cluster's maximum")
    } else if own.memory_mb() == 0 {
        (&rules.minimum, "below the cluster's minimum")
    } else {
        return Ok(own);
    };
    let (own, bound) = (rules.types.describe(&own), rules.types.describe(bound));
    Err(QueueError::new(
        path,
        "maximum-allocation",
        format!("its largest container, {own}, is {relation}, {bound}"),
    ))
}

fn ordering(
    path: &Name,
    spec: &QueueSpec,
    parent: Option<&Queue>,
    is_leaf: bool,
) -> Result<Ordering, QueueError> {
    use Ordering::{Fair, Fifo, PriorityUtilization, Utilization};
    match (spec.ordering, is_leaf) {
        (None, true) => Ok(Fifo),
        (None, false) => Ok(parent.map_or(Utilization, |parent| parent.ordering)),
        (Some(own @ (Fifo | Fair)), true)
        | (Some(own @ (Utilization | PriorityUtilization)), false) => Ok(own),
        (Some(_), true) => {
            Err(QueueError::new(path, "ordering-policy", "a leaf's policy must be fifo or fair"))
        }
        (Some(_), false) => {
            let problem = "a parent's policy must be utilization or priority-utilization";
            Err(QueueError::new(path, "ordering-policy", problem))
        }
    }
}
