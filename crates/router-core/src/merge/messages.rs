//! The short answers of the client protocol.

use std::collections::BTreeSet;

use creel_model::Unit;
use creel_proto::{
    self as proto, GetAllResourceTypeInfoResponse, GetClusterMetricsResponse,
    GetClusterNodeLabelsResponse, GetLabelsToNodesResponse, GetNodesToLabelsResponse,
    GetQueueUserAclsInfoResponse, NodeId, YarnClusterMetrics, to_i32,
};

use super::{grouped, sum};

type NodeKey = (Option<String>, Option<i32>);

fn node_key(id: &NodeId) -> NodeKey {
    (id.host.clone(), id.port)
}

fn union<T: Ord>(items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
    items.into_iter().collect::<BTreeSet<_>>().into_iter()
}

pub fn cluster_metrics(parts: &[GetClusterMetricsResponse]) -> GetClusterMetricsResponse {
    let total = |read: fn(&YarnClusterMetrics) -> i32| {
        let counts = parts.iter().filter_map(|part| part.cluster_metrics.as_ref()).map(read);
        Some(to_i32(sum(counts.map(i64::from))))
    };
    let metrics = YarnClusterMetrics {
        num_node_managers: total(YarnClusterMetrics::num_node_managers),
        num_decommissioned_nms: total(YarnClusterMetrics::num_decommissioned_nms),
        num_active_nms: total(YarnClusterMetrics::num_active_nms),
        num_lost_nms: total(YarnClusterMetrics::num_lost_nms),
        num_unhealthy_nms: total(YarnClusterMetrics::num_unhealthy_nms),
        num_rebooted_nms: total(YarnClusterMetrics::num_rebooted_nms),
        num_decommissioning_nms: total(YarnClusterMetrics::num_decommissioning_nms),
        num_shutdown_nms: total(YarnClusterMetrics::num_shutdown_nms),
    };
    GetClusterMetricsResponse { cluster_metrics: Some(metrics) }
}

/// A label is exclusive if it is so in any member.
pub fn labels(parts: &[GetClusterNodeLabelsResponse]) -> GetClusterNodeLabelsResponse {
    let all = parts.iter().flat_map(|part| &part.node_labels);
    let by_name = grouped(all.map(|label| (label.name().to_owned(), label.is_exclusive())));
    let label = |(name, kinds): (&String, &Vec<bool>)| proto::NodeLabel {
        name: Some(name.clone()),
        is_exclusive: Some(kinds.contains(&true)),
    };
    GetClusterNodeLabelsResponse {
        node_labels: by_name.iter().map(label).collect(),
        deprecated_node_labels: by_name.into_keys().collect(),
    }
}

pub fn labels_by_node(parts: &[GetNodesToLabelsResponse]) -> GetNodesToLabelsResponse {
    let all = parts.iter().flat_map(|part| &part.node_to_labels);
    let by_node =
        grouped(all.filter_map(|own| Some((node_key(own.node_id.as_ref()?), &own.node_labels))));
    let entries = by_node.into_iter().map(|((host, port), labels)| proto::NodeIdToLabels {
        node_id: Some(NodeId { host, port }),
        node_labels: union(labels.into_iter().flatten().cloned()).collect(),
    });
    GetNodesToLabelsResponse { node_to_labels: entries.collect() }
}

pub fn nodes_by_label(parts: &[GetLabelsToNodesResponse]) -> GetLabelsToNodesResponse {
    let all = parts.iter().flat_map(|part| &part.labels_to_nodes);
    let by_label = grouped(all.map(|own| (own.node_labels.clone(), &own.node_id)));
    let entries = by_label.into_iter().map(|(node_labels, nodes)| {
        let nodes = union(nodes.into_iter().flatten().map(node_key));
        let node_id = nodes.map(|(host, port)| NodeId { host, port }).collect();
        proto::LabelsToNodeIds { node_labels, node_id }
    });
    GetLabelsToNodesResponse { labels_to_nodes: entries.collect() }
}

/// A caller has a right if any member grants it.
pub fn queue_rights(parts: &[GetQueueUserAclsInfoResponse]) -> GetQueueUserAclsInfoResponse {
    let all = parts.iter().flat_map(|part| &part.queue_user_acls);
    let by_queue = grouped(all.map(|own| (own.queue_name.clone(), &own.user_acls)));
    let entries = by_queue.into_iter().map(|(queue_name, rights)| proto::QueueUserAclInfo {
        queue_name,
        user_acls: union(rights.into_iter().flatten().copied()).collect(),
    });
    GetQueueUserAclsInfoResponse { queue_user_acls: entries.collect() }
}

/// Each in the finest unit that any member has for it. Memory and vcores come first.
pub fn resource_types(parts: &[GetAllResourceTypeInfoResponse]) -> GetAllResourceTypeInfoResponse {
    let all = parts.iter().flat_map(|part| &part.resource_type_info).map(|kind| {
        let is_custom = ![creel_model::MEMORY, creel_model::VCORES].contains(&&*kind.name);
        ((is_custom, kind.name.clone()), kind.units().parse().unwrap_or(Unit::NONE))
    });
    let entries = grouped(all).into_iter().map(|((_, name), units)| proto::ResourceTypeInfo {
        name,
        units: units.into_iter().min().map(|unit| unit.symbol().to_owned()),
        r#type: Some(proto::ResourceKind::Countable.into()),
    });
    GetAllResourceTypeInfoResponse { resource_type_info: entries.collect() }
}
