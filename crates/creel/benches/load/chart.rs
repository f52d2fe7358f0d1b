//! The chart of `docs/performance.md`.

use std::time::Duration;

use maud::html;

const LEFT: u128 = 70;
const TOP: u128 = 40;
const WIDTH: u128 = 540;
const HEIGHT: u128 = 240;
const LARGEST_FACTOR: u128 = 10;
const GRID_NANOS: u128 = 500;
const COLOURS: [&str; 4] = ["#0072b2", "#d55e00", "#cc79a7", "#009e73"];

pub(crate) struct Line {
    /// What is multiplied.
    pub(crate) name: &'static str,
    /// Each factor, with the cost of a grant.
    pub(crate) points: Vec<(usize, Duration)>,
}

pub(crate) fn draw(lines: &[Line]) -> String {
    let costs = lines.iter().flat_map(|line| &line.points).map(|(_, cost)| cost.as_nanos());
    let steps = costs.max().unwrap() / GRID_NANOS + 1;
    let x = |factor: usize| LEFT + WIDTH * (factor as u128 - 1) / (LARGEST_FACTOR - 1);
    let y = |nanos: u128| TOP + HEIGHT - HEIGHT * nanos / (steps * GRID_NANOS);
    let path = |line: &Line| {
        let point =
            |(factor, cost): &(_, Duration)| format!("{},{}", x(*factor), y(cost.as_nanos()));
        line.points.iter().map(point).collect::<Vec<_>>().join(" ")
    };
    let picture = html! {
        svg xmlns="http://www.w3.org/2000/svg" width="640" height="340" font-family="sans-serif" font-size="13" {
            rect width="100%" height="100%" fill="white" {}
            text x=(LEFT) y="22" font-weight="bold" { "The scheduler's time for one grant" }
            @for nanos in (0..=steps).map(|step| step * GRID_NANOS) {
                line x1=(LEFT) x2=(LEFT + WIDTH) y1=(y(nanos)) y2=(y(nanos)) stroke="#ddd" {}
                text x=(LEFT - 8) y=(y(nanos) + 4) text-anchor="end" { (nanos) " ns" }
            }
            @for (factor, _) in &lines[0].points {
                text x=(x(*factor)) y=(TOP + HEIGHT + 18) text-anchor="middle" { "× " (factor) }
            }
            @for ((line, colour), place) in lines.iter().zip(COLOURS).zip([0, 110, 225, 395]) {
                polyline points=(path(line)) fill="none" stroke=(colour) stroke-width="2.5" {}
                text x=(LEFT / 2 + place) y=(TOP + HEIGHT + 45) fill=(colour) { "━ " (line.name) }
            }
        }
    };
    picture.into_string() + "\n"
}
