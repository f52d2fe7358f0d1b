//! The ResourceManager daemon: sockets, the store and the clock round `creel-rm-core`.

mod administration;
mod api;
mod callers;
mod clock;
mod delegation;
mod failure;
mod history;
mod http;
mod jmx;
mod launcher;
mod links;
mod metrics;
mod owner;
mod pages;
mod proxy;
mod queue_view;
mod reading;
mod records;
mod rest;
mod rpc;
mod storage;
mod submission;
mod times;
mod tokens;

use std::collections::BTreeSet;
use std::future::Future;
use std::sync::Arc;

use creel_host::{Groups, Racks};
use creel_ipc::Traffic;
use creel_model::{Caller, Name, ResourceTypes, Timestamp};
use creel_rm_core::ResourceManager;
use creel_settings::{ListenError, QueueDocument, RmSettings};
use creel_store::{Store, StoreError};
use tokio::net::TcpListener;
use tokio::sync::{Mutex, Semaphore};

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("state store {place}: the record {path} cannot be read: {problem}")]
    Record { place: String, path: String, problem: String },
    #[error(transparent)]
    Labels(#[from] creel_config::ConfigError),
    #[error("the scheduling thread has failed")]
    OwnerGone,
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

type Shared = axum::extract::State<Arc<Daemon>>;

/// What every handler needs.
#[derive(Debug)]
struct Daemon {
    settings: RmSettings,
    owner: owner::Owner,
    tokens: Arc<tokens::Issuer>,
    delegations: delegation::Delegations,
    traffic: Traffic,
    links: links::Links,
    clock: clock::Clock,
    started_at: Timestamp,
    groups: Groups,
    racks: Racks,
    /// Locked through whatever an administrator does.
    queue_document: Arc<Mutex<Option<QueueDocument>>>,
    readers: Arc<Semaphore>,
    /// Present if history is published.
    history: Option<Arc<history::Figures>>,
}

impl Daemon {
    fn types(&self) -> &ResourceTypes {
        &self.settings.core.rules.types
    }

    /// For the ACLs of queues and applications. While those are off, no group is looked up.
    async fn caller(&self, user: Name) -> Caller {
        if self.settings.core.access.is_enforced {
            self.groups.caller(user).await
        } else {
            Caller::without_groups(user)
        }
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
    desk: Option<history::Desk>,
}

impl Server {
    pub fn open(mut settings: RmSettings) -> Result<Self, DaemonError> {
        let mut server = Self {
            client: TcpListener::from_std(settings.client.listen()?)?,
            scheduler: TcpListener::from_std(settings.scheduler.listen()?)?,
            tracker: TcpListener::from_std(settings.tracker.listen()?)?,
            admin: TcpListener::from_std(settings.admin.listen()?)?,
            web: TcpListener::from_std(settings.web.listen()?)?,
            store: storage::open(&settings)?,
            desk: None,
            settings,
        };
        server.desk = server.open_outbox()?;
        // Only now, since a second daemon with the same files has failed at the ports.
        if let Some(files) = &server.settings.label_files {
            files.write(&files.labels)?;
        }
        Ok(server)
    }

    fn open_outbox(&self) -> Result<Option<history::Desk>, DaemonError> {
        let Some(publishing) = &self.settings.publishing else { return Ok(None) };
        let scribe = history::Scribe {
            types: Arc::clone(&self.settings.core.rules.types),
            links: links::Links::new(&self.settings.web),
            has_workers: publishing.has_workers,
        };
        let recovered: BTreeSet<_> =
            self.store.1.applications.iter().map(|record| record.submission.id).collect();
        history::Desk::open(publishing, scribe, |id| recovered.contains(&id)).map(Some)
    }

    /// With the ports that were really opened.
    pub fn settings(&self) -> &RmSettings {
        &self.settings
    }

    /// Serves until `stop`. Every queued write is then committed.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), DaemonError> {
        let Self { settings, client, scheduler, tracker, admin, web, store: (store, stored), desk } =
            self;
        let clock = clock::Clock::start();
        let started_at = clock.now();
        let mut core = ResourceManager::new(
            started_at,
            settings.core.clone(),
            Arc::clone(&settings.queues),
            stored.epoch,
        );
        if let Some(files) = &settings.label_files {
            core.set_labels(files.labels.clone());
        }
        core.recover(started_at, stored.applications, stored.attempts);

        let tokens = Arc::new(tokens::Issuer::new(&settings, stored.master_key, started_at));
        let history = desk.as_ref().map(|desk| Arc::clone(&desk.figures));
        let publisher = desk.map(|desk| desk.start(clock)).transpose()?;
        let (owner, mut owner_thread) =
            owner::start(core, clock, store, publisher, Arc::clone(&tokens))?;
        let (links, limits) = (links::Links::new(&settings.web), settings.rpc.limits);
        tracing::info!(
            "ResourceManager is up: clients on {}, REST at {}",
            settings.client,
            links.base()
        );
        let daemon = Arc::new(Daemon {
            groups: Groups::new(settings.groups.clone()),
            racks: Racks::new(settings.topology.clone()),
            queue_document: Arc::new(Mutex::new(settings.queue_document.clone())),
            readers: Arc::new(Semaphore::new(reading::LONG_ANSWERS_AT_ONCE)),
            delegations: delegation::Delegations::new(&settings),
            traffic: Traffic::default(),
            settings,
            owner,
            tokens,
            links,
            clock,
            started_at,
            history,
        });

        let outcome = tokio::select! {
            () = stop => Ok(()),
            () = owner_thread.failure() => Err(DaemonError::OwnerGone),
            () = creel_ipc::serve(client, rpc::client::service(&daemon), limits) => Ok(()),
            () = creel_ipc::serve(scheduler, rpc::master::service(&daemon), limits) => Ok(()),
            () = creel_ipc::serve(tracker, rpc::tracker::service(&daemon), limits) => Ok(()),
            () = creel_ipc::serve(admin, rpc::admin::service(&daemon), limits) => Ok(()),
            () = creel_web::serve(web, http::routes(&daemon)) => Ok(()),
        };
        owner_thread.stop().await;
        outcome
    }
}
