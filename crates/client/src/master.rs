//! An unmanaged application's dealings with the ResourceManager.

use std::time::Duration;

use creel_ipc::{CallError, Client, Identity, exception};
use creel_model::{ApplicationId, GANG_TAG, keep_tail};
use creel_proto::{self as proto, ApplicationState, FinalStatus, required};
use creel_settings::{ClientSettings, Endpoint};
use tokio::time::sleep;

use crate::{ClientError, Job};

const POLL_INTERVAL: Duration = Duration::from_millis(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
const MAX_NAME_BYTES: usize = 200;

fn explain(endpoint: &Endpoint) -> impl FnOnce(CallError) -> ClientError {
    move |cause| match cause {
        CallError::Refused(error) => ClientError::Refused(error),
        CallError::Unanswered { .. } => {
            ClientError::Unreachable { cause, setting: endpoint.source.clone() }
        }
    }
}

/// The submitter's side.
#[derive(Debug)]
pub(crate) struct Application<'a> {
    pub(crate) id: ApplicationId,
    settings: &'a ClientSettings,
    client: Client,
}

impl<'a> Application<'a> {
    pub(crate) async fn create(settings: &'a ClientSettings) -> Result<Self, ClientError> {
        let mut client =
            Client::new(settings.client.to_string(), Identity::User(settings.user.clone()));
        let reply = client
            .call(proto::GetNewApplication, &proto::GetNewApplicationRequest {})
            .await
            .map_err(explain(&settings.client))?;
        Ok(Self { id: required(reply.application_id, "application_id")?, settings, client })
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
            am_container_spec: Some(proto::ContainerLaunchContext::default()),
            ..Default::default()
        };
        let request =
            proto::SubmitApplicationRequest { application_submission_context: Some(context) };
        self.client
            .call(proto::SubmitApplication, &request)
            .await
            .map_err(explain(&self.settings.client))?;
        let token = loop {
            match self.report().await?.am_rm_token {
                Some(token) => break token,
                None => sleep(POLL_INTERVAL).await,
            }
        };
        let endpoint = &self.settings.scheduler;
        let mut client = Client::new(endpoint.to_string(), Identity::Token(token));
        let request = proto::RegisterApplicationMasterRequest {
            host: Some(String::new()),
            rpc_port: Some(-1),
            ..Default::default()
        };
        client.call(proto::RegisterApplicationMaster, &request).await.map_err(explain(endpoint))?;
        Ok(Master { endpoint, client, response_id: 0 })
    }

    /// Fails if the application has ended.
    pub(crate) async fn report(&mut self) -> Result<proto::ApplicationReport, ClientError> {
        let request = proto::GetApplicationReportRequest { application_id: Some(self.id.into()) };
        let reply = self
            .client
            .call(proto::GetApplicationReport, &request)
            .await
            .map_err(explain(&self.settings.client))?;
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
        if !matches!(&failure, ClientError::Refused(error) if error.class == exception::ATTEMPT_NOT_FOUND)
        {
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
                Err(cause) if !cause.is(exception::APPLICATION_NOT_FOUND) => {
                    return Err(explain(&self.settings.client)(cause));
                }
                _ => return Ok(()),
            }
        }
    }
}

/// The master's side.
#[derive(Debug)]
pub(crate) struct Master<'a> {
    endpoint: &'a Endpoint,
    client: Client,
    response_id: i32,
}

impl Master<'_> {
    pub(crate) async fn allocate(
        &mut self,
        request: proto::AllocateRequest,
    ) -> Result<proto::AllocateResponse, ClientError> {
        let request = proto::AllocateRequest { response_id: Some(self.response_id), ..request };
        let reply =
            self.client.call(proto::Allocate, &request).await.map_err(explain(self.endpoint))?;
        self.response_id = reply.response_id();
        if let Some(token) = &reply.am_rm_token {
            self.client = Client::new(self.endpoint.to_string(), Identity::Token(token.clone()));
        }
        Ok(reply)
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
        while !self
            .client
            .call(proto::FinishApplicationMaster, &request)
            .await
            .map_err(explain(self.endpoint))?
            .is_unregistered()
        {
            sleep(RETRY_INTERVAL).await;
        }
        Ok(())
    }
}
