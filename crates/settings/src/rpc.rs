use creel_config::{Config, ConfigError};
use creel_ipc::Limits;
use creel_token::Algorithm;

use crate::positive;

/// What every RPC server needs.
#[derive(Clone, Copy, Debug)]
pub struct RpcSettings {
    pub limits: Limits,
    pub algorithm: Algorithm,
}

impl RpcSettings {
    pub(crate) fn read(config: &Config) -> Result<Self, ConfigError> {
        let max_connections = config.get("ipc.server.max.connections")?.filter(|limit| *limit > 0);
        let limits = Limits {
            max_frame_bytes: positive(config, "ipc.maximum.data.length")?,
            max_connections: max_connections.unwrap_or(Limits::default().max_connections),
        };
        let algorithm =
            config.parse("hadoop.security.secret-manager.key-generator.algorithm", |name| {
                match name.trim().to_ascii_uppercase().as_str() {
                    "HMACSHA1" => Ok(Algorithm::HmacSha1),
                    "HMACSHA256" => Ok(Algorithm::HmacSha256),
                    _ => Err("only HmacSHA1 and HmacSHA256 are supported"),
                }
            })?;
        Ok(Self { limits, algorithm: algorithm.unwrap_or_default() })
    }
}
