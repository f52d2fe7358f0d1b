//! Which applications a queue takes, and which of those may start.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use creel_model::{ApplicationId, Name, Ratio};

use crate::application::Application;
use crate::entitlement::Division;
use crate::limits::Limits;
use crate::usage::Change;
use crate::{CapacityMode, Origin, Queue, QueueId, QueueState, QueueTree, Reason, Scheduler};

/// Why a queue does not take an application. As in Hadoop, the application then fails.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no queue {0:?}")]
    UnknownQueue(String),
    #[error("several queues are named {0:?}; give the full path")]
    AmbiguousQueue(String),
    #[error("{0} is a parent queue; only a leaf takes applications")]
    NotALeaf(Name),
    #[error("queue {queue:?} cannot be made: {why}")]
    CannotCreate { queue: String, why: String },
    #[error("queue {0} is STOPPED")]
    Stopped(Name),
    #[error(
        "queue {queue} already has {limit} applications, which is its limit \
         (yarn.scheduler.capacity.{queue}.maximum-applications; unless that is set, the \
         limit follows from the queue's capacity)"
    )]
    QueueFull { queue: Name, limit: u64 },
    #[error(
        "user {user} already has {limit} applications in queue {queue}, which is the limit for one \
         user: the queue's maximum-applications times minimum-user-limit-percent times user-limit-factor"
    )]
    UserFull { queue: Name, user: Name, limit: u64 },
    #[error(
        "the cluster already has {0} applications, which is its limit \
         (yarn.scheduler.capacity.maximum-applications)"
    )]
    ClusterFull(u64),
}

/// Highest priority first, then oldest.
type Precedence = (Reverse<i32>, ApplicationId);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Headcount {
    /// These two include the queues below.
    pub(crate) applications: u64,
    pub(crate) admitted: u64,
    pub(crate) by_user: BTreeMap<Name, u64>,
    pub(crate) waiting: BTreeSet<Precedence>,
}

#[derive(Clone, Debug)]
pub(crate) struct Admission {
    /// By queue.
    pub(crate) queues: Vec<Headcount>,
    pub(crate) admitted_by_user: BTreeMap<Name, u64>,
    leaves_with_waiting: BTreeSet<QueueId>,
    /// Waiting attempts that something has changed for.
    due: BTreeSet<Precedence>,
    /// An attempt that ends in one leaf can let one start in another.
    has_limits_across_leaves: bool,
}

fn tally(counts: &mut BTreeMap<Name, u64>, user: &Name, change: Change) {
    let count = counts.entry(user.clone()).or_default();
    change.count(count, 1);
    if *count == 0 {
        counts.remove(user);
    }
}

impl Admission {
    pub(crate) fn new(tree: &QueueTree) -> Self {
        let policy = tree.policy();
        Self {
            queues: vec![Headcount::default(); tree.iter().len()],
            admitted_by_user: BTreeMap::new(),
            leaves_with_waiting: BTreeSet::new(),
            due: BTreeSet::new(),
            has_limits_across_leaves: policy.max_parallel_per_user.is_some()
                || !policy.max_parallel_by_user.is_empty()
                || tree.iter().any(|queue| !queue.is_leaf && queue.policy.max_parallel.is_some()),
        }
    }

    pub(crate) fn count_application(
        &mut self,
        tree: &QueueTree,
        application: &Application,
        change: Change,
    ) {
        tally(&mut self.queues[application.leaf.0].by_user, &application.user, change);
        for queue in tree.lineage(application.leaf) {
            change.count(&mut self.queues[queue.id.0].applications, 1);
        }
    }

    pub(crate) fn count_attempt(
        &mut self,
        tree: &QueueTree,
        application: &Application,
        change: Change,
    ) {
        if !application.is_admitted() {
            return self.count_waiting(application, change);
        }
        tally(&mut self.admitted_by_user, &application.user, change);
        for queue in tree.lineage(application.leaf) {
            change.count(&mut self.queues[queue.id.0].admitted, 1);
        }
        match change {
            Change::Add => {}
            Change::Remove if self.has_limits_across_leaves => self.review_all(),
            Change::Remove => self.due.extend(&self.queues[application.leaf.0].waiting),
        }
    }

    fn count_waiting(&mut self, application: &Application, change: Change) {
        let precedence = (Reverse(application.priority), application.id);
        let waiting = &mut self.queues[application.leaf.0].waiting;
        if change == Change::Add {
            waiting.insert(precedence);
            self.due.insert(precedence);
            self.leaves_with_waiting.insert(application.leaf);
        } else {
            waiting.remove(&precedence);
            self.due.remove(&precedence);
            if waiting.is_empty() {
                self.leaves_with_waiting.remove(&application.leaf);
            }
        }
    }

    pub(crate) fn review_all(&mut self) {
        for leaf in &self.leaves_with_waiting {
            self.due.extend(&self.queues[leaf.0].waiting);
        }
    }

