//! Planning preemption for a gang of 512 GPUs, on 1,000 full nodes.

use std::time::{Duration, Instant};

use creel_model::Resources;
use creel_scheduler::{PreemptionPolicy, TreePolicy};

use crate::figures::median;
use crate::say;
use crate::scheduler::Cluster;

const NODES: u32 = 1000;
const GPUS_PER_NODE: u32 = 8;
const GANG_GPUS: u32 = 512;
/// The gang has a queue to itself. The others hold everything.
const QUEUES: usize = 4;
const APPLICATIONS: u32 = 500;
const TRIALS: usize = 11;

fn size(gpus: u32) -> Resources {
    Resources::from_iter([32 * 1024, 4, 1]).times(gpus.into())
}

/// Each node has eight containers with a GPU, and 32 without.
fn full_cluster() -> Cluster {
    let policy = TreePolicy { preemption: Some(PreemptionPolicy::default()), ..Default::default() };
    let node = Resources::from_iter([512 * 1024, 64, GPUS_PER_NODE.into()]);
    let mut cluster = Cluster::new(NODES as usize, &node, QUEUES, policy);
    for (shape, per_node) in [(size(1), GPUS_PER_NODE), (Resources::from_iter([8192, 1]), 32)] {
        let count = per_node * NODES / APPLICATIONS;
        for index in 0..APPLICATIONS as usize {
            cluster.submit(1 + index % (QUEUES - 1), shape.clone(), count, false);
            cluster.now = cluster.now + Duration::from_secs(1);
            assert_eq!(cluster.fill().1, count as usize);
        }
    }
    cluster
}

/// From the gang's ask to its plan.
fn measure(gpus_per_member: u32) -> Duration {
    let (mut cluster, members) = (full_cluster(), GANG_GPUS / gpus_per_member);
    cluster.submit(0, size(gpus_per_member), members, true);
    let trial = |_| {
        let (mut scheduler, mut grants) = (cluster.scheduler.clone(), Vec::new());
        let began = Instant::now();
        scheduler.schedule(cluster.now, usize::MAX, &mut grants);
        scheduler.preempt(cluster.now);
        let time = began.elapsed();
        let (id, plan) = scheduler.plans().next().unwrap();
        assert!(grants.is_empty() && plan.members() == members);
        for victim in plan.victims.clone() {
            scheduler.release(cluster.now, victim.container).unwrap();
        }
        scheduler.fulfil(cluster.now, id, &mut grants);
        assert_eq!(grants.len(), members as usize, "the plan did not make room");
        scheduler.audit().unwrap();
        time
    };
    median((0..TRIALS).map(trial).collect())
}

pub(crate) fn run() {
    for gpus in [GPUS_PER_NODE, 1] {
        say(&format!("{} members: {:.1?}", GANG_GPUS / gpus, measure(gpus)));
    }
}
