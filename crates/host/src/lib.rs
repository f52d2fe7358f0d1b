//! Questions for the machine: users' groups, hosts' addresses, and a site's scripts. Any of them
//! can hang, so each has a time limit, and only a few are asked at once.

mod groups;
mod lookups;
mod racks;
mod script;

pub use groups::Groups;
pub use racks::{Location, Racks};
pub use script::run_script;
