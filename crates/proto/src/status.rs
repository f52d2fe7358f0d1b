//! What nodes say of containers' exits and of uploads.

use creel_model as model;

use crate::{
    ContainerState, ContainerStatus, CreelExit, LogAggregationReport, LogAggregationStatus,
    NmContainerStatus,
};

impl ContainerStatus {
    /// A container that still runs has no exit.
    pub fn new(id: model::ContainerId, exit: Option<&model::ContainerExit>) -> Self {
        let state = if exit.is_some() { ContainerState::Complete } else { ContainerState::Running };
        Self {
            container_id: Some(id.into()),
            state: Some(state.into()),
            diagnostics: Some(exit.map(|exit| exit.diagnostics.clone()).unwrap_or_default()),
            exit_status: Some(exit.map_or(model::ExitStatus::NONE, |exit| exit.status).0),
            capability: None,
            creel_exit: exit.and_then(|exit| {
                Some(CreelExit {
                    at: Some(exit.at?.0),
                    memory_mb_millis: exit.measured.map(|own| own.memory_mb_millis),
                    cpu_millis: exit.measured.map(|own| own.cpu_millis),
                })
            }),
        }
    }

    #[inline]
    pub fn exit(&self) -> Option<model::ContainerExit> {
        (self.state() == ContainerState::Complete).then(|| {
            let diagnostics = self.diagnostics.as_deref().unwrap_or("");
            self.creel_exit.unwrap_or_default().complete(self.exit_status(), diagnostics)
        })
    }
}

impl NmContainerStatus {
    pub fn exit(&self) -> Option<model::ContainerExit> {
        let more = self.creel_exit.unwrap_or_default();
        (self.container_state() == ContainerState::Complete)
            .then(|| more.complete(self.container_exit_status(), self.diagnostics()))
    }
}

impl CreelExit {
    fn complete(self, status: i32, diagnostics: &str) -> model::ContainerExit {
        let measured = self.memory_mb_millis.zip(self.cpu_millis);
        model::ContainerExit {
            at: self.at.map(model::Timestamp),
            measured: measured.map(|(memory_mb_millis, cpu_millis)| model::Measured {
                memory_mb_millis,
                cpu_millis,
            }),
            ..model::ContainerExit::new(model::ExitStatus(status), diagnostics)
        }
    }
}

const UPLOAD_STATUSES: [(model::UploadStatus, LogAggregationStatus); 7] = [
    (model::UploadStatus::Disabled, LogAggregationStatus::Disabled),
    (model::UploadStatus::NotStarted, LogAggregationStatus::NotStart),
    (model::UploadStatus::Running, LogAggregationStatus::Running),
    (model::UploadStatus::RunningWithFailure, LogAggregationStatus::RunningWithFailure),
    (model::UploadStatus::Succeeded, LogAggregationStatus::Succeeded),
    (model::UploadStatus::Failed, LogAggregationStatus::Failed),
    (model::UploadStatus::TimedOut, LogAggregationStatus::TimeOut),
];

impl From<model::UploadStatus> for LogAggregationStatus {
    fn from(status: model::UploadStatus) -> Self {
        UPLOAD_STATUSES
            .into_iter()
            .find(|(own, _)| *own == status)
            .map_or(Self::Disabled, |(_, message)| message)
    }
}

impl LogAggregationReport {
    pub fn new(id: model::ApplicationId, status: model::UploadStatus) -> Self {
        Self {
            application_id: Some(id.into()),
            log_aggregation_status: Some(LogAggregationStatus::from(status).into()),
        }
    }

    pub fn to_model(self) -> Option<(model::ApplicationId, model::UploadStatus)> {
        let (status, _) =
            UPLOAD_STATUSES.into_iter().find(|(_, own)| *own == self.log_aggregation_status())?;
        Some((self.application_id?.try_into().ok()?, status))
    }
}
