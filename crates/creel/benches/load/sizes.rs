//! The scheduler's cost, as one thing at a time grows tenfold.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::chart::{self, Line};
use crate::say;
use crate::scheduler::{Cost, Size, measure};

const CHURN: Size = Size { nodes: 2000, queues: 100, busy: 100, waiting: 100 };
const BASE: Size = Size { nodes: 2000, queues: 1000, busy: 1000, waiting: 1000 };
const FACTORS: [usize; 4] = [1, 2, 5, 10];
const TRIALS: usize = 7;

type Growth = fn(usize) -> Size;

const GROWTHS: [(&str, Growth); 4] = [
    ("2,000 nodes", |factor| Size { nodes: factor * BASE.nodes, ..BASE }),
    ("1,000 queues", |factor| Size { queues: factor * BASE.queues, ..BASE }),
    ("1,000 queues, all busy", |factor| Size {
        queues: factor * BASE.queues,
        busy: factor * BASE.busy,
        ..BASE
    }),
    ("1,000 waiting applications", |factor| Size { waiting: factor * BASE.waiting, ..BASE }),
];

/// Other tenants of a machine can double a cost for many seconds. So the sizes take turns, and each
/// counts with its best trial.
fn best_costs(sizes: &BTreeSet<Size>) -> BTreeMap<Size, Cost> {
    let mut best: BTreeMap<Size, Cost> = BTreeMap::new();
    for size in sizes.iter().cycle().take(TRIALS * sizes.len()) {
        let cost = measure(*size);
        if best.get(size).is_none_or(|earlier| cost.grant < earlier.grant) {
            best.insert(*size, cost);
        }
    }
    best
}

pub(crate) fn run(chart: Option<&Path>) {
    let sizes = GROWTHS.iter().flat_map(|(_, grown)| FACTORS.map(grown));
    let costs = best_costs(&sizes.chain([CHURN]).collect());
    for (size, cost) in &costs {
        say(&format!("{size:?}: grant {:.2?}; release {:.2?}", cost.grant, cost.release));
    }
    if let Some(file) = chart {
        let line = |(name, grown): (_, Growth)| {
            let points = FACTORS.map(|factor| (factor, costs[&grown(factor)].grant));
            Line { name, points: points.into() }
        };
        fs::write(file, chart::draw(&GROWTHS.map(line))).unwrap();
    }
}
