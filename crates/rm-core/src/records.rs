//! What is written durably about an application and its attempts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use creel_model::{ApplicationId, AttemptId, ExitStatus, Name, Partition, Timestamp};
use creel_scheduler::Ask;

use crate::GrantedContainer;

/// What a client submitted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Submission {
    pub id: ApplicationId,
    pub user: Name,
    pub name: String,
    /// Hadoop's application type, such as `SPARK`.
    pub kind: String,
    pub tags: BTreeSet<String>,
    /// As the client named it.
    pub queue: String,
    pub priority: Option<i32>,
    /// The label of every ask that names none.
    pub partition: Option<Partition>,
    /// `None` if the client runs the master itself.
    pub master: Option<Vec<Ask>>,
    pub max_attempts: Option<u32>,
    pub keeps_containers: bool,
    /// Failures older than this are forgiven.
    pub failure_window: Option<Duration>,
    pub lifetime: Option<Duration>,
    pub view_acl: Option<String>,
    pub modify_acl: Option<String>,
    /// In the shell's encoding. Nodes learn it from each container's token.
    pub log_aggregation: Option<Vec<u8>>,
}

impl Submission {
    /// An unmanaged application in the default queue, with every option left out.
    pub fn new(id: ApplicationId, user: Name) -> Self {
        Self {
            id,
            user,
            name: "N/A".to_owned(),
            kind: "YARN".to_owned(),
            tags: BTreeSet::new(),
            queue: "default".to_owned(),
            priority: None,
            partition: None,
            master: None,
            max_attempts: None,
            keeps_containers: false,
            failure_window: None,
            lifetime: None,
            view_acl: None,
            modify_acl: None,
            log_aggregation: None,
        }
    }

    pub fn is_gang(&self) -> bool {
        self.tags.contains(creel_model::GANG_TAG)
    }

    pub fn is_unmanaged(&self) -> bool {
        self.master.is_none()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndState {
    /// The master unregistered, with whatever final status.
    Finished,
    Failed,
    Killed,
}

impl EndState {
    pub fn name(self) -> &'static str {
        crate::ApplicationState::from(self).name()
    }
}

/// The master's own verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FinalStatus {
    Undefined,
    Succeeded,
    Failed,
    Killed,
    Ended,
}

impl FinalStatus {
    pub const ALL: [Self; 5] =
        [Self::Undefined, Self::Succeeded, Self::Failed, Self::Killed, Self::Ended];

    pub fn name(self) -> &'static str {
        match self {
            Self::Undefined => "UNDEFINED",
            Self::Succeeded => "SUCCEEDED",
            Self::Failed => "FAILED",
            Self::Killed => "KILLED",
            Self::Ended => "ENDED",
        }
    }
}

/// How an application or an attempt ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    pub state: EndState,
    pub final_status: FinalStatus,
    pub diagnostics: Name,
    pub at: Timestamp,
}

impl Ending {
    pub fn failed(at: Timestamp, diagnostics: impl Into<Name>) -> Self {
        Self {
            state: EndState::Failed,
            final_status: FinalStatus::Failed,
            diagnostics: diagnostics.into(),
            at,
        }
    }

    pub fn killed(at: Timestamp, diagnostics: impl Into<Name>) -> Self {
        Self {
            state: EndState::Killed,
            final_status: FinalStatus::Killed,
            diagnostics: diagnostics.into(),
            at,
        }
    }
}

/// By name, so that it outlives the declaration of a resource type.
pub type ResourceSeconds = BTreeMap<Name, u64>;

pub(crate) fn add_seconds(total: &mut ResourceSeconds, more: &ResourceSeconds) {
    for (name, seconds) in more {
        let sum = total.entry(name.clone()).or_default();
        *sum = sum.saturating_add(*seconds);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApplicationRecord {
    pub submission: Arc<Submission>,
    /// The submission in the shell's own encoding, from which it launches masters. It holds the
    /// job's secrets, so it is dropped at the end.
    pub context: Arc<[u8]>,
    /// The leaf's path.
    pub queue: Name,
    pub priority: i32,
    pub submitted_at: Timestamp,
    pub launched_at: Option<Timestamp>,
    /// When it will be killed.
    pub expires_at: Option<Timestamp>,
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AttemptRecord {
    pub id: AttemptId,
    pub started_at: Timestamp,
    pub master: Option<GrantedContainer>,
    pub master_exit: ExitStatus,
    pub tracking_url: Option<Name>,
    pub resource_seconds: ResourceSeconds,
    /// The part of those that was in containers which were preempted.
    pub preempted_seconds: ResourceSeconds,
    pub ending: Option<Ending>,
}