    /// Every limit that keeps an attempt from starting.
    pub(crate) fn obstacles(&self, limits: &Limits<'_>, application: &Application) -> Vec<Reason> {
        let mut reasons = Vec::new();
        let Some(attempt) = &application.attempt else { return reasons };
        for queue in limits.tree.lineage(application.leaf) {
            let running = self.queues[queue.id.0].admitted;
            if let Some(limit) =
                queue.policy.max_parallel.filter(|limit| running >= u64::from(*limit))
            {
                reasons.push(Reason::QueueParallel { queue: queue.id, running, limit });
            }
        }
        let (policy, user) = (limits.tree.policy(), &application.user);
        let running = self.admitted_by_user.get(user).copied().unwrap_or(0);
        let limit = policy.max_parallel_by_user.get(user).copied().or(policy.max_parallel_per_user);
        if let Some(limit) = limit.filter(|limit| running >= u64::from(*limit)) {
            reasons.push(Reason::UserParallel { running, limit });
        }

        let shape = limits.rules.calculator.counted(&attempt.master_size);
        reasons.extend(limits.master_excesses(&limits.tree[application.leaf], user, &shape));
        reasons
    }
}

/// How many applications a leaf takes, and how many of them from one user.
pub(crate) fn max_applications<'a>(
    tree: &QueueTree,
    leaf: &Queue,
    partitions: impl Iterator<Item = &'a Division> + Clone,
) -> (u64, u64) {
    let policy = tree.policy();
    let per_queue = policy.max_applications_per_queue;
    let basis = u64::from(policy.max_applications.min(per_queue.unwrap_or(u32::MAX)));
    let limit = match leaf.policy.max_applications {
        Some(own) => own.into(),
        // It may have no capacity, and must take applications all the same.
        None if leaf.origin == Origin::Legacy => return (basis, basis),
        None if per_queue.is_some() && leaf.mode() != CapacityMode::Absolute => basis,
        None if !policy.is_strict && partitions.clone().all(|own| own.total.is_zero()) => basis,
        None => {
            let shares =
                partitions.map(|division| division.guaranteed_share(leaf.id, tree.rules()));
            shares.max().unwrap_or_default().of_rounded_down(basis)
        }
    };
    let user_share = leaf
        .policy
        .user_factor
        .map_or(Ratio::ONE, |factor| factor * leaf.policy.minimum_user_share);
    (limit, user_share.of_rounded_down(limit).min(limit))
}

impl Scheduler {
    /// Whether a leaf takes one more application of this user's.
    pub fn check_entry(&self, leaf: &Queue, user: &Name) -> Result<(), Refusal> {
        let headcount = &self.admission.queues[leaf.id.0];
        let (limit, user_limit) = max_applications(
            &self.tree,
            leaf,
            self.partitions.values().map(|partition| &partition.division),
        );
        // Amounts are no share of anything yet, and an application can wait for the nodes.
        let awaits_nodes =
            |name| leaf.capacity(name).is_absolute() && self.partition_total(name).is_zero();
        let is_unlimited = limit == 0
            && leaf.policy.max_applications.is_none()
            && leaf.shares.keys().any(awaits_nodes);
        let (limit, user_limit) =
            if is_unlimited { (u64::MAX, u64::MAX) } else { (limit, user_limit) };
        let queue = leaf.path.clone();
        if leaf.state == QueueState::Stopped {
            Err(Refusal::Stopped(queue))
        } else if headcount.applications >= limit {
            Err(Refusal::QueueFull { queue, limit })
        } else if headcount.by_user.get(user).copied().unwrap_or(0) >= user_limit {
            Err(Refusal::UserFull { queue, user: user.clone(), limit: user_limit })
        } else {
            Ok(())
        }
    }

    /// With those of the queues below.
    pub fn applications_in(&self, queue: QueueId) -> u64 {
        self.admission.queues[queue.0].applications
    }

    pub fn check_cluster_entry(&self) -> Result<(), Refusal> {
        let limit = u64::from(self.tree.policy().max_applications);
        if (self.applications.len() as u64) < limit {
            Ok(())
        } else {
            Err(Refusal::ClusterFull(limit))
        }
    }

    pub(crate) fn admission_obstacles(&self, application: &Application) -> Vec<Reason> {
        let partition = application
            .attempt
            .as_ref()
            .and_then(|attempt| self.partitions.get(&attempt.master_partition));
        match partition {
            Some(partition) => {
                self.admission.obstacles(&partition.limits(&self.tree, &self.rules), application)
            }
            None => vec![Reason::Label { exists: false }],
        }
    }

    pub(crate) fn admit_due(&mut self) {
        // Attempts that are alike are held back alike, and there may be thousands of them.
        let mut held_back = BTreeSet::new();
        while let Some((_, id)) = self.admission.due.pop_first() {
            let application = &self.applications[&id];
            let Some(attempt) = &application.attempt else { continue };
            let Application { leaf, user, .. } = application;
            let likeness = (
                *leaf,
                user.clone(),
                attempt.master_partition.clone(),
                attempt.master_size.clone(),
            );
            if held_back.contains(&likeness) {
                continue;
            }
            if self.admission_obstacles(application).is_empty() {
                self.admit(id);
            } else {
                held_back.insert(likeness);
            }
        }
    }

    pub(crate) fn admit(&mut self, id: ApplicationId) {
        self.book_attempt(id, Change::Remove);
        if let Some(attempt) =
            self.applications.get_mut(&id).and_then(|application| application.attempt.as_mut())
        {
            attempt.is_admitted = true;
        }
        self.book_attempt(id, Change::Add);
    }
}
