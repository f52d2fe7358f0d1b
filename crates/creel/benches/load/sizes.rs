//! The scheduler's cost, as one thing at a time grows tenfold.

use std::fs;
use std::path::Path;
use std::time::Duration;

use crate::chart::{self, Line};
use crate::say;
use crate::scheduler::{Size, measure};

const CHURN: Size = Size { nodes: 2000, queues: 100, busy: 100, waiting: 100 };
const BASE: Size = Size { nodes: 2000, queues: 1000, busy: 1000, waiting: 1000 };
const FACTORS: [usize; 4] = [1, 2, 5, 10];

/// Returns the cost of a grant.
fn report(size: Size) -> Duration {
    let cost = measure(size);
    say(&format!("{size:?}: grant {:.2?}; release {:.2?}", cost.grant, cost.release));
    cost.grant
}

fn line(name: &'static str, grown: impl Fn(usize) -> Size) -> Line {
    let point = |factor| (factor, report(grown(factor)));
    Line { name, points: FACTORS.map(point).into() }
}

pub(crate) fn run(chart: Option<&Path>) {
    report(CHURN);
    let lines = [
        line("2,000 nodes", |factor| Size { nodes: factor * BASE.nodes, ..BASE }),
        line("1,000 queues", |factor| Size { queues: factor * BASE.queues, ..BASE }),
        line("1,000 queues, all busy", |factor| Size {
            queues: factor * BASE.queues,
            busy: factor * BASE.busy,
            ..BASE
        }),
        line("1,000 waiting applications", |factor| Size {
            waiting: factor * BASE.waiting,
            ..BASE
        }),
    ];
    if let Some(file) = chart {
        fs::write(file, chart::draw(&lines)).unwrap();
    }
}
