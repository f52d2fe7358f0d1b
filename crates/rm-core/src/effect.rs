use std::fmt;
use std::sync::Arc;

use creel_model::{ApplicationId, AttemptId, Name, NodeId, Timestamp};

use crate::{Chapter, Commit, CommitId, EndState, GrantedContainer, NodeState, Submission};

/// Something that the shell must do.
#[derive(Clone, Debug)]
pub enum Effect {
    /// Write it whole or not at all, and report to `on_commit`.
    Commit(Commit),
    /// Answer the callers that were told [`crate::Durability::Pending`] about this application.
    Settled {
        application: ApplicationId,
        outcome: Result<(), String>,
    },
    /// Answer the caller that was given this commit in an [`crate::Amended`].
    Amended {
        commit: CommitId,
        outcome: Result<(), String>,
    },
    /// Start the master on its node, and report a failure to `on_launch_failed`.
    LaunchMaster(MasterLaunch),
    History(Chapter),
    Event(Event),
}

#[derive(Clone, Debug)]
pub struct MasterLaunch {
    pub container: GrantedContainer,
    pub submission: Arc<Submission>,
    pub context: Arc<[u8]>,
    pub submitted_at: Timestamp,
}

/// Something that an operator would want in the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Accepted { application: ApplicationId, user: Name, queue: Name },
    AttemptFailed { attempt: AttemptId, diagnostics: Name },
    Ended { application: ApplicationId, state: EndState },
    NodeChanged { node: NodeId, state: NodeState },
    Preempted { plans: usize, victims: usize, is_observed: bool },
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Accepted { application, user, queue } => {
                write!(f, "{application} of {user} is accepted in {queue}")
            }
            Self::AttemptFailed { attempt, diagnostics } => {
                write!(f, "{attempt} failed: {diagnostics:?}")
            }
            Self::Ended { application, state } => write!(f, "{application} is {}", state.name()),
            Self::Preempted { plans, victims, is_observed } => {
                let verb = if *is_observed { "would be" } else { "are" };
                write!(f, "{victims} containers {verb} preempted, in {plans} plans")
            }
            Self::NodeChanged { node, state } => write!(f, "node {node} is {}", state.name()),
        }
    }
}
