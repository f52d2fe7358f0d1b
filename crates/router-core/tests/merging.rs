//! Merged answers: what they come to, and that the order of the members never shows.
#![cfg(test)]

use creel_proto as proto;
use creel_router_core::{Amounts, merge};
use fastrand::Rng;
use proptest::prelude::*;
use prost::Message;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

const LABELS: [&str; 3] = ["", "gpu", "ssd"];
const QUEUES: [&str; 3] = ["a", "b", "c"];

/// Names come from short lists, so members overlap, and disagree where they do.
struct Maker(Rng);

impl Maker {
    fn pick(&mut self, names: &[&str]) -> String {
        names[self.0.usize(..names.len())].to_owned()
    }

    fn some<T>(&mut self, names: &[&str], make: impl Fn(&mut Self, &str) -> T) -> Vec<T> {
        let mut names = names.to_vec();
        self.0.shuffle(&mut names);
        names.truncate(self.0.usize(..=names.len()));
        names.into_iter().map(|name| make(self, name)).collect()
    }

    fn amount(&mut self) -> i64 {
        [0, -1, i64::MAX, self.0.i64(0..100), self.0.i64(0..1 << 40)][self.0.usize(..5)]
    }

    fn resource(&mut self) -> proto::Resource {
        proto::Resource {
            memory: Some(self.amount()),
            virtual_cores: Some(self.0.i32(0..=i32::MAX)),
            resource_value_map: self.some(&["yarn.io/gpu", "disk"], |own, name| {
                proto::ResourceInformation {
                    key: name.to_owned(),
                    value: Some(own.amount()),
                    units: Some(own.pick(&["", "k", "Mi", "G"])),
                }
            }),
        }
    }

    fn amounts(&mut self) -> Value {
        Amounts::from_message(&self.resource()).to_document()
    }

    fn node(&mut self) -> proto::NodeId {
        proto::NodeId { host: Some(self.pick(&["n1", "n2", "n3"])), port: Some(1) }
    }

    fn queue_info(&mut self, name: &str, depth: u32) -> proto::QueueInfo {
        let shares = |own: &mut Self, label: &str| proto::QueueConfigurationsMap {
            partition_name: label.to_owned(),
            queue_configurations: Some(proto::QueueConfigurations {
                capacity: Some(own.0.f32()),
                absolute_capacity: Some(own.0.f32()),
                max_am_percentage: Some(own.0.f32()),
                effective_min_capacity: Some(own.resource()),
                effective_max_capacity: Some(own.resource()),
                ..Default::default()
            }),
        };
        proto::QueueInfo {
            queue_name: Some(name.to_owned()),
            capacity: Some(self.0.f32()),
            maximum_capacity: Some(self.0.f32()),
            current_capacity: Some(self.0.f32()),
            state: Some(self.0.i32(1..=3)),
            accessible_node_labels: self.some(&LABELS, |_, label| label.to_owned()),
            default_node_label_expression: Some(self.pick(&LABELS)),
            preemption_disabled: Some(self.0.bool()),
            weight: Some(f32::from(self.0.u8(..2))),
            max_parallel_apps: Some(self.0.i32(0..=i32::MAX)),
            queue_statistics: Some(proto::QueueStatistics {
                available_memory_mb: Some(self.amount()),
                ..Default::default()
            }),
            queue_configurations_map: self.some(&LABELS, shares),
            child_queues: self
                .some(&QUEUES[..depth as usize], |own, name| own.queue_info(name, depth - 1)),
            ..Default::default()
        }
    }

    fn queue(&mut self, name: &str, depth: u32) -> Value {
        let shares = |own: &mut Self, label: &str| {
            json!({
                "partitionName": label,
                "capacity": own.0.f64() * 100.0,
                "absoluteUsedCapacity": own.0.f64() * 100.0,
                "effectiveMinResource": own.amounts(),
                "effectiveMaxResource": own.amounts(),
            })
        };
        let user = |own: &mut Self, name: &str| json!({"username": name, "resourcesUsed": own.amounts(), "isActive": own.0.bool()});
        let vector = if self.0.bool() { json!({"x": 1, "y": 2}) } else { json!({"y": 2, "x": 1}) };
        json!({
            "queueName": name,
            "state": self.pick(&["RUNNING", "STOPPED", "DRAINING"]),
            "capacity": self.0.f64() * 100.0,
            "usedCapacity": self.0.f64() * 400.0,
            "maxParallelApps": self.amount(),
            "maximumAllocation": self.amounts(),
            "orderingPolicyInfo": self.pick(&["fifo", "fair"]),
            "queueCapacityVectorInfo": vector,
            "nodeLabels": self.some(&LABELS, |_, label| label.to_owned()),
            "users": {"user": self.some(&["ann", "bob"], user)},
            "capacities": {"queueCapacitiesByPartition": self.some(&LABELS, shares)},
            "queues": {"queue": self.some(&QUEUES[..depth as usize], |own, name| own.queue(name, depth - 1))},
        })
    }

