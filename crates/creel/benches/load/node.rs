//! A node that runs nothing. Like Hadoop's, it lists all its containers in every heartbeat.

use std::rc::Rc;

use creel_ipc::{Client, Identity};
use creel_model::ContainerId;
use creel_proto::{self as proto, ContainerState, NodeAction};
use creel_token::{Algorithm, Key};
use tokio::time::{Instant, sleep_until};

use crate::Fleet;
use crate::plan::{HEARTBEAT, NODE_MB, NODE_VCORES};
use crate::site::Site;

/// 127.1.0.0. Hadoop looks a node's host up, and an address needs no name server.
const FIRST_ADDRESS: u32 = 0x7f01_0000;

pub(crate) struct Node {
    id: proto::NodeId,
    response_id: i32,
    free_mb: i64,
    free_vcores: i32,
    statuses: Vec<proto::ContainerStatus>,
    /// For each status, how many more times it is reported as running.
    heartbeats_left: Vec<u32>,
}

pub(crate) fn index_of(id: &proto::NodeId) -> usize {
    (id.host().parse::<std::net::Ipv4Addr>().unwrap().to_bits() - FIRST_ADDRESS) as usize
}

impl Node {
    pub(crate) fn new(index: usize) -> Self {
        let host = std::net::Ipv4Addr::from_bits(FIRST_ADDRESS + u32::try_from(index).unwrap());
        Self {
            id: proto::NodeId { host: Some(host.to_string()), port: Some(1) },
            response_id: 0,
            free_mb: NODE_MB,
            free_vcores: NODE_VCORES,
            statuses: Vec::new(),
            heartbeats_left: Vec::new(),
        }
    }

    pub(crate) fn start(&mut self, id: proto::ContainerId, size: proto::Resource, heartbeats: u32) {
        self.free_mb -= size.memory();
        self.free_vcores -= size.virtual_cores();
        assert!(self.free_mb >= 0 && self.free_vcores >= 0, "{:?} is over its capacity", self.id);
        self.heartbeats_left.push(heartbeats);
        self.statuses.push(proto::ContainerStatus {
            container_id: Some(id),
            state: Some(ContainerState::Running.into()),
            capability: Some(size),
            ..Default::default()
        });
    }

    fn status(&self, containers_statuses: Vec<proto::ContainerStatus>) -> proto::NodeStatus {
        proto::NodeStatus {
            node_id: Some(self.id.clone()),
            response_id: Some(self.response_id),
            containers_statuses,
            node_health_status: Some(proto::NodeHealthStatus {
                is_node_healthy: Some(true),
                health_report: Some(String::new()),
                last_health_report_time: Some(1),
            }),
            ..Default::default()
        }
    }

    /// Ends the containers whose time is up. Each is reported so once.
    fn next_status(&mut self, fleet: &Fleet) -> proto::NodeStatus {
        let mut ended = Vec::new();
        for index in (0..self.statuses.len()).rev() {
            if let Some(left) = self.heartbeats_left[index].checked_sub(1) {
                self.heartbeats_left[index] = left;
                continue;
            }
            self.heartbeats_left.swap_remove(index);
            let mut status = self.statuses.swap_remove(index);
            let size = status.capability.as_ref().unwrap();
            self.free_mb += size.memory();
            self.free_vcores += size.virtual_cores();
            let id = ContainerId::try_from(status.container_id.unwrap()).unwrap();
            fleet.tally.borrow_mut().ended.insert(id);
            status.set_state(ContainerState::Complete);
            ended.push(proto::ContainerStatus { exit_status: Some(0), ..status });
        }
        ended.extend_from_slice(&self.statuses);
        self.status(ended)
    }
}

pub(crate) struct Connection {
    client: Client,
    /// With the keys that the nodes have.
    blank: proto::NodeHeartbeatRequest,
}

pub(crate) async fn register(site: &Site, fleet: &Fleet, group: &[usize]) -> Connection {
    let mut client = Client::new(&site.tracker, Identity::User("yarn".to_owned()));
    let mut blank = proto::NodeHeartbeatRequest::default();
    for index in group {
        let status = fleet.nodes[*index].borrow().status(Vec::new());
        let request = proto::RegisterNodeManagerRequest {
            node_id: status.node_id.clone(),
            http_port: Some(2),
            resource: Some(proto::Resource {
                memory: Some(NODE_MB),
                virtual_cores: Some(NODE_VCORES),
                resource_value_map: Vec::new(),
            }),
            nm_version: Some(proto::HADOOP_VERSION.to_owned()),
            node_status: Some(status),
            ..Default::default()
        };
        let reply = client.call(proto::RegisterNodeManager, &request).await.unwrap();
        assert_eq!(reply.node_action(), NodeAction::Normal, "{reply:?}");
        blank.last_known_container_token_master_key = reply.container_token_master_key;
        blank.last_known_nm_token_master_key = reply.nm_token_master_key;
    }
    let key = blank.last_known_container_token_master_key.as_ref().unwrap();
    fleet.keys.borrow_mut().add(Key::from_message(Algorithm::default(), key));
    Connection { client, blank }
}

/// The group's heartbeats are spread over the interval. Those that fall behind do not catch up.
pub(crate) async fn beat(mut connection: Connection, fleet: Rc<Fleet>, group: Vec<usize>) {
    let gap = HEARTBEAT / u32::try_from(group.len()).unwrap();
    let mut due = Instant::now() + gap.mul_f64(fastrand::Rng::with_seed(group[0] as u64).f64());
    for index in group.iter().cycle() {
        sleep_until(due).await;
        due = (due + gap).max(Instant::now() - HEARTBEAT / 10);
        let node = &fleet.nodes[*index];
        connection.blank.node_status = Some(node.borrow_mut().next_status(&fleet));
        let reply = connection.client.call(proto::NodeHeartbeat, &connection.blank).await.unwrap();
        assert_eq!(reply.node_action(), NodeAction::Normal, "{reply:?}");
        node.borrow_mut().response_id = reply.response_id();
        fleet.tally.borrow_mut().heartbeats += 1;
    }
}
