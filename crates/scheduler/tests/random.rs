//! Random trees, partitions and operations. After each, the totals must equal a recount, and no ask
//! that a naive scan can place may be left waiting.
#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use creel_model::{
    ApplicationId, ContainerId, GPU, Partition, Ratio, ResourceIndex, ResourceTypes, Resources,
    Timestamp, Unit,
};
use creel_scheduler::{
    ApplicationSpec, Ask, AttemptSpec, Calculator, Capacity, Claim, Entitlement, Grant, NodeKey,
    NodeSpec, Ordering, Place, PreemptionPolicy, QueueId, QueueSpec, QueueTree, Rules, Scheduler,
    ShareSpec, Shares, Sharing, TreePolicy, TreeSpec, WithinQueues,
};
use fastrand::Rng;
use slotmap::SlotMap;

const LABELS: [&str; 3] = ["", "own", "shared"];

fn rules() -> Rules {
    let mut types = ResourceTypes::default();
    types.declare(GPU, Unit::NONE).unwrap();
    let (minimum, maximum) = ([1024, 1].into_iter().collect(), [8192, 8, 4].into_iter().collect());
    Rules {
        types: Arc::new(types),
        calculator: Calculator::Dominant,
        minimum,
        maximum,
        heartbeat_interval: Duration::from_secs(1),
    }
}

fn claim(rng: &mut Rng) -> Claim {
    match rng.u8(..3) {
        0 => Claim::Fraction(Ratio::percent(rng.u64(..=100))),
        1 => Claim::Weight(Ratio::whole(rng.u64(..5))),
        _ => Claim::Amount(rng.u64(..40) * 1024),
    }
}

/// The same names each time, so that a refresh removes no queue.
fn queue(rng: &mut Rng, name: &str, labels: [&str; 3], levels_below: u32) -> QueueSpec {
    let share = |label| {
        let capacity = Capacity::PerResource(
            [(ResourceIndex::MEMORY, claim(rng)), (ResourceIndex::VCORES, claim(rng))].into(),
        );
        let maximum = rng
            .bool()
            .then(|| Capacity::Uniform(Claim::Fraction(Ratio::percent(rng.u64(20..=100)))));
        (
            Partition::named(label),
            ShareSpec { capacity: Some(capacity), maximum, master_share: None },
        )
    };
    let mut spec =
        QueueSpec { name: name.to_owned(), shares: labels.map(share).into(), ..Default::default() };
    spec.children = (0..levels_below)
        .map(|index| queue(rng, &format!("{name}{index}"), labels, index))
        .collect();
    let orderings = if levels_below == 0 {
        [Ordering::Fifo, Ordering::Fair]
    } else {
        [Ordering::Utilization, Ordering::PriorityUtilization]
    };
    spec.ordering = rng.choice(orderings);
    spec.user_weights.insert("user0".into(), Ratio::new(rng.u64(1..6), 2));
    spec.policy.priority = rng.i32(0..2);
    spec.policy.user_factor = rng.bool().then(|| Ratio::whole(rng.u64(1..4)));
    spec.policy.minimum_user_share = Ratio::percent(rng.u64(10..=100));
    spec.policy.master_share = Ratio::percent(rng.u64(30..100));
    spec
}

fn tree(rng: &mut Rng, labels: [&str; 3]) -> Arc<QueueTree> {
    let preemption = rng.bool().then(|| PreemptionPolicy {
        interval: Duration::from_millis(500),
        grace: Duration::from_secs(1),
        balances: rng.bool(),
        follows_queue_priority: rng.bool(),
        within_queues: Some(WithinQueues { follows_priority: rng.bool(), ..Default::default() }),
        ..Default::default()
    });
    let spec = TreeSpec {
        root: queue(rng, "q", labels, 3),
        policy: TreePolicy { is_strict: false, preemption, ..Default::default() },
    };
    Arc::new(QueueTree::build(spec, &rules()).unwrap())
}

fn node(rng: &mut Rng, host: usize) -> NodeSpec {
    let capacity = [rng.u64(4..16) * 1024, rng.u64(4..16), rng.u64(..8).saturating_sub(3)]
        .into_iter()
        .collect();
    let partition = Partition::named(LABELS[rng.usize(..5).saturating_sub(2)]);
    NodeSpec {
        host: format!("h{host}").into(),
        rack: format!("/r{}", host % 2).into(),
        partition,
        capacity,
        is_draining: false,
    }
}

