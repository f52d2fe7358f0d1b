//! The scheduler alone, on a full cluster whose queues all want more.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use creel_model::{
    ApplicationId, ContainerId, GPU, Partition, Ratio, ResourceTypes, Resources, Timestamp, Unit,
};
use creel_scheduler::{
    ApplicationSpec, Ask, AttemptSpec, Calculator, Capacity, Claim, NodeKey, NodeSpec, Policy,
    QueueSpec, QueueTree, Rules, Scheduler, ShareSpec, TreePolicy, TreeSpec,
};
use slotmap::SlotMap;

use crate::figures::median;
use crate::plan::LEAVES_PER_PARENT;

const NODES_PER_RACK: usize = 40;
/// In each round the oldest end, and their room is granted again.
const CONTAINERS_PER_ROUND: usize = 20_000;
const ROUNDS: usize = 21;

/// A scheduler, and what is free on its nodes by a count of our own.
pub(crate) struct Cluster {
    pub(crate) scheduler: Scheduler,
    pub(crate) now: Timestamp,
    free: SlotMap<NodeKey, Resources>,
    applications: Vec<ApplicationId>,
    /// Oldest first.
    running: VecDeque<(ContainerId, NodeKey, Resources)>,
}

fn queue(name: String, children: Vec<QueueSpec>) -> QueueSpec {
    let capacity = Some(Capacity::Uniform(Claim::Weight(Ratio::ONE)));
    QueueSpec {
        name,
        children,
        shares: [(Partition::DEFAULT, ShareSpec { capacity, ..Default::default() })].into(),
        policy: Policy {
            user_factor: Some(Ratio::whole(10_000)),
            master_share: Ratio::whole(100),
            ..Default::default()
        },
        ..Default::default()
    }
}

/// Equal leaves `q0`, `q1` and so on, any of which may grow to the whole cluster.
fn tree(leaves: usize, policy: TreePolicy) -> QueueTree {
    let mut types = ResourceTypes::default();
    types.declare(GPU, Unit::NONE).unwrap();
    let rules = Rules {
        types: Arc::new(types),
        calculator: Calculator::Dominant,
        minimum: Resources::from_iter([1024, 1]),
        maximum: Resources::from_iter([1 << 20, 256, 8]),
        heartbeat_interval: Duration::from_secs(1),
    };
    let leaves: Vec<_> = (0..leaves).map(|leaf| queue(format!("q{leaf}"), Vec::new())).collect();
    let parents = leaves.chunks(LEAVES_PER_PARENT).enumerate();
    let parents = parents.map(|(index, children)| queue(format!("p{index}"), children.to_vec()));
    let root = queue("root".to_owned(), parents.collect());
    QueueTree::build(TreeSpec { root, policy }, &rules).unwrap()
}

impl Cluster {
    pub(crate) fn new(nodes: usize, size: &Resources, leaves: usize, policy: TreePolicy) -> Self {
        let mut scheduler = Scheduler::new(Arc::new(tree(leaves, policy)), 0);
        let mut free = SlotMap::with_key();
        for index in 0..nodes {
            let key = free.insert(size.clone());
            let spec = NodeSpec {
                host: format!("host{index}").into(),
                rack: format!("/rack{}", index / NODES_PER_RACK).into(),
                partition: Partition::DEFAULT,
                capacity: size.clone(),
                is_draining: false,
            };
            scheduler.add_node(key, spec);
            scheduler.set_takes_grants(key, true);
        }
        let (applications, running) = Default::default();
        Self { scheduler, now: Timestamp(0), free, applications, running }
    }

    pub(crate) fn submit(&mut self, leaf: usize, size: Resources, count: u32, is_gang: bool) {
        let number = i32::try_from(self.applications.len()).unwrap();
        let id = ApplicationId { cluster: 1, number };
        let leaf = self.scheduler.tree().find(&format!("q{leaf}")).unwrap().id;
        let user = format!("user{}", number % 47).into();
        self.scheduler
            .add_application(self.now, ApplicationSpec { id, user, leaf, priority: 0, is_gang });
        let attempt = AttemptSpec { id: id.attempt(1), master: Vec::new(), avoid: [].into() };
        self.scheduler.start_attempt(self.now, attempt);
        self.scheduler.ask(self.now, id, &[Ask::anywhere(1, size, count)], false).unwrap();
        self.applications.push(id);
    }

    /// Grants all that fits, and hands it to the masters. Checking it is not timed.
    pub(crate) fn fill(&mut self) -> (Duration, usize) {
        let (began, mut grants, mut delivered) = (Instant::now(), Vec::new(), 0);
        while !self.scheduler.schedule(self.now, 2048, &mut grants) {}
        for id in &self.applications {
            delivered += self.scheduler.deliver(*id).len();
        }
        let time = began.elapsed();
        assert_eq!(delivered, grants.len());
        for grant in grants {
            let size = self.scheduler.container(grant.container).unwrap().size.clone();
            let free = &mut self.free[grant.node];
            assert!(size.fits_in(free), "{} is beyond its node", grant.container);
            *free = free.minus(&size);
            self.running.push_back((grant.container, grant.node, size));
        }
        (time, delivered)
    }

    fn end_oldest(&mut self, count: usize) -> Duration {
        let began = Instant::now();
        for (id, ..) in self.running.iter().take(count) {
            self.scheduler.release(self.now, *id).unwrap();
        }
        let time = began.elapsed();
        for (_, node, size) in self.running.drain(..count) {
            self.free[node] = self.free[node].plus(&size);
        }
        time
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Size {
    pub(crate) nodes: usize,
    pub(crate) queues: usize,
    /// So many of the queues, evenly spread, have an application that is served.
    pub(crate) busy: usize,
    /// Further applications. Half are behind those, and half want more than any node has.
    pub(crate) waiting: usize,
}

/// The medians of the rounds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    pub(crate) grant: Duration,
    pub(crate) release: Duration,
}

pub(crate) fn measure(Size { nodes, queues, busy, waiting }: Size) -> Cost {
    let size = |gibibytes: u64| Resources::from_iter([gibibytes * 1024, 1]);
    let node = Resources::from_iter([128 * 1024, 50]);
    let mut cluster = Cluster::new(nodes, &node, queues, TreePolicy::default());
    for index in 0..busy + waiting {
        let is_too_large = index >= busy && index % 2 == 1;
        let gibibytes = if is_too_large { 256 } else { 1 + index as u64 % 3 };
        cluster.submit(index % busy * (queues / busy), size(gibibytes), u32::MAX, false);
    }
    cluster.fill();
    let (mut grants, mut releases) = (Vec::new(), Vec::new());
    let each = |time: Duration, count: usize| time / u32::try_from(count).unwrap();
    for _ in 0..ROUNDS {
        cluster.now = cluster.now + Duration::from_millis(20);
        releases.push(each(cluster.end_oldest(CONTAINERS_PER_ROUND), CONTAINERS_PER_ROUND));
        let (time, count) = cluster.fill();
        grants.push(each(time, count));
    }
    cluster.scheduler.audit().unwrap();
    cluster.scheduler.audit_nothing_fits(cluster.now).unwrap();
    Cost { grant: median(grants), release: median(releases) }
}
