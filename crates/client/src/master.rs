//! An unmanaged application's dealings with the ResourceManager.

use std::time::Duration;

use creel_ipc::{Identity, exception};
use creel_model::{ApplicationId, GANG_TAG, keep_tail};
use creel_proto::{self as proto, ApplicationState, FinalStatus, required};
use creel_settings::{Addresses, ClientSettings};
use tokio::time::sleep;

use crate::line::Line;
use crate::{ClientError, Job};

const POLL_INTERVAL: Duration = Duration::from_millis(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
const MAX_NAME_BYTES: usize = 200;

/// The submitter's side.
#[derive(Debug)]
pub(crate) struct Application<'a> {
    pub(crate) id: ApplicationId,
    settings: &'a ClientSettings,
    client: Line<'a>,
    scheduler: &'a Addresses,
}

impl<'a> Application<'a> {
    pub(crate) async fn create(settings: &'a ClientSettings) -> Result<Self, ClientError> {
        // A wrong address is told of at once.
        let mut client = Line::new(
            &settings.client,
            Identity::User(settings.user.clone()),
            Some(Duration::ZERO),
        );
        let reply =
            client.call(proto::GetNewApplication, &proto::GetNewApplicationRequest {}).await?;
        client.patience = settings.patience;
        let scheduler =
            if reply.creel_relays_masters() { &settings.client } else { &settings.scheduler };
        Ok(Self {
            id: required(reply.application_id, "application_id")?,
            settings,
            client,
            scheduler,
        })
    }

    /// Submits the job, and registers as its master.
    pub(crate) async fn start(&mut self, job: &Job) -> Result<Master<'a>, ClientError> {
        // Only the program: its arguments could be secret, and everyone can read the name.
        let program =
            job.command.first().map_or("", |program| program.rsplit('/').next().unwrap_or(program));
        let context = proto::ApplicationSubmissionContext {
            application_id: Some(self.id.into()),
            application_name: Some(keep_tail(program.to_owned(), MAX_NAME_BYTES)),
            application_type: Some("CREEL".to_owned()),
            application_tags: job.is_gang.then(|| GANG_TAG.to_owned()).into_iter().collect(),
            queue: Some(job.queue.clone()),
            unmanaged_am: Some(true),
            // Only a router reads this of an unmanaged master, to choose a member.
            resource: Some(proto::Resource::from_model(&job.size, &self.settings.types)),
            am_container_spec: Some(proto::ContainerLaunchContext::default()),
            ..Default::default()
        };
        let request =
            proto::SubmitApplicationRequest { application_submission_context: Some(context) };
        self.client.call(proto::SubmitApplication, &request).await?;
        let token = loop {
            match self.report().await?.am_rm_token {
                Some(token) => break token,
                None => sleep(POLL_INTERVAL).await,
            }
        };
        let client = Line::new(self.scheduler, Identity::Token(token), self.settings.patience);
        let mut master = Master { client, response_id: 0 };
        master.register().await.map(|()| master)
    }

    /// Fails if the application has ended.
    pub(crate) async fn report(&mut self) -> Result<proto::ApplicationReport, ClientError> {
        let request = proto::GetApplicationReportRequest { application_id: Some(self.id.into()) };
        let reply = self.client.call(proto::GetApplicationReport, &request).await?;
        let report = reply.application_report.unwrap_or_default();
        match report.yarn_application_state() {
            ApplicationState::Finished | ApplicationState::Failed | ApplicationState::Killed => {
                Err(ClientError::Ended {
                    application: self.id,
                    diagnostics: report.diagnostics().to_owned(),
                })
            }
            _ => Ok(report),
        }
    }

    /// A master is told only that its attempt is gone. The report says why.
    pub(crate) async fn cause_of(&mut self, failure: ClientError) -> ClientError {
        if !failure.is(exception::ATTEMPT_NOT_FOUND) {
            return failure;
        }
        sleep(RETRY_INTERVAL).await;
        self.report().await.err().unwrap_or(failure)
    }

    /// An application that was never submitted needs no killing.
    pub(crate) async fn kill(&mut self, why: &str) -> Result<(), ClientError> {
        let request = proto::KillApplicationRequest {
            application_id: Some(self.id.into()),
            diagnostics: Some(why.to_owned()),
        };
        loop {
            match self.client.call(proto::ForceKillApplication, &request).await {
                Ok(reply) if !reply.is_kill_completed() => sleep(RETRY_INTERVAL).await,
                Err(cause) if !cause.is(exception::APPLICATION_NOT_FOUND) => return Err(cause),
                _ => return Ok(()),
            }
        }
    }
}

/// The master's side.
#[derive(Debug)]
pub(crate) struct Master<'a> {
    client: Line<'a>,
    response_id: i32,
}

impl ClientError {
    fn is(&self, class: &str) -> bool {
        matches!(self, Self::Refused(error) if error.class == class)
    }
}

impl Master<'_> {
    async fn register(&mut self) -> Result<(), ClientError> {
        let request = proto::RegisterApplicationMasterRequest {
            host: Some(String::new()),
            rpc_port: Some(-1),
            ..Default::default()
        };
        self.response_id = 0;
        self.client.call(proto::RegisterApplicationMaster, &request).await.map(drop)
    }

    /// `None` if the ResourceManager is a new one, which knows of no ask or release.
    pub(crate) async fn allocate(
        &mut self,
        request: proto::AllocateRequest,
    ) -> Result<Option<proto::AllocateResponse>, ClientError> {
        let request = proto::AllocateRequest { response_id: Some(self.response_id), ..request };
        let reply = match self.client.call(proto::Allocate, &request).await {
            Err(why) if why.is(exception::MASTER_NOT_REGISTERED) => {
                return self.register().await.map(|()| None);
            }
            outcome => outcome?,
        };
        self.response_id = reply.response_id();
        if let Some(token) = &reply.am_rm_token {
            self.client.identify_as(Identity::Token(token.clone()));
        }
        Ok(Some(reply))
    }

    pub(crate) async fn finish(
        mut self,
        status: FinalStatus,
        diagnostics: String,
    ) -> Result<(), ClientError> {
        let request = proto::FinishApplicationMasterRequest {
            diagnostics: Some(diagnostics),
            tracking_url: None,
            final_application_status: Some(status.into()),
        };
        loop {
            match self.client.call(proto::FinishApplicationMaster, &request).await {
                Ok(reply) if !reply.is_unregistered() => sleep(RETRY_INTERVAL).await,
                Err(why) if why.is(exception::MASTER_NOT_REGISTERED) => self.register().await?,
                outcome => return outcome.map(drop),
            }
        }
    }
}
