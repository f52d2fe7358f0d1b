//! The calls of the client protocol that every member has a part in.

use std::sync::Arc;

use creel_model::Name;
use creel_proto::{self as proto, CreelList, CreelPartial, Encoded, Method, Verbatim};
use creel_router_core::merge;
use prost::Message;
use tokio::task::block_in_place;

use super::{Port, Serve};
use crate::Daemon;
use crate::failure::{Failure, Outcome};
use crate::gather::Gathered;
use crate::member::Member;

pub(super) fn add_to(mut port: Port) -> Port {
    port = plain(port, proto::GetClusterMetrics, merge::cluster_metrics);
    port = plain(port, proto::GetClusterNodeLabels, merge::labels);
    port = plain(port, proto::GetNodeToLabels, merge::labels_by_node);
    port = plain(port, proto::GetLabelsToNodes, merge::nodes_by_label);
    port = plain(port, proto::GetQueueUserAcls, merge::queue_rights);
    port = plain(port, proto::GetResourceTypeInfo, merge::resource_types);
    port.serve(Verbatim::<proto::GetApplications>::default(), get_applications)
        .serve(Verbatim::<proto::GetClusterNodes>::default(), get_cluster_nodes)
        .serve(Verbatim::<proto::GetQueueInfo>::default(), get_queue_info)
}

fn marked(answer: &impl Message, missing: &[Name]) -> Encoded {
    let missing_members = missing.iter().map(ToString::to_string).collect();
    Encoded::of(answer).overridden_by(&CreelPartial { missing_members })
}

fn plain<M: Method + Copy + Send + Sync>(
    port: Port,
    method: M,
    merge: fn(&[M::Response]) -> M::Response,
) -> Port {
    port.serve(Verbatim::<M>::default(), move |daemon, user, request| async move {
        let (user, request) = (&user, &request.read()?);
        let ask = |member: Arc<Member>| async move { member.call(method, user, request).await };
        let Gathered { parts, missing } = daemon.gather(None, ask).await?;
        Ok(marked(&merge(&parts), &missing))
    })
}

async fn items_of<M: Method>(
    member: &Member,
    user: &Name,
    request: &Encoded,
) -> Outcome<Vec<Vec<u8>>> {
    let answer = member.call(Verbatim::<M>::default(), user, request).await?;
    Ok(answer.read::<CreelList>().map_err(|why| member.unintelligible(why))?.items)
}

fn join(
    Gathered { parts, missing }: Gathered<Vec<Vec<u8>>>,
    merge: impl FnOnce(Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>, String>,
) -> Outcome<Encoded> {
    block_in_place(|| {
        let items =
            merge(parts.into_iter().flatten().collect()).map_err(Failure::unreadable_item)?;
        Ok(marked(&CreelList { items }, &missing))
    })
}

async fn get_applications(daemon: Arc<Daemon>, user: Name, request: Encoded) -> Outcome<Encoded> {
    let limit = request.read::<proto::GetApplicationsRequest>()?.limit;
    let limit = limit.map_or(usize::MAX, |limit| usize::try_from(limit).unwrap_or(0));
    // Hadoop cuts a list without sorting it.
    let unlimited = proto::GetApplicationsRequest { limit: Some(i64::MAX), ..Default::default() };
    let (user, request, unlimited) = (&user, &request, &request.clone().overridden_by(&unlimited));
    let ask = |member: Arc<Member>| async move {
        let request = if member.is_creel() { request } else { unlimited };
        items_of::<proto::GetApplications>(&member, user, request).await
    };
    let _turn = daemon.turn_for_long_answer(None).await?;
    join(daemon.gather(None, ask).await?, |items| merge::application_reports(items, limit))
}

async fn get_cluster_nodes(daemon: Arc<Daemon>, user: Name, request: Encoded) -> Outcome<Encoded> {
    let (user, request) = (&user, &request);
    let ask = |member: Arc<Member>| async move {
        items_of::<proto::GetClusterNodes>(&member, user, request).await
    };
    let _turn = daemon.turn_for_long_answer(None).await?;
    join(daemon.gather(None, ask).await?, merge::node_reports)
}

async fn queue_of(
    member: &Member,
    user: &Name,
    request: &proto::GetQueueInfoRequest,
) -> Outcome<Option<proto::QueueInfo>> {
    Ok(member.call(proto::GetQueueInfo, user, request).await?.queue_info)
}

/// A queue's shares depend on its ancestors', so each member's whole tree is read.
async fn get_queue_info(daemon: Arc<Daemon>, user: Name, request: Encoded) -> Outcome<Encoded> {
    let request: proto::GetQueueInfoRequest = request.read()?;
    let depth = match (request.include_child_queues(), request.recursive()) {
        (false, _) => 0,
        (true, false) => 1,
        (true, true) => usize::MAX,
    };
    let whole = &proto::GetQueueInfoRequest {
        queue_name: Some("root".to_owned()),
        include_applications: Some(false),
        include_child_queues: Some(true),
        recursive: Some(true),
        sub_cluster_id: None,
    };
    let own = &proto::GetQueueInfoRequest {
        include_child_queues: Some(false),
        recursive: Some(false),
        ..request.clone()
    };
    let user = &user;
    let ask = |member: Arc<Member>| async move {
        let root = queue_of(&member, user, whole).await?;
        let listed =
            if own.include_applications() { queue_of(&member, user, own).await? } else { None };
        Ok((root, listed.unwrap_or_default().applications))
    };
    let _turn = daemon.turn_for_long_answer(request.sub_cluster_id.as_deref()).await?;
    let Gathered { parts, missing } = daemon.gather(request.sub_cluster_id.as_deref(), ask).await?;
    let (roots, applications): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
    let tree =
        block_in_place(|| merge::queue_tree(&roots.into_iter().flatten().collect::<Vec<_>>()));
    let mut applications = applications.concat();
    applications.sort_by_key(|own| own.application_id.map(|id| (id.cluster_timestamp, id.id)));
    let found = merge::find_queue(&tree, request.queue_name(), depth);
    let queue_info = found.map(|queue| proto::QueueInfo { applications, ..queue });
    Ok(marked(&proto::GetQueueInfoResponse { queue_info }, &missing))
}
