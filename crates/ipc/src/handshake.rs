//! The server's side of a connection's opening: the preamble, SASL, and the context.

use std::sync::Arc;

use bytes::Bytes;
use creel_proto::{
    IpcConnectionContext, RpcErrorCode, RpcRequestHeader, RpcSasl, SaslAuth, SaslState,
};
use creel_token::InvalidToken;

use crate::frame::{self, CONTEXT_CALL, Fatal, NO_CALL, PREAMBLE_BYTES, SASL_CALL, take_message};
use crate::{Relay, RemoteError, digest, exception};

pub(crate) const TOKEN_METHOD: &str = "TOKEN";
pub(crate) const DIGEST_MECHANISM: &str = "DIGEST-MD5";
const SIMPLE_METHOD: &str = "SIMPLE";
const MAX_USER_BYTES: usize = 255;

/// A caller on a port without tokens, by the name that it gave itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub name: Arc<str>,
}

/// Reads a token's identifier: whose token it is, and the password that its holder must prove.
pub type TokenAuthority<C> = Box<dyn Fn(&[u8]) -> Result<(C, Vec<u8>), InvalidToken> + Send + Sync>;

/// How a port learns who is calling, as a `C`.
pub enum Access<C> {
    /// Hadoop's simple authentication: the caller is believed.
    Named(fn(User) -> C),
    Token(TokenAuthority<C>),
    /// As `Named`, except that a caller with a token is handed over to another server.
    Relaying(fn(User) -> C, Relay),
}

impl<C> std::fmt::Debug for Access<C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Named(_) => "Named",
            Self::Token(_) => "Token",
            Self::Relaying(..) => "Relaying",
        })
    }
}

/// What the server waits for.
#[derive(Debug)]
pub(crate) enum Handshake<C> {
    Negotiation,
    Answer { nonce: String },
    Context { proven: Option<C> },
}

#[derive(Debug)]
pub(crate) enum Progress<C> {
    Reply(Vec<u8>, Handshake<C>),
    Done(C),
    /// With the identifier of the caller's token.
    HandOver(Vec<u8>),
}

impl<C> Handshake<C> {
    pub(crate) fn begin(preamble: [u8; PREAMBLE_BYTES], access: &Access<C>) -> Result<Self, Fatal> {
        let [magic @ .., version, _service_class, auth] = preamble;
        if magic != *frame::MAGIC {
            return Err(Fatal::bad_frame("this port speaks Hadoop RPC, and the caller does not"));
        }
        if version != frame::VERSION {
            let message = format!(
                "the caller speaks RPC version {version}, and this port {}",
                frame::VERSION
            );
            let error = RemoteError::new(exception::VERSION_MISMATCH, message);
            return Err(Fatal {
                call_id: NO_CALL,
                code: RpcErrorCode::FatalVersionMismatch,
                error,
            });
        }
        match (auth, access) {
            (frame::AUTH_SASL, _) => Ok(Self::Negotiation),
            (frame::AUTH_NONE, Access::Named(_) | Access::Relaying(..)) => {
                Ok(Self::Context { proven: None })
            }
            (frame::AUTH_NONE, Access::Token(_)) => {
                Err(denied(NO_CALL, "SIMPLE authentication is not enabled.  Available:[TOKEN]"))
            }
            _ => Err(Fatal::bad_frame(format_args!("unknown authentication protocol {auth}"))),
        }
    }

    pub(crate) fn advance(
        self,
        mut frame: Bytes,
        access: &Access<C>,
    ) -> Result<Progress<C>, Fatal> {
        let header: RpcRequestHeader = take_message(&mut frame)?;
        match (self, header.call_id, access) {
            // A client that holds any token opens with SASL on every port.
            (Self::Negotiation, SASL_CALL, Access::Named(_)) => {
                Ok(Progress::Reply(sasl_success(None), Self::Context { proven: None }))
            }
            (Self::Negotiation, SASL_CALL, Access::Token(_) | Access::Relaying(..)) => {
                let nonce = digest::new_nonce();
                Ok(Progress::Reply(offer(&nonce, access), Self::Answer { nonce }))
            }
            (Self::Answer { nonce }, SASL_CALL, Access::Relaying(..)) => {
                let message: RpcSasl = take_message(&mut frame)?;
                if message.auths.iter().any(|choice| choice.method == SIMPLE_METHOD) {
                    // Hadoop's client waits for no answer to that choice.
                    return Ok(Progress::Reply(Vec::new(), Self::Context { proven: None }));
                }
                Ok(Progress::HandOver(read_answer(&message, &nonce)?.identifier))
            }
            (Self::Answer { nonce }, SASL_CALL, Access::Token(authority)) => {
                let (caller, confirmation) =
                    check_answer(&take_message(&mut frame)?, &nonce, authority)?;
                Ok(Progress::Reply(
                    sasl_success(Some(confirmation)),
                    Self::Context { proven: Some(caller) },
                ))
            }
            (Self::Context { proven: Some(caller) }, CONTEXT_CALL, _) => Ok(Progress::Done(caller)),
            (
                Self::Context { proven: None },
                CONTEXT_CALL,
                Access::Named(as_caller) | Access::Relaying(as_caller, _),
            ) => Ok(Progress::Done(as_caller(named_user(take_message(&mut frame)?)?))),
            (_, call_id, _) => Err(Fatal::bad_frame(format_args!(
                "call {call_id} came before the connection was set up"
            ))),
        }
    }
}

