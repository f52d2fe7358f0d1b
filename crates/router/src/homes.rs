//! Finding the member that has an application.

use std::collections::BTreeMap;
use std::future::Future;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use creel_ipc::{RemoteError, exception};
use creel_model::{ApplicationId, Name};
use creel_proto::{self as proto, ApplicationHomeSubCluster};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::timeout;

use crate::Daemon;
use crate::failure::{self, Absence, Failure, Outcome};
use crate::member::Member;

const HOMES_PER_GENERATION: usize = 100_000;
/// After this, the members are asked instead.
const STORE_PATIENCE: Duration = Duration::from_secs(1);

/// Homes that their members have confirmed, which no router can move any more. When the newer of
/// two generations is full, the older is dropped.
#[derive(Debug, Default)]
pub(crate) struct KnownHomes(Mutex<[BTreeMap<ApplicationId, Name>; 2]>);

impl KnownHomes {
    fn generations(&self) -> MutexGuard<'_, [BTreeMap<ApplicationId, Name>; 2]> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get(&self, id: ApplicationId) -> Option<Name> {
        self.generations().iter().find_map(|homes| homes.get(&id)).cloned()
    }

    pub(crate) fn remember(&self, id: ApplicationId, member: &Member) {
        let [newer, older] = &mut *self.generations();
        if newer.len() >= HOMES_PER_GENERATION {
            *older = std::mem::take(newer);
        }
        newer.insert(id, member.id.clone());
    }

    pub(crate) fn forget(&self, id: ApplicationId) {
        for homes in &mut *self.generations() {
            homes.remove(&id);
        }
    }
}

/// Whether the member that gave an answer has the application.
pub(crate) trait Telling {
    fn has_application(&self) -> bool {
        true
    }
}

impl Telling for proto::Encoded {}
impl Telling for proto::GetApplicationReportResponse {}

impl<B> Telling for axum::http::Response<B> {
    fn has_application(&self) -> bool {
        self.status().is_success()
    }
}

/// A member that refuses to show it has it.
pub(crate) async fn has_application(
    member: &Member,
    user: &Name,
    id: ApplicationId,
) -> Outcome<bool> {
    let request = proto::GetApplicationReportRequest { application_id: Some(id.into()) };
    match member.call(proto::GetApplicationReport, user, &request).await {
        Err(failure @ Failure::Refused(_)) => Ok(!failure.is_unknown_application()),
        other => other.map(|_| true),
    }
}

impl Daemon {
    fn known_home(&self, id: ApplicationId) -> Option<Arc<Member>> {
        Some(Arc::clone(&self.roster.current().0.get(&self.homes.get(id)?)?.member))
    }

    /// Only the application's own member is asked, once its home is known.
    pub(crate) async fn at_home<T: Telling, F: Future<Output = Outcome<T>>>(
        &self,
        id: ApplicationId,
        ask: impl FnOnce(Arc<Member>) -> F,
    ) -> Outcome<T> {
        let member = self.home(id).await?;
        let outcome = ask(Arc::clone(&member)).await;
        match &outcome {
            Ok(answer) if answer.has_application() => self.homes.remember(id, &member),
            Ok(_) => self.homes.forget(id),
            Err(failure) if failure.is_unknown_application() => self.homes.forget(id),
            Err(_) => {}
        }
        outcome
    }

    pub(crate) async fn home(&self, id: ApplicationId) -> Outcome<Arc<Member>> {
        if let Some(member) = self.known_home(id) {
            return Ok(member);
        }
        let is_sure = match timeout(STORE_PATIENCE, self.registry().home(id)).await {
            Ok(Ok(Some(home))) if !home.content.creel_is_void() => {
                return self.member_of(id, &home.content).await;
            }
            Ok(Ok(_)) => true,
            Ok(Err(_)) | Err(_) => false,
        };
        // It may have been submitted straight to a member.
        let absences = match self.search(id).await? {
            Ok(member) => return Ok(member),
            Err(absences) => absences,
        };
        if absences.is_empty() {
            let message = format!("No member has {id}");
            return Err(RemoteError::new(exception::APPLICATION_NOT_FOUND, message).into());
        }
        let message = format!("No member that answers has {id}, and {}", failure::list(&absences));
        Err(if is_sure { Failure::Unsure(message) } else { Failure::NotNow(message) })
    }

    pub(crate) async fn member_of(
        &self,
        id: ApplicationId,
        home: &ApplicationHomeSubCluster,
    ) -> Outcome<Arc<Member>> {
        let name = home.home_sub_cluster.as_ref().map_or("", |member| member.id());
        let unknown =
            || Failure::Unsure(format!("The home of {id} is {name:?}, which is no member"));
        self.member(name).await?.ok_or_else(unknown)
    }

    /// The first member to say that it has the application, or else those that said nothing.
    async fn search(&self, id: ApplicationId) -> Outcome<Result<Arc<Member>, Vec<Absence>>> {
        let ask = async |member: Arc<Member>| {
            has_application(&member, &self.settings.user, id).await.map(|has| has.then_some(member))
        };
        let mut answers: FuturesUnordered<_> =
            self.audience(None).await?.into_iter().map(ask).collect();
        let mut absences = Vec::new();
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(Some(member)) => return Ok(Ok(member)),
                Ok(None) => {}
                Err(Failure::Absent(absence)) => absences.push(absence),
                Err(other) => return Err(other),
            }
        }
        Ok(Err(absences))
    }

    pub(crate) async fn report(
        &self,
        id: ApplicationId,
        user: &Name,
    ) -> Outcome<proto::ApplicationReport> {
        let request = proto::GetApplicationReportRequest { application_id: Some(id.into()) };
        let ask = async |member: Arc<Member>| {
            member.call(proto::GetApplicationReport, user, &request).await
        };
        Ok(self.at_home(id, ask).await?.application_report.unwrap_or_default())
    }
}
