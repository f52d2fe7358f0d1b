use creel_model::{ApplicationId, AttemptId, ContainerId};
use creel_scheduler::AskError;

/// A refused request. It has changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RmError {
    #[error("Application with id '{0}' doesn't exist in RM.")]
    UnknownApplication(ApplicationId),
    #[error("ApplicationAttempt with id '{0}' doesn't exist in RM.")]
    UnknownAttempt(AttemptId),
    #[error("Container with id '{0}' doesn't exist in RM.")]
    UnknownContainer(ContainerId),
    #[error("Attempt {0} is not running: it has ended, or has not been launched.")]
    AttemptNotRunning(AttemptId),
    #[error("The master of {0} has not registered.")]
    NotRegistered(AttemptId),
    #[error("Application Master is already registered : {0}")]
    AlreadyRegistered(ApplicationId),
    #[error("Invalid responseId in the request of {attempt}: expected {expected}, but got {got}")]
    WrongResponseId { attempt: AttemptId, expected: i32, got: i32 },
    #[error("Cannot release {container}: it does not belong to {application}")]
    ForeignContainer { container: ContainerId, application: ApplicationId },
    #[error("Cannot add * to the blacklist: no node would be left")]
    BlacklistsEverything,
    #[error(transparent)]
    Ask(#[from] AskError),
    #[error("Invalid resource request: {0}")]
    MasterRequest(&'static str),
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    Invalid(String),
}

/// Refuses text that is longer than a stated bound.
pub(crate) fn bounded(what: &str, text: &str, max_bytes: usize) -> Result<(), RmError> {
    if text.len() <= max_bytes {
        return Ok(());
    }
    Err(RmError::Invalid(format!(
        "The {what} has {} bytes, and the limit is {max_bytes}",
        text.len()
    )))
}
