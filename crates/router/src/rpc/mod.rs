//! The router's two RPC ports.

pub(crate) mod admin;
pub(crate) mod client;
mod merged;
mod orders;
mod policies;

use std::future::Future;
use std::sync::Arc;

use creel_ipc::{Service, User};
use creel_model::Name;
use creel_proto::Method;
use futures_util::TryFutureExt;

use crate::Daemon;
use crate::failure::Outcome;

type Port = Service<Daemon, User>;

trait Serve {
    /// Adds a method whose handler can fail in any of the router's ways.
    fn serve<M, F>(
        self,
        method: M,
        handle: impl Fn(Arc<Daemon>, Name, M::Request) -> F + Send + Sync + 'static,
    ) -> Self
    where
        M: Method,
        F: Future<Output = Outcome<M::Response>> + Send + 'static;
}

impl Serve for Port {
    fn serve<M, F>(
        self,
        method: M,
        handle: impl Fn(Arc<Daemon>, Name, M::Request) -> F + Send + Sync + 'static,
    ) -> Self
    where
        M: Method,
        F: Future<Output = Outcome<M::Response>> + Send + 'static,
    {
        self.on(method, move |daemon, user, request| handle(daemon, user.name, request).err_into())
    }
}
