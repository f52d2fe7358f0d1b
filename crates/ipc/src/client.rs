//! A client that makes one call at a time, and connects when it has to.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use creel_proto::{
    IpcConnectionContext, Method, RequestHeader, RpcResponseHeader, RpcSasl, RpcStatus, SaslAuth,
    SaslState, Token, UserInformation,
};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::frame::{self, CONTEXT_CALL, Fatal, FrameBuilder, Inbox, SASL_CALL, take_message};
use crate::handshake::DIGEST_MECHANISM;
use crate::{RemoteError, digest, exception};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const CALL_TIMEOUT: Duration = Duration::from_mins(2);
/// A server that is frozen or cut off still seems connected, and another may have taken over.
const CALL_TIMEOUT_AMONG_SEVERAL: Duration = Duration::from_secs(10);
const MAX_RESPONSE_BYTES: usize = 128 << 20;

#[derive(Clone, Debug)]
pub enum Identity {
    User(String),
    Token(Token),
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The server said no.
    #[error(transparent)]
    Refused(RemoteError),
    /// If it was sent, the call may or may not have been carried out.
    #[error("no answer from {address}: {cause}")]
    Unanswered { address: String, cause: io::Error, was_sent: bool },
}

impl CallError {
    pub fn is(&self, class: &str) -> bool {
        matches!(self, Self::Refused(error) if error.class == class)
    }
}

#[derive(Debug)]
pub struct Client {
    /// The first is the one in use.
    addresses: Vec<String>,
    identity: Identity,
    link: Option<Link>,
    /// Whether the call in hand has been put on any connection.
    has_sent: bool,
}

impl Client {
    /// `address` is `host:port`.
    pub fn new(address: impl Into<String>, identity: Identity) -> Self {
        Self::among(vec![address.into()], identity)
    }

    /// For servers of which one is active. A call tries each at most once.
    pub fn among(addresses: Vec<String>, identity: Identity) -> Self {
        Self { addresses, identity, link: None, has_sent: false }
    }

    /// The one that answered last.
    pub fn address(&self) -> &str {
        &self.addresses[0]
    }

    /// Makes a call. If a kept connection turns out to be closed it is sent once more on a new
    /// one, as Hadoop's own client does: every method of YARN's is safe to repeat.
    pub async fn call<M: Method>(
        &mut self,
        _method: M,
        request: &M::Request,
    ) -> Result<M::Response, CallError> {
        self.has_sent = false;
        let was_connected = self.link.is_some();
        let mut outcome = match self.call_once::<M>(request).await {
            Err(Failure::Io(cause)) if was_connected && cause.kind() != io::ErrorKind::TimedOut => {
                self.call_once::<M>(request).await
            }
            outcome => outcome,
        };
        for _ in 1..self.addresses.len() {
            if !outcome.as_ref().is_err_and(Failure::calls_for_another_server) {
                break;
            }
            self.addresses.rotate_left(1);
            self.link = None;
            outcome = self.call_once::<M>(request).await;
        }
        outcome.map_err(|failure| match failure {
            Failure::Refused(error) | Failure::Fatal(error) => CallError::Refused(error),
            Failure::Io(cause) => CallError::Unanswered {
                address: self.addresses.join(" or "),
                cause,
                was_sent: self.has_sent,
            },
        })
    }

    /// The link is held outside `self` meanwhile, so a cancelled call leaves no half-used one.
    async fn call_once<M: Method>(&mut self, request: &M::Request) -> Result<M::Response, Failure> {
        let patience =
            if self.addresses.len() > 1 { CALL_TIMEOUT_AMONG_SEVERAL } else { CALL_TIMEOUT };
        let mut link = match self.link.take() {
            Some(link) => link,
            None => {
                timeout(
                    CONNECT_TIMEOUT.min(patience),
                    Link::open(self.address(), M::PROTOCOL, &self.identity),
                )
                .await??
            }
        };
        self.has_sent = true;
        let outcome = timeout(patience, link.call::<M>(request)).await?;
        if matches!(outcome, Ok(_) | Err(Failure::Refused(_))) {
            self.link = Some(link);
        }
        outcome
    }
}

enum Failure {
    Refused(RemoteError),
    Fatal(RemoteError),
    Io(io::Error),
}

impl Failure {
    fn calls_for_another_server(&self) -> bool {
        match self {
            Self::Io(_) => true,
            Self::Refused(error) | Self::Fatal(error) => error.class == exception::STANDBY,
        }
    }

    fn unintelligible(what: &str) -> Self {
        Self::Io(io::Error::new(io::ErrorKind::InvalidData, what))
    }
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::Io(cause)
    }
}

impl From<tokio::time::error::Elapsed> for Failure {
    fn from(elapsed: tokio::time::error::Elapsed) -> Self {
        Self::Io(elapsed.into())
    }
}

