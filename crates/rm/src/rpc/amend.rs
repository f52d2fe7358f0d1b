//! The client protocol's changes to a live application.

use std::sync::Arc;

use creel_ipc::{RemoteError, User};
use creel_model::ApplicationId;
use creel_proto as proto;

use super::Reply;
use crate::{Daemon, times};

pub(super) async fn move_application(
    daemon: Arc<Daemon>,
    user: User,
    request: proto::MoveApplicationAcrossQueuesRequest,
) -> Reply<proto::MoveApplicationAcrossQueuesResponse> {
    let (id, caller) = (request.application_id.try_into()?, daemon.caller(user.name).await);
    let target = request.target_queue;
    daemon.owner.amend(move |core, now| core.move_application(now, &caller, id, &target)).await?;
    Ok(proto::MoveApplicationAcrossQueuesResponse {})
}

pub(super) async fn fail_attempt(
    daemon: Arc<Daemon>,
    user: User,
    request: proto::FailApplicationAttemptRequest,
) -> Reply<proto::FailApplicationAttemptResponse> {
    let id = proto::required(request.application_attempt_id, "application_attempt_id")?;
    let caller = daemon.caller(user.name).await;
    daemon.owner.try_call(move |core, now| core.fail_attempt_for(now, &caller, id)).await?;
    Ok(proto::FailApplicationAttemptResponse {})
}

pub(super) async fn signal(
    daemon: Arc<Daemon>,
    user: User,
    request: proto::SignalContainerRequest,
) -> Reply<proto::SignalContainerResponse> {
    let ((id, signal), caller) = (request.to_model()?, daemon.caller(user.name).await);
    daemon.owner.try_call(move |core, _| core.signal(&caller, id, signal)).await?;
    Ok(proto::SignalContainerResponse {})
}

pub(super) async fn update_priority(
    daemon: Arc<Daemon>,
    user: User,
    request: proto::UpdateApplicationPriorityRequest,
) -> Reply<proto::UpdateApplicationPriorityResponse> {
    let (id, caller) = (request.application_id.try_into()?, daemon.caller(user.name).await);
    let asked = request.application_priority.priority();
    let given = daemon.owner.amend(move |core, _| core.set_priority(&caller, id, asked)).await?;
    Ok(proto::UpdateApplicationPriorityResponse { application_priority: Some(given.into()) })
}

pub(super) async fn update_timeouts(
    daemon: Arc<Daemon>,
    user: User,
    request: proto::UpdateApplicationTimeoutsRequest,
) -> Reply<proto::UpdateApplicationTimeoutsResponse> {
    let id: ApplicationId = request.application_id.try_into()?;
    let [timeout] = &request.application_timeouts[..] else {
        return Err(RemoteError::yarn("The request must give one timeout, the lifetime"));
    };
    let (asked, caller) = (times::parse(timeout.expire_time())?, daemon.caller(user.name).await);
    let given =
        daemon.owner.amend(move |core, now| core.set_expiry(now, &caller, id, asked)).await?;
    let timeout =
        proto::ApplicationUpdateTimeoutMap { expire_time: times::format(given), ..timeout.clone() };
    Ok(proto::UpdateApplicationTimeoutsResponse { application_timeouts: vec![timeout] })
}
