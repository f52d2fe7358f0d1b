//! What the client protocol says about labels.

use std::collections::BTreeMap;
use std::sync::Arc;

use creel_ipc::User;
use creel_proto as proto;
use creel_settings::labels::label_messages;

use super::Reply;
use crate::Daemon;

pub(super) async fn cluster_labels(
    daemon: Arc<Daemon>,
    _: User,
    _: proto::GetClusterNodeLabelsRequest,
) -> Reply<proto::GetClusterNodeLabelsResponse> {
    let node_labels = daemon.owner.call(|core, _| label_messages(core.labels())).await?;
    let deprecated_node_labels = node_labels.iter().map(|label| label.name().to_owned()).collect();
    Ok(proto::GetClusterNodeLabelsResponse { deprecated_node_labels, node_labels })
}

pub(super) async fn by_node(
    daemon: Arc<Daemon>,
    _: User,
    _: proto::GetNodesToLabelsRequest,
) -> Reply<proto::GetNodesToLabelsResponse> {
    let nodes = daemon.owner.call(|core, _| core.labelled_nodes()).await?;
    let entries = nodes.iter().map(|(id, label)| proto::NodeIdToLabels {
        node_id: Some(id.into()),
        node_labels: vec![label.label().to_owned()],
    });
    Ok(proto::GetNodesToLabelsResponse { node_to_labels: entries.collect() })
}

pub(super) async fn by_label(
    daemon: Arc<Daemon>,
    _: User,
    request: proto::GetLabelsToNodesRequest,
) -> Reply<proto::GetLabelsToNodesResponse> {
    let mut by_label = BTreeMap::<String, Vec<proto::NodeId>>::new();
    for (id, label) in &daemon.owner.call(|core, _| core.labelled_nodes()).await? {
        by_label.entry(label.label().to_owned()).or_default().push(id.into());
    }
    by_label
        .retain(|label, _| request.node_labels.is_empty() || request.node_labels.contains(label));
    let entries = by_label
        .into_iter()
        .map(|(label, node_id)| proto::LabelsToNodeIds { node_labels: Some(label), node_id });
    Ok(proto::GetLabelsToNodesResponse { labels_to_nodes: entries.collect() })
}
