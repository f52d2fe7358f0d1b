//! The keys that Creel honours, read into typed settings. A key that is set and that nothing here
//! reads is reported by [`audit`].

mod address;
mod admin;
pub mod audit;
mod client;
mod node;
mod queues;
mod resource_manager;
mod resources;
mod rpc;

pub use address::{Endpoint, ListenError};
pub use admin::Administration;
pub use client::ClientSettings;
pub use node::{LaunchSettings, NodeSettings, SHUFFLE_SERVICE};
pub use resource_manager::RmSettings;
pub use rpc::RpcSettings;

use creel_config::{Config, ConfigError, FromValue};
use creel_model::Ratio;

/// Reads a number that cannot be negative as an exact fraction, to nine places.
fn parse_ratio(text: &str) -> Result<Ratio, String> {
    const SCALE: u32 = 1_000_000_000;
    let number = f64::from_value(text.trim())?;
    if number < 0.0 {
        return Err("it cannot be negative".to_owned());
    }
    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "checked, and it saturates"
    )]
    Ok(Ratio::new((number * f64::from(SCALE)).round() as u64, SCALE.into()))
}

/// For a key with a default, where zero would make no sense.
fn positive<T: FromValue + Default + PartialOrd>(
    config: &Config,
    key: &str,
) -> Result<T, ConfigError> {
    Some(config.require(key)?)
        .filter(|value| *value > T::default())
        .ok_or_else(|| config.error(key, "it must be above zero"))
}
