//! `CREEL_SIM_SEEDS=FROM..TO` runs other seeds, or one that has failed.
#![cfg(test)]

use std::collections::BTreeMap;
use std::ops::Range;

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("CREEL_SIM_SEEDS") else { return 0..150 };
    let (from, to) = range.split_once("..").expect("CREEL_SIM_SEEDS is FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn no_seed_breaks_an_invariant() {
    let violations: Vec<String> = seeds()
        .filter_map(|seed| creel_sim::run(seed).err())
        .take(5)
        .map(|violation| violation.to_string())
        .collect();
    assert!(violations.is_empty(), "{}", violations.join("\n"));
}

#[test]
fn a_seed_reproduces_its_run() {
    assert_eq!(creel_sim::run(7), creel_sim::run(7));
    assert_ne!(creel_sim::run(7), creel_sim::run(8));
}

#[test]
fn every_kind_of_fault_happens() {
    let counts: BTreeMap<_, _> =
        (0..20).flat_map(|seed| creel_sim::run(seed).unwrap().counts).collect();
    let kinds = [
        "calls to an old leader",
        "crashed masters",
        "crashed nodes",
        "crashes at a write",
        "crashes of nodes at a write",
        "decommissioned nodes",
        "drains",
        "failed fetches",
        "failed tasks",
        "failed writes",
        "failovers",
        "fenced writes",
        "inheritances",
        "kills",
        "late and repeated messages",
        "lost heartbeat replies",
        "lost heartbeats",
        "lost replies to masters",
        "masters that outlived their ResourceManager",
        "moves",
        "new priorities",
        "nodes cut off",
        "nodes shut down",
        "preemptions",
        "refreshes",
        "relabelled nodes",
        "restarts of nodes",
        "restarts of the ResourceManager",
        "unhealthy nodes",
        "unstarted containers",
    ];
    assert_eq!(counts.into_keys().collect::<Vec<_>>(), kinds);
}
