//! Random queue trees. Two that are drawn with one shape have the same queues, so either can
//! replace the other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use creel_model::{Partition, Ratio, ResourceIndex};
use creel_scheduler::{
    Capacity, Claim, Creation, Ordering, Origin, PreemptionPolicy, QueueSpec, QueueTree, Rules,
    ShareSpec, Template, TreePolicy, TreeSpec, WithinQueues,
};
use fastrand::Rng;

pub(crate) const LABELS: [&str; 3] = ["", "own", "shared"];
/// The parents that make their leaves on demand, one in each way.
pub(crate) const MAKERS: [&str; 2] = ["legacy", "flexible"];

/// Every leaf can reach a third of each partition, so any job can finish in any of them.
pub(crate) fn tree(shape: u64, rng: &mut Rng, rules: &Rules) -> QueueTree {
    let mut root = queue(&mut Rng::with_seed(shape), rng, "q", 2);
    for (name, origin) in
        MAKERS.into_iter().zip([Origin::Legacy, Origin::Flexible { expires: true }])
    {
        let usual = Template { leaf: QueueSpec { origin, ..leaf(rng, "") }, parent: None };
        let creation =
            Creation { max_queues: 10, refuses_when_full: false, usual, by_name: BTreeMap::new() };
        root.children.push(QueueSpec { creation: Some(Arc::new(creation)), ..shared(rng, name) });
    }
    let policy = TreePolicy {
        is_strict: false,
        max_applications_per_queue: Some(100),
        idle_queue_expiry: Duration::from_secs(3),
        preemption: rng.bool().then(|| PreemptionPolicy {
            interval: Duration::from_secs(1),
            grace: Duration::from_secs(1),
            balances: rng.bool(),
            within_queues: rng.bool().then(WithinQueues::default),
            ..Default::default()
        }),
        ..Default::default()
    };
    QueueTree::build(TreeSpec { root, policy }, rules).expect("any shares go in the mixed mode")
}

fn queue(shape: &mut Rng, rng: &mut Rng, name: &str, levels_below: u32) -> QueueSpec {
    if levels_below == 0 || (levels_below == 1 && shape.bool()) {
        return leaf(rng, name);
    }
    let mut spec = shared(rng, name);
    spec.ordering = rng.choice([Ordering::Utilization, Ordering::PriorityUtilization]);
    for index in 0..shape.u8(1..4) {
        spec.children.push(queue(shape, rng, &format!("{name}{index}"), levels_below - 1));
    }
    spec
}

fn leaf(rng: &mut Rng, name: &str) -> QueueSpec {
    let mut spec = shared(rng, name);
    spec.ordering = rng.choice([Ordering::Fifo, Ordering::Fair]);
    spec.policy.user_factor = rng.bool().then(|| Ratio::whole(rng.u64(2..5)));
    spec.policy.minimum_user_share = Ratio::percent(rng.u64(25..=100));
    spec.policy.master_share = Ratio::percent(rng.u64(5..15));
    spec.policy.max_parallel = rng.bool().then(|| rng.u32(1..4));
    spec.policy.max_applications = Some(100);
    spec
}

/// A queue with a share of every partition.
fn shared(rng: &mut Rng, name: &str) -> QueueSpec {
    let share = |label| {
        let capacity = match rng.u8(..3) {
            0 => Capacity::Uniform(Claim::Fraction(Ratio::percent(rng.u64(..=60)))),
            1 => Capacity::Uniform(Claim::Weight(Ratio::whole(rng.u64(1..5)))),
            _ => Capacity::PerResource(BTreeMap::from([
                (ResourceIndex::MEMORY, Claim::Amount(rng.u64(1..24) * 1024)),
                (ResourceIndex::VCORES, Claim::Amount(rng.u64(1..24))),
            ])),
        };
        let maximum = Capacity::Uniform(Claim::Fraction(Ratio::percent(rng.u64(60..=100))));
        let share =
            ShareSpec { capacity: Some(capacity), maximum: Some(maximum), master_share: None };
        (Partition::named(label), share)
    };
    let mut spec =
        QueueSpec { name: name.to_owned(), shares: LABELS.map(share).into(), ..Default::default() };
    spec.policy.priority = rng.i32(0..2);
    spec
}
