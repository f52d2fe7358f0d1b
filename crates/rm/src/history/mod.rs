//! Telling the timeline server what happens. A thread of its own stores each record in the outbox
//! and sends it from there, so a server that is slow or down holds up nothing.

pub(crate) mod collector;
mod courier;
mod outbox;
mod records;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use creel_model::{ApplicationId, ContainerId};
use creel_rm_core::Chapter;
use creel_settings::RmSettings;
use creel_timeline::Container;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout};

use crate::DaemonError;
use crate::clock::Clock;
use courier::{Courier, Receipt};
use outbox::{Author, Outbox, Parcel};
pub(crate) use records::{Scribe, survivor};

/// Beyond this many that are not on disk yet, the newest are dropped.
const INBOX_NOTES: usize = 500_000;
const GROUP_NOTES: usize = 4096;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// How often the outbox notes that the daemon is alive, if nothing else is written.
const TICK: Duration = Duration::from_secs(10);
/// At the end, how long what is left may take. The rest is sent after the next start.
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) enum Note {
    /// This ResourceManager has become active.
    Term {
        scribe: Scribe,
        recovered: BTreeSet<ApplicationId>,
        is_alone: bool,
    },
    Chapter(Chapter),
    /// A container that a node had when it registered.
    Survivor(ContainerId, Box<Container>),
    /// A master's entities of version 2, as JSON.
    Collected(Author, Vec<String>),
    /// Dropped when everything before it is on disk.
    Marker(oneshot::Sender<()>),
}

/// Records, but for `bytes`.
#[derive(Debug, Default)]
pub(crate) struct Figures {
    pub(crate) waiting: AtomicU64,
    pub(crate) bytes: AtomicU64,
    pub(crate) sent: AtomicU64,
    pub(crate) refused: AtomicU64,
    pub(crate) dropped: AtomicU64,
}

#[derive(Clone, Debug)]
pub(crate) struct Inbox {
    notes: mpsc::Sender<Note>,
    pub(crate) figures: Arc<Figures>,
}

/// It lives as long as the process, so a standby sends on what it had left when it was active.
#[derive(Debug)]
pub(crate) struct Publisher {
    inbox: Inbox,
    thread: std::thread::JoinHandle<()>,
}

/// A publisher that has its outbox, and has not started.
#[derive(Debug)]
pub(crate) struct Desk {
    outbox: Outbox,
    courier: Courier,
    scribe: Scribe,
    clock: Clock,
    figures: Arc<Figures>,
}

impl Inbox {
    pub(crate) fn add(&self, note: Note) {
        if let Err(refused) = self.notes.try_send(note)
            && !matches!(refused.into_inner(), Note::Marker(_))
        {
            self.figures.dropped.fetch_add(1, Relaxed);
        }
    }
}

impl Publisher {
    pub(crate) fn inbox(&self) -> Inbox {
        self.inbox.clone()
    }

    /// Every other copy of its inbox must be gone.
    pub(crate) fn finish(self) {
        drop(self.inbox);
        let _ = self.thread.join();
    }
}

impl Desk {
    /// `None` if history is not published.
    pub(crate) fn open(settings: &RmSettings) -> Result<Option<Self>, DaemonError> {
        let Some(publishing) = &settings.publishing else { return Ok(None) };
        let figures = Arc::<Figures>::default();
        let outbox = Outbox::open(publishing, Arc::clone(&figures))?;
        Ok(Some(Self {
            outbox,
            courier: Courier::new(publishing),
            scribe: Scribe::new(settings),
            clock: Clock::start(),
            figures,
        }))
    }

    pub(crate) fn start(self) -> std::io::Result<Publisher> {
        let (sender, notes) = mpsc::channel(INBOX_NOTES);
        let inbox = Inbox { notes: sender, figures: Arc::clone(&self.figures) };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = std::thread::Builder::new().name("outbox".to_owned()).spawn(move || {
            runtime.block_on(self.serve(notes));
            runtime.shutdown_background();
        })?;
        Ok(Publisher { inbox, thread })
    }

