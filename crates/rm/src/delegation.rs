//! Delegation tokens. Without Kerberos they prove nothing, but tools such as Oozie ask for them.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use creel_ipc::{RemoteError, exception};
use creel_model::Timestamp;
use creel_proto::{Token, YarnDelegationTokenIdentifier};
use creel_settings::{DelegationSettings, RmSettings};
use prost::Message;
use subtle::ConstantTimeEq;

const KIND: &str = "RM_DELEGATION_TOKEN";
const MAX_TOKENS: usize = 100_000;
const MAX_RENEWER_BYTES: usize = 1024;
const PASSWORD_BYTES: usize = 20;

#[derive(Debug)]
pub(crate) struct Delegations {
    settings: DelegationSettings,
    /// By which a client picks the token to use.
    service: String,
    ledger: Mutex<Ledger>,
}

#[derive(Debug, Default)]
struct Ledger {
    last_number: i32,
    by_identifier: BTreeMap<Vec<u8>, Issued>,
}

struct Issued {
    said: YarnDelegationTokenIdentifier,
    password: [u8; PASSWORD_BYTES],
    expires_at: Timestamp,
}

impl std::fmt::Debug for Issued {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.said.fmt(f)
    }
}

impl Ledger {
    fn find(&mut self, now: Timestamp, token: &Token) -> Result<&mut Issued, RemoteError> {
        let is_valid = |issued: &&mut Issued| {
            issued.password.ct_eq(&token.password).into() && now <= issued.expires_at
        };
        self.by_identifier.get_mut(&token.identifier).filter(is_valid).ok_or_else(|| {
            let why = "The token has expired, was cancelled, or is from before a restart";
            RemoteError::new(exception::INVALID_TOKEN, why)
        })
    }
}

fn not_allowed(user: &str, verb: &str) -> RemoteError {
    RemoteError::new(exception::ACCESS_CONTROL, format_args!("{user} may not {verb} this token"))
}

impl Delegations {
    pub(crate) fn new(settings: &RmSettings) -> Self {
        let service = format!("{}:{}", settings.client.reachable_host(), settings.client.port);
        Self { settings: settings.delegation, service, ledger: Mutex::default() }
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn expiry(&self, now: Timestamp, said: &YarnDelegationTokenIdentifier) -> Timestamp {
        (now + self.settings.renew_interval).min(Timestamp(said.max_date()))
    }

    pub(crate) fn issue(
        &self,
        now: Timestamp,
        owner: &str,
        renewer: &str,
    ) -> Result<Token, RemoteError> {
        let mut ledger = self.ledger();
        if ledger.by_identifier.len() >= MAX_TOKENS {
            ledger.by_identifier.retain(|_, issued| now <= issued.expires_at);
        }
        if ledger.by_identifier.len() >= MAX_TOKENS || renewer.len() > MAX_RENEWER_BYTES {
            return Err(RemoteError::yarn(format_args!(
                "There can be {MAX_TOKENS} tokens, each with a renewer of up to {MAX_RENEWER_BYTES} bytes"
            )));
        }
        ledger.last_number = ledger.last_number.wrapping_add(1);
        let said = YarnDelegationTokenIdentifier {
            owner: Some(owner.to_owned()),
            // A Kerberos principal renews under its short name.
            renewer: renewer.split(['/', '@']).next().map(str::to_owned),
            real_user: Some(String::new()),
            issue_date: Some(now.0),
            max_date: Some((now + self.settings.max_lifetime).0),
            sequence_number: Some(ledger.last_number),
            master_key_id: Some(0),
        };
        let (identifier, password) = (said.encode_to_vec(), creel_token::random_bytes());
        let issued = Issued { expires_at: self.expiry(now, &said), said, password };
        ledger.by_identifier.insert(identifier.clone(), issued);
        Ok(Token {
            identifier,
            password: password.into(),
            kind: KIND.to_owned(),
            service: self.service.clone(),
        })
    }

    /// Returns when it now expires.
    pub(crate) fn renew(
        &self,
        now: Timestamp,
        user: &str,
        token: &Token,
    ) -> Result<Timestamp, RemoteError> {
        let mut ledger = self.ledger();
        let issued = ledger.find(now, token)?;
        if issued.said.renewer() != user {
            return Err(not_allowed(user, "renew"));
        }
        issued.expires_at = self.expiry(now, &issued.said);
        Ok(issued.expires_at)
    }

    pub(crate) fn cancel(
        &self,
        now: Timestamp,
        user: &str,
        token: &Token,
    ) -> Result<(), RemoteError> {
        let mut ledger = self.ledger();
        let said = &ledger.find(now, token)?.said;
        if ![said.owner(), said.renewer()].contains(&user) {
            return Err(not_allowed(user, "cancel"));
        }
        ledger.by_identifier.remove(&token.identifier);
        Ok(())
    }
}