struct Trial {
    rng: Rng,
    now: Timestamp,
    scheduler: Scheduler,
    nodes: SlotMap<NodeKey, usize>,
    applications: Vec<ApplicationId>,
    containers: BTreeMap<ContainerId, NodeKey>,
    grants: usize,
    victims: usize,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut scheduler = Scheduler::new(tree(&mut rng, LABELS), 0);
        scheduler.set_labels(
            &[
                (Partition::named("own"), Sharing::Exclusive),
                (Partition::named("shared"), Sharing::Shared),
            ]
            .into(),
        );
        Self {
            rng,
            now: Timestamp(0),
            scheduler,
            nodes: SlotMap::with_key(),
            applications: Vec::new(),
            containers: BTreeMap::new(),
            grants: 0,
            victims: 0,
        }
    }

    fn leaf(&mut self) -> QueueId {
        self.rng
            .choice(self.scheduler.tree().iter().filter(|queue| queue.is_leaf).collect::<Vec<_>>())
            .unwrap()
            .id
    }

    fn release_where(&mut self, is_doomed: impl Fn(ContainerId, NodeKey) -> bool) {
        while let Some((&id, _)) = self.containers.iter().find(|(id, node)| is_doomed(**id, **node))
        {
            let released = self.scheduler.release(self.now, id).unwrap();
            for container in released.companions.iter().chain([&released.container]) {
                self.containers.remove(&container.id);
            }
        }
    }

    fn change_cluster(&mut self) {
        let (some_node, host) =
            (self.rng.choice(self.nodes.keys().collect::<Vec<_>>()), self.rng.usize(..8));
        match (self.rng.u8(..8), some_node) {
            (0, Some(key)) => {
                self.release_where(|_, node| node == key);
                self.scheduler.remove_node(key);
                self.nodes.remove(key);
            }
            (1, Some(key)) => {
                let held =
                    self.containers.iter().filter(|(_, node)| **node == key).map(|(id, _)| *id);
                self.scheduler.change_node(key, node(&mut self.rng, self.nodes[key]), held);
            }
            (2, Some(key)) => self.scheduler.set_takes_grants(key, self.rng.bool()),
            (3, _) => self.scheduler.set_tree(tree(&mut self.rng, LABELS)),
            _ => {
                let key = self.nodes.insert(host);
                self.scheduler.add_node(key, node(&mut self.rng, host));
                self.scheduler.set_takes_grants(key, true);
            }
        }
    }

    fn add_application(&mut self, number: i32) {
        let (id, leaf) = (ApplicationId { cluster: 0, number }, self.leaf());
        let user = format!("user{}", self.rng.u8(..3)).into();
        let (priority, is_gang) = (self.rng.i32(0..2), self.rng.u8(..4) == 0);
        self.scheduler
            .add_application(self.now, ApplicationSpec { id, user, leaf, priority, is_gang });
        self.scheduler.start_attempt(
            self.now,
            AttemptSpec { id: id.attempt(1), master: Vec::new(), avoid: BTreeSet::new() },
        );
        self.applications.push(id);
    }

    fn ask(&mut self, id: ApplicationId) {
        let rng = &mut self.rng;
        let size = [1024 << rng.u8(..4), rng.u64(1..3), rng.u64(..6).saturating_sub(3)]
            .into_iter()
            .collect();
        let partition = Some(Partition::named(LABELS[rng.usize(..6).saturating_sub(3)]));
        let whole = Ask {
            partition,
            is_relaxed: rng.u8(..5) > 0,
            ..Ask::anywhere(rng.i32(0..2), size, rng.u32(..8))
        };
        let places = [
            Place::Host(format!("h{}", rng.u8(..8)).into()),
            Place::Rack(format!("/r{}", rng.u8(..2)).into()),
        ];
        let wishes = places.into_iter().filter(|_| rng.u8(..3) == 0).map(|place| Ask {
            place,
            is_relaxed: true,
            ..whole.clone()
        });
        let lines: Vec<_> = wishes.chain([whole.clone()]).collect();
        self.scheduler.ask(self.now, id, &lines, false).unwrap();
    }

    fn step(&mut self, number: i32) {
        self.now = self.now + Duration::from_millis(self.rng.u64(..400));
        match (self.rng.u8(..20), self.rng.choice(self.applications.clone())) {
            (0..=2, _) => self.change_cluster(),
            (3, _) | (_, None) => self.add_application(number),
            (4, Some(id)) if self.rng.bool() => {
                self.release_where(|container, _| container.application() == id);
                self.scheduler.remove_application(id);
                self.applications.retain(|other| *other != id);
            }
            (4, Some(id)) => {
                let leaf = self.leaf();
                self.scheduler.reassign(id, leaf, self.rng.i32(0..3));
            }
            (5, Some(id)) => self.scheduler.update_blacklist(
                id,
                &[format!("h{}", self.rng.u8(..8)).into()],
                &["h0".into()],
            ),
            (6, _) => self.scheduler.review(self.now),
            (7..=8, Some(id)) => drop(self.scheduler.deliver(id)),
            (9..=13, Some(id)) => self.ask(id),
            _ => {
                let victim = self.rng.choice(self.containers.keys().copied());
                self.release_where(|id, _| Some(id) == victim);
            }
        }
        let mut grants = Vec::new();
        while !self.scheduler.schedule(self.now, 5, &mut grants) {}
        self.note(&grants);
        if self.scheduler.next_preemption().is_some_and(|due| due <= self.now) {
            self.preempt();
        }
    }

    fn note(&mut self, grants: &[Grant]) {
        self.grants += grants.len();
        self.containers.extend(grants.iter().map(|grant| (grant.container, grant.node)));
    }

    /// Nothing may die for an ask that then does not run.
    fn preempt(&mut self) {
        for id in self.scheduler.preempt(self.now).due {
            let Some(plan) = self.scheduler.ripe_hold(id).cloned() else { continue };
            self.release_where(|id, _| plan.victims.iter().any(|victim| victim.container == id));
            let mut grants = Vec::new();
            self.scheduler.fulfil(self.now, id, &mut grants);
            assert!(
                plan.victims.is_empty() || grants.len() == plan.members() as usize,
                "in vain: {plan:?}"
            );
            self.victims += plan.victims.len();
            self.note(&grants);
        }
        let mut grants = Vec::new();
        while !self.scheduler.schedule(self.now, 5, &mut grants) {}
        self.note(&grants);
    }
}

