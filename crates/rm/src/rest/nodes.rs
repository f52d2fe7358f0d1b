use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use creel_model::{NodeId, Ratio, ResourceTypes, Resources};
use creel_rm_core::{NodeState, NodeView, Resize};
use creel_web::{
    Body, Format, Listing, Query, ResourceInfo, WebError, WebResult, float, read_amounts,
};
use serde_json::{Value, json};

use super::pick;
use crate::administration::administer;
use crate::callers::Writer;
use crate::{Daemon, Shared};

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
    let turn = daemon.reading_turn().await?;
    let views = daemon
        .owner
        .call(move |core, _| core.nodes(|state| names.is_empty() || states.contains(&state)))
        .await?;
    let answer = turn.run(move || {
        format.listed("nodes", &Listing::new("node", &views, |view| describe(view, daemon.types())))
    });
    Ok(answer.await?)
}

async fn find(daemon: &Daemon, name: &str) -> Result<NodeView, WebError> {
    let id: NodeId = name.parse().map_err(WebError::illegal_argument)?;
    let view = daemon.owner.call(move |core, _| core.node(&id)).await?;
    view.ok_or_else(|| WebError::not_found(format!("there is no node {name}")))
}

/// A resource that the body leaves out stays as it is.
pub(super) async fn resize(
    State(daemon): Shared,
    format: Format,
    Writer(caller): Writer,
    Path(name): Path<String>,
    body: Body,
) -> WebResult {
    let root = body.root("resourceOption").allow_only(&["resource", "overCommitTimeout"])?;
    let grace = root.get("overCommitTimeout").optional::<i64>()?;
    let size = Resize {
        amounts: read_amounts(root.get("resource"), daemon.types())?,
        grace: grace.and_then(|millis| u64::try_from(millis).ok()).map(Duration::from_millis),
    };
    if size.amounts.is_empty() {
        return Err(WebError::bad_request("resource is missing"));
    }
    let sizes = [(find(&daemon, &name).await?.info.id.clone(), size)].into();
    administer(Arc::clone(&daemon), caller.user, "resize a node", |turn| turn.resize_nodes(sizes))
        .await?;
    let capacity = find(&daemon, &name).await?.capacity;
    Ok(format.bare("resourceInfo", &json!(ResourceInfo::new(&capacity, daemon.types()))))
}

pub(super) async fn one(
    State(daemon): Shared,
    format: Format,
    Path(name): Path<String>,
) -> WebResult {
    Ok(format.wrapped("node", &describe(&find(&daemon, &name).await?, daemon.types())))
}
