//! Messages that are passed on. Decoding one would drop every field that is not declared here.

use std::marker::PhantomData;

use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType, skip_field};
use prost::{DecodeError, Message};

use crate::Method;

/// Any message, as its bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Encoded(pub Vec<u8>);

impl Encoded {
    pub fn of(message: &impl Message) -> Self {
        Self(message.encode_to_vec())
    }

    pub fn read<M: Message + Default>(&self) -> Result<M, DecodeError> {
        M::decode(self.0.as_slice())
    }

    /// Of two values of a single field, a reader takes the later.
    pub fn overridden_by(mut self, fields: &impl Message) -> Self {
        self.0.extend(fields.encode_to_vec());
        self
    }
}

impl Message for Encoded {
    fn encode_raw(&self, buffer: &mut impl BufMut) {
        buffer.put_slice(&self.0);
    }

    fn merge(&mut self, buffer: impl Buf) -> Result<(), DecodeError> {
        self.0.put(buffer);
        Ok(())
    }

    /// Only a message that is inside another is read by its fields, and this one never is.
    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        skip_field(wire_type, tag, buffer, context)
    }

    fn encoded_len(&self) -> usize {
        self.0.len()
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}

/// The method `M`, with its request and its response left encoded.
#[derive(Debug)]
pub struct Verbatim<M>(PhantomData<fn(M)>);

impl<M> Default for Verbatim<M> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<M: Method> Method for Verbatim<M> {
    const PROTOCOL: &'static str = M::PROTOCOL;
    const NAME: &'static str = M::NAME;
    type Request = Encoded;
    type Response = Encoded;
}
