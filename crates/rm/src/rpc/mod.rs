//! The RPC protocols: each handler decodes, calls the core, and encodes.

pub(crate) mod admin;
pub(crate) mod client;
pub(crate) mod master;
pub(crate) mod messages;
mod queues;
mod reports;
pub(crate) mod tracker;

use creel_ipc::{RemoteError, exception};
use creel_rm_core::RmError;
use creel_scheduler::AskError;

use crate::owner::Stopping;

type Reply<T> = Result<T, RemoteError>;

impl From<Stopping> for RemoteError {
    fn from(stopping: Stopping) -> Self {
        Self::new(exception::RETRIABLE, stopping)
    }
}

fn refused(error: RmError) -> RemoteError {
    let class = match &error {
        RmError::UnknownApplication(_) => exception::APPLICATION_NOT_FOUND,
        RmError::UnknownAttempt(_) | RmError::AttemptNotRunning(_) => exception::ATTEMPT_NOT_FOUND,
        RmError::UnknownContainer(_) => exception::CONTAINER_NOT_FOUND,
        RmError::NotRegistered(_) => exception::MASTER_NOT_REGISTERED,
        RmError::AlreadyRegistered(_) | RmError::WrongResponseId { .. } => {
            exception::INVALID_MASTER_REQUEST
        }
        RmError::ForeignContainer { .. } => exception::INVALID_RELEASE,
        RmError::BlacklistsEverything => exception::INVALID_BLACKLIST_REQUEST,
        RmError::Ask(AskError::UnknownLabel(_) | AskError::InaccessibleLabel { .. }) => {
            exception::INVALID_LABEL_REQUEST
        }
        RmError::Ask(_) | RmError::MasterRequest(_) => exception::INVALID_RESOURCE_REQUEST,
        RmError::Invalid(_) => exception::YARN,
    };
    RemoteError::new(class, error)
}
