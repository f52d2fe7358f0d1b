//! The queue tree: what a site wrote, the one validator, and the immutable result.

mod access;
mod build;
mod creation;
mod inherit;
mod lifetime;
mod mapping;
mod siblings;
mod spec;
mod tree;

use creel_model::Partition;

pub use access::{Access, AccessSpec, PriorityGrant};
pub use build::{MAX_QUEUES, QueueError, check_label_count};
pub use creation::{Creation, Origin, Template};
pub use lifetime::Lifetimes;
pub use mapping::{Action, Fallback, Mapping, MappingRule, Matcher, Rejection};
pub use siblings::CapacityMode;
pub use spec::*;
pub use tree::{Queue, QueueId, QueueTree};

/// How every key of the Capacity Scheduler begins.
pub const KEY_PREFIX: &str = "yarn.scheduler.capacity.";

pub fn queue_key(path: &str, property: &str) -> String {
    format!("{KEY_PREFIX}{path}.{property}")
}

/// The name of a property that is set for each partition.
pub fn partition_property(partition: &Partition, property: &str) -> String {
    if partition.is_default() {
        property.to_owned()
    } else {
        format!("accessible-node-labels.{}.{property}", partition.label())
    }
}
