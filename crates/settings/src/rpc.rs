use creel_config::{Config, ConfigError};
use creel_ipc::Limits;
use creel_token::Algorithm;

use crate::positive;

const KEY_LENGTH: &str = "hadoop.security.secret-manager.key-length";
const DEFAULT_KEY_BITS: usize = 64;
const MAX_KEY_BITS: usize = 8192;

/// What every RPC server needs.
#[derive(Clone, Copy, Debug)]
pub struct RpcSettings {
    pub limits: Limits,
    pub algorithm: Algorithm,
    /// Of the key that signs masters' tokens. Hadoop drops a stored one of any other length.
    pub master_key_bytes: usize,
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
        let key_bits = config.get(KEY_LENGTH)?.unwrap_or(DEFAULT_KEY_BITS);
        if !(1..=MAX_KEY_BITS).contains(&key_bits) {
            return Err(config.error(KEY_LENGTH, format!("it must be from 1 to {MAX_KEY_BITS}")));
        }
        Ok(Self {
            limits,
            algorithm: algorithm.unwrap_or_default(),
            master_key_bytes: key_bits.div_ceil(8),
        })
    }
}
