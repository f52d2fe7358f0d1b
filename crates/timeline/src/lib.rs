//! The records of history, and Hadoop's timeline entities that carry them.
//!
//! Every record can be sent twice, or in parts: entities merge. Resources go by name, so a record
//! outlives the declaration of its resource types.

mod application;
mod attempt;
mod container;
mod entity;

use std::collections::BTreeMap;

pub use application::{Application, ApplicationEnd, Flow};
pub use attempt::{Attempt, AttemptEnd, Registration};
pub use container::{Account, Amount, Container, ContainerEnd, Witness};
pub use entity::{Entity, Event, or_default, respell};

/// The domain of entities that name none. Everyone may read and write it.
pub const DEFAULT_DOMAIN: &str = "DEFAULT";

/// By resource name.
pub type Seconds = BTreeMap<String, u64>;
