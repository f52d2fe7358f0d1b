//! How far an application's nodes have come with aggregating its logs.

use std::collections::BTreeSet;

use creel_model::{ApplicationId, NodeId, Timestamp, UploadStatus};
use creel_scheduler::NodeKey;

use crate::ResourceManager;
use crate::application::Application;

#[derive(Clone, Debug, Default)]
pub(crate) struct Uploads {
    /// Nodes that have started its containers, and have not given their last word.
    awaited: BTreeSet<NodeKey>,
    /// Those whose latest word is of a failure.
    failing: BTreeSet<NodeKey>,
    has_begun: bool,
}

impl ResourceManager {
    pub(crate) fn expect_logs(&mut self, key: NodeKey, id: ApplicationId) {
        if self.settings.log_status_timeout.is_some()
            && let Some(application) = self.applications.get_mut(&id)
        {
            application.uploads.awaited.insert(key);
        }
    }

    pub fn note_uploads(&mut self, node: &NodeId, reports: &[(ApplicationId, UploadStatus)]) {
        for (id, status) in reports {
            let (Some(key), Some(application)) =
                (self.active_key(node), self.applications.get_mut(id))
            else {
                continue;
            };
            let Uploads { awaited, failing, has_begun } = &mut application.uploads;
            *has_begun |= *status != UploadStatus::NotStarted;
            if matches!(status, UploadStatus::Succeeded | UploadStatus::Failed) {
                awaited.remove(&key);
            }
            if matches!(status, UploadStatus::Failed | UploadStatus::RunningWithFailure) {
                failing.insert(key);
            } else {
                failing.remove(&key);
            }
        }
    }

    pub(crate) fn upload_status(&self, now: Timestamp, application: &Application) -> UploadStatus {
        let Some(timeout) = self.settings.log_status_timeout else { return UploadStatus::Disabled };
        let Uploads { awaited, failing, has_begun } = &application.uploads;
        let since_end = application.durable_ending().map(|ending| now.since(ending.at));
        let is_late = !awaited.is_empty() && since_end.is_some_and(|age| age > timeout);
        let is_settled = is_late || (since_end.is_some() && awaited.is_empty());
        match (is_settled, failing.is_empty()) {
            (true, false) => UploadStatus::Failed,
            _ if is_late => UploadStatus::TimedOut,
            _ if !has_begun => UploadStatus::NotStarted,
            (true, true) => UploadStatus::Succeeded,
            (false, true) => UploadStatus::Running,
            (false, false) => UploadStatus::RunningWithFailure,
        }
    }
}
