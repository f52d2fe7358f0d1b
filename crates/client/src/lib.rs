//! The commands that talk to a cluster. `creel run` is an unmanaged master, in the caller's own
//! process, that runs one command in N containers.

mod command;
mod line;
mod logs;
mod master;
mod printer;
mod rest;
mod run;
mod task;
mod terminal;

use creel_ipc::CallError;
use creel_model::{ApplicationId, Resources};
use creel_proto::Malformed;

pub use logs::{LogsError, LogsRequest, Task, logs};
pub use rest::{Rest, RestError};
pub use run::run;
pub use terminal::printable;

#[derive(Clone, Debug)]
pub struct Job {
    pub command: Vec<String>,
    pub count: u32,
    pub queue: String,
    pub size: Resources,
    pub is_gang: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("{cause} ({setting})")]
    Unreachable { cause: CallError, setting: String },
    #[error(transparent)]
    Refused(creel_ipc::RemoteError),
    #[error("{application} has ended: {diagnostics}")]
    Ended { application: ApplicationId, diagnostics: String },
    #[error("the ResourceManager's answer is malformed: {0}")]
    Malformed(#[from] Malformed),
}
