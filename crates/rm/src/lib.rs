//! The ResourceManager daemon: sockets, the store and the clock round `creel-rm-core`.

mod clock;
mod launcher;
mod links;
mod owner;
mod proxy;
mod records;
mod rest;
mod rpc;
mod storage;
mod submission;
mod tokens;

use std::future::Future;
use std::sync::Arc;

use creel_model::{ResourceTypes, Timestamp};
use creel_rm_core::ResourceManager;
use creel_settings::{ListenError, RmSettings};
use creel_store::{Store, StoreError};
use tokio::net::TcpListener;

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("state store {place}: the record {path} cannot be read: {problem}")]
    Record { place: String, path: String, problem: String },
    #[error("the scheduling thread has failed")]
    OwnerGone,
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// What every handler needs.
#[derive(Debug)]
struct Daemon {
    settings: RmSettings,
    owner: owner::Owner,
    tokens: Arc<tokens::Issuer>,
    links: links::Links,
    started_at: Timestamp,
    /// Held through a refresh, so that an older reading of the files cannot overtake a newer.
    refreshing: tokio::sync::Mutex<()>,
}

impl Daemon {
    fn types(&self) -> &ResourceTypes {
        &self.settings.core.rules.types
    }
}

/// A ResourceManager that has its ports and its stored state, and does not answer yet.
#[derive(Debug)]
pub struct Server {
    settings: RmSettings,
    client: TcpListener,
    scheduler: TcpListener,
    tracker: TcpListener,
    admin: TcpListener,
    web: TcpListener,
    store: (Store, storage::Stored),
}

impl Server {
    pub fn open(mut settings: RmSettings) -> Result<Self, DaemonError> {
        Ok(Self {
            client: TcpListener::from_std(settings.client.listen()?)?,
            scheduler: TcpListener::from_std(settings.scheduler.listen()?)?,
            tracker: TcpListener::from_std(settings.tracker.listen()?)?,
            admin: TcpListener::from_std(settings.admin.listen()?)?,
            web: TcpListener::from_std(settings.web.listen()?)?,
            store: storage::open(&settings)?,
            settings,
        })
    }

    /// With the ports that were really opened.
    pub fn settings(&self) -> &RmSettings {
        &self.settings
    }

    /// Serves until `stop`. Every queued write is then committed.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), DaemonError> {
        let Self { settings, client, scheduler, tracker, admin, web, store: (store, stored) } =
            self;
        let clock = clock::Clock::start();
        let started_at = clock.now();
        let mut core = ResourceManager::new(
            started_at,
            settings.core.clone(),
            Arc::clone(&settings.queues),
            stored.epoch,
        );
        core.recover(started_at, stored.applications, stored.attempts);

        let tokens = Arc::new(tokens::Issuer::new(&settings, stored.master_key, started_at));
        let (owner, mut owner_thread) = owner::start(core, clock, store, Arc::clone(&tokens))?;
        let (links, limits) = (links::Links::new(&settings.web), settings.rpc.limits);
        tracing::info!(
            "ResourceManager is up: clients on {}, REST at {}",
            settings.client,
            links.base()
        );
        let refreshing = tokio::sync::Mutex::new(());
        let daemon = Arc::new(Daemon { settings, owner, tokens, links, started_at, refreshing });

        let outcome = tokio::select! {
            () = stop => Ok(()),
            () = owner_thread.failure() => Err(DaemonError::OwnerGone),
            () = creel_ipc::serve(client, rpc::client::service(&daemon), limits) => Ok(()),
            () = creel_ipc::serve(scheduler, rpc::master::service(&daemon), limits) => Ok(()),
            () = creel_ipc::serve(tracker, rpc::tracker::service(&daemon), limits) => Ok(()),
            () = creel_ipc::serve(admin, rpc::admin::service(&daemon), limits) => Ok(()),
            () = creel_web::serve(web, rest::routes(&daemon)) => Ok(()),
        };
        owner_thread.stop().await;
        outcome
    }
}
