//! Long answers, made so that they never hold up nodes and masters.

use std::sync::Arc;

use creel_model::{ApplicationId, Caller, Timestamp};
use creel_rm_core::{ApplicationFilter, ApplicationView, ResourceManager, Right, RmError};
use tokio::sync::OwnedSemaphorePermit;

use crate::Daemon;
use crate::failure::Outcome;
use crate::owner::Stopping;

/// Each may take hundreds of megabytes, and a processor.
pub(crate) const LONG_ANSWERS_AT_ONCE: usize = 2;
/// How many applications the scheduling thread looks at between other work.
const PAGE: usize = 128;

pub(crate) struct ReadingTurn(OwnedSemaphorePermit);

impl ReadingTurn {
    pub(crate) async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Stopping> {
        tokio::task::spawn_blocking(move || (work(), self.0).0).await.map_err(|_| Stopping)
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

    /// Oldest first. Each is as it was at some instant during the call.
    pub(crate) async fn applications(
        &self,
        caller: Caller,
        filter: ApplicationFilter,
    ) -> Outcome<Vec<ApplicationView>> {
        let (limit, query) = (filter.limit.unwrap_or(usize::MAX), Arc::new((caller, filter)));
        let (mut views, mut after) = (Vec::new(), None);
        loop {
            let query = Arc::clone(&query);
            let page = self.owner.try_call(move |core, now| {
                let (caller, filter) = &*query;
                core.applications(now, caller, filter, after, PAGE)
            });
            let page = page.await?;
            views.extend(page.views);
            after = page.goes_on_after;
            if after.is_none() || views.len() >= limit {
                views.truncate(limit);
                return Ok(views);
            }
        }
    }
}
