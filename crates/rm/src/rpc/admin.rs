//! `ResourceManagerAdministrationProtocol`: what `yarn rmadmin` calls.

use std::sync::Arc;

use creel_ipc::{Access, RemoteError, Service, User};
use creel_proto as proto;
use tokio::task::spawn_blocking;

use super::Reply;
use crate::Daemon;

pub(crate) fn service(daemon: &Arc<Daemon>) -> Service<Daemon, User> {
    Service::new(Arc::clone(daemon), Access::Named(|user| user))
        .on(proto::RefreshQueues, refresh_queues)
}

async fn refresh_queues(
    daemon: Arc<Daemon>,
    User { name: user }: User,
    _: proto::RefreshQueuesRequest,
) -> Reply<proto::RefreshQueuesResponse> {
    let refusal = |cause: &dyn std::fmt::Display| {
        let message = format!("The queues were not refreshed, and are as they were: {cause}");
        tracing::warn!("{message}");
        RemoteError::yarn(message)
    };
    if !daemon.settings.administration.admits(&user) {
        return Err(refusal(&format_args!("user {user} is not in yarn.admin.acl")));
    }
    let _turn = daemon.refreshing.lock().await;
    let reader = Arc::clone(&daemon);
    let read = spawn_blocking(move || {
        reader.settings.administration.read_queues(&reader.settings.core.rules)
    });
    let (tree, warnings) = read.await.map_err(|why| refusal(&why))?.map_err(|why| refusal(&why))?;
    daemon.owner.call(|core, _| core.refresh_queues(tree)).await?.map_err(|why| refusal(&why))?;
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    tracing::info!("{user} has refreshed the queues");
    Ok(proto::RefreshQueuesResponse {})
}
