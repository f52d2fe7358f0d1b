//! The queue tree: what a site wrote, the one validator, and the immutable result.

mod build;
mod siblings;
mod spec;
mod tree;

pub use build::{QueueError, partition_property};
pub use siblings::CapacityMode;
pub use spec::*;
pub use tree::{Queue, QueueId, QueueTree};
