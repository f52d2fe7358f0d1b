//! Uploading logs. Each application has a task, which ends when its last log is confirmed.

mod order;
mod upload;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use creel_logs::Layout;
use creel_model::{ApplicationId, ContainerId, UploadStatus};
use serde_json::Value;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::agent::{Agent, State};
pub(crate) use order::Order;
use upload::{Uploaded, Uploader};

pub(crate) const UPLOADS_AT_ONCE: usize = 8;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_mins(5);
/// At a shutdown. What is left is uploaded after the next start.
const FAREWELL: Duration = Duration::from_secs(20);
const MAX_UNREPORTED: usize = 100_000;

#[derive(Debug, Default)]
pub(crate) struct Uploads {
    /// With what wakes each task.
    tasks: BTreeMap<ApplicationId, Arc<Notify>>,
    /// What the ResourceManager has not heard yet.
    pub(crate) news: BTreeMap<ApplicationId, UploadStatus>,
    rolled: BTreeMap<ApplicationId, Arc<Uploaded>>,
    is_stopping: bool,
}

impl Uploads {
    /// Its local logs must stay, however old.
    pub(crate) fn is_pending(&self, id: ApplicationId) -> bool {
        self.tasks.contains_key(&id)
    }

    pub(crate) fn on_application_ended(&self, id: ApplicationId) {
        self.tasks.get(&id).iter().for_each(|task| task.notify_one());
    }

    fn stop(&mut self) {
        self.is_stopping = true;
        self.tasks.values().for_each(|task| task.notify_one());
    }

    fn report(&mut self, id: ApplicationId, status: UploadStatus) {
        self.news.insert(id, status);
        if self.news.len() > MAX_UNREPORTED {
            self.news.pop_first();
        }
    }
}

impl State {
    /// No more logs of it will be written here.
    fn has_last_logs_of(&self, id: ApplicationId) -> bool {
        self.uploads.is_stopping || self.core.user_of(id).is_none()
    }
}

fn layout(agent: &Agent) -> Option<&Layout> {
    agent.settings.aggregation.as_ref()?.layout.as_ref()
}

/// The first container's order counts.
pub(crate) fn begin(
    agent: &Arc<Agent>,
    state: &mut State,
    id: ApplicationId,
    order: impl FnOnce() -> Order,
) {
    match layout(agent) {
        Some(layout) if !state.uploads.is_pending(id) => {
            let wake = Arc::clone(state.uploads.tasks.entry(id).or_default());
            tokio::spawn(attend(
                Uploader::new(Arc::clone(agent), layout.clone(), id, order()),
                wake,
            ));
        }
        None if agent.settings.aggregation.is_some() => {
            state.uploads.report(id, UploadStatus::Failed)
        }
        _ => {}
    }
}

/// Adds to the list of a container's logs what a reader needs to show each byte of a rolled one once.
pub(crate) fn annotate(agent: &Agent, id: ContainerId, listing: &mut Value) {
    let Some(uploaded) = agent.state().uploads.rolled.get(&id.application()).cloned() else {
        return;
    };
    for file in listing["containerLogInfo"].as_array_mut().into_iter().flatten() {
        let path = agent.folders.logs(id).join(file["fileName"].as_str().unwrap_or_default());
        if let Ok(identity @ (inode, made_at)) =
            path.symlink_metadata().map(|own| upload::identify(&own))
        {
            let made_at = made_at
                .and_then(|at| at.duration_since(std::time::UNIX_EPOCH).ok())
                .unwrap_or_default();
            file["creelIdentity"] = format!("{inode}-{}", made_at.as_nanos()).into();
            file["creelUploadedBytes"] = uploaded.get(&(id, identity)).copied().unwrap_or(0).into();
        }
    }
}

/// Takes up what an earlier run had not uploaded.
pub(crate) fn resume(agent: &Arc<Agent>) {
    for (id, order) in Order::load_all(&agent.folders.orders()) {
        begin(agent, &mut agent.state(), id, || order);
    }
}

/// Call it once no container is left.
pub(crate) async fn finish(agent: &Agent) {
    agent.state().uploads.stop();
    let all_done = async {
        while !agent.state().uploads.tasks.is_empty() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    let _ = timeout(FAREWELL, all_done).await;
}

async fn attend(uploader: Uploader, wake: Arc<Notify>) {
    let (agent, id, interval) = (Arc::clone(&uploader.agent), uploader.id, uploader.interval());
    let Ok(mut uploader) = spawn_blocking(|| uploader.remember()).await else { return };
    let mut pause = FIRST_RETRY;
    loop {
        if !agent.state().has_last_logs_of(id) {
            let _ = timeout(interval.unwrap_or(Duration::MAX), wake.notified()).await;
        }
        let (slot, is_last) =
            (agent.upload_slots.acquire().await, agent.state().has_last_logs_of(id));
        if !is_last && interval.is_none() {
            continue;
        }
        let Ok((outcome, returned)) =
            spawn_blocking(move || (uploader.upload(is_last), uploader)).await
        else {
            return;
        };
        uploader = returned;
        drop(slot);
        if let Err(why) = &outcome {
            tracing::warn!(
                "the logs of {id} stay here, and their upload will be tried again: {why}"
            );
        }
        if conclude(&uploader, is_last, outcome.is_ok()) {
            return;
        } else if outcome.is_err() && is_last {
            let _ = timeout(pause, wake.notified()).await;
            pause = (pause * 2).min(LONGEST_RETRY);
        }
    }
}

/// Reports an upload, and says whether the task is over.
fn conclude(Uploader { agent, id, .. }: &Uploader, is_last: bool, is_uploaded: bool) -> bool {
    let mut state = agent.state();
    // A new attempt may have come here since an upload began for an earlier run's containers.
    let is_last = is_last && state.has_last_logs_of(*id);
    let status = match (is_last, is_uploaded) {
        (true, true) => UploadStatus::Succeeded,
        (true, false) => UploadStatus::Failed,
        (false, true) => UploadStatus::Running,
        (false, false) => UploadStatus::RunningWithFailure,
    };
    state.uploads.report(*id, status);
    agent.has_news.notify_one();
    if status == UploadStatus::Succeeded {
        Order::remove(&agent.folders.orders(), *id);
    }
    let is_over = is_last && (is_uploaded || state.uploads.is_stopping);
    if is_over {
        state.uploads.tasks.remove(id);
        state.uploads.rolled.remove(id);
    }
    is_over
}
