//! Handing a connection over to the server that issued its token.
//!
//! A caller shows its token's identifier only in answer to a challenge, so the relay makes one up.
//! It then opens the exchange with the real server, whose own challenge has the caller start again.
//! The relay knows no key, and checks nothing.

use std::io;

use creel_proto::{RpcSasl, SaslState};
use futures_util::future::BoxFuture;
use tokio::io::{AsyncWriteExt, copy};
use tokio::net::TcpStream;

use crate::RemoteError;
use crate::frame::{self, FrameBuilder, SASL_CALL};

/// Takes a token's identifier, and connects to its issuer.
pub type Relay =
    Box<dyn Fn(Vec<u8>) -> BoxFuture<'static, Result<TcpStream, RemoteError>> + Send + Sync>;

/// Until either side closes.
pub(crate) async fn splice(caller: &mut TcpStream, mut issuer: TcpStream) -> io::Result<u64> {
    let opening = RpcSasl { state: SaslState::Negotiate.into(), ..Default::default() };
    let opening =
        FrameBuilder::request(SASL_CALL, creel_token::random_bytes()).with(&opening).finish();
    issuer.set_nodelay(true)?;
    issuer.write_all(&[&frame::preamble(frame::AUTH_SASL)[..], &opening].concat()).await?;
    let (mut from_caller, mut to_caller) = caller.split();
    let (mut from_issuer, mut to_issuer) = issuer.split();
    tokio::select! {
        copied = copy(&mut from_caller, &mut to_issuer) => copied,
        copied = copy(&mut from_issuer, &mut to_caller) => copied,
    }
}
