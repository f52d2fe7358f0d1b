//! A seed's cluster, queues and jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use creel_model::{
    ApplicationId, GPU, Name, Partition, Ratio, ResourceTypes, Resources, Timestamp, Unit,
};
use creel_rm_core::{Settings, Submission};
use creel_scheduler::{
    Ask, Calculator, Capacity, Claim, Ordering, QueueSpec, QueueTree, Rules, ShareSpec, TreeSpec,
};
use fastrand::Rng;

use crate::jobs::Job;
use crate::manager::Manager;
use crate::nodes::SimNode;
use crate::{Event, Summary, World};

fn size(gib: u64, vcores: u64, gpus: u64) -> Resources {
    [gib * 1024, vcores, gpus].into_iter().collect()
}

/// Every job fits its queue and some node, even beside the masters, so all of them can finish.
pub(crate) fn world(seed: u64) -> World {
    let mut rng = Rng::with_seed(seed);
    let settings = settings(&mut rng);
    let has_gpus = settings.rules.calculator == Calculator::Dominant;
    let spec = TreeSpec { root: queue(&mut rng, "root", Ratio::ONE, 2), ..Default::default() };
    let tree =
        Arc::new(QueueTree::build(&spec, &settings.rules).expect("the plan's shares add up"));
    let leaves: Vec<Name> =
        tree.iter().filter(|queue| queue.is_leaf).map(|queue| queue.path.clone()).collect();
    let node_count = rng.usize(4..8);
    let nodes = (0..node_count)
        .map(|index| SimNode::new(index, size(16, 16, if has_gpus && index < 2 { 4 } else { 0 })));
    let mut world = World {
        now: Timestamp(0),
        agenda: BTreeMap::new(),
        scheduled: 0,
        manager: Manager::new(settings, tree),
        nodes: nodes.collect(),
        jobs: (0..rng.i32(5..20)).map(|number| job(&mut rng, number, &leaves, has_gpus)).collect(),
        masters: BTreeMap::new(),
        ever_launched: BTreeSet::new(),
        summary: Summary::default(),
        rng,
    };
    world.after(0..1, Event::Tick);
    world.after(1000..5000, Event::Fault);
    for node in 0..node_count {
        world.after(0..2000, Event::Heartbeat(node));
    }
    for job in 0..world.jobs.len() {
        world.after(0..90_000, Event::Client(job));
    }
    world
}

fn settings(rng: &mut Rng) -> Settings {
    let mut types = ResourceTypes::default();
    let calculator = if rng.u8(..4) == 0 { Calculator::Memory } else { Calculator::Dominant };
    if calculator == Calculator::Dominant {
        types.declare(GPU, Unit::NONE).expect("it is a valid name");
    }
    let rules = Rules {
        types: Arc::new(types),
        calculator,
        minimum: size(1, 1, 0),
        maximum: size(8, 8, 4),
        heartbeat_interval: Duration::from_secs(1),
    };
    Settings {
        node_expiry: Duration::from_secs(8),
        master_expiry: Duration::from_secs(10),
        grant_expiry: Duration::from_secs(6),
        // A job that is refused because the only large node is down would prove nothing.
        nodes_join_within: Duration::MAX,
        global_max_attempts: 5,
        ..Settings::new(rules)
    }
}

fn queue(rng: &mut Rng, name: &str, share: Ratio, levels_below: u32) -> QueueSpec {
    let fraction = |fraction| Some(Capacity::Uniform(Claim::Fraction(fraction)));
    let own = ShareSpec {
        capacity: fraction(share),
        maximum: fraction(Ratio::percent(rng.u64(60..=100))),
        master_share: None,
    };
    let mut spec = QueueSpec {
        name: name.to_owned(),
        shares: [(Partition::DEFAULT, own)].into(),
        ..Default::default()
    };
    if levels_below == 2 || (levels_below == 1 && rng.bool()) {
        let weights: Vec<u64> = (0..rng.u8(1..4)).map(|_| rng.u64(1..5)).collect();
        let share = |weight| Ratio::new(weight, weights.iter().sum());
        let children = weights.iter().enumerate().map(|(index, weight)| {
            queue(rng, &format!("{name}{index}"), share(*weight), levels_below - 1)
        });
        spec.children = children.collect();
    } else {
        spec.ordering = Some(if rng.bool() { Ordering::Fifo } else { Ordering::Fair });
        spec.policy.user_factor = rng.bool().then(|| Ratio::whole(rng.u64(1..4)));
        spec.policy.master_share = Ratio::percent(rng.u64(5..15));
        spec.policy.max_parallel = rng.bool().then(|| rng.u32(1..4));
    }
    spec
}

fn job(rng: &mut Rng, number: i32, leaves: &[Name], has_gpus: bool) -> Job {
    let submission = Submission {
        queue: leaves[rng.usize(..leaves.len())].to_string(),
        master: (rng.u8(..5) > 0).then(|| vec![Ask::anywhere(0, size(1, 1, 0), 1)]),
        max_attempts: Some(rng.u32(1..6)),
        keeps_containers: rng.bool(),
        failure_window: rng.bool().then(|| Duration::from_secs(rng.u64(1..20))),
        ..Submission::new(
            ApplicationId { cluster: 1, number },
            format!("user{}", rng.u8(..3)).into(),
        )
    };
    let task = size(
        rng.u64(1..7),
        rng.u64(1..3),
        if has_gpus { rng.u64(..6).saturating_sub(3) } else { 0 },
    );
    let preferred_host = (rng.u8(..3) == 0).then(|| SimNode::host(rng.usize(..4)));
    Job::new(submission, task, rng.u32(1..25), preferred_host)
}
