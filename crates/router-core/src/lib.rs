//! A router's decisions: where a submission goes, and how its members' answers become one.

mod amounts;
mod demand;
pub mod json;
pub mod merge;
mod policy;
mod survey;
mod weights;

pub use amounts::Amounts;
pub use demand::Demand;
pub use policy::{Kind, Policy, policy_name_for};
pub use survey::{Misfit, Outlook, Prospect, Survey};
pub use weights::{Parameters, Weights};
