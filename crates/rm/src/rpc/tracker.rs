//! `ResourceTracker`: nodes, ours and Hadoop's.

use std::sync::Arc;

use creel_ipc::{Access, Service};
use creel_model::{ContainerExit, ExitStatus, NodeId, Timestamp, keep_tail};
use creel_proto::{self as proto, ContainerState, Malformed, NodeAction, required, to_i64};
use creel_rm_core::{
    ContainerReport, Health, Heartbeat, NodeInfo, NodeRegistration, Usage, Utilization,
};

use super::Reply;
use crate::Daemon;

const DEFAULT_RACK: &str = "/default-rack";
const MAX_HEALTH_REPORT_BYTES: usize = 8 * 1024;
const MAX_VERSION_BYTES: usize = 256;

pub(crate) fn service(daemon: &Arc<Daemon>) -> Service<Daemon, ()> {
    Service::new(Arc::clone(daemon), Access::Named(drop))
        .on(proto::RegisterNodeManager, register)
        .on(proto::NodeHeartbeat, heartbeat)
        .on(proto::UnRegisterNodeManager, unregister)
}

fn read_health(status: Option<proto::NodeHealthStatus>) -> Health {
    status.map_or_else(Health::default, |status| Health {
        is_healthy: status.is_node_healthy(),
        checked_at: Timestamp(status.last_health_report_time()),
        report: keep_tail(status.health_report.unwrap_or_default(), MAX_HEALTH_REPORT_BYTES),
    })
}

fn read_usage(usage: Option<proto::ResourceUtilization>) -> Usage {
    let usage = usage.unwrap_or_default();
    let cores = Some(usage.cpu()).filter(|cores| cores.is_finite()).unwrap_or(0.0);
    Usage { physical_mb: usage.pmem(), virtual_mb: usage.vmem(), cores }
}

fn read_survivor(status: &proto::NmContainerStatus) -> Result<ContainerReport, Malformed> {
    let has_ended = status.container_state() == ContainerState::Complete;
    let exit = has_ended.then(|| {
        ContainerExit::new(ExitStatus(status.container_exit_status()), status.diagnostics())
    });
    Ok(ContainerReport { id: required(status.container_id, "container_id")?, exit })
}

fn read_status(status: &proto::ContainerStatus) -> Result<ContainerReport, Malformed> {
    Ok(ContainerReport { id: required(status.container_id, "container_id")?, exit: status.exit() })
}

async fn register(
    daemon: Arc<Daemon>,
    (): (),
    mut request: proto::RegisterNodeManagerRequest,
) -> Reply<proto::RegisterNodeManagerResponse> {
    let id: NodeId = required(request.node_id.take(), "node_id")?;
    let mut offered = request.resource.take().ok_or(Malformed::Missing("resource"))?;
    for name in offered.remove_undeclared(daemon.types()) {
        tracing::warn!(
            "node {id} offers {name:?}, which cannot be used until it is added to yarn.resource-types in resource-types.xml"
        );
    }
    let info = NodeInfo {
        id,
        http_port: u16::try_from(request.http_port())
            .map_err(|_| Malformed::Port(request.http_port()))?,
        rack: DEFAULT_RACK.into(),
        version: keep_tail(request.nm_version().to_owned(), MAX_VERSION_BYTES).into(),
    };
    let containers =
        request.container_statuses.iter().map(read_survivor).collect::<Result<_, _>>()?;
    let applications = request
        .running_applications
        .into_iter()
        .map(TryInto::try_into)
        .collect::<Result<_, _>>()?;
    let health = read_health(request.node_status.and_then(|status| status.node_health_status));
    let verdict = match offered.to_model(daemon.types()) {
        Ok(capacity) => {
            let registration =
                NodeRegistration { info, capacity, health, containers, applications };
            daemon.owner.call(|core, now| core.register_node(now, registration)).await?
        }
        Err(why) => Err(format!("node {}: {why}", info.id)),
    };
    Ok(match verdict {
        Ok(()) => proto::RegisterNodeManagerResponse {
            container_token_master_key: Some(daemon.tokens.container_key.to_message()),
            nm_token_master_key: Some(daemon.tokens.node_key.to_message()),
            node_action: Some(NodeAction::Normal.into()),
            rm_identifier: Some(daemon.tokens.rm_identifier),
            rm_version: Some(proto::HADOOP_VERSION.to_owned()),
            ..Default::default()
        },
        Err(why) => {
            tracing::warn!("refusing a node: {why}");
            let node_action = Some(NodeAction::Shutdown.into());
            proto::RegisterNodeManagerResponse {
                node_action,
                diagnostics_message: Some(why),
                ..Default::default()
            }
        }
    })
}

async fn heartbeat(
    daemon: Arc<Daemon>,
    (): (),
    request: proto::NodeHeartbeatRequest,
) -> Reply<proto::NodeHeartbeatResponse> {
    let status = request.node_status.ok_or(Malformed::Missing("node_status"))?;
    let beat = Heartbeat {
        response_id: status.response_id(),
        containers: status.containers_statuses.iter().map(read_status).collect::<Result<_, _>>()?,
        node: required(status.node_id, "node_id")?,
        health: read_health(status.node_health_status),
        utilization: Utilization {
            node: read_usage(status.node_utilization),
            containers: read_usage(status.containers_utilization),
        },
    };
    Ok(match daemon.owner.call(|core, now| core.heartbeat(now, beat)).await? {
        Ok(reply) => proto::NodeHeartbeatResponse {
            response_id: Some(reply.response_id),
            node_action: Some(NodeAction::Normal.into()),
            containers_to_cleanup: reply.stop.into_iter().map(Into::into).collect(),
            applications_to_cleanup: reply.ended_applications.into_iter().map(Into::into).collect(),
            containers_to_be_removed_from_nm: reply.forget.into_iter().map(Into::into).collect(),
            next_heart_beat_interval: Some(to_i64(
                daemon.settings.core.rules.heartbeat_interval.as_millis(),
            )),
            ..Default::default()
        },
        Err(why) => {
            let node_action = Some(NodeAction::Resync.into());
            proto::NodeHeartbeatResponse {
                node_action,
                diagnostics_message: Some(why),
                ..Default::default()
            }
        }
    })
}

async fn unregister(
    daemon: Arc<Daemon>,
    (): (),
    request: proto::UnRegisterNodeManagerRequest,
) -> Reply<proto::UnRegisterNodeManagerResponse> {
    let id: NodeId = required(request.node_id, "node_id")?;
    daemon.owner.call(move |core, now| core.unregister_node(now, &id)).await?;
    Ok(proto::UnRegisterNodeManagerResponse {})
}
