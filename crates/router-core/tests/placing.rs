//! What a member makes of a submission, and the order in which a policy tries the members.
#![cfg(test)]

use std::collections::BTreeMap;

use creel_model::Name;
use creel_proto as proto;
use creel_router_core::{Demand, Outlook, Parameters, Policy, Prospect, Survey, policy_name_for};
use fastrand::Rng;
use serde_json::{Value, json};

fn size(memory: i64, gpus: i64) -> proto::Resource {
    let gpus = proto::ResourceInformation { key: "gpu".to_owned(), value: Some(gpus), units: None };
    proto::Resource { memory: Some(memory), virtual_cores: Some(1), resource_value_map: vec![gpus] }
}

fn leaf(name: &str, settings: Value) -> Value {
    let mut queue = settings;
    (queue["queueName"], queue["type"]) = (name.into(), "capacitySchedulerLeafQueueInfo".into());
    queue
}

/// A large node, a small one whose only GPU is taken, and one with the label ssd.
fn survey() -> Survey {
    let with_room = |maximum: i64, usage: Value| {
        let shares =
            json!({"partitionName": "", "effectiveMaxResource": {"memory": maximum, "vCores": 9}});
        json!({"capacities": {"queueCapacitiesByPartition": shares}, "resources": {"resourceUsagesByPartition": usage}})
    };
    let masters =
        json!({"partitionName": "", "amUsed": {"memory": 1024}, "amLimit": {"memory": 1536}});
    let queues = json!([
        leaf("open", json!({"nodeLabels": ["*"]})),
        leaf("plain", json!({"maximumAllocation": {"memory": 2048, "vCores": 4}})),
        leaf("fast", json!({"nodeLabels": ["ssd"], "defaultNodeLabelExpression": "ssd"})),
        leaf("off", json!({"state": "STOPPED"})),
        leaf("full", json!({"numApplications": 2, "maxApplications": 2})),
        leaf("hogged", json!({"maxApplicationsPerUser": 1, "users": {"user": {"username": "ann", "numActiveApplications": 1}}})),
        leaf("busy", json!({"pendingContainers": 3})),
        leaf("capped", with_room(2048, json!({"partitionName": "", "used": {"memory": 1536}}))),
        leaf("mastered", with_room(8192, masters)),
        {"queueName": "users", "autoCreationEligibility": "flexible", "queues": {"queue": leaf("twin", json!({}))}},
        {"queueName": "fixed", "autoCreationEligibility": "off", "queues": {"queue": leaf("twin", json!({}))}},
    ]);
    let node = |capability, used, label: Option<&str>| proto::NodeReport {
        capability: Some(capability),
        used,
        node_labels: label.map(str::to_owned).into_iter().collect(),
        ..Default::default()
    };
    let nodes = [
        node(size(8192, 0), None, None),
        node(size(2048, 1), Some(proto::Resource { virtual_cores: None, ..size(0, 1) }), None),
        node(size(1024, 0), None, Some("ssd")),
    ];
    let root = json!({"type": "capacityScheduler", "queues": {"queue": queues}});
    let labels = ["ssd", "empty"].map(str::to_owned).into();
    Survey::new(&json!({"scheduler": {"schedulerInfo": root}}), labels, &nodes)
}

fn verdict(context: &proto::ApplicationSubmissionContext) -> String {
    match survey().prospect(&Demand::of(context).unwrap(), "ann") {
        Ok(prospect) => format!("{:?}", prospect.outlook),
        Err(misfit) => misfit.to_string(),
    }
}

#[test]
fn a_member_can_run_only_what_its_queues_labels_and_nodes_allow() {
    let cases = [
        ("open", None, (1024, 0), "StartsNow"),
        ("root.open", Some("ssd"), (1024, 0), "StartsNow"),
        ("root.users.ann", None, (1024, 0), "StartsNow"),
        ("users.ann", None, (1024, 0), "StartsNow"),
        ("fast", Some(""), (4096, 0), "StartsNow"),
        ("mastered", None, (512, 0), "StartsNow"),
        ("open", None, (1024, 1), "Waits"),
        ("busy", None, (1024, 0), "Waits"),
        ("capped", None, (1024, 0), "Waits"),
        ("mastered", None, (1024, 0), "Waits"),
        ("open", Some("empty"), (1024, 0), "Doubtful"),
        ("default", None, (1024, 0), "Doubtful"),
        ("open", None, (4096, 1), "none of its nodes is that large"),
        ("fast", None, (4096, 0), "none of its nodes is that large"),
        ("plain", None, (4096, 0), "the largest container in its queue root.plain is <memory:2048"),
        ("plain", Some("ssd"), (1024, 0), "its queue root.plain may not use the label"),
        ("open", Some("tape"), (1024, 0), "it has no label"),
        ("off", None, (1024, 0), "its queue root.off is stopped"),
        ("full", None, (1024, 0), "its queue root.full has as many applications"),
        ("hogged", None, (1024, 0), "its queue root.hogged has as many applications"),
        ("root.users.a.b.c", None, (1024, 0), "Doubtful"),
        ("users", None, (1024, 0), "its queue root.users is a parent"),
        ("twin", None, (1024, 0), "several of its queues have that name"),
        ("root.fixed.ann", None, (1024, 0), "it has no such queue"),
        ("root.open.ann", None, (1024, 0), "it has no such queue"),
        ("nowhere", None, (1024, 0), "it has no such queue"),
    ];
    for (queue, label, (memory, gpus), expected) in cases {
        let got = verdict(&proto::ApplicationSubmissionContext {
            queue: Some(queue.to_owned()),
            node_label_expression: label.map(str::to_owned),
            resource: Some(size(memory, gpus)),
            ..Default::default()
        });
        assert!(got.starts_with(expected), "{queue} {label:?} {memory} {gpus}: {got}");
    }
}

