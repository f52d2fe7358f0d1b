//! The vocabulary that every other crate shares. Pure: no I/O, no clock.

mod acl;
mod exit;
mod ids;
mod partition;
mod ratio;
mod resource_types;
mod resources;
mod table;
mod time;
mod units;
mod upload;

pub use acl::{Acl, Caller};
pub use exit::{ContainerExit, ContainerSignal, ExitStatus, Measured, keep_tail};
pub use ids::{ApplicationId, AttemptId, ContainerId, IdError, NodeId};
pub use partition::Partition;
pub use ratio::Ratio;
pub use resource_types::{GPU, MEMORY, ResourceError, ResourceType, ResourceTypes, VCORES};
pub use resources::{MAX_AMOUNT, ResourceIndex, Resources};
pub use table::Table;
pub use time::Timestamp;
pub use units::{Quantity, Unit};
pub use upload::UploadStatus;

/// An application with this tag is granted each ask whole or not at all.
pub const GANG_TAG: &str = "creel.gang";

/// Text that is copied often and never changed: a user, a host, a queue's path.
pub type Name = std::sync::Arc<str>;
