//! Holds the core, and does what it says.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use creel_fs::Fetch;
use creel_host::Groups;
use creel_ipc::{Census, Traffic};
use creel_model::{
    Acl, ApplicationId, ContainerExit, ContainerId, ContainerSignal, ExitStatus, NodeId, Timestamp,
};
use creel_node_core::{CacheEntry, Effect, Node, Scope, Source, Unpack};
use creel_proto::ResourceUtilization;
use creel_settings::NodeSettings;
use creel_token::{Key, KeyRing};
use rustix::process::Signal;
use tokio::sync::{Notify, Semaphore};
use tokio::task::spawn_blocking;

use crate::aggregation::{UPLOADS_AT_ONCE, Uploads};
use crate::folders::Folders;
use crate::journal::{Journal, Recovered};
use crate::launcher::Launch;
use crate::monitor::ContainerUse;
use crate::outcome;
use crate::processes::{self, Table};
use crate::shuffle::Served;
use crate::supervisor::handle::Spares;
use crate::viewers::Viewers;

/// A process in an uninterruptible wait must not keep the daemon from stopping.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(5);

/// What the ResourceManager has given the node to check tokens with.
#[derive(Debug, Default)]
pub(crate) struct Trust {
    pub(crate) container_keys: KeyRing,
    pub(crate) node_keys: KeyRing,
    pub(crate) rm_identifier: i64,
}

#[derive(Debug, Default)]
pub(crate) struct Supervised {
    pub(crate) stop: Arc<Notify>,
    pub(crate) pid: Option<u32>,
    pub(crate) usage: ContainerUse,
    pub(crate) was_signalled: bool,
}

/// Containers launched, and how long it took to lay out their folders and start them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Launches {
    pub(crate) count: u64,
    pub(crate) time: Duration,
}

#[derive(Debug)]
pub(crate) struct State {
    pub(crate) core: Node,
    pub(crate) trust: Trust,
    pub(crate) supervised: BTreeMap<ContainerId, Supervised>,
    pub(crate) shuffle_keys: BTreeMap<ApplicationId, Key>,
    pub(crate) viewers: Viewers,
    pub(crate) uploads: Uploads,
    /// `None` if the node does not set its own.
    pub(crate) label: Option<String>,
    pub(crate) node_use: ResourceUtilization,
    pub(crate) containers_use: ResourceUtilization,
    pub(crate) launches: Launches,
    pub(crate) shuffled: Served,
    /// The last heartbeat was answered.
    pub(crate) is_in_touch: bool,
}

#[derive(Debug)]
pub(crate) struct Agent {
    pub(crate) id: NodeId,
    pub(crate) settings: NodeSettings,
    pub(crate) folders: Folders,
    pub(crate) groups: Groups,
    pub(crate) started_at: Timestamp,
    pub(crate) traffic: Traffic,
    /// Reducers that are being served.
    pub(crate) shuffling: Census,
    pub(crate) has_news: Notify,
    pub(crate) container_ended: Notify,
    /// Present if containers outlive this process.
    pub(crate) journal: Option<Arc<Journal>>,
    pub(crate) spares: Spares,
    pub(crate) upload_slots: Semaphore,
    fetch_slots: Semaphore,
    state: Mutex<State>,
}

impl State {
    /// To every process of the container. Says whether it has any.
    pub(crate) fn signal(&mut self, id: ContainerId, signal: ContainerSignal) -> bool {
        let Some(Supervised { pid: Some(supervisor), was_signalled, .. }) =
            self.supervised.get_mut(&id)
        else {
            return false;
        };
        let supervisor = *supervisor;
        *was_signalled = true;
        let signal = match signal {
            ContainerSignal::ThreadDump => Signal::QUIT,
            ContainerSignal::Terminate => Signal::TERM,
            ContainerSignal::Kill => Signal::KILL,
        };
        spawn_blocking(move || {
            for process in Table::read().descendants(supervisor) {
                processes::signal(process.pid, signal);
            }
        });
        true
    }
}

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

impl Agent {
    pub(crate) fn new(
        id: NodeId,
        settings: NodeSettings,
        folders: Folders,
        recovered: Recovered,
    ) -> Self {
        let Recovered { journal, memos, trust, access, .. } = recovered;
        let mut state = State {
            core: Node::recover(settings.core.clone(), memos),
            trust,
            supervised: BTreeMap::new(),
            shuffle_keys: BTreeMap::new(),
            viewers: Viewers::default(),
            uploads: Uploads::default(),
            label: None,
            node_use: ResourceUtilization::default(),
            containers_use: ResourceUtilization::default(),
            launches: Launches::default(),
            shuffled: Served::default(),
            is_in_touch: false,
        };
        for (id, viewers, shuffle_key) in access {
            if let Some(user) = state.core.user_of(id) {
                state.viewers.note(id, Acl::parse(&viewers).with_user(user));
                state.shuffle_keys.extend(shuffle_key.map(|key| (id, key)));
            }
        }
        Self {
            journal,
            id,
            folders,
            groups: Groups::new(settings.groups.clone()),
            started_at: now(),
            traffic: Traffic::default(),
            shuffling: Census::default(),
            has_news: Notify::new(),
            container_ended: Notify::new(),
            spares: Spares::default(),
            upload_slots: Semaphore::new(UPLOADS_AT_ONCE),
            fetch_slots: Semaphore::new(settings.concurrent_fetches),
            state: Mutex::new(state),
            settings,
        }
    }

