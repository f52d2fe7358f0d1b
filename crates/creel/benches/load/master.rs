//! An unmanaged master that keeps a number of containers, and asks for another when one ends.

use std::rc::Rc;

use creel_model::{ContainerId, NodeId};
use creel_proto::{self as proto, ContainerTokenIdentifier};
use fastrand::Rng;
use tokio::time::{Instant, sleep_until};

use crate::fleet::Fleet;
use crate::node;
use crate::plan::Plan;
use crate::site::{Master, Site, size};

pub(crate) async fn register(site: &Site, plan: &Plan, index: usize) -> Master {
    let queue = Some(plan.queue_of(index));
    site.master_of(proto::ApplicationSubmissionContext { queue, ..Default::default() }, "").await
}

struct Checker {
    fleet: Rc<Fleet>,
    size: proto::Resource,
    /// The highest container number of the replies so far.
    last_number: i64,
    random: Rng,
}

impl Checker {
    /// Each must be new, of the size that was asked for, within its node, and signed for just that.
    fn start(&mut self, master: &Master, mut granted: Vec<proto::Container>) {
        granted.sort_by_key(|container| container.id.map(|id| id.id));
        for container in granted {
            let id = ContainerId::try_from(container.id.unwrap()).unwrap();
            assert!(id.application() == master.id && id.number > self.last_number, "{id} again");
            self.last_number = id.number;
            let token = container.container_token.as_ref().unwrap();
            let signed: ContainerTokenIdentifier = self.fleet.keys.borrow().verify(token).unwrap();
            let node = container.node_id.unwrap();
            let index = node::index_of(&node);
            assert_eq!(signed.container_id, container.id);
            assert_eq!(signed.nm_host_addr(), NodeId::try_from(node).unwrap().to_string());
            for size in [container.resource.unwrap(), signed.resource.unwrap()] {
                assert_eq!(
                    (size.memory, size.virtual_cores),
                    (self.size.memory, self.size.virtual_cores)
                );
            }
            let heartbeats = self.fleet.plan.draw_heartbeats(&mut self.random);
            self.fleet.nodes[index].borrow_mut().start(id.into(), &self.size, heartbeats);
        }
    }

    fn end(&self, completed: &[proto::ContainerStatus]) {
        for status in completed {
            let id = ContainerId::try_from(status.container_id.unwrap()).unwrap();
            let was_reported = self.fleet.tally.borrow_mut().ended.remove(&id).is_some();
            assert!(was_reported && status.exit_status() == 0, "no node reported {status:?}");
        }
    }
}

pub(crate) async fn poll(mut master: Master, fleet: Rc<Fleet>, index: usize) {
    let (plan, mut random) = (&fleet.plan, Rng::with_seed(index as u64));
    let mut due = Instant::now() + plan.poll_interval.mul_f64(random.f64());
    let size = size([1024, 2048, 3072][index % 3], &[]);
    let mut checker = Checker { fleet: Rc::clone(&fleet), size, last_number: 0, random };
    let (mut held, mut outstanding) = (0, 0);
    loop {
        sleep_until(due).await;
        let wanted = (plan.containers - held).max(0);
        let ask = proto::ResourceRequest {
            priority: Some(1.into()),
            resource_name: Some("*".to_owned()),
            capability: Some(checker.size.clone()),
            num_containers: Some(wanted),
            ..Default::default()
        };
        let ask = (wanted != outstanding).then_some(ask).into_iter().collect();
        let sent = Instant::now();
        let reply =
            master.allocate(proto::AllocateRequest { ask, ..Default::default() }).await.unwrap();
        let (granted, completed) =
            (reply.allocated_containers.len(), reply.completed_container_statuses.len());
        fleet.tally.borrow_mut().note_allocate(sent.elapsed(), granted, completed);
        checker.end(&reply.completed_container_statuses);
        checker.start(&master, reply.allocated_containers);
        outstanding = (wanted - proto::to_i32(granted)).max(0);
        held += proto::to_i32(granted) - proto::to_i32(completed);
        due = (due + plan.poll_interval).max(Instant::now());
    }
}
