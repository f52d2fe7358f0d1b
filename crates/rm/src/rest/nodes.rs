use axum::extract::{Path, State};
use creel_model::{NodeId, Ratio, ResourceTypes, Resources};
use creel_rm_core::{NodeState, NodeView};
use creel_web::{Format, Listing, Query, ResourceInfo, WebError, WebResult, float};
use serde_json::{Value, json};

use super::{Shared, pick};

fn describe(view: &NodeView, types: &ResourceTypes) -> Value {
    let NodeView { info, state, capacity, used, utilization, .. } = view;
    let available =
        if *state == NodeState::Running { capacity.minus(used) } else { Resources::zero() };
    let (node, containers) = (utilization.node, utilization.containers);
    json!({
        "rack": info.rack,
        "state": state.name(),
        "id": info.id.to_string(),
        "nodeHostName": info.id.host,
        "nodeHTTPAddress": if state.is_active() { info.http_address() } else { String::new() },
        "lastHealthUpdate": view.health.checked_at.0,
        "version": info.version,
        "healthReport": view.health.report,
        "numContainers": view.containers,
        "usedMemoryMB": used.memory_mb(),
        "availMemoryMB": available.memory_mb(),
        "usedVirtualCores": used.vcores(),
        "availableVirtualCores": available.vcores(),
        "memUtilization": float(Ratio::new(node.physical_mb.unsigned_abs().into(), capacity.memory_mb()).to_percent()),
        "cpuUtilization": float(node.cores * Ratio::new(1, capacity.vcores()).to_percent()),
        "numRunningOpportContainers": 0,
        "usedMemoryOpportGB": 0,
        "usedVirtualCoresOpport": 0,
        "numQueuedContainers": 0,
        "nodeLabels": (!view.partition.is_default()).then(|| [view.partition.label()]),
        "allocationTags": {},
        "resourceUtilization": {
            "nodePhysicalMemoryMB": node.physical_mb,
            "nodeVirtualMemoryMB": node.virtual_mb,
            "nodeCPUUsage": float(node.cores),
            "aggregatedContainersPhysicalMemoryMB": containers.physical_mb,
            "aggregatedContainersVirtualMemoryMB": containers.virtual_mb,
            "containersCPUUsage": float(containers.cores),
        },
        "usedResource": ResourceInfo::new(used, types),
        "availableResource": ResourceInfo::new(&available, types),
        "nodeAttributesInfo": {},
        "totalResource": ResourceInfo::new(capacity, types),
    })
}

pub(super) async fn list(State(daemon): Shared, format: Format, query: Query) -> WebResult {
    let names = query.list("states");
    let unused = ["NEW", "REBOOTED"];
    let states = pick(&names, &NodeState::ALL, NodeState::name, &unused)
        .map_err(WebError::illegal_argument)?;
    let views = daemon
        .owner
        .call(move |core, _| core.nodes(|state| names.is_empty() || states.contains(&state)))
        .await?;
    Ok(format.listed("nodes", &Listing::new("node", &views, |view| describe(view, daemon.types()))))
}

pub(super) async fn one(
    State(daemon): Shared,
    format: Format,
    Path(name): Path<String>,
) -> WebResult {
    let id: NodeId = name.parse().map_err(WebError::illegal_argument)?;
    let view = daemon.owner.call(move |core, _| core.node(&id)).await?;
    let view = view.ok_or_else(|| WebError::not_found(format!("there is no node {name}")))?;
    Ok(format.wrapped("node", &describe(&view, daemon.types())))
}