fn denied(call_id: i32, message: impl std::fmt::Display) -> Fatal {
    Fatal::unauthorized(call_id, RemoteError::new(exception::ACCESS_CONTROL, message))
}

fn sasl_success(token: Option<Vec<u8>>) -> Vec<u8> {
    frame::success_frame(
        SASL_CALL,
        &RpcSasl { state: SaslState::Success.into(), token, auths: Vec::new() },
    )
}

fn offer<C>(nonce: &str, access: &Access<C>) -> Vec<u8> {
    let by_token = SaslAuth {
        method: TOKEN_METHOD.to_owned(),
        mechanism: DIGEST_MECHANISM.to_owned(),
        protocol: Some(String::new()),
        server_id: Some(digest::REALM.to_owned()),
        challenge: Some(digest::challenge(nonce)),
    };
    let mut auths = vec![by_token];
    if matches!(access, Access::Relaying(..)) {
        auths.push(SaslAuth { method: SIMPLE_METHOD.to_owned(), ..Default::default() });
    }
    let message = RpcSasl { state: SaslState::Negotiate.into(), token: None, auths };
    frame::success_frame(SASL_CALL, &message)
}

fn read_answer(message: &RpcSasl, nonce: &str) -> Result<digest::Answer, Fatal> {
    digest::Answer::parse(message.token(), nonce)
        .ok_or_else(|| denied(SASL_CALL, "this port takes only a token, by DIGEST-MD5"))
}

fn check_answer<C>(
    message: &RpcSasl,
    nonce: &str,
    authority: &TokenAuthority<C>,
) -> Result<(C, Vec<u8>), Fatal> {
    let invalid = |why: &dyn std::fmt::Display| {
        Fatal::unauthorized(SASL_CALL, RemoteError::new(exception::INVALID_TOKEN, why))
    };
    let answer = read_answer(message, nonce)?;
    let (caller, password) = authority(&answer.identifier).map_err(|why| invalid(&why))?;
    let confirmation =
        answer.confirm(&password).ok_or_else(|| invalid(&"the token has the wrong password"))?;
    Ok((caller, confirmation))
}

fn named_user(context: IpcConnectionContext) -> Result<User, Fatal> {
    let info = context.user_info.unwrap_or_default();
    // Hadoop's default rule: a principal stands for its first part.
    let name = info.effective_user().split(['/', '@']).next().unwrap_or_default();
    if name.is_empty() || name.len() > MAX_USER_BYTES || name.contains(char::is_control) {
        let message =
            format!("the caller must name a user, in at most {MAX_USER_BYTES} printable bytes");
        return Err(denied(CONTEXT_CALL, message));
    }
    Ok(User { name: name.into() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::frame::FrameBuilder;

    fn token_port() -> Access<()> {
        Access::Token(Box::new(|_| Ok(((), b"password".to_vec()))))
    }

    #[test]
    fn a_token_port_refuses_simple_authentication() {
        let refusal = Handshake::begin(*b"hrpc\x09\0\0", &token_port()).unwrap_err();
        assert_eq!(refusal.error.class, exception::ACCESS_CONTROL);
    }

    proptest! {
        #[test]
        fn nothing_but_the_password_opens_a_token_port(
            frames in prop::collection::vec((prop::sample::select(vec![SASL_CALL, CONTEXT_CALL, 0]), any::<Vec<u8>>()), 1..5),
        ) {
            let access = token_port();
            let mut stage = Handshake::begin(*b"hrpc\x09\0\xdf", &access).unwrap();
            for (call_id, token) in frames {
                let header = RpcRequestHeader { call_id, ..Default::default() };
                let frame = FrameBuilder::new(&header).with(&RpcSasl { token: Some(token), ..Default::default() });
                match stage.advance(Bytes::from(frame.finish()).slice(4..), &access) {
                    Ok(Progress::Reply(_, next)) => stage = next,
                    outcome => {
                        prop_assert!(outcome.is_err());
                        break;
                    }
                }
            }
        }
    }
}