    fn document(&mut self) -> Value {
        let label = |own: &mut Self, name: &str| json!({"name": name, "exclusivity": own.0.bool()});
        let mapping = |own: &mut Self, name: &str| {
            let nodes = own.some(&["n1:1", "n2:1"], |_, node| node.to_owned());
            json!({"key": label(own, name), "value": {"nodes": nodes}})
        };
        let count = |own: &mut Self, state: &str| json!({"state": state, "count": own.amount()});
        json!({
            "totalMB": self.amount(),
            "availableMB": self.amount().to_string(),
            "utilizedMBPercent": self.0.u8(..=100),
            "rmSchedulerBusyPercent": self.0.i8(-1..=100),
            "totalUsedResourcesAcrossPartition": self.amounts(),
            "crossPartitionMetricsAvailable": self.0.bool(),
            "statItem": self.some(&["RUNNING", "FAILED"], count),
            "nodeLabelInfo": self.some(&LABELS, label),
            "labelsToNodes": {"entry": self.some(&LABELS, mapping)},
        })
    }

    fn applications(&mut self) -> Vec<Value> {
        let ids = [
            "application_9_0001",
            "application_10_0001",
            "application_10_10000",
            "application_10_0002",
        ];
        self.some(&ids, |own, id| json!({"id": id, "unmanagedApplication": own.0.bool(), "name": own.pick(&QUEUES)}))
    }

    fn nodes(&mut self) -> Vec<Value> {
        self.some(&["n1:1", "n2:1", "n3:1"], |own, id| {
            json!({"id": id, "lastHealthUpdate": own.0.u8(..3), "rack": own.pick(&QUEUES)})
        })
    }

    fn application_reports(&mut self) -> Vec<Vec<u8>> {
        self.some(&QUEUES, |own, name| {
            let report = proto::ApplicationReport {
                application_id: Some(proto::ApplicationId {
                    id: Some(own.0.i32(1..5)),
                    cluster_timestamp: Some(7),
                }),
                name: Some(name.to_owned()),
                unmanaged_application: Some(own.0.bool()),
                ..Default::default()
            };
            report.encode_to_vec()
        })
    }

    fn node_reports(&mut self) -> Vec<Vec<u8>> {
        self.some(&QUEUES, |own, rack| {
            let report = proto::NodeReport {
                node_id: Some(own.node()),
                rack_name: Some(rack.to_owned()),
                last_health_report_time: Some(own.0.i64(0..3)),
                ..Default::default()
            };
            report.encode_to_vec()
        })
    }
}

/// One answer of each member, in the members' order.
fn answers<T>(members: &[u64], make: impl Fn(&mut Maker) -> T) -> Vec<T> {
    members.iter().map(|seed| make(&mut Maker(Rng::with_seed(*seed)))).collect()
}

fn rest_answers(members: &[u64]) -> Vec<String> {
    let raw = |lists: Vec<Vec<Value>>| -> Vec<_> {
        lists.iter().flatten().map(|item| to_raw_value(item).unwrap()).collect()
    };
    let (applications, nodes) =
        (raw(answers(members, Maker::applications)), raw(answers(members, Maker::nodes)));
    let (documents, queues) =
        (answers(members, Maker::document), answers(members, |own| own.queue("root", 3)));
    vec![
        merge::documents(&documents.iter().collect::<Vec<_>>()).to_string(),
        merge::scheduler(&queues.iter().collect::<Vec<_>>()).to_string(),
        json!(merge::applications(applications.iter().map(AsRef::as_ref).collect(), 3).unwrap())
            .to_string(),
        json!(merge::nodes(nodes.iter().map(AsRef::as_ref).collect()).unwrap()).to_string(),
    ]
}

fn label_answers(members: &[u64]) -> Vec<Vec<u8>> {
    let labels = answers(members, |own| proto::GetClusterNodeLabelsResponse {
        node_labels: own.some(&LABELS, |own, name| proto::NodeLabel {
            name: Some(name.to_owned()),
            is_exclusive: Some(own.0.bool()),
        }),
        deprecated_node_labels: Vec::new(),
    });
    let by_node = answers(members, |own| proto::GetNodesToLabelsResponse {
        node_to_labels: own.some(&LABELS, |own, label| proto::NodeIdToLabels {
            node_id: Some(own.node()),
            node_labels: vec![label.to_owned()],
        }),
    });
    let by_label = answers(members, |own| proto::GetLabelsToNodesResponse {
        labels_to_nodes: own.some(&LABELS, |own, label| proto::LabelsToNodeIds {
            node_labels: Some(label.to_owned()),
            node_id: vec![own.node(), own.node()],
        }),
    });
    vec![
        merge::labels(&labels).encode_to_vec(),
        merge::labels_by_node(&by_node).encode_to_vec(),
        merge::nodes_by_label(&by_label).encode_to_vec(),
    ]
}

