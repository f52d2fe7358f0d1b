//! Asking every member side by side.

use std::future::Future;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use creel_model::Name;
use futures_util::future::join_all;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use crate::Daemon;
use crate::failure::{self, Absence, Failure, Outcome};
use crate::member::Member;

#[derive(Debug)]
pub(crate) struct Gathered<T> {
    pub(crate) parts: Vec<T>,
    /// Empty unless the site allows partial answers. The answer must then be marked with them.
    pub(crate) missing: Vec<Name>,
}

impl Daemon {
    /// Those in use, or the one that the caller named.
    pub(crate) async fn audience(&self, named: Option<&str>) -> Outcome<Vec<Arc<Member>>> {
        if let Some(id) = named.filter(|id| !id.is_empty()) {
            return Ok(vec![self.named_member(id).await?]);
        }
        Ok(self.working_roster().await?.in_use().map(|own| Arc::clone(&own.member)).collect())
    }

    /// An answer about one member does not wait behind those that need a hung one.
    pub(crate) async fn turn_for_long_answer(
        &self,
        named: Option<&str>,
    ) -> Outcome<OwnedSemaphorePermit> {
        let turns = match named.filter(|id| !id.is_empty()) {
            Some(id) => Arc::clone(&self.named_member(id).await?.long_answers),
            None => Arc::clone(&self.long_answers),
        };
        let turn = timeout(self.settings.member_timeout, turns.acquire_owned()).await;
        turn.ok().and_then(Result::ok).ok_or_else(|| {
            let roster = self.roster.current();
            let troubles = roster.in_use().filter_map(|own| {
                Some(format!(
                    "; member {} {}",
                    own.member.id,
                    own.member.health.borrow().trouble()?
                ))
            });
            Failure::Unsure(format!(
                "Too many long answers are being made{}",
                troubles.collect::<String>()
            ))
        })
    }

    /// A member's refusal is the answer, since it is the request that is at fault.
    pub(crate) async fn gather<T, F: Future<Output = Outcome<T>>>(
        &self,
        named: Option<&str>,
        ask: impl Fn(Arc<Member>) -> F,
    ) -> Outcome<Gathered<T>> {
        let (mut parts, mut absences) = (Vec::new(), Vec::<Absence>::new());
        for outcome in join_all(self.audience(named).await?.into_iter().map(ask)).await {
            match outcome {
                Ok(part) => parts.push(part),
                Err(Failure::Absent(absence)) => absences.push(absence),
                Err(refusal) => return Err(refusal),
            }
        }
        if !absences.is_empty() {
            if parts.is_empty() {
                return Err(Failure::Unsure(format!(
                    "There is no answer: {}",
                    failure::list(&absences)
                )));
            } else if !self.settings.allows_partial {
                return Err(Failure::Incomplete(absences));
            }
            self.partial_answers.fetch_add(1, Ordering::Relaxed);
        }
        Ok(Gathered { parts, missing: absences.into_iter().map(|own| own.member).collect() })
    }
}
