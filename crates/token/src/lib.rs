//! Hadoop's tokens, the keys that sign them, and the credentials file that carries them.

mod credentials;
mod identifier;
mod key;
pub mod writable;

pub use credentials::{Credentials, CredentialsError, read_token};
pub use identifier::{Identifier, InvalidToken, KeyRing};
pub use key::{Algorithm, Key, random_bytes};
