//! `ResourceManagerAdministrationProtocol`: what `yarn rmadmin` calls.

use std::future::Future;
use std::sync::Arc;
use std::time::Duration;

use creel_ipc::{Access, RemoteError, Service, User};
use creel_model::{ResourceIndex, ResourceTypes};
use creel_proto::{self as proto, DecommissionType, Malformed, Method, required};
use creel_rm_core::{LabelChange, NodeSizes, NodeState, Patience, Resize};
use creel_settings::labels::{addition, replacement};

use super::Reply;
use crate::Daemon;
use crate::administration::{Administrator, Drain, administer, check};
use crate::failure::{Failure, Outcome};

type Port = Service<Daemon, User>;

/// Adds a method that only an administrator may call, and whose answer is empty.
fn order<M, F>(port: Port, method: M, work: fn(Administrator, M::Request) -> F) -> Port
where
    M: Method<Request: Send, Response: Default> + 'static,
    F: Future<Output = Outcome<()>> + Send + 'static,
{
    port.on(method, move |daemon, user: User, request| async move {
        administer(daemon, user.name, M::NAME, move |turn| work(turn, request)).await?;
        Ok(M::Response::default())
    })
}

pub(crate) fn service(daemon: &Arc<Daemon>) -> Port {
    let mut port = Service::new(Arc::clone(daemon), Access::Named(|user| user))
        .on(proto::CheckForDecommissioningNodes, draining_nodes)
        .on(proto::UpdateNodeResource, update_node_resource)
        .on(proto::GetGroupsForUser, |daemon: Arc<Daemon>, _, request| async move {
            let groups = daemon.groups.caller(request.user.into()).await.groups;
            Ok(proto::GetGroupsForUserResponse {
                groups: groups.iter().map(ToString::to_string).collect(),
            })
        });
    port = order(port, proto::RefreshQueues, |turn, _| turn.refresh_queues());
    port = order(port, proto::RefreshNodes, refresh_nodes);
    port = order(port, proto::RefreshNodesResources, |turn, _| turn.refresh_node_sizes());
    port = order(port, proto::RefreshAdminAcls, |turn, _| turn.refresh_administrators());
    port = order(port, proto::RefreshUserToGroupsMappings, |turn, _| turn.refresh_groups());
    port = order(port, proto::RefreshClusterMaxPriority, |turn, _| turn.refresh_max_priority());
    port = order(port, proto::AddToClusterNodeLabels, |turn, request| {
        turn.change_labels(addition(request))
    });
    port = order(port, proto::RemoveFromClusterNodeLabels, |turn, request| {
        turn.change_labels(LabelChange::Remove(request.node_labels))
    });
    port = order(port, proto::ReplaceLabelsOnNodes, |turn, request| async {
        turn.change_labels(replacement(request).map_err(Failure::invalid)?).await
    });
    port = order(port, proto::RefreshSuperUserGroupsConfiguration, |turn, _| {
        turn.refresh_proxy_users()
    });
    port = order(port, proto::RefreshServiceAcls, |_, _| async {
        Err(Failure::invalid("Service ACLs are off, since hadoop.security.authorization is false"))
    });
    port.counted_in(&daemon.traffic, daemon.settings.admin.port)
}

async fn refresh_nodes(turn: Administrator, request: proto::RefreshNodesRequest) -> Outcome<()> {
    let patience = request.decommission_timeout.map(Patience::from_seconds);
    match request.decommission_type() {
        DecommissionType::Normal => turn.refresh_nodes(None).await,
        DecommissionType::Graceful => turn.refresh_nodes(Some(Drain(patience))).await,
        DecommissionType::Forceful => turn.finish_draining().await,
    }
}

async fn draining_nodes(
    daemon: Arc<Daemon>,
    user: User,
    _: proto::CheckForDecommissioningNodesRequest,
) -> Reply<proto::CheckForDecommissioningNodesResponse> {
    check(&daemon, daemon.groups.caller(user.name).await).await?;
    let nodes =
        daemon.owner.call(|core, _| core.nodes(|state| state == NodeState::Decommissioning));
    let decommissioning_nodes = nodes.await?.iter().map(|node| (&node.info.id).into()).collect();
    Ok(proto::CheckForDecommissioningNodesResponse { decommissioning_nodes })
}

fn read_resize(option: proto::ResourceOption, types: &ResourceTypes) -> Reply<Resize> {
    let grace = option.over_commit_timeout.and_then(|millis| u64::try_from(millis).ok());
    let resource = option.resource.ok_or(Malformed::Missing("resource"))?;
    let amounts = resource.to_model(types).map_err(RemoteError::yarn)?;
    let named = resource.resource_value_map.iter().filter_map(|entry| types.find(&entry.key));
    let given = named.map(|kind| kind.index).chain([ResourceIndex::MEMORY, ResourceIndex::VCORES]);
    Ok(Resize {
        amounts: given.map(|index| (index, amounts.get(index))).collect(),
        grace: grace.map(Duration::from_millis),
    })
}

async fn update_node_resource(
    daemon: Arc<Daemon>,
    user: User,
    request: proto::UpdateNodeResourceRequest,
) -> Reply<proto::UpdateNodeResourceResponse> {
    let mut sizes = NodeSizes::new();
    for entry in request.node_resource_map {
        let size = read_resize(entry.resource_option.unwrap_or_default(), daemon.types())?;
        sizes.insert(required(entry.node_id, "node_id")?, size);
    }
    administer(daemon, user.name, proto::UpdateNodeResource::NAME, |turn| turn.resize_nodes(sizes))
        .await?;
    Ok(proto::UpdateNodeResourceResponse {})
}
