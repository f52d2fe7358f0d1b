//! One answer from several. No function here knows which member gave which part, and none depends on
//! the order of the parts.

mod fields;
mod lists;
mod messages;
mod queue_info;
mod scheduler;
mod shares;

pub use fields::documents;
pub use lists::{Item, application_reports, applications, node_reports, nodes};
pub use messages::{
    cluster_metrics, labels, labels_by_node, nodes_by_label, queue_rights, resource_types,
};
pub use queue_info::{find_queue, queue_tree};
pub use scheduler::scheduler;

use std::collections::BTreeMap;

/// The value, if all have the same.
fn agreed<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values = values.into_iter();
    let first = values.next()?;
    values.all(|other| other == first).then_some(first)
}

fn sum(numbers: impl Iterator<Item = i64>) -> i64 {
    let total: i128 = numbers.map(i128::from).sum();
    i64::try_from(total).unwrap_or(if total < 0 { i64::MIN } else { i64::MAX })
}

fn grouped<K: Ord, T>(pairs: impl Iterator<Item = (K, T)>) -> BTreeMap<K, Vec<T>> {
    let mut groups = BTreeMap::<K, Vec<T>>::new();
    for (key, item) in pairs {
        groups.entry(key).or_default().push(item);
    }
    groups
}
