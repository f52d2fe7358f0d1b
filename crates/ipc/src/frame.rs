//! The bytes on a connection: a preamble, then frames of length-delimited messages.

use bytes::{Buf, Bytes, BytesMut};
use creel_proto::{
    RpcErrorCode, RpcKind, RpcOperation, RpcRequestHeader, RpcResponseHeader, RpcStatus,
};
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{RemoteError, exception};

pub(crate) const MAGIC: &[u8; 4] = b"hrpc";
pub(crate) const VERSION: u8 = 9;
pub(crate) const PREAMBLE_BYTES: usize = 7;
pub(crate) const AUTH_NONE: u8 = 0;
pub(crate) const AUTH_SASL: u8 = 0xdf;

/// Call ids of the frames that are not calls.
pub(crate) const NO_CALL: i32 = -1;
pub(crate) const CONTEXT_CALL: i32 = -3;
pub(crate) const PING_CALL: i32 = -4;
pub(crate) const SASL_CALL: i32 = -33;

const LENGTH_BYTES: usize = 4;
const READ_BYTES: usize = 4096;
/// A buffer that grew past this for one frame is not kept for the next.
const KEPT_BUFFER_BYTES: usize = 256 * 1024;

pub(crate) fn preamble(auth: u8) -> [u8; PREAMBLE_BYTES] {
    let [h, r, p, c] = *MAGIC;
    [h, r, p, c, VERSION, 0, auth]
}

/// A fault that ends the connection, after the peer has been told.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Fatal {
    pub(crate) call_id: i32,
    pub(crate) code: RpcErrorCode,
    pub(crate) error: RemoteError,
}

impl Fatal {
    pub(crate) fn bad_frame(message: impl std::fmt::Display) -> Self {
        let error = RemoteError::new(exception::RPC_SERVER, message);
        Self { call_id: NO_CALL, code: RpcErrorCode::FatalInvalidRpcHeader, error }
    }

    pub(crate) fn unauthorized(call_id: i32, error: RemoteError) -> Self {
        Self { call_id, code: RpcErrorCode::FatalUnauthorized, error }
    }

    pub(crate) fn to_frame(&self) -> Vec<u8> {
        failure_frame(self.call_id, RpcStatus::Fatal, self.code, self.error.clone())
    }
}

/// Bytes received and not yet used. It grows only as bytes arrive, whatever a prefix announces.
#[derive(Debug, Default)]
pub(crate) struct Inbox(BytesMut);

impl Inbox {
    /// Reads once, and says whether the peer is still there. Safe to cancel.
    pub(crate) async fn fill(
        &mut self,
        from: &mut (impl AsyncRead + Unpin),
    ) -> std::io::Result<bool> {
        self.0.reserve(READ_BYTES);
        Ok(from.read_buf(&mut self.0).await? > 0)
    }

    pub(crate) fn take_preamble(&mut self) -> Option<[u8; PREAMBLE_BYTES]> {
        let preamble = *self.0.first_chunk()?;
        self.0.advance(PREAMBLE_BYTES);
        Some(preamble)
    }

    /// `limit_name` says where `max_bytes` comes from.
    pub(crate) fn take_frame(
        &mut self,
        max_bytes: usize,
        limit_name: &str,
    ) -> Result<Option<Bytes>, Fatal> {
        let Some(prefix) = self.0.first_chunk::<LENGTH_BYTES>() else { return Ok(None) };
        let length = u32::from_be_bytes(*prefix) as usize;
        if length > max_bytes {
            return Err(Fatal::bad_frame(format_args!(
                "a frame of {length} bytes is above the limit of {max_bytes} ({limit_name})"
            )));
        }
        if self.0.len() < LENGTH_BYTES + length {
            return Ok(None);
        }
        self.0.advance(LENGTH_BYTES);
        let frame = self.0.split_to(length).freeze();
        if length > KEPT_BUFFER_BYTES {
            self.0 = BytesMut::from(&self.0[..]);
        }
        Ok(Some(frame))
    }
}

/// Takes the next message's bytes off the front of a frame.
pub(crate) fn take_delimited(frame: &mut Bytes) -> Result<Bytes, Fatal> {
    match prost::decode_length_delimiter(&mut *frame) {
        Ok(length) if length <= frame.len() => Ok(frame.split_to(length)),
        _ => Err(Fatal::bad_frame("a frame ends in the middle of a message")),
    }
}

pub(crate) fn take_message<M: Message + Default>(frame: &mut Bytes) -> Result<M, Fatal> {
    M::decode(&*take_delimited(frame)?).map_err(Fatal::bad_frame)
}

#[derive(Debug)]
pub(crate) struct FrameBuilder(Vec<u8>);

impl FrameBuilder {
    pub(crate) fn new(header: &impl Message) -> Self {
        let mut bytes = Vec::with_capacity(128);
        bytes.resize(LENGTH_BYTES, 0);
        Self(bytes).with(header)
    }

    pub(crate) fn request(call_id: i32, client_id: [u8; 16]) -> Self {
        Self::new(&RpcRequestHeader {
            rpc_kind: Some(RpcKind::ProtocolBuffer.into()),
            rpc_op: Some(RpcOperation::FinalPacket.into()),
            call_id,
            client_id: client_id.to_vec(),
            retry_count: Some(0),
        })
    }

    pub(crate) fn with(mut self, message: &impl Message) -> Self {
        message.encode_length_delimited(&mut self.0).expect("a vector grows to fit");
        self
    }

    pub(crate) fn finish(mut self) -> Vec<u8> {
        let length = u32::try_from(self.0.len() - LENGTH_BYTES).unwrap_or(u32::MAX);
        self.0[..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
        self.0
    }
}

pub(crate) fn success_frame(call_id: i32, response: &impl Message) -> Vec<u8> {
    let header = RpcResponseHeader {
        call_id: call_id.cast_unsigned(),
        status: RpcStatus::Success.into(),
        ..Default::default()
    };
    FrameBuilder::new(&header).with(response).finish()
}

pub(crate) fn failure_frame(
    call_id: i32,
    status: RpcStatus,
    code: RpcErrorCode,
    error: RemoteError,
) -> Vec<u8> {
    let header = RpcResponseHeader {
        call_id: call_id.cast_unsigned(),
        status: status.into(),
        server_ipc_version_num: Some(VERSION.into()),
        exception_class_name: Some(error.class),
        error_msg: Some(error.message),
        error_detail: Some(code.into()),
    };
    FrameBuilder::new(&header).finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_length_prefix_reserves_nothing() {
        let mut inbox = Inbox::default();
        let mut announced: &[u8] = &[0x07, 0xff, 0xff, 0xff, 1, 2, 3];
        while inbox.fill(&mut announced).await.unwrap() {
            assert_eq!(inbox.take_frame(128 << 20, ""), Ok(None));
        }
        assert!(inbox.0.capacity() <= 4 * READ_BYTES);
    }

    #[test]
    fn an_oversized_frame_is_refused_at_its_prefix() {
        let mut inbox = Inbox(BytesMut::from(&[0, 0, 4, 1][..]));
        let refusal = inbox.take_frame(1024, "").unwrap_err();
        assert!(refusal.error.message.contains("1025 bytes is above the limit of 1024"));
    }
}
