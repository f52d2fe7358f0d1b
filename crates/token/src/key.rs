use std::fmt;

use creel_proto::MasterKey;
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use sha2::Sha256;

/// Every daemon of a cluster must use the same one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Algorithm {
    #[default]
    HmacSha1,
    HmacSha256,
}

/// A MAC that has taken its key already, which halves the cost of each signature.
#[derive(Clone)]
enum Keyed {
    Sha1(Hmac<Sha1>),
    Sha256(Hmac<Sha256>),
}

/// A secret that signs tokens.
#[derive(Clone)]
pub struct Key {
    id: i32,
    secret: Vec<u8>,
    keyed: Keyed,
}

fn randomize(bytes: &mut [u8]) {
    getrandom::fill(bytes).expect("the kernel provides random bytes");
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    randomize(&mut bytes);
    bytes
}

impl Key {
    pub fn new(algorithm: Algorithm, id: i32, secret: &[u8]) -> Self {
        const ANY_LENGTH: &str = "HMAC takes a key of any length";
        let keyed = match algorithm {
            Algorithm::HmacSha1 => Keyed::Sha1(Hmac::new_from_slice(secret).expect(ANY_LENGTH)),
            Algorithm::HmacSha256 => Keyed::Sha256(Hmac::new_from_slice(secret).expect(ANY_LENGTH)),
        };
        Self { id, secret: secret.to_vec(), keyed }
    }

    pub fn generate(algorithm: Algorithm) -> Self {
        Self::generate_of_length(algorithm, 32)
    }

    /// The id is random too, so that a node does not mistake a new key for an earlier one.
    pub fn generate_of_length(algorithm: Algorithm, bytes: usize) -> Self {
        let mut secret = vec![0; bytes];
        randomize(&mut secret);
        Self::new(algorithm, i32::from_be_bytes(random_bytes()) & i32::MAX, &secret)
    }

    pub fn from_message(algorithm: Algorithm, key: &MasterKey) -> Self {
        Self::new(algorithm, key.key_id(), key.bytes())
    }

    pub fn to_message(&self) -> MasterKey {
        MasterKey { key_id: Some(self.id), bytes: Some(self.secret.clone()) }
    }

    pub fn id(&self) -> i32 {
        self.id
    }

    pub fn sign(&self, message: &[u8]) -> Vec<u8> {
        match self.keyed.clone() {
            Keyed::Sha1(mac) => mac.chain_update(message).finalize().into_bytes().to_vec(),
            Keyed::Sha256(mac) => mac.chain_update(message).finalize().into_bytes().to_vec(),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").field("id", &self.id).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_the_one_that_hadoop_computes() {
        let key = Key::new(Algorithm::HmacSha1, 1, b"12345678");
        let password = key.sign(&hex::decode("0a080a04080110011001120175").unwrap());
        assert_eq!(hex::encode(password), "8f5e116e02e9830519bfba427ff7d470f459da42");
    }
}