impl From<Fatal> for Failure {
    fn from(_: Fatal) -> Self {
        Self::unintelligible("its reply is not Hadoop RPC")
    }
}

#[derive(Debug)]
struct Link {
    stream: TcpStream,
    inbox: Inbox,
    client_id: [u8; 16],
    next_call: i32,
}

impl Link {
    async fn open(address: &str, protocol: &str, identity: &Identity) -> Result<Self, Failure> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let client_id = creel_token::random_bytes();
        let mut link = Self { stream, inbox: Inbox::default(), client_id, next_call: 0 };
        let user_info = match identity {
            Identity::User(name) => {
                link.send_preamble(frame::AUTH_NONE).await?;
                Some(UserInformation { effective_user: Some(name.clone()), real_user: None })
            }
            Identity::Token(token) => {
                link.send_preamble(frame::AUTH_SASL).await?;
                link.prove(token).await?;
                None
            }
        };
        let context = IpcConnectionContext { user_info, protocol: Some(protocol.to_owned()) };
        let frame = link.frame(CONTEXT_CALL).with(&context).finish();
        link.stream.write_all(&frame).await?;
        Ok(link)
    }

    async fn send_preamble(&mut self, auth: u8) -> io::Result<()> {
        self.stream.write_all(&frame::preamble(auth)).await
    }

    async fn prove(&mut self, token: &Token) -> Result<(), Failure> {
        let offers = self
            .sasl(&RpcSasl { state: SaslState::Negotiate.into(), ..Default::default() })
            .await?;
        let (mut verdict, mut expected) = self.answer_challenge(offers, token).await?;
        // A relay has passed the connection on, and this is the real server's challenge.
        if verdict.state() == SaslState::Negotiate {
            (verdict, expected) = self.answer_challenge(verdict, token).await?;
        }
        if verdict.token() == expected {
            Ok(())
        } else {
            Err(Failure::unintelligible("it does not know the token's password"))
        }
    }

    /// Returns the server's reply, and the proof that a genuine server has in it.
    async fn answer_challenge(
        &mut self,
        offers: RpcSasl,
        token: &Token,
    ) -> Result<(RpcSasl, Vec<u8>), Failure> {
        let offer = offers.auths.into_iter().find(|offer| offer.mechanism == DIGEST_MECHANISM);
        let offer = offer.ok_or_else(|| Failure::unintelligible("it does not take tokens"))?;
        let (answer, expected) = digest::respond(offer.challenge(), token, &digest::new_nonce())
            .ok_or_else(|| Failure::unintelligible("it demands RPC integrity or privacy"))?;
        let auths = vec![SaslAuth { challenge: None, ..offer }];
        let verdict = self
            .sasl(&RpcSasl { state: SaslState::Initiate.into(), token: Some(answer), auths })
            .await?;
        Ok((verdict, expected))
    }

    async fn sasl(&mut self, message: &RpcSasl) -> Result<RpcSasl, Failure> {
        self.stream.write_all(&self.frame(SASL_CALL).with(message).finish()).await?;
        Ok(take_message(&mut self.reply_to(SASL_CALL).await?)?)
    }

    async fn call<M: Method>(&mut self, request: &M::Request) -> Result<M::Response, Failure> {
        let call_id = self.next_call;
        self.next_call = call_id.wrapping_add(1) & i32::MAX;
        let header = RequestHeader {
            method_name: M::NAME.to_owned(),
            declaring_class_protocol_name: M::PROTOCOL.to_owned(),
            client_protocol_version: 1,
        };
        self.stream.write_all(&self.frame(call_id).with(&header).with(request).finish()).await?;
        Ok(take_message(&mut self.reply_to(call_id).await?)?)
    }

    fn frame(&self, call_id: i32) -> FrameBuilder {
        FrameBuilder::request(call_id, self.client_id)
    }

    /// Returns what follows the header of a successful reply.
    async fn reply_to(&mut self, call_id: i32) -> Result<Bytes, Failure> {
        let mut frame = loop {
            if let Some(frame) = self.inbox.take_frame(MAX_RESPONSE_BYTES, "for a reply")? {
                break frame;
            }
            if !self.inbox.fill(&mut self.stream).await? {
                return Err(io::Error::new(
                    io::ErrorKind::UnexpectedEof,
                    "it closed the connection",
                )
                .into());
            }
        };
        let header: RpcResponseHeader = take_message(&mut frame)?;
        let error = || RemoteError::new(header.exception_class_name(), header.error_msg());
        match header.status() {
            RpcStatus::Fatal => Err(Failure::Fatal(error())),
            _ if header.call_id != call_id.cast_unsigned() => {
                Err(Failure::unintelligible("it answered another call"))
            }
            RpcStatus::Error => Err(Failure::Refused(error())),
            RpcStatus::Success => Ok(frame),
        }
    }
}
