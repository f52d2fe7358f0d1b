//! The thread that commits to the store in groups.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use creel_model::ResourceTypes;
use creel_rm_core::{Commit, CommitId};
use creel_store::Change;
use tokio::runtime::Handle;

use crate::owner::Owner;
use crate::records;
use crate::storage::StateStore;

/// A store that is this far behind refuses further writes until it has caught up.
const MAX_QUEUED_COMMITS: usize = 16_384;
const GROUP_COMMITS: usize = 512;

#[derive(Debug)]
pub(crate) struct Writer {
    queue: SyncSender<Commit>,
    thread: std::thread::JoinHandle<()>,
}

impl Writer {
    pub(crate) fn start(
        store: StateStore,
        types: Arc<ResourceTypes>,
        owner: Owner,
    ) -> io::Result<Self> {
        let (queue, commits) = sync_channel(MAX_QUEUED_COMMITS);
        let runtime = Handle::current();
        let thread = std::thread::Builder::new().name("store".to_owned());
        Ok(Self {
            queue,
            thread: thread.spawn(move || write_all(&runtime, store, &commits, &types, &owner))?,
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

fn write_all(
    runtime: &Handle,
    mut store: StateStore,
    commits: &Receiver<Commit>,
    types: &ResourceTypes,
    owner: &Owner,
) {
    while let Ok(first) = commits.recv() {
        let encode = |commit: Commit| {
            (commit.id, commit.writes.iter().map(|write| records::encode(write, types)).collect())
        };
        let group: Vec<_> = std::iter::once(first)
            .chain(commits.try_iter())
            .take(GROUP_COMMITS)
            .map(encode)
            .collect();
        let outcomes = runtime.block_on(write_group(&mut store, &group));
        owner.tell(|core, now| {
            for (id, outcome) in outcomes {
                core.on_commit(now, id, outcome);
            }
        });
    }
}

/// A group that fails is tried in halves, so that one commit cannot fail the others.
async fn write_group(
    store: &mut StateStore,
    group: &[(CommitId, Vec<Change>)],
) -> Vec<(CommitId, Result<(), String>)> {
    let (mut outcomes, mut parts) = (Vec::new(), vec![group]);
    while let Some(part) = parts.pop() {
        let changes: Vec<_> = part.iter().flat_map(|(_, changes)| changes).collect();
        match (store.commit(&changes).await, part) {
            (Ok(()), _) => outcomes.extend(part.iter().map(|(id, _)| (*id, Ok(())))),
            (Err(why), [(id, _)]) => {
                if !why.is_passing() {
                    tracing::error!("{why}");
                }
                outcomes.push((*id, Err(why.to_string())));
            }
            (Err(_), _) => {
                let (first, second) = part.split_at(part.len() / 2);
                parts.extend([second, first]);
            }
        }
    }
    outcomes
}