    /// What was live in the last term and is not recovered has failed, unless another has led since.
    fn review(&mut self, recovered: &BTreeSet<ApplicationId>, is_alone: bool) {
        let interrupted =
            self.outbox.interrupted(self.clock.now()).inspect_err(|why| tracing::error!("{why}"));
        for (story, alive_at) in interrupted.unwrap_or_default() {
            match recovered.contains(&story.application.id) {
                false if !is_alone => self.outbox.forget(&story),
                is_recovered => self.outbox.add_story(&story.interrupted(alive_at, is_recovered)),
            }
        }
    }

    async fn serve(mut self, mut inbox: mpsc::Receiver<Note>) {
        let clock = self.clock;
        let (mut notes, mut flight) = (Vec::new(), None);
        let (mut resume_at, mut pause) = (Instant::now(), FIRST_RETRY);
        self.outbox.commit(clock.now());
        loop {
            let is_resting = Instant::now() < resume_at;
            if flight.is_none() && !is_resting {
                flight = self.dispatch();
            }
            tokio::select! {
                count = inbox.recv_many(&mut notes, GROUP_NOTES) => {
                    if count == 0 {
                        break;
                    }
                    let markers: Vec<_> = notes.drain(..).filter_map(|note| self.take(note)).collect();
                    self.outbox.commit(clock.now());
                    drop(markers);
                }
                Some(is_delivered) = self.land(&mut flight) => {
                    (resume_at, pause) = if is_delivered {
                        (Instant::now(), FIRST_RETRY)
                    } else {
                        (Instant::now() + pause, (pause * 2).min(LONGEST_RETRY))
                    };
                }
                () = sleep_until(resume_at), if is_resting => {}
                () = tokio::time::sleep(TICK) => self.outbox.commit(clock.now()),
            }
        }
        let drain = async {
            flight = flight.take().or_else(|| self.dispatch());
            while self.land(&mut flight).await == Some(true) {
                flight = self.dispatch();
            }
        };
        let _ = timeout(FAREWELL, drain).await;
        self.outbox.commit(clock.now());
    }

    fn take(&mut self, note: Note) -> Option<oneshot::Sender<()>> {
        match note {
            Note::Term { scribe, recovered, is_alone } => {
                self.scribe = scribe;
                self.review(&recovered, is_alone);
            }
            Note::Chapter(Chapter::Application(chapter)) => {
                self.outbox.add_story(&self.scribe.story(&chapter))
            }
            Note::Chapter(Chapter::Container(chapter)) => {
                if self.scribe.has_workers || chapter.container.is_master {
                    self.outbox
                        .add_container(chapter.container.id, self.scribe.container(*chapter));
                }
            }
            // These two do not say whether the container is a master's.
            Note::Chapter(Chapter::Aftermath { .. }) | Note::Survivor(..)
                if !self.scribe.has_workers => {}
            Note::Chapter(Chapter::Aftermath { id, measured, end }) => {
                self.outbox.add_container(id, records::aftermath(measured, end));
            }
            Note::Survivor(id, container) => self.outbox.add_container(id, *container),
            Note::Collected(author, entities) => self.outbox.add_collected(&author, entities),
            Note::Marker(marker) => return Some(marker),
        }
        None
    }

    fn dispatch(&mut self) -> Option<JoinHandle<Option<Receipt>>> {
        let parcel: Parcel = self.outbox.lend()?;
        Some(tokio::spawn(self.courier.clone().deliver(parcel)))
    }

    /// Waits for the parcel that is on its way, if there is one, and says whether it arrived.
    async fn land(&mut self, flight: &mut Option<JoinHandle<Option<Receipt>>>) -> Option<bool> {
        let receipt = flight.as_mut()?.await.ok().flatten();
        *flight = None;
        self.outbox.settle(receipt.is_some());
        if let Some(Receipt { taken, refused }) = receipt {
            self.figures.sent.fetch_add(taken, Relaxed);
            self.figures.refused.fetch_add(refused, Relaxed);
        }
        Some(receipt.is_some())
    }
}
