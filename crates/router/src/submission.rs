//! Sending a submission to one member, and never to two.
//!
//! The home is written before the submission is sent. Whoever finds a home writes it again, and
//! sends only there. The one that chose it may move it, but only after its member has surely not
//! taken the application, and only if nobody has written it since. So once a submission's fate is
//! in doubt, or a second is on its way, the home stays.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use creel_federation::{Home, Version};
use creel_ipc::{RemoteError, exception};
use creel_model::{ApplicationId, Name};
use creel_proto::{
    self as proto, ApplicationHomeSubCluster, ApplicationSubmissionContext, Encoded, Malformed,
    Verbatim, required,
};
use creel_router_core::Demand;
use creel_settings::CAP_KEY;

use crate::failure::{Failure, Outcome};
use crate::member::Member;
use crate::placement::Placement;
use crate::{Daemon, now};

/// Each try that is overtaken means that another submission of the same id has gone on.
const MAX_TRIES: usize = 100;
/// Of a name or a queue, in a home.
const MAX_NOTED_CHARS: usize = 256;
/// These say that the member looked at the submission, and would not have it.
const VERDICTS: [&str; 2] = ["org.apache.hadoop.yarn.exceptions.", exception::ACCESS_CONTROL];

enum Progress {
    Sent(Outcome<()>),
    /// Somebody else has written the home.
    Overtaken,
}

struct Submission<'a> {
    placement: Placement<'a>,
    request: &'a Encoded,
    /// What Hadoop's Router notes of an application in its home.
    summary: ApplicationSubmissionContext,
}

impl Daemon {
    /// `request` is a `SubmitApplicationRequest`.
    pub(crate) async fn submit(&self, user: &Name, request: &Encoded) -> Outcome<()> {
        let context =
            request.read::<proto::SubmitApplicationRequest>()?.application_submission_context;
        let context = context.ok_or(Malformed::Missing("application_submission_context"))?;
        let id: ApplicationId = required(context.application_id, "application_id")?;
        let demand =
            Demand::of(&context).map_err(|why| Failure::invalid(format_args!("{id}: {why}")))?;
        let cap = &self.settings.cap;
        if !demand.is_within_cap(cap) {
            let message = format!("{id} ({demand}) is above the cap of {cap} ({CAP_KEY})");
            return Err(RemoteError::new(exception::INVALID_RESOURCE_REQUEST, message).into());
        }
        let noted = |text: &str| Some(text.chars().take(MAX_NOTED_CHARS).collect());
        let summary = ApplicationSubmissionContext {
            application_id: context.application_id,
            application_name: noted(context.application_name()),
            queue: noted(context.queue()),
            priority: context.priority,
            ..Default::default()
        };
        let placement = Placement { daemon: self, id, user, demand: &demand };
        Submission { placement, request, summary }.see_through().await
    }
}

/// Whether the member surely does not have the application.
fn is_certain(failure: &Failure) -> bool {
    match failure {
        Failure::Refused(error) => VERDICTS.iter().any(|class| error.class.starts_with(class)),
        Failure::Absent(absence) => !absence.was_sent,
        _ => false,
    }
}

impl Submission<'_> {
    async fn see_through(&self) -> Outcome<()> {
        let Placement { daemon, id, .. } = self.placement;
        for _ in 0..MAX_TRIES {
            let progress = match daemon.registry().home(id).await? {
                Some(home) if !home.content.creel_is_void() => self.repeat(home).await?,
                vacant => self.place(vacant.map(|home| home.version)).await?,
            };
            if let Progress::Sent(outcome) = progress {
                return outcome;
            }
        }
        Err(Failure::NotNow(format!("Too many submissions of {id} are on their way at once")))
    }

    async fn write(
        &self,
        home: ApplicationHomeSubCluster,
        over: Option<Version>,
    ) -> Outcome<Option<Version>> {
        let Placement { daemon, id, .. } = self.placement;
        let home = ApplicationHomeSubCluster { create_time: Some(now().0), ..home };
        Ok(daemon.registry().write_home(id, &home, over).await?)
    }

    fn home_at(&self, member: &Member) -> ApplicationHomeSubCluster {
        ApplicationHomeSubCluster {
            application_id: self.summary.application_id,
            home_sub_cluster: Some(proto::SubClusterId { id: Some(member.id.to_string()) }),
            app_submit_context: Some(self.summary.clone()),
            ..Default::default()
        }
    }

    async fn repeat(&self, home: Home) -> Outcome<Progress> {
        let member = self.placement.daemon.member_of(self.placement.id, &home.content).await?;
        Ok(match self.write(home.content, Some(home.version)).await? {
            Some(_) => Progress::Sent(self.send(&member).await.map_err(|why| self.in_doubt(why))),
            None => Progress::Overtaken,
        })
    }

    async fn place(&self, mut version: Option<Version>) -> Outcome<Progress> {
        let members = self.placement.members().await.inspect_err(|_| {
            self.placement.daemon.unplaced.fetch_add(1, Ordering::Relaxed);
        })?;
        let mut failures = Vec::new();
        for member in &members {
            version = self.write(self.home_at(member), version).await?;
            if version.is_none() {
                return Ok(Progress::Overtaken);
            }
            match self.send(member).await {
                Err(failure) if is_certain(&failure) => {
                    failures.push((Arc::clone(member), failure))
                }
                outcome => return Ok(Progress::Sent(outcome.map_err(|why| self.in_doubt(why)))),
            }
        }
        // It is not removed, since a new record would have a version that this one has had.
        let last = members.last().map(|member| self.home_at(member)).unwrap_or_default();
        let void = ApplicationHomeSubCluster { creel_is_void: Some(true), ..last };
        Ok(match self.write(void, version).await? {
            Some(_) => Progress::Sent(Err(self.refusal(&failures))),
            None => Progress::Overtaken,
        })
    }

    async fn send(&self, member: &Member) -> Outcome<()> {
        let Placement { daemon, id, user, .. } = self.placement;
        let method = Verbatim::<proto::SubmitApplication>::default();
        member.call_once(method, user, self.request).await?;
        tracing::info!("{id} of {user} is at member {}", member.id);
        member.submissions.fetch_add(1, Ordering::Relaxed);
        daemon.homes.remember(id, member);
        Ok(())
    }

    fn in_doubt(&self, failure: Failure) -> Failure {
        let Failure::Absent(absence) = failure else { return failure };
        Failure::NotNow(format!(
            "{} may have been accepted: {absence}. Submit it again with the same id, and it runs \
             only once",
            self.placement.id
        ))
    }

    fn refusal(&self, failures: &[(Arc<Member>, Failure)]) -> Failure {
        let describe = |(member, failure): &(Arc<Member>, Failure)| match failure {
            Failure::Absent(absence) => absence.to_string(),
            refusal => format!("member {} refused it: {refusal}", member.id),
        };
        let reasons = failures.iter().map(describe).collect::<Vec<_>>().join("; ");
        let message = format!("No member took {}: {reasons}", self.placement.id);
        let classes = failures.iter().map(|(_, failure)| match failure {
            Failure::Refused(error) => Some(&error.class),
            _ => None,
        });
        match classes.collect::<Option<Vec<_>>>().as_deref() {
            Some([class, ..]) => RemoteError::new(class, message).into(),
            _ => Failure::NotNow(message),
        }
    }
}