#[test]
fn a_tag_speaks_for_the_other_containers() {
    let tagged = |tag: &str| proto::ApplicationSubmissionContext {
        queue: Some("open".to_owned()),
        resource: Some(size(4096, 0)),
        application_tags: vec![tag.to_owned()],
        ..Default::default()
    };
    assert_eq!(verdict(&tagged("creel.needs:gpu=1")), "Waits");
    assert!(verdict(&tagged("creel.needs:gpu=2")).starts_with("none of its nodes"));
    assert_eq!(verdict(&tagged("creel.needs:memory=2048")), "StartsNow");
    for slip in ["creel.needs:gpu", "creel.needs:=1", "creel.needs:memory-mb=4gi"] {
        assert!(Demand::of(&tagged(slip)).is_err(), "{slip}");
    }
}

/// How often each member comes first, of 1,000 times. The member `d` cannot run the submission.
fn firsts(kind: &str, weights: &str, queue: &str, outlooks: [Outlook; 3]) -> Vec<(String, u32)> {
    let stored = Parameters::written(weights, "", "").unwrap().encode();
    let policy = Policy::read(kind, &stored).unwrap();
    let all = ["a", "b", "c", "d"].map(Name::from);
    let prospects = all.iter().zip(outlooks).zip([(100, 9), (300, 5), (600, 7)]).map(
        |((id, outlook), (free_mb, waiting))| {
            let backlog = if outlook == Outlook::Waits { waiting } else { 0 };
            (id.clone(), Prospect { outlook, free_mb, backlog, has_preferred_host: &**id == "a" })
        },
    );
    let (prospects, mut random, mut counts) =
        (prospects.collect(), Rng::with_seed(1), BTreeMap::new());
    for _ in 0..1000 {
        if let Some(first) =
            policy.order(queue, &all.clone().into(), &prospects, &mut random).first()
        {
            *counts.entry(first.to_string()).or_default() += 1;
        }
    }
    counts.into_iter().collect()
}

#[test]
fn each_policy_chooses_as_it_says() {
    use Outlook::{Doubtful, StartsNow, Waits};
    let free = [StartsNow; 3];
    let cases: [(_, _, _, _, &[(&str, u32)]); 14] = [
        ("ready", "", "q", free, &[("a", 100), ("b", 300), ("c", 600)]),
        ("ready", "", "q", [StartsNow, Waits, Waits], &[("a", 1000)]),
        ("ready", "", "q", [Waits; 3], &[("b", 1000)]),
        ("uniform", "", "q", free, &[("a", 333), ("b", 333), ("c", 333)]),
        ("uniform", "", "q", [Doubtful, Waits, Doubtful], &[("b", 1000)]),
        ("weighted", "a:0.1,b:0.4,c:0,d:0.5", "q", free, &[("a", 200), ("b", 800)]),
        ("locality", "a:0.1,b:0.9", "q", free, &[("a", 1000)]),
        ("priority", "a:0.1,b:0.3,d:0.6", "q", free, &[("b", 1000)]),
        ("load", "", "q", free, &[("c", 1000)]),
        ("load", "a:1,b:1,c:0", "q", free, &[("b", 1000)]),
        // Java's hashes are 1544803905, -2147483648 and 99, which comes to `d` and then to `a`.
        ("hash", "", "default", free, &[("b", 1000)]),
        ("hash", "", "polygenelubricants", free, &[("a", 1000)]),
        ("hash", "", "c", free, &[("a", 1000)]),
        ("reject", "", "q", free, &[]),
    ];
    for (kind, weights, queue, outlooks, expected) in cases {
        let got = firsts(kind, weights, queue, outlooks);
        let is_near = |((id, count), (wanted, about)): (&(String, u32), &(&str, u32))| {
            id == wanted && count.abs_diff(*about) < 50
        };
        assert!(
            got.len() == expected.len() && got.iter().zip(expected).all(is_near),
            "{kind} {weights}: {got:?}"
        );
    }
}

#[test]
fn a_queue_has_its_policy_under_either_of_its_names() {
    let names = ["*", "adhoc", "root.a.etl", "root.ml"].map(str::to_owned);
    let cases =
        [("ml", "root.ml"), ("etl", "root.a.etl"), ("root.adhoc", "adhoc"), ("root.b.etl", "*")];
    for (queue, expected) in cases {
        assert_eq!(policy_name_for(queue, &names).unwrap(), expected);
    }
}
