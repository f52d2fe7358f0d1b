//! The NodeManager daemon: processes, files and sockets round `creel-node-core`.

mod agent;
mod aggregation;
mod folders;
mod http;
mod journal;
mod label;
mod launcher;
mod logs;
mod monitor;
mod outcome;
mod processes;
mod requests;
mod rpc;
mod shuffle;
pub mod supervisor;
mod tracker;
mod viewers;

use std::future::{Future, pending};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use creel_model::NodeId;
use creel_settings::{Endpoint, ListenError, NodeSettings};
use tokio::net::TcpListener;

use crate::agent::Agent;
use crate::folders::Folders;
use crate::tracker::Tracker;

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error("cannot use the folder {} ({key}): {cause}", folder.display())]
    Folder { folder: PathBuf, key: &'static str, cause: io::Error },
    #[error("the ResourceManager told this node to shut down: {0}")]
    Dismissed(String),
    #[error("gave up on the ResourceManager ({setting}): {cause}")]
    Unreachable { setting: String, cause: creel_ipc::CallError },
    #[error(transparent)]
    Store(#[from] creel_store::StoreError),
    #[error("state store {}: the record {path} cannot be read: {problem}. To start without any, end the containers and remove the file", file.display())]
    Record { file: PathBuf, path: String, problem: String },
    #[error(
        "containers may still be running in {0}; change yarn.nodemanager.local-dirs only on a node that has none"
    )]
    FoldersChanged(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A node that has its ports and folders, and has not registered yet.
#[derive(Debug)]
pub struct Server {
    agent: Arc<Agent>,
    containers: TcpListener,
    web: TcpListener,
    shuffle: Option<TcpListener>,
}

impl Server {
    /// The running program must answer to [`supervisor::COMMAND`].
    pub fn open(mut settings: NodeSettings) -> Result<Self, DaemonError> {
        let listen = |endpoint: &mut Endpoint| {
            Ok::<_, DaemonError>(TcpListener::from_std(endpoint.listen()?)?)
        };
        let (containers, web) = (listen(&mut settings.address)?, listen(&mut settings.web)?);
        let shuffle = settings.shuffle.as_mut().map(listen).transpose()?;
        let folders = Folders::claim(&settings)?;
        let id = NodeId { host: host_name(&settings.address).into(), port: settings.address.port };
        let recovered = journal::recover(&settings, &folders)?;
        Ok(Self {
            agent: Arc::new(Agent::new(id, settings, folders, recovered)),
            containers,
            web,
            shuffle,
        })
    }

    /// Serves until `stop`, calling `on_ready` once it takes containers. Then ends them all, unless it
    /// is to be started again.
    pub async fn run(
        self,
        stop: impl Future<Output = ()>,
        on_ready: impl FnOnce(),
    ) -> Result<(), DaemonError> {
        let Self { agent, containers, web, shuffle } = self;
        let mut tracker = Tracker::new(Arc::clone(&agent));
        // Recovery has left effects.
        agent.update(|_| ());
        aggregation::resume(&agent);
        let keep_journal = async {
            match &agent.journal {
                Some(journal) => journal.keep_up().await,
                None => pending().await,
            }
        };
        let serve_shuffle = async {
            match shuffle {
                Some(listener) => creel_web::serve(listener, shuffle::routes(&agent)).await,
                None => pending().await,
            }
        };
        // Masters are kept waiting until the node has the keys to check their tokens with.
        let serve_masters = async {
            label::learn(&agent).await;
            tracker.register().await?;
            tokio::select! {
                () = label::follow(&agent) => Ok(()),
                () = creel_ipc::serve(containers, rpc::service(&agent), agent.settings.rpc.limits) => Ok(()),
                failure = tracker.keep_in_touch(on_ready) => Err(failure),
            }
        };
        let outcome = tokio::select! {
                    () = stop => Ok(()),
                    outcome = serve_masters => outcome,
                    () = creel_web::serve(web, http::routes(&agent)) => Ok(()),
                    () = serve_shuffle => Ok(()),
        () = keep_journal => Ok(()),
                    () = monitor::watch_memory(&agent) => Ok(()),
                    () = monitor::keep_house(&agent) => Ok(()),
                };
        let is_supervised = agent.settings.recovery.as_ref().is_some_and(|own| own.is_supervised);
        if !is_supervised || matches!(outcome, Err(DaemonError::Dismissed(_))) {
            agent.end_everything().await;
            aggregation::finish(&agent).await;
            tracker.unregister().await;
        }
        outcome.and(agent.flush().await.map_err(Into::into))
    }
}

/// Jobs ask for hosts by name, so, like Hadoop's node, we give the name of a configured address.
fn host_name(endpoint: &Endpoint) -> String {
    let named = endpoint
        .ip()
        .filter(|ip| !ip.is_unspecified())
        .and_then(|ip| dns_lookup::lookup_addr(&ip).ok());
    named.unwrap_or_else(|| endpoint.reachable_host())
}
