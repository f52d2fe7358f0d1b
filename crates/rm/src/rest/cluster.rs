use axum::extract::State;
use axum::response::Response;
use creel_model::{Ratio, Timestamp};
use creel_rm_core::NodeState;
use creel_web::{Format, ResourceInfo, Versions, WebResult};
use serde_json::json;

use crate::Shared;
use crate::post::Role;

pub(super) async fn info(State(daemon): Shared, format: Format) -> Response {
    describe_cluster(format, daemon.started_at, Role::Active)
}

pub(crate) fn describe_cluster(format: Format, started_at: Timestamp, role: Role) -> Response {
    let info = json!({
        "id": started_at.0,
        "startedOn": started_at.0,
        "state": "STARTED",
        "haState": if role == Role::Active { "ACTIVE" } else { "STANDBY" },
        "resourceManagerVersion": Versions::HADOOP,
        "resourceManagerBuildVersion": Versions::BUILD,
        "resourceManagerVersionBuiltOn": Versions::BUILT_ON,
        "hadoopVersion": Versions::HADOOP,
        "hadoopBuildVersion": Versions::BUILD,
        "hadoopVersionBuiltOn": Versions::BUILT_ON,
    });
    format.wrapped("clusterInfo", &info)
}

pub(super) async fn metrics(State(daemon): Shared, format: Format) -> WebResult {
    let view = daemon.owner.call(|core, _| core.cluster()).await?;
    let (total, usage, nodes) = (&view.total, &view.usage, &view.nodes);
    let (used, reserved, pending) =
        (&usage.used.amount, &usage.reserved.amount, &usage.pending.amount);
    let available = total.minus(used);
    let (utilized_mb, utilized_cores) = view.utilized();
    let metrics = json!({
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
    });
    Ok(format.wrapped("clusterMetrics", &metrics))
}
