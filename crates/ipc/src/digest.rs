//! DIGEST-MD5 (RFC 2831) as Hadoop uses it for tokens: authentication only, no security layer.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use creel_proto::Token;
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

pub(crate) const REALM: &str = "default";
const URI: &str = "/default";
const FIRST_USE: &str = "00000001";
const PROTECTION: &str = "auth";

pub(crate) fn new_nonce() -> String {
    BASE64_STANDARD.encode(creel_token::random_bytes::<30>())
}

/// What both sides hash.
#[derive(Debug)]
struct Exchange {
    user: String,
    realm: String,
    nonce: String,
    client_nonce: String,
    uri: String,
}

impl Exchange {
    /// The client proves itself with the method `AUTHENTICATE`, and the server with none.
    fn proof(&self, password: &[u8], method: &str) -> String {
        let Self { user, realm, nonce, client_nonce, uri } = self;
        let secret = Md5::digest(format!("{user}:{realm}:{}", BASE64_STANDARD.encode(password)));
        let session =
            Md5::new().chain_update(secret).chain_update(format!(":{nonce}:{client_nonce}"));
        let session = hex::encode(session.finalize());
        let target = hex::encode(Md5::digest(format!("{method}:{uri}")));
        hex::encode(Md5::digest(format!(
            "{session}:{nonce}:{FIRST_USE}:{client_nonce}:{PROTECTION}:{target}"
        )))
    }

    fn confirmation(&self, password: &[u8]) -> Vec<u8> {
        format!("rspauth={}", self.proof(password, "")).into()
    }
}

pub(crate) fn challenge(nonce: &str) -> Vec<u8> {
    format!(
        r#"realm="{REALM}",nonce="{nonce}",qop="{PROTECTION}",charset=utf-8,algorithm=md5-sess"#
    )
    .into()
}

/// A client's answer to a challenge.
#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) identifier: Vec<u8>,
    exchange: Exchange,
    proof: String,
}

impl Answer {
    /// The proof is checked against our own nonce, so an answer to another challenge fails.
    pub(crate) fn parse(bytes: &[u8], nonce: &str) -> Option<Self> {
        let fields = parse_fields(bytes)?;
        let field = |name| fields.get(name).map(|value| (*value).to_owned());
        let exchange = Exchange {
            user: field("username")?,
            realm: REALM.to_owned(),
            nonce: nonce.to_owned(),
            client_nonce: field("cnonce")?,
            uri: field("digest-uri")?,
        };
        let identifier = BASE64_STANDARD.decode(&exchange.user).ok()?;
        Some(Self { identifier, exchange, proof: field("response")? })
    }

    /// If the client knows the password, returns the proof that we know it too.
    pub(crate) fn confirm(&self, password: &[u8]) -> Option<Vec<u8>> {
        let expected = self.exchange.proof(password, "AUTHENTICATE");
        let is_right = bool::from(expected.as_bytes().ct_eq(self.proof.as_bytes()));
        is_right.then(|| self.exchange.confirmation(password))
    }
}

/// The client's side: its answer, and the confirmation that a genuine server will return.
pub(crate) fn respond(
    challenge: &[u8],
    token: &Token,
    client_nonce: &str,
) -> Option<(Vec<u8>, Vec<u8>)> {
    let fields = parse_fields(challenge)?;
    if !fields.get("qop").unwrap_or(&PROTECTION).split(',').any(|offer| offer == PROTECTION) {
        return None;
    }
    let exchange = Exchange {
        user: BASE64_STANDARD.encode(&token.identifier),
        realm: (*fields.get("realm")?).to_owned(),
        nonce: (*fields.get("nonce")?).to_owned(),
        client_nonce: client_nonce.to_owned(),
        uri: URI.to_owned(),
    };
    let Exchange { user, realm, nonce, .. } = &exchange;
    let proof = exchange.proof(&token.password, "AUTHENTICATE");
    let answer = format!(
        "charset=utf-8,username=\"{user}\",realm=\"{realm}\",nonce=\"{nonce}\",nc={FIRST_USE},\
         cnonce=\"{client_nonce}\",digest-uri=\"{URI}\",maxbuf=65536,response={proof},qop={PROTECTION}"
    );
    Some((answer.into(), exchange.confirmation(&token.password)))
}

/// Splits `a=1,b="2,3"`. Hadoop's values are Base64 or plain words, so there are no escapes.
fn parse_fields(bytes: &[u8]) -> Option<BTreeMap<&str, &str>> {
    let mut rest = std::str::from_utf8(bytes).ok()?;
    let mut fields = BTreeMap::new();
    while !rest.is_empty() {
        let (name, after_name) = rest.split_once('=')?;
        let (value, after_value) = match after_name.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => after_name.split_once(',').unwrap_or((after_name, "")),
        };
        fields.insert(name.trim(), value);
        rest = after_value.trim_start_matches([',', ' ']);
    }
    Some(fields)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONCE: &str = "b250U5fqn4fyNoDaCqgV+Kvja09lXyAM37saW8cx";
    const CLIENT_NONCE: &str = "jmzb4r2leJEe+UrhtnP1++HQiT2jMGIqSy+r4ssC";

    fn token() -> Token {
        Token {
            identifier: BASE64_STANDARD.decode("Cg0KCQgBEJWu8eeqNBABEAE=").unwrap(),
            password: hex::decode("5812e2ada0299e5ea615369c4649571b39b85f81").unwrap(),
            ..Default::default()
        }
    }

    #[test]
    fn both_sides_compute_what_java_does() {
        let (answer, expected) = respond(&challenge(NONCE), &token(), CLIENT_NONCE).unwrap();
        assert_eq!(parse_fields(&answer).unwrap()["response"], "af992c7f52b0e74567ed96b1cb914651");
        assert_eq!(expected, b"rspauth=ca4f5e1e79fae0b7e5cea388ac11ba11");

        let answer = Answer::parse(&answer, NONCE).unwrap();
        assert_eq!(answer.identifier, token().identifier);
        assert_eq!(answer.confirm(&token().password), Some(expected));
    }

    #[test]
    fn a_wrong_password_or_a_replayed_answer_fails() {
        let (answer, _) = respond(&challenge(NONCE), &token(), CLIENT_NONCE).unwrap();
        assert_eq!(Answer::parse(&answer, NONCE).unwrap().confirm(b"other"), None);
        assert_eq!(Answer::parse(&answer, "later").unwrap().confirm(&token().password), None);
    }
}