    /// For anything but the inputs of the core, which go through [`Self::update`].
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Effects are begun under the lock, so they begin in the order in which they arose.
    pub(crate) fn update<T>(self: &Arc<Self>, input: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        let outcome = input(&mut state);
        for subject in state.core.take_changes() {
            if let Some(journal) = &self.journal {
                journal.note(subject, state.core.memo(subject).as_ref(), &self.settings.types);
            }
        }
        for effect in state.core.take_effects() {
            self.begin(&mut state, effect);
        }
        outcome
    }

    /// What a restart needs of every update so far is on disk when it succeeds.
    pub(crate) async fn flush(&self) -> io::Result<()> {
        match &self.journal {
            Some(journal) => journal.flush().await,
            None => Ok(()),
        }
    }

    /// Removes folders that the core has let go of. A full disk, which fails the flush, needs that most.
    pub(crate) async fn discard(self: Arc<Self>, delay: Duration, folders: Vec<PathBuf>) {
        let _ = self.flush().await;
        remove_after(delay, folders).await;
    }

    fn begin(self: &Arc<Self>, state: &mut State, effect: Effect) {
        match effect {
            Effect::Fetch { entry, source } => {
                drop(tokio::spawn(Arc::clone(self).fetch(entry, source)))
            }
            Effect::Launch { assignment, spec, links } => {
                let stop = Arc::clone(&state.supervised.entry(assignment.id).or_default().stop);
                tokio::spawn(Launch { agent: Arc::clone(self), assignment, spec, links }.run(stop));
            }
            Effect::Adopt(assignment) => {
                let stop = Arc::clone(&state.supervised.entry(assignment.id).or_default().stop);
                tokio::spawn(outcome::adopt(Arc::clone(self), assignment, stop));
            }
            Effect::Stop(id) => {
                state.supervised.get(&id).iter().for_each(|container| container.stop.notify_one())
            }
            Effect::Report => self.has_news.notify_one(),
            Effect::Ended(id) => {
                state.supervised.remove(&id);
                self.container_ended.notify_waiters();
            }
            Effect::Evict(entry) => drop(tokio::spawn(
                Arc::clone(self).discard(Duration::ZERO, vec![self.folders.cached(&entry)]),
            )),
            Effect::CleanUp { application, user } => {
                state.shuffle_keys.remove(&application);
                state.uploads.on_application_ended(application);
                self.folders.start_log_retention(application);
                tokio::spawn(Arc::clone(self).discard(
                    self.settings.deletion_delay,
                    self.folders.of_application(&user, application),
                ));
            }
        }
    }

    async fn fetch(self: Arc<Self>, entry: CacheEntry, source: Source) {
        let _slot = self.fetch_slots.acquire().await;
        let (folder, number, max_bytes) =
            (self.folders.cached(&entry), entry.number, self.settings.max_unpacked_bytes);
        let fetched = spawn_blocking(move || {
            let unpack = match &source.unpack {
                Unpack::Never => creel_fs::Unpack::Never,
                Unpack::Archive => creel_fs::Unpack::Archive,
                Unpack::Matching(pattern) => creel_fs::Unpack::Matching(pattern),
            };
            let (path, is_public) = (Path::new(&source.path), entry.scope == Scope::Public);
            let fetch = Fetch {
                scheme: &source.scheme,
                path,
                modified_at: source.modified_at.0,
                unpack,
                is_public,
                max_bytes,
            };
            fetch.into_folder(&folder, &entry.file_name).map_err(|why| why.to_string())
        });
        let outcome = fetched.await.unwrap_or_else(|failure| Err(failure.to_string()));
        self.update(|state| state.core.on_fetched(number, outcome));
    }

    pub(crate) async fn end_everything(self: &Arc<Self>) {
        let reason = ContainerExit::new(ExitStatus::ABORTED, "The node is shutting down.");
        self.update(|state| state.core.stop_all(&reason));
        let all_gone = async {
            loop {
                let ended = self.container_ended.notified();
                if !self.state().core.is_busy() {
                    break;
                }
                ended.await;
            }
        };
        if tokio::time::timeout(self.settings.launch.grace + SHUTDOWN_PATIENCE, all_gone)
            .await
            .is_err()
        {
            tracing::warn!("some containers have not ended yet; their supervisors go on trying");
        }
    }
}

pub(crate) async fn remove_after(delay: Duration, folders: Vec<PathBuf>) {
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    let _ = spawn_blocking(move || {
        for folder in folders {
            // A container's folder and its application's may be on their way out together.
            if let Err(why) =
                creel_fs::remove_tree(&folder).or_else(|_| creel_fs::remove_tree(&folder))
                && why.kind() != io::ErrorKind::NotFound
            {
                tracing::warn!("cannot remove {}: {why}", folder.display());
            }
        }
    })
    .await;
}
