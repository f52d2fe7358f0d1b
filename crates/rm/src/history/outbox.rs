//! Records that the timeline server has not taken yet, on disk, oldest first.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use creel_model::{ContainerId, Timestamp};
use creel_settings::Publishing;
use creel_store::{Change, Store, StoreError};
use creel_timeline::{Container, Entity};
use prost::Message;

use super::Figures;
use super::records::Story;

/// `batch/<serial>-<records>`, `live/<application>`, and the time of the last commit.
const BATCHES: &str = "batch/";
const LIVE: &str = "live/";
const ALIVE: &str = "alive";
/// A batch, and a parcel of batches, ends with the record that takes it past this.
const FULL_BYTES: usize = 128 * 1024;

/// The tags are part of the stored format.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Parcel {
    #[prost(message, repeated, tag = 1)]
    records: Vec<Record>,
}

#[derive(Clone, PartialEq, Message)]
struct Record {
    /// A container's id, or any other entity as JSON.
    #[prost(string, tag = 1)]
    text: String,
    #[prost(message, optional, tag = 2)]
    container: Option<Container>,
    /// Of an entity of version 2.
    #[prost(message, optional, tag = 3)]
    author: Option<Author>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Message)]
pub(crate) struct Author {
    #[prost(string, tag = 1)]
    pub(super) user: String,
    #[prost(string, tag = 2)]
    pub(super) application: String,
}

impl Parcel {
    pub(super) fn entities(&self) -> Vec<Entity> {
        let entity = |record: &Record| match &record.container {
            Some(container) => Some(container.to_entity(record.text.parse().ok()?)),
            None => serde_json::from_str(&record.text).ok(),
        };
        self.records.iter().filter(|record| record.author.is_none()).filter_map(entity).collect()
    }

    pub(super) fn collected(&self) -> BTreeMap<&Author, Vec<&str>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for record in &self.records {
            if let Some(author) = &record.author {
                groups.entry(author).or_default().push(&*record.text);
            }
        }
        groups
    }
}

#[derive(Clone, Copy, Debug)]
struct Batch {
    serial: u64,
    records: u64,
    bytes: u64,
}

impl Batch {
    fn path(self) -> String {
        format!("{BATCHES}{:020}-{}", self.serial, self.records)
    }

    fn at(path: &str, bytes: u32) -> Option<Self> {
        let (serial, records) = path.strip_prefix(BATCHES)?.split_once('-')?;
        Some(Self {
            serial: serial.parse().ok()?,
            records: records.parse().ok()?,
            bytes: bytes.into(),
        })
    }
}

#[derive(Debug)]
pub(super) struct Outbox {
    store: Store,
    max_bytes: u64,
    batches: VecDeque<Batch>,
    /// How many of the oldest are on their way.
    lent: usize,
    next_serial: u64,
    /// For the next commit. A removal can wait, since a record may be sent twice.
    fresh: Vec<Record>,
    changes: Vec<Change>,
    is_dropping: bool,
    /// When the process before this one was last known to be alive.
    earlier_alive_at: Option<i64>,
    figures: Arc<Figures>,
}

impl Outbox {
    pub(super) fn open(settings: &Publishing, figures: Arc<Figures>) -> Result<Self, StoreError> {
        let store = Store::open(&settings.outbox)?;
        let found = store.list()?;
        let alive_at = store.read(ALIVE).ok().and_then(|bytes| bytes.try_into().ok());
        let mut outbox = Self {
            earlier_alive_at: alive_at.map(i64::from_be_bytes),
            store,
            max_bytes: settings.outbox_bytes,
            batches: VecDeque::new(),
            lent: 0,
            next_serial: 0,
            fresh: Vec::new(),
            changes: Vec::new(),
            is_dropping: false,
            figures,
        };
        for batch in found.iter().filter_map(|(path, bytes)| Batch::at(path, *bytes)) {
            outbox.next_serial = batch.serial.saturating_add(1);
            outbox.push(batch);
        }
        Ok(outbox)
    }

    /// The applications that were live when the last run was last known to be, and that time.
    pub(super) fn interrupted(&mut self, now: Timestamp) -> Result<Vec<(Story, i64)>, StoreError> {
        let (mut found, alive_at) = (Vec::new(), self.earlier_alive_at.take().unwrap_or(now.0));
        for (path, _) in self.store.list()?.iter().filter(|(path, _)| path.starts_with(LIVE)) {
            let entities: Vec<Entity> =
                serde_json::from_slice(&self.store.read(path)?).unwrap_or_default();
            found.extend(Story::from_entities(&entities).map(|story| (story, alive_at)));
        }
        Ok(found)
    }

