//! The RPC protocols: each handler decodes, calls the core, and encodes.

pub(crate) mod admin;
mod amend;
mod availability;
pub(crate) mod client;
mod delegation;
mod labels;
pub(crate) mod master;
pub(crate) mod messages;
mod queues;
pub(crate) mod reports;
pub(crate) mod tracker;

type Reply<T> = Result<T, creel_ipc::RemoteError>;
