//! The beans that are about the whole cluster. Their amounts cover every partition.

use std::time::Duration;

use creel_ipc::PortFigures;
use creel_model::ResourceTypes;
use creel_proto::{Method, NodeHeartbeat};
use creel_rm_core::{ClusterView, NodeState, NodeView};
use creel_web::jmx::rate;
use creel_web::merged;
use serde_json::{Value, json};

use crate::owner::Effort;

pub(super) const TOTALS: &str = "ClusterMetrics";
pub(super) const SCHEDULER: &str = "CapacitySchedulerMetrics";
pub(super) const NODES: &str = "RMNMInfo";

pub(super) fn totals(view: &ClusterView, types: &ResourceTypes) -> Value {
    let (utilized_mb, utilized_cores) = view.utilized();
    let mut bean = json!({
        "tag.ClusterMetrics": "ResourceManager",
        "NumActiveNMs": view.nodes.of(NodeState::Running),
        "NumDecommissioningNMs": view.nodes.of(NodeState::Decommissioning),
        "NumDecommissionedNMs": view.nodes.of(NodeState::Decommissioned),
        "NumLostNMs": view.nodes.of(NodeState::Lost),
        "NumUnhealthyNMs": view.nodes.of(NodeState::Unhealthy),
        "NumShutdownNMs": view.nodes.of(NodeState::Shutdown),
        // Here a node that reboots simply registers again.
        "NumRebootedNMs": 0,
        "CapabilityMB": view.total.memory_mb(),
        "CapabilityVirtualCores": view.total.vcores(),
        "UtilizedMB": utilized_mb,
        "UtilizedVirtualCores": utilized_cores,
    });
    for resource in types.custom() {
        bean[format!("Capability.{}", resource.name)] = view.total.get(resource.index).into();
    }
    let steps = [
        ("AMContainerAllocationDelay", view.master_delays.grant),
        ("AMLaunchDelay", view.master_delays.launch),
        ("AMRegisterDelay", view.master_delays.registration),
    ];
    steps
        .map(|(name, delays)| rate(name, delays.count, delays.total))
        .into_iter()
        .fold(bean, merged)
}

/// A grant is decided and booked in one step, so no commit takes time or fails.
pub(super) fn scheduler(view: &ClusterView, effort: Effort, ports: &[PortFigures]) -> Value {
    let mut methods = ports.iter().flat_map(|port| &port.methods);
    let beats = methods.find(|method| method.name == NodeHeartbeat::NAME);
    let (beats, time) = beats.map(|method| (method.calls, method.time)).unwrap_or_default();
    let rates = [
        rate("Allocate", effort.passes.count, effort.passes.total),
        rate("CommitSuccess", view.counters.containers_granted, Duration::ZERO),
        rate("CommitFailure", 0, Duration::ZERO),
        rate("NodeUpdate", beats, time),
    ];
    rates.into_iter().fold(json!({}), merged)
}

/// The attribute is JSON inside a string.
pub(super) fn live_nodes(nodes: &[NodeView]) -> Value {
    let describe = |node: &NodeView| {
        json!({
            "HostName": node.info.id.host,
            "Rack": node.info.rack,
            "State": node.state.name(),
            "NodeId": node.info.id.to_string(),
            "NodeHTTPAddress": node.info.http_address(),
            "LastHealthUpdate": node.health.checked_at.0,
            "HealthReport": node.health.report,
            "NodeManagerVersion": node.info.version,
            "NumContainers": node.containers,
            "UsedMemoryMB": node.used.memory_mb(),
            "AvailableMemoryMB": node.capacity.minus(&node.used).memory_mb(),
        })
    };
    json!({"LiveNodeManagers": nodes.iter().map(describe).collect::<Value>().to_string()})
}
