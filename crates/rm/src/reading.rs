//! Long answers, made so that they never hold up nodes and masters.

use std::collections::BTreeMap;
use std::sync::Arc;

use creel_model::{ApplicationId, Caller, Name, Timestamp};
use creel_rm_core::{ApplicationFilter, ApplicationView, Page, ResourceManager, Right, RmError};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::Daemon;
use crate::failure::Outcome;
use crate::owner::Stopping;

/// Each may take hundreds of megabytes, and a processor.
pub(crate) const LONG_ANSWERS_AT_ONCE: usize = 4;
/// On a machine with no processor to spare, a reader gets a tenth of one.
const NICENESS: i32 = 10;

pub(crate) struct ReadingTurn(OwnedSemaphorePermit);

impl ReadingTurn {
    /// A thread cannot get its priority back, so each answer has one of its own.
    pub(crate) async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Stopping> {
        let (answer, answered) = oneshot::channel();
        let read = move || {
            let _turn = self.0;
            let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS);
            let _ = answer.send(work());
        };
        std::thread::Builder::new().name("reader".to_owned()).spawn(read).map_err(|_| Stopping)?;
        answered.await.map_err(|_| Stopping)
    }
}

impl Daemon {
    pub(crate) async fn reading_turn(&self) -> Result<ReadingTurn, Stopping> {
        Arc::clone(&self.readers).acquire_owned().await.map(ReadingTurn).map_err(|_| Stopping)
    }

    pub(crate) async fn application(
        &self,
        caller: Caller,
        id: ApplicationId,
    ) -> Outcome<ApplicationView> {
        self.owner
            .try_call(move |core, now| Ok(core.as_seen_by(&caller, core.application(now, id)?)))
            .await
    }

    /// Reads what only those with the right to view an application may.
    pub(crate) async fn view<T: Send + 'static>(
        &self,
        caller: Caller,
        id: ApplicationId,
        read: impl FnOnce(&ResourceManager, Timestamp) -> Result<T, RmError> + Send + 'static,
    ) -> Outcome<T> {
        let checked = self.owner.try_call(move |core, now| {
            core.check_right(&caller, id, Right::View)?;
            read(core, now)
        });
        checked.await
    }

    /// Goes through the applications a page at a time, with other work done in between.
    /// Oldest first. Each item is as it was at some instant during the call.
    pub(crate) async fn gather<T, F>(&self, limit: usize, read: F) -> Outcome<Gathered<T>>
    where
        T: Send + 'static,
        F: Fn(&ResourceManager, Timestamp, Option<ApplicationId>) -> Result<Page<T>, RmError>,
        F: Send + Sync + 'static,
    {
        let (read, mut pages, mut after, mut wanted) = (Arc::new(read), Vec::new(), None, limit);
        loop {
            let read = Arc::clone(&read);
            let mut page = self.owner.try_call(move |core, now| read(core, now, after)).await?;
            page.items.truncate(wanted);
            (wanted, after) = (wanted - page.items.len(), page.goes_on_after);
            pages.push(page.items);
            if after.is_none() || wanted == 0 {
                return Ok(Gathered(pages));
            }
        }
    }

    pub(crate) async fn applications(
        &self,
        caller: Caller,
        filter: ApplicationFilter,
    ) -> Outcome<Gathered<ApplicationView>> {
        let limit = filter.limit.unwrap_or(usize::MAX);
        self.gather(limit, move |core, now, after| core.applications(now, &caller, &filter, after))
            .await
    }

    /// How many applications wait, by queue and by the kind of the first limit that they meet.
    pub(crate) async fn waiting(&self) -> Outcome<Waiting> {
        let all = self.gather(usize::MAX, |core, now, after| Ok(core.waiting(now, after))).await?;
        let mut counts = Waiting::new();
        for key in all.into_items() {
            *counts.entry(key).or_default() += 1;
        }
        Ok(counts)
    }
}

pub(crate) type Waiting = BTreeMap<(Name, &'static str), u64>;

/// Pages that have not been joined, since even that takes milliseconds.
pub(crate) struct Gathered<T>(Vec<Vec<T>>);

impl<T> Gathered<T> {
    pub(crate) fn into_items(self) -> impl DoubleEndedIterator<Item = T> {
        self.0.into_iter().flatten()
    }
}