#[test]
fn parking_and_totals_agree_with_a_naive_scan() {
    let (mut grants, mut victims) = (0, 0);
    for seed in 0..300 {
        let mut trial = Trial::new(seed);
        for number in 0..400 {
            trial.step(number);
            let verdict = trial
                .scheduler
                .audit()
                .and_then(|()| trial.scheduler.audit_nothing_fits(trial.now));
            assert_eq!(verdict, Ok(()), "seed {seed}, step {number}");
        }
        grants += trial.grants;
        victims += trial.victims;
    }
    assert!(victims > 300, "only {victims} containers were preempted");
    assert!(grants > 10_000, "only {grants} grants were made");
}

fn entitlements(tree: &QueueTree, label: &str, total: &Resources) -> Vec<Entitlement> {
    let shares = Shares::of_all(tree, &Partition::named(label), total, &rules());
    shares.iter().map(|shares| Entitlement::new(shares, total, &rules())).collect()
}

#[test]
fn children_never_exceed_their_parent_and_a_labels_name_changes_nothing() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let total: Resources =
            [rng.u64(..200_000), rng.u64(..300), rng.u64(..9)].into_iter().collect();
        let (named, renamed) = (tree(&mut rng.clone(), LABELS), tree(&mut rng, ["z", "", "a"]));
        assert_eq!(entitlements(&named, "", &total), entitlements(&renamed, "z", &total));
        assert_eq!(entitlements(&named, "own", &total), entitlements(&renamed, "", &total));

        let shares = Shares::of_all(&named, &Partition::DEFAULT, &total, &rules());
        for (parent, resource) in
            named.iter().flat_map(|parent| (0..3).map(move |resource| (parent, resource)))
        {
            let of = |queue: &QueueId| &shares[queue.index()];
            let amount = |share: Ratio| share.of_rounded_down(1 << 40);
            let children: u64 =
                parent.children.iter().map(|child| amount(of(child).guaranteed[resource])).sum();
            assert!(children <= amount(of(&parent.id).guaranteed[resource]) + 1, "seed {seed}");
            assert!(
                parent
                    .children
                    .iter()
                    .all(|child| of(child).maximum[resource] <= of(&parent.id).maximum[resource])
            );
        }
    }
}

#[test]
fn the_order_in_which_nodes_arrive_changes_no_figure() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut nodes: Vec<_> = (0..8).map(|host| node(&mut rng, host)).collect();
        let mut figures_after_shuffle = || {
            let mut trial = Trial::new(seed);
            rng.shuffle(&mut nodes);
            for spec in &nodes {
                trial.scheduler.add_node(trial.nodes.insert(0), spec.clone());
                trial.scheduler.settle();
            }
            let figures = trial.scheduler.figures();
            let of_label = |label| {
                let queues = figures
                    .tree
                    .iter()
                    .map(|queue| figures.queue(queue.id, &Partition::named(label)));
                queues
                    .map(|own| (own.entitlement, own.absolute_capacity, own.master_limit))
                    .collect::<Vec<_>>()
            };
            LABELS.map(of_label)
        };
        assert_eq!(figures_after_shuffle(), figures_after_shuffle(), "seed {seed}");
    }
}
