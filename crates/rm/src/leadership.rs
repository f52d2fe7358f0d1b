//! Becoming the active ResourceManager.

use std::future::pending;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use creel_proto::ActiveRmInfo;
use creel_settings::{Availability, RmSettings, StatePlace};
use creel_store::zookeeper::{Election, Ensemble, Session, Znodes};
use creel_store::{Lease, Store, StoreError};
use prost::Message;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::DaemonError;
use crate::post::{Post, Role, Transition};
use crate::storage::StateStore;

const PROBE_INTERVAL: Duration = Duration::from_millis(50);

/// The right to lead.
#[derive(Debug)]
pub(crate) struct Mandate {
    pub(crate) lease: Lease,
    session: Option<Session>,
    renewal: JoinSet<()>,
}

impl Mandate {
    pub(crate) fn unopposed() -> Self {
        Self { lease: Lease::endless(), session: None, renewal: JoinSet::new() }
    }

    /// Call it once the store has been dropped. A standby can then take over at once.
    pub(crate) async fn resign(mut self) {
        self.renewal.shutdown().await;
        if let Some(session) = self.session {
            session.close().await;
        }
    }

    /// Fences the store, if it is on ZooKeeper, and keeps the lease from then on.
    pub(crate) async fn take(
        session: Session,
        state: &StatePlace,
        election: Option<&Election>,
    ) -> Result<(Self, StateStore), StoreError> {
        let lease = session.lease();
        let (store, fence) = match open_znodes(&session, state).await? {
            Some(znodes) => {
                let fence = znodes.take_over(election).await?;
                (StateStore::ZooKeeper(znodes, lease.clone()), Some(fence))
            }
            None => (open_local(state)?, None),
        };
        let renewal = session.keep(lease.clone(), election.cloned(), fence);
        Ok((Self { lease, session: Some(session), renewal }, store))
    }
}

/// For a store that is not on ZooKeeper.
pub(crate) fn open_local(state: &StatePlace) -> Result<StateStore, StoreError> {
    let store =
        if let StatePlace::Sqlite(file) = state { Store::open(file) } else { Store::in_memory() };
    store.map(StateStore::Sqlite)
}

pub(crate) async fn open_znodes(
    session: &Session,
    state: &StatePlace,
) -> Result<Option<Znodes>, StoreError> {
    let StatePlace::ZooKeeper { parent, max_bytes, .. } = state else { return Ok(None) };
    Znodes::open(session.clone(), parent, *max_bytes).await.map(Some)
}

pub(crate) async fn connect(ensemble: &Ensemble) -> Result<Session, StoreError> {
    Session::open(ensemble, u128::from_be_bytes(creel_token::random_bytes())).await
}

pub(crate) fn ensemble_of(settings: &RmSettings) -> Option<&Ensemble> {
    let of_store = if let StatePlace::ZooKeeper { ensemble, .. } = &settings.state {
        Some(ensemble)
    } else {
        None
    };
    of_store.or(settings.availability.as_ref().and_then(|own| Some(&own.election.as_ref()?.0)))
}

#[derive(Debug)]
pub(crate) struct Candidate {
    pub(crate) post: Arc<Post>,
    pub(crate) orders: mpsc::Receiver<Transition>,
    /// An administrator who waits for this one to be active.
    pub(crate) sponsor: Option<oneshot::Sender<()>>,
    pub(crate) has_led: bool,
}

impl Candidate {
    /// Returns when an administrator orders this role. An order for the other one is met already.
    pub(crate) async fn await_order(&mut self, role: Role) -> oneshot::Sender<()> {
        loop {
            match self.orders.recv().await {
                Some(Transition { to, done }) if to == role && !done.is_closed() => return done,
                Some(Transition { done, .. }) => drop(done.send(())),
                None => pending().await,
            }
        }
    }

    /// Waits as a standby until this one may lead.
    pub(crate) async fn campaign(&mut self) -> Result<(Mandate, StateStore), DaemonError> {
        let post = Arc::clone(&self.post);
        let RmSettings { availability, state, .. } = &post.settings;
        let election = availability.as_ref().and_then(|own| Some((own, &own.election.as_ref()?.1)));
        if availability.is_some() && election.is_none() {
            self.sponsor = Some(self.await_order(Role::Active).await);
        }
        let Some(ensemble) = ensemble_of(&post.settings) else {
            return Ok((Mandate::unopposed(), open_local(state)?));
        };
        let session = connect(ensemble).await?;
        if let Some((availability, election)) = election {
            // One that could not read the store must not win.
            open_znodes(&session, state).await?;
            self.win(&session, availability, election).await?;
        }
        Ok(Mandate::take(session, state, election.map(|(_, election)| election)).await?)
    }

    async fn win(
        &mut self,
        session: &Session,
        availability: &Availability,
        election: &Election,
    ) -> Result<(), DaemonError> {
        let own = ActiveRmInfo {
            cluster_id: Some(availability.cluster_id.clone()),
            rm_id: Some(availability.id.clone()),
            creel_host: Some(rustix::system::uname().nodename().to_string_lossy().into_owned()),
        };
        loop {
            let mut standing = election.look(session).await?;
            if let Some(holder) = &mut standing.holder {
                if holder.is_this_session {
                    return Ok(());
                }
                let active = ActiveRmInfo::decode(&*holder.claim)
                    .ok()
                    .filter(|active| active.cluster_id == own.cluster_id);
                let active = active.ok_or_else(|| DaemonError::ForeignLock {
                    folder: election.folder.clone(),
                    cluster_id: availability.cluster_id.clone(),
                })?;
                // A lock under our own name is an earlier session's, since we have the admin port.
                if active != own {
                    tracing::info!("standing by, since {} is active", active.rm_id());
                    let peer = availability
                        .peers
                        .iter()
                        .find(|peer| peer.id == active.rm_id() && active.creel_host.is_some());
                    let death = await_death(peer.map(|peer| peer.admin.to_string()), self.has_led);
                    tokio::select! {
                        () = holder.changed() => continue,
                        () = death => tracing::warn!("the admin port of {} refuses connections; taking over", active.rm_id()),
                        sponsor = self.await_order(Role::Active) => self.sponsor = Some(sponsor),
                    }
                }
            }
            election.take(session, &standing, &own.encode_to_vec()).await?;
        }
    }
}

/// Creel has its admin port open for as long as it runs. A firewall can refuse connections too, so
/// one that has led before wants to have seen the port open, lest two take over from each other for ever.
async fn await_death(address: Option<String>, mut needs_sign_of_life: bool) {
    let Some(address) = address else { return pending().await };
    loop {
        match TcpStream::connect(&address).await {
            Ok(mut stream) => {
                needs_sign_of_life = false;
                let _closed = stream.read(&mut [0]).await;
            }
            Err(why) if why.kind() == ErrorKind::ConnectionRefused && !needs_sign_of_life => return,
            Err(_) => {}
        }
        sleep(PROBE_INTERVAL).await;
    }
}
