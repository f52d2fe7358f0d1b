//! The core's short cuts with nodes must not change what comes of them.

use std::time::Duration;

use creel_model::Resources;
use creel_rm_core::{AllocateRequest, NodeState};
use creel_scheduler::Ask;

use crate::stage::{Stage, node_id};

#[test]
fn a_container_that_drops_out_of_a_steady_list_is_missed() {
    for kept in [2, 0] {
        let mut stage = Stage::default();
        for line in ["node a1 size=4096,4", "submit A count=3", "wait 5s"] {
            stage.perform(line);
        }
        let listed = &mut stage.nodes.get_mut("a1").unwrap().containers;
        *listed = listed.clone().into_iter().take(kept).collect();
        stage.settle();
        let master = &stage.masters[&stage.ids["A"]];
        assert_eq!((master.held.len(), master.exits.len()), (kept, 3 - kept));
    }
}

#[test]
fn a_crowd_of_silent_nodes_is_lost_in_steps_without_a_pause() {
    let mut stage = Stage::default();
    stage.perform("node a1 size=4096,4");
    let mut registration = stage.nodes.remove("a1").unwrap().registration.unwrap();
    let (now, core) = (stage.now, stage.core());
    for number in 1..200 {
        registration.info.id = node_id(&format!("b{number}"));
        core.register_node(now, registration.clone()).unwrap();
    }
    let (later, mut counts) = (now + Duration::from_hours(1), Vec::new());
    while core.next_deadline(later) <= later {
        core.advance(later);
        counts.push(core.nodes(|state| state == NodeState::Lost).len());
    }
    assert_eq!(counts, [64, 128, 192, 200]);
}

#[test]
fn a_node_that_takes_a_forgotten_ones_place_is_new_to_every_master() {
    let mut stage = Stage::default();
    for line in ["node a1 size=4096,4", "submit A count=1", "node b1 size=1024,1", "remove a1"] {
        stage.perform(line);
    }
    let mut passing = stage.nodes.remove("a1").unwrap().registration.unwrap();
    passing.survivors.clear();
    let later = stage.now + Duration::from_millis(1);
    for number in 0..20_000 {
        passing.info.id = node_id(&format!("passing{number}"));
        stage.core().register_node(later, passing.clone()).unwrap();
        stage.core().unregister_node(later, &passing.info.id);
    }
    stage.wait(Duration::from_secs(2));
    assert!(stage.core().node(&node_id("a1")).is_none());

    stage.perform("node c1 size=4096,4");
    let (now, master) = (stage.now, &stage.masters[&stage.ids["A"]]);
    let (attempt, response_id) = (master.attempt.unwrap(), master.response_id);
    let asks = vec![Ask::anywhere(9, Resources::from_iter([2048, 1]), 1)];
    let request = AllocateRequest { response_id, asks, ..Default::default() };
    assert_eq!(stage.core().allocate(now, attempt, request).unwrap().new_nodes, [node_id("c1")]);
}
