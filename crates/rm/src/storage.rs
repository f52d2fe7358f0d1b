//! Loading the store at the start, and the thread that commits to it in groups.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use creel_model::ResourceTypes;
use creel_rm_core::{ApplicationRecord, AttemptRecord, Commit, CommitId};
use creel_settings::RmSettings;
use creel_store::{Change, Store};
use creel_token::Key;

use crate::DaemonError;
use crate::owner::Owner;
use crate::records::{self, Record};

/// A store that is this far behind refuses further writes until it has caught up.
const MAX_QUEUED_COMMITS: usize = 16_384;
const GROUP_COMMITS: usize = 512;

#[derive(Debug)]
pub(crate) struct Stored {
    pub(crate) epoch: u32,
    pub(crate) master_key: Key,
    pub(crate) applications: Vec<ApplicationRecord>,
    pub(crate) attempts: Vec<AttemptRecord>,
}

/// Takes the next epoch before anything can be granted under it.
pub(crate) fn open(settings: &RmSettings) -> Result<(Store, Stored), DaemonError> {
    let mut store = settings.state_file.as_deref().map_or_else(Store::in_memory, Store::open)?;
    let algorithm = settings.rpc.algorithm;
    let master_key = Key::generate(algorithm);
    let mut stored = Stored {
        epoch: settings.first_epoch,
        master_key,
        applications: Vec::new(),
        attempts: Vec::new(),
    };
    let mut damaged = BTreeSet::new();
    for (path, bytes) in store.read_all()? {
        match records::decode(&path, &bytes, &settings.core.rules.types) {
            Ok(Record::Epoch(epoch)) => stored.epoch = epoch,
            Ok(Record::MasterKey(key)) => stored.master_key = Key::from_message(algorithm, &key),
            Ok(Record::Application(record)) => stored.applications.push(record),
            Ok(Record::Attempt(record)) => stored.attempts.push(record),
            Err(problem) => {
                let application = records::owner_of(&path).map(str::to_owned);
                let (place, problem) = (store.place().to_owned(), problem.to_string());
                let error = DaemonError::Record { place, path, problem };
                // Without the epoch, container ids could be given out twice.
                let Some(application) = application else { return Err(error) };
                tracing::error!("{error}. {application} is left out, and its records are kept");
                damaged.insert(application);
            }
        }
    }
    stored.applications.retain(|record| !damaged.contains(&record.submission.id.to_string()));
    store.commit(&[records::next_epoch(stored.epoch), records::master_key(&stored.master_key)])?;
    Ok((store, stored))
}

#[derive(Debug)]
pub(crate) struct Writer {
    queue: SyncSender<Commit>,
    thread: std::thread::JoinHandle<()>,
}

impl Writer {
    pub(crate) fn start(store: Store, types: Arc<ResourceTypes>, owner: Owner) -> io::Result<Self> {
        let (queue, commits) = sync_channel(MAX_QUEUED_COMMITS);
        let thread = std::thread::Builder::new().name("store".to_owned());
        Ok(Self {
            queue,
            thread: thread.spawn(move || write_all(store, &commits, &types, &owner))?,
        })
    }

    pub(crate) fn submit(&self, commit: Commit) -> Result<(), String> {
        self.queue
            .try_send(commit)
            .map_err(|_| format!("the state store is {MAX_QUEUED_COMMITS} writes behind"))
    }

    pub(crate) fn finish(self) {
        drop(self.queue);
        let _ = self.thread.join();
    }
}

fn write_all(mut store: Store, commits: &Receiver<Commit>, types: &ResourceTypes, owner: &Owner) {
    while let Ok(first) = commits.recv() {
        let encode = |commit: Commit| {
            (commit.id, commit.writes.iter().map(|write| records::encode(write, types)).collect())
        };
        let group: Vec<_> = std::iter::once(first)
            .chain(commits.try_iter())
            .take(GROUP_COMMITS)
            .map(encode)
            .collect();
        let outcomes = write_group(&mut store, &group);
        owner.tell(|core, now| {
            for (id, outcome) in outcomes {
                core.on_commit(now, id, outcome);
            }
        });
    }
}

/// If the group fails, each commit is tried alone, so that one cannot fail the others.
fn write_group(
    store: &mut Store,
    group: &[(CommitId, Vec<Change>)],
) -> Vec<(CommitId, Result<(), String>)> {
    let Err(why) = store.commit(group.iter().flat_map(|(_, changes)| changes)) else {
        return group.iter().map(|(id, _)| (*id, Ok(()))).collect();
    };
    tracing::error!("{why}");
    group
        .iter()
        .map(|(id, changes)| (*id, store.commit(changes).map_err(|why| why.to_string())))
        .collect()
}
