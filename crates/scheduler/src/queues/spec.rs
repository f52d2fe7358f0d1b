//! Queues as a site wrote them. `None` means not set: inherited, or the default.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use creel_model::{Name, Partition, Ratio, ResourceIndex};

use super::{AccessSpec, Creation, Lifetimes, Mapping, Origin};
use crate::PreemptionPolicy;

/// A claim on one resource of the parent's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// A fraction of what the siblings' fixed amounts leave.
    Fraction(Ratio),
    /// A part of what fixed amounts and fractions leave.
    Weight(Ratio),
    Amount(u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Capacity {
    /// The same claim on every resource: `30` or `3w`.
    Uniform(Claim),
    /// `[memory=4Gi, vcores=50%]`. A resource that is left out has the amount zero.
    PerResource(BTreeMap<ResourceIndex, Claim>),
}

impl Capacity {
    pub const NONE: Self = Self::Uniform(Claim::Fraction(Ratio::ZERO));
    pub const ALL: Self = Self::Uniform(Claim::Fraction(Ratio::ONE));

    pub fn claim(&self, resource: ResourceIndex) -> Claim {
        match self {
            Self::Uniform(claim) => *claim,
            Self::PerResource(claims) => claims.get(&resource).copied().unwrap_or(Claim::Amount(0)),
        }
    }

    pub fn is_absolute(&self) -> bool {
        matches!(self, Self::PerResource(_))
    }
}

/// A queue's settings for one partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShareSpec {
    pub capacity: Option<Capacity>,
    pub maximum: Option<Capacity>,
    pub master_share: Option<Ratio>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LabelAccess {
    All,
    /// The default partition is open to every queue, and need not be listed.
    Only(BTreeSet<Partition>),
}

impl LabelAccess {
    pub fn admits(&self, partition: &Partition) -> bool {
        match self {
            Self::All => true,
            Self::Only(labels) => partition.is_default() || labels.contains(partition),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueState {
    Running,
    /// Serves the applications that it has, and takes no more.
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    /// For a leaf: by priority, then by age.
    Fifo,
    /// For a leaf: the application that holds least goes first.
    Fair,
    /// For a parent: the child that uses least of its guarantee goes first.
    Utilization,
    /// For a parent: among children on the same side of their guarantee, by priority.
    PriorityUtilization,
}

/// Settings that a queue does not inherit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    /// How many guarantees one user may hold. `None` is no cap.
    pub user_factor: Option<Ratio>,
    pub minimum_user_share: Ratio,
    pub master_share: Ratio,
    pub max_applications: Option<u32>,
    pub max_parallel: Option<u32>,
    pub priority: i32,
    pub default_application_priority: i32,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            user_factor: Some(Ratio::ONE),
            minimum_user_share: Ratio::ONE,
            master_share: Ratio::percent(10),
            max_applications: None,
            max_parallel: None,
            priority: 0,
            default_application_priority: 0,
        }
    }
}

/// From whom a queue's containers are safe, where preemption is on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shelter<Flag = bool> {
    pub from_other_queues: Flag,
    pub from_own_queue: Flag,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueSpec {
    pub name: String,
    pub children: Vec<QueueSpec>,
    pub shares: BTreeMap<Partition, ShareSpec>,
    pub state: Option<QueueState>,
    pub labels: Option<LabelAccess>,
    pub default_label: Option<Partition>,
    pub largest_container: BTreeMap<ResourceIndex, u64>,
    pub ordering: Option<Ordering>,
    pub user_weights: BTreeMap<Name, Ratio>,
    pub allows_zero_sum: bool,
    pub policy: Policy,
    pub access: AccessSpec,
    pub lifetimes: Lifetimes,
    pub shelter: Shelter<Option<bool>>,
    pub creation: Option<Arc<Creation>>,
    pub origin: Origin,
}

/// How long an ask waits for the hosts that it prefers, in Hadoop's unit of missed offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalityDelay {
    /// Before it takes a host's rack. `None` is no waiting at all.
    pub host: Option<u32>,
    /// From then until it takes any node. `None` derives it from the size of the ask.
    pub rack: Option<u32>,
}

/// Settings of the scheduler as a whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreePolicy {
    /// Hadoop's legacy mode: siblings use one kind of capacity, and percentages add up to 100.
    pub is_strict: bool,
    pub max_applications: u32,
    pub max_applications_per_queue: Option<u32>,
    pub max_parallel_per_user: Option<u32>,
    pub max_parallel_by_user: BTreeMap<Name, u32>,
    pub locality_delay: LocalityDelay,
    pub mapping: Mapping,
    /// How long a queue that was made on demand may stay empty.
    pub idle_queue_expiry: Duration,
    pub preemption: Option<PreemptionPolicy>,
    /// Queues that the file stops, listed or not, and that a refresh may therefore remove.
    pub retired: BTreeSet<Name>,
}

impl Default for TreePolicy {
    fn default() -> Self {
        Self {
            is_strict: true,
            max_applications: 10_000,
            max_applications_per_queue: None,
            max_parallel_per_user: None,
            max_parallel_by_user: BTreeMap::new(),
            locality_delay: LocalityDelay { host: Some(40), rack: None },
            mapping: Mapping::default(),
            idle_queue_expiry: Duration::from_mins(5),
            preemption: None,
            retired: BTreeSet::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TreeSpec {
    pub root: QueueSpec,
    pub policy: TreePolicy,
}
