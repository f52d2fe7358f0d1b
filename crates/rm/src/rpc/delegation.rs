//! The client protocol's calls about delegation tokens.

use std::sync::Arc;

use creel_ipc::User;
use creel_proto as proto;

use super::Reply;
use crate::Daemon;

pub(super) async fn get(
    daemon: Arc<Daemon>,
    user: User,
    request: proto::GetDelegationTokenRequest,
) -> Reply<proto::GetDelegationTokenResponse> {
    let token = daemon.delegations.issue(daemon.clock.now(), &user.name, &request.renewer)?;
    Ok(proto::GetDelegationTokenResponse { token: Some(token) })
}

pub(super) async fn renew(
    daemon: Arc<Daemon>,
    user: User,
    request: proto::RenewDelegationTokenRequest,
) -> Reply<proto::RenewDelegationTokenResponse> {
    let expires_at = daemon.delegations.renew(daemon.clock.now(), &user.name, &request.token)?;
    Ok(proto::RenewDelegationTokenResponse { new_expiry_time: expires_at.0.unsigned_abs() })
}

pub(super) async fn cancel(
    daemon: Arc<Daemon>,
    user: User,
    request: proto::CancelDelegationTokenRequest,
) -> Reply<proto::CancelDelegationTokenResponse> {
    daemon.delegations.cancel(daemon.clock.now(), &user.name, &request.token)?;
    Ok(proto::CancelDelegationTokenResponse {})
}
