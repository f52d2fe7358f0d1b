//! The queue tree with its shares, as far as they can be known without nodes.

use std::collections::BTreeSet;

use creel_config::Config;
use creel_model::{Partition, Ratio, Resources};
use creel_scheduler::{Shares, partition_property, queue_key};
use creel_settings::RmSettings;
use serde::Serialize;

/// One queue in one label.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct QueueShares {
    pub(super) label: String,
    pub(super) path: String,
    /// As they were written.
    pub(super) capacity: Option<String>,
    pub(super) maximum_capacity: Option<String>,
    /// Percentages of the label's nodes. Where amounts decide them, they depend on the nodes.
    pub(super) absolute_capacity: Option<f32>,
    pub(super) absolute_maximum_capacity: Option<f32>,
}

/// By label, and then with each parent before its children.
pub(super) fn describe(config: &Config, settings: &RmSettings) -> Vec<QueueShares> {
    let (tree, rules, no_nodes) = (&settings.queues, &settings.core.rules, Resources::zero());
    let labels: BTreeSet<&Partition> = tree.iter().flat_map(|queue| queue.shares.keys()).collect();
    let mut rows = Vec::new();
    for label in labels {
        let shares = Shares::of_all(tree, label, &no_nodes, rules);
        // Amounts are taken first, so they move the shares of all their siblings.
        let with_amounts = tree.iter().filter(|queue| queue.capacity(label).is_absolute());
        let parents_of_amounts: BTreeSet<_> = with_amounts.map(|queue| queue.parent).collect();
        let percent = |shares: &[Ratio]| Shares::dominant(shares, &no_nodes, rules).to_percent();
        for queue in tree.iter().filter(|queue| queue.labels.admits(label)) {
            let written = |name| {
                let key = queue_key(&queue.path, &partition_property(label, name));
                config.get::<String>(&key).ok().flatten()
            };
            let lineage = || tree.lineage(queue.id);
            let knows_capacity = lineage().all(|queue| !parents_of_amounts.contains(&queue.parent));
            let knows_maximum = lineage().all(|queue| !queue.maximum(label).is_absolute());
            let own = &shares[queue.id.index()];
            let maximum = knows_maximum.then(|| percent(&own.maximum));
            let guaranteed = percent(&own.guaranteed).min(maximum.unwrap_or(f32::MAX));
            rows.push(QueueShares {
                label: label.label().to_owned(),
                path: queue.path.to_string(),
                capacity: written("capacity"),
                maximum_capacity: written("maximum-capacity"),
                absolute_capacity: knows_capacity.then_some(guaranteed),
                absolute_maximum_capacity: maximum,
            });
        }
    }
    rows
}