fn rpc_answers(members: &[u64]) -> Vec<Vec<u8>> {
    let limits = answers(members, |own| Amounts::from_message(&own.resource()));
    let metrics = answers(members, |own| proto::GetClusterMetricsResponse {
        cluster_metrics: Some(proto::YarnClusterMetrics {
            num_node_managers: Some(own.0.i32(0..=i32::MAX)),
            ..Default::default()
        }),
    });
    let rights = answers(members, |own| proto::GetQueueUserAclsInfoResponse {
        queue_user_acls: own.some(&QUEUES, |own, name| proto::QueueUserAclInfo {
            queue_name: Some(name.to_owned()),
            user_acls: vec![own.0.i32(1..=2)],
        }),
    });
    let types = answers(members, |own| proto::GetAllResourceTypeInfoResponse {
        resource_type_info: own.some(&["vcores", "disk"], |own, name| proto::ResourceTypeInfo {
            name: name.to_owned(),
            units: Some(own.pick(&["", "k", "Mi"])),
            r#type: None,
        }),
    });
    vec![
        Amounts::most(&limits).to_message().encode_to_vec(),
        merge::cluster_metrics(&metrics).encode_to_vec(),
        merge::queue_rights(&rights).encode_to_vec(),
        merge::resource_types(&types).encode_to_vec(),
        merge::queue_tree(&answers(members, |own| own.queue_info("root", 3))).encode_to_vec(),
        merge::application_reports(answers(members, Maker::application_reports).concat(), 3)
            .unwrap()
            .concat(),
        merge::node_reports(answers(members, Maker::node_reports).concat()).unwrap().concat(),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]
    #[test]
    fn shuffling_the_members_changes_no_byte_of_any_answer(
        (members, shuffled) in prop::collection::vec(any::<u64>(), 2..6)
            .prop_flat_map(|members| (Just(members.clone()), Just(members).prop_shuffle())),
    ) {
        prop_assert_eq!(rest_answers(&members), rest_answers(&shuffled));
        prop_assert_eq!(rpc_answers(&members), rpc_answers(&shuffled));
        prop_assert_eq!(label_answers(&members), label_answers(&shuffled));
    }
}

/// A member of that size, whose leaves have these percentages. Each uses half of its guarantee.
fn member(size_mb: i64, leaves: &[(&str, i32)]) -> Value {
    let queue = |name: &str, percent: i32| {
        let shares = json!({
            "partitionName": "",
            "effectiveMinResource": {"memory": size_mb * i64::from(percent) / 100},
            "effectiveMaxResource": {"memory": size_mb},
        });
        json!({
            "queueName": name,
            "capacity": percent,
            "maxCapacity": 100,
            "usedCapacity": 50,
            "absoluteCapacity": percent,
            "capacities": {"queueCapacitiesByPartition": [shares]},
        })
    };
    let mut root = queue("root", 100);
    root["queues"]["queue"] = leaves.iter().map(|(name, percent)| queue(name, *percent)).collect();
    root
}

#[test]
fn a_share_is_of_the_whole_federation() {
    let (small, large) = (member(1000, &[("etl", 100)]), member(3000, &[("etl", 20), ("ml", 80)]));
    let merged = merge::scheduler(&[&small, &large]);
    let shares = |queue: &Value| {
        json!(
            ["capacity", "absoluteCapacity", "maxCapacity", "usedCapacity"]
                .map(|name| &queue[name])
        )
    };
    assert_eq!(shares(&merged), json!([100.0, 100.0, 100.0, 50.0]));
    assert_eq!(shares(&merged["queues"]["queue"][0]), json!([40.0, 40.0, 100.0, 50.0]));
    assert_eq!(shares(&merged["queues"]["queue"][1]), json!([60.0, 60.0, 75.0, 50.0]));
}

#[test]
fn members_without_nodes_count_alike() {
    let merged = merge::scheduler(&[&member(0, &[("etl", 30)]), &member(0, &[("etl", 50)])]);
    assert_eq!(merged["queues"]["queue"][0]["capacity"], 40.0);
}

#[test]
fn totals_cover_a_resource_that_one_member_lacks_or_has_in_another_unit() {
    let total = |listed: Value| {
        let amounts = json!({"memory": 1024, "vCores": 1, "resourceInformations": {"resourceInformation": listed}});
        json!({"totalClusterResourcesAcrossPartition": amounts})
    };
    let first = total(
        json!([{"name": "gpu", "value": 2, "units": ""}, {"name": "disk", "value": 1, "units": "Gi"}]),
    );
    let second = total(json!({"name": "disk", "value": "512", "units": "Mi"}));
    let merged = &merge::documents(&[&first, &second])["totalClusterResourcesAcrossPartition"];
    assert_eq!(
        Amounts::from_document(merged).to_string(),
        "<memory:2048, vCores:2, disk:1536Mi, gpu:2>"
    );
}

#[test]
fn a_list_is_sorted_by_the_ids_numbers_before_it_is_cut() {
    let items = [
        ("10_10000", false),
        ("10_0002", true),
        ("10_9999", false),
        ("10_0002", false),
        ("9_0003", false),
    ]
    .map(
        |(id, is_copy)| json!({"id": format!("application_{id}"), "unmanagedApplication": is_copy}),
    );
    let raw = items.clone().map(|item| to_raw_value(&item).unwrap());
    let merged = merge::applications(raw.iter().map(AsRef::as_ref).collect(), 3).unwrap();
    assert_eq!(json!(merged), json!([items[4], items[3], items[2]]));
}
