//! `/scheduler`: one tree of queues.

use serde_json::{Value, json};

use super::shares::{Basis, Namesakes, Queue};
use super::{documents, grouped};
use crate::json;

const SHARES: [(&str, Basis); 6] = [
    ("capacity", Basis::ParentsGuarantee),
    ("maxCapacity", Basis::ParentsMaximum),
    ("usedCapacity", Basis::OwnGuarantee),
    ("absoluteCapacity", Basis::Partition),
    ("absoluteMaxCapacity", Basis::Partition),
    ("absoluteUsedCapacity", Basis::Partition),
];

fn partitions(queue: &Value) -> &[Value] {
    json::items(&queue["capacities"]["queueCapacitiesByPartition"])
}

fn label_of(partition: &Value) -> String {
    json::text(&partition["partitionName"])
}

fn partition<'a>(queue: &'a Value, label: &str) -> Option<&'a Value> {
    partitions(queue).iter().find(|partition| label_of(partition) == label)
}

impl Queue for Value {
    fn name(&self) -> String {
        json::text(&self["queueName"])
    }

    fn children(&self) -> &[Self] {
        json::items(&self["queues"]["queue"])
    }

    fn memory(&self, label: &str) -> Option<(i64, i64)> {
        let memory = |name| json::integer(&partition(self, label)?[name]["memory"]);
        memory("effectiveMinResource").zip(memory("effectiveMaxResource"))
    }
}

/// From each member's `schedulerInfo`.
pub fn scheduler(roots: &[&Value]) -> Value {
    describe(&Namesakes::roots(roots.iter().copied()))
}

fn describe(queue: &Namesakes<'_, Value>) -> Value {
    let present = queue.present();
    let mut merged = with_shares(queue, &present, "", |own| Some(own));
    let by_label = present.iter().flat_map(|own| partitions(own)).map(|own| (label_of(own), own));
    let by_label = grouped(by_label)
        .into_iter()
        .map(|(label, parts)| with_shares(queue, &parts, &label, |own| partition(own, &label)));
    merged["capacities"] = json!({"queueCapacitiesByPartition": by_label.collect::<Value>()});
    let children: Vec<_> = queue.children().iter().map(|(_, child)| describe(child)).collect();
    if !children.is_empty() {
        merged["queues"]["queue"] = children.into();
    }
    merged
}

/// `parts` are the objects that `locate` finds in the queues.
fn with_shares(
    queue: &Namesakes<'_, Value>,
    parts: &[&Value],
    label: &str,
    locate: impl Fn(&Value) -> Option<&Value>,
) -> Value {
    let mut merged = documents(parts);
    for (field, basis) in SHARES {
        if parts.iter().any(|part| part.get(field).is_some()) {
            let share = queue.share(label, basis, |own| json::real(&locate(own)?[field]));
            merged[field] = share.value().into();
        }
    }
    merged
}