    pub(super) fn add_story(&mut self, story: &Story) {
        let texts = story.to_entities().map(|entity| serde_json::json!(entity).to_string());
        let texts: Vec<_> = texts.collect();
        let path = format!("{LIVE}{}", story.application.id);
        self.changes.push(match story.application.end {
            Some(_) => Change::Remove { path },
            None => Change::Put { path, record: format!("[{}]", texts.join(",")).into_bytes() },
        });
        self.fresh.extend(texts.into_iter().map(|text| Record { text, ..Record::default() }));
    }

    pub(super) fn forget(&mut self, story: &Story) {
        self.changes.push(Change::Remove { path: format!("{LIVE}{}", story.application.id) });
    }

    pub(super) fn add_collected(&mut self, author: &Author, entities: Vec<String>) {
        let record = |text| Record { text, container: None, author: Some(author.clone()) };
        self.fresh.extend(entities.into_iter().map(record));
    }

    pub(super) fn add_container(&mut self, id: ContainerId, container: Container) {
        self.fresh.push(Record { text: id.to_string(), container: Some(container), author: None });
    }

    /// Room is made by dropping the oldest. If the write fails, what is fresh is dropped.
    pub(super) fn commit(&mut self, now: Timestamp) {
        let (added, mut changes) = self.pack();
        let needed: u64 = added.iter().map(|batch| batch.bytes).sum();
        while self.figures.bytes.load(Relaxed) + needed > self.max_bytes
            && let Some(oldest) = self.remove(self.lent)
        {
            self.count_dropped(oldest.records, &"it is full (creel.history.outbox-mb)");
        }
        changes.push(Change::Put { path: ALIVE.to_owned(), record: now.0.to_be_bytes().into() });
        match self.store.commit(self.changes.iter().chain(&changes)) {
            Ok(()) => {
                self.changes.clear();
                for batch in added {
                    self.push(batch);
                }
            }
            Err(why) => {
                self.changes.retain(
                    |change| matches!(change, Change::Remove { path } if path.starts_with(BATCHES)),
                );
                self.count_dropped(added.iter().map(|batch| batch.records).sum(), &why);
            }
        }
    }

    fn pack(&mut self) -> (Vec<Batch>, Vec<Change>) {
        let (mut batches, mut changes) = (Vec::new(), Vec::new());
        let mut fresh = std::mem::take(&mut self.fresh).into_iter().peekable();
        while fresh.peek().is_some() {
            // Messages that are joined read as one.
            let (mut bytes, mut records) = (Vec::new(), 0);
            while let Some(record) = fresh.next_if(|_| bytes.len() < FULL_BYTES) {
                bytes.extend(Parcel { records: vec![record] }.encode_to_vec());
                records += 1;
            }
            let batch = Batch { serial: self.next_serial, records, bytes: bytes.len() as u64 };
            self.next_serial += 1;
            batches.push(batch);
            changes.push(Change::Put { path: batch.path(), record: bytes });
        }
        (batches, changes)
    }

    /// The oldest records. They stay until [`Self::settle`] says that they have arrived.
    pub(super) fn lend(&mut self) -> Option<Parcel> {
        let (mut parcel, mut bytes) = (Parcel::default(), 0);
        while let Some(batch) =
            self.batches.get(self.lent).copied().filter(|_| bytes < FULL_BYTES as u64)
        {
            let stored = self.store.read(&batch.path()).map_err(|why| why.to_string());
            match stored.and_then(|stored| Parcel::decode(&*stored).map_err(|why| why.to_string()))
            {
                Ok(more) => {
                    parcel.records.extend(more.records);
                    (self.lent, bytes) = (self.lent + 1, bytes + batch.bytes);
                }
                Err(why) => {
                    self.remove(self.lent);
                    self.count_dropped(batch.records, &why);
                }
            }
        }
        (self.lent > 0).then_some(parcel)
    }

    pub(super) fn settle(&mut self, has_arrived: bool) {
        let lent = std::mem::take(&mut self.lent);
        for _ in (0..lent).filter(|_| has_arrived) {
            self.remove(0);
        }
        self.is_dropping &= !self.batches.is_empty();
    }

    fn push(&mut self, batch: Batch) {
        self.figures.waiting.fetch_add(batch.records, Relaxed);
        self.figures.bytes.fetch_add(batch.bytes, Relaxed);
        self.batches.push_back(batch);
    }

    fn remove(&mut self, index: usize) -> Option<Batch> {
        let batch = self.batches.remove(index)?;
        self.figures.waiting.fetch_sub(batch.records, Relaxed);
        self.figures.bytes.fetch_sub(batch.bytes, Relaxed);
        self.changes.push(Change::Remove { path: batch.path() });
        Some(batch)
    }

    fn count_dropped(&mut self, records: u64, why: &dyn std::fmt::Display) {
        self.figures.dropped.fetch_add(records, Relaxed);
        if !std::mem::replace(&mut self.is_dropping, true) {
            tracing::error!(
                "the outbox of history is dropping records, and counts them in /metrics: {why}"
            );
        }
    }
}
