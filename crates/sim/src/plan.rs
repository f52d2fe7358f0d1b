//! A seed's cluster, queues and jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use creel_model::{
    ApplicationId, GANG_TAG, GPU, Name, Partition, ResourceTypes, Resources, Timestamp, Unit,
};
use creel_rm_core::{LabelSource, Labels, Settings, Submission};
use creel_scheduler::{Ask, Calculator, Rules, Sharing};
use fastrand::Rng;

use crate::jobs::Job;
use crate::manager::Manager;
use crate::nodes::SimNode;
use crate::queues::{self, LABELS, MAKERS};
use crate::{Event, Summary, World};

/// What the operator's changes keep to, and what is put back when they end.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) shape: u64,
    pub(crate) leaves: Vec<Name>,
    pub(crate) labels: Labels,
}

fn size(gib: u64, vcores: u64, gpus: u64) -> Resources {
    [gib * 1024, vcores, gpus].into_iter().collect()
}

/// Every job fits its queue and some node, even beside the masters, so all of them can finish.
pub(crate) fn world(seed: u64) -> World {
    let mut rng = Rng::with_seed(seed);
    let settings = settings(&mut rng);
    let has_gpus = settings.rules.calculator == Calculator::Dominant;
    let shape = rng.u64(..);
    let tree = queues::tree(shape, &mut rng, &settings.rules);
    let listed = tree.iter().filter(|queue| queue.is_leaf).map(|queue| queue.path.clone());
    let made = MAKERS
        .iter()
        .flat_map(|parent| ["x", "y"].map(|name| format!("root.{parent}.{name}").into()));
    let leaves: Vec<Name> = listed.chain(made).collect();
    let (nodes, labels) = cluster(&mut rng, has_gpus);
    let node_count = nodes.len();
    let mut world = World {
        now: Timestamp(0),
        agenda: BTreeMap::new(),
        scheduled: 0,
        manager: Manager::new(settings, Arc::new(tree), labels.clone()),
        nodes,
        jobs: (0..rng.i32(5..20)).map(|number| job(&mut rng, number, &leaves, has_gpus)).collect(),
        plan: Plan { shape, leaves, labels },
        masters: BTreeMap::new(),
        deposed: None,
        ever_launched: BTreeSet::new(),
        summary: Summary::default(),
        rng,
    };
    world.after(0..1, Event::Tick);
    world.after(1000..5000, Event::Fault);
    world.after(1000..5000, Event::Operator);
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
        max_priority: 2,
        label_source: LabelSource::Administrators,
        ..Settings::new(rules)
    }
}

/// The last two nodes have the labels.
fn cluster(rng: &mut Rng, has_gpus: bool) -> (Vec<SimNode>, Labels) {
    let plain =
        |index| SimNode::new(index, size(16, 16, if has_gpus && index < 2 { 4 } else { 0 }));
    let mut nodes: Vec<_> = (0..rng.usize(4..7)).map(plain).collect();
    let mut labels = Labels::default();
    for (label, sharing) in [(LABELS[1], Sharing::Exclusive), (LABELS[2], Sharing::Shared)] {
        let node = SimNode::new(nodes.len(), size(48, 48, 0));
        labels.kinds.insert(Partition::named(label), sharing);
        labels.nodes.insert(node.id.clone(), Partition::named(label));
        nodes.push(node);
    }
    (nodes, labels)
}

fn job(rng: &mut Rng, number: i32, leaves: &[Name], has_gpus: bool) -> Job {
    let label = LABELS[rng.usize(..6).saturating_sub(3)];
    let has_gpus = has_gpus && label.is_empty();
    let is_gang = rng.u8(..6) == 0;
    let submission = Submission {
        tags: is_gang.then(|| GANG_TAG.to_owned()).into_iter().collect(),
        partition: (!label.is_empty()).then(|| Partition::named(label)),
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
    // The least guarantee lets a user have no larger a gang.
    let task = if is_gang { size(1, 1, 0) } else { task };
    let preferred_host = (rng.u8(..3) == 0).then(|| SimNode::host(rng.usize(..4)));
    Job::new(submission, task, rng.u32(1..25), preferred_host)
}
