use axum::extract::State;
use axum::response::Response;
use creel_model::Ratio;
use creel_rm_core::NodeState;
use creel_web::{Format, ResourceInfo, WebResult, describe_cluster};
use serde_json::{Value, json};

use crate::owner::Stopping;
use crate::{Daemon, Shared};

pub(super) async fn info(State(daemon): Shared, format: Format) -> Response {
    describe_cluster(format, daemon.started_at, true)
}

pub(super) async fn metrics(State(daemon): Shared, format: Format) -> WebResult {
    Ok(format.wrapped("clusterMetrics", &cluster_metrics(&daemon).await?))
}

pub(crate) async fn cluster_metrics(daemon: &Daemon) -> Result<Value, Stopping> {
    let view = daemon.owner.call(|core, _| core.cluster()).await?;
    let (total, usage, nodes) = (&view.total, &view.usage, &view.nodes);
    let (used, reserved, pending) =
        (&usage.used.amount, &usage.reserved.amount, &usage.pending.amount);
    let available = total.minus(used);
    let (utilized_mb, utilized_cores) = view.utilized();
    Ok(json!({
        "appsSubmitted": view.counters.submitted,
        "appsCompleted": view.counters.completed,
        "appsPending": view.pending_applications,
        "appsRunning": view.running_applications,
        "appsFailed": view.counters.failed,
        "appsKilled": view.counters.killed,
        "reservedMB": reserved.memory_mb(),
        "availableMB": available.memory_mb(),
        "allocatedMB": used.memory_mb(),
        "pendingMB": pending.memory_mb(),
        "totalMB": total.memory_mb(),
        "utilizedMB": utilized_mb,
        "utilizedMBPercent": Ratio::new(utilized_mb, total.memory_mb()).of_rounded_down(100),
        "reservedVirtualCores": reserved.vcores(),
        "availableVirtualCores": available.vcores(),
        "allocatedVirtualCores": used.vcores(),
        "pendingVirtualCores": pending.vcores(),
        "totalVirtualCores": total.vcores(),
        "utilizedVirtualCores": utilized_cores,
        "utilizedVirtualCoresPercent": Ratio::new(utilized_cores, total.vcores()).of_rounded_down(100),
        "containersAllocated": usage.used.containers,
        "containersReserved": usage.reserved.containers,
        "containersPending": usage.pending.containers,
        "totalNodes": nodes.total(),
        "activeNodes": nodes.of(NodeState::Running),
        "unhealthyNodes": nodes.of(NodeState::Unhealthy),
        "lostNodes": nodes.of(NodeState::Lost),
        "shutdownNodes": nodes.of(NodeState::Shutdown),
        "decommissioningNodes": nodes.of(NodeState::Decommissioning),
        "decommissionedNodes": nodes.of(NodeState::Decommissioned),
        "rebootedNodes": 0,
        "totalUsedResourcesAcrossPartition": ResourceInfo::new(used, daemon.types()),
        "totalClusterResourcesAcrossPartition": ResourceInfo::new(total, daemon.types()),
        "totalReservedResourcesAcrossPartition": ResourceInfo::new(reserved, daemon.types()),
        "totalAllocatedContainersAcrossPartition": usage.used.containers,
        "crossPartitionMetricsAvailable": true,
    }))
}
