//! The methods that one port answers.

use std::collections::HashMap;
use std::future::Future;
use std::sync::Arc;

use bytes::Bytes;
use creel_proto::{Method, RequestHeader, RpcErrorCode, RpcStatus};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use prost::Message;

use crate::frame::{failure_frame, success_frame};
use crate::{Access, RemoteError, exception};

/// A decoded message can take a hundred times its bytes, so this is far below the frame limit.
pub const MAX_REQUEST_BYTES: usize = 8 << 20;

/// Takes a call's id and argument, and yields the reply's frame.
type Handler<S, C> =
    Box<dyn Fn(Arc<S>, C, i32, Bytes) -> BoxFuture<'static, Vec<u8>> + Send + Sync>;

/// Handlers over a shared state `S`, for callers known as a `C`.
pub struct Service<S, C> {
    state: Arc<S>,
    pub(crate) access: Access<C>,
    protocols: HashMap<&'static str, HashMap<&'static str, Handler<S, C>>>,
}

impl<S, C> Service<S, C> {
    pub fn new(state: Arc<S>, access: Access<C>) -> Self {
        Self { state, access, protocols: HashMap::new() }
    }

    pub fn on<M, F, R>(mut self, _method: M, handle: F) -> Self
    where
        M: Method,
        F: Fn(Arc<S>, C, M::Request) -> R + Send + Sync + 'static,
        R: Future<Output = Result<M::Response, RemoteError>> + Send + 'static,
    {
        let handler = move |state, caller, call_id, argument| match decode::<M>(argument) {
            Ok(request) => handle(state, caller, request)
                .map(move |outcome| match outcome {
                    Ok(response) => success_frame(call_id, &response),
                    Err(error) => refusal(call_id, RpcErrorCode::Application, error),
                })
                .boxed(),
            Err(error) => ready(refusal(call_id, RpcErrorCode::Application, error)).boxed(),
        };
        self.protocols.entry(M::PROTOCOL).or_default().insert(M::NAME, Box::new(handler));
        self
    }

    pub(crate) fn dispatch(
        &self,
        caller: C,
        call_id: i32,
        header: &RequestHeader,
        argument: Bytes,
    ) -> BoxFuture<'static, Vec<u8>> {
        let (protocol, method) = (&header.declaring_class_protocol_name, &header.method_name);
        let Some(methods) = self.protocols.get(protocol.as_str()) else {
            let message = format!("This port does not serve the protocol {protocol}");
            let error = RemoteError::new(exception::NO_SUCH_PROTOCOL, message);
            return ready(refusal(call_id, RpcErrorCode::NoSuchProtocol, error)).boxed();
        };
        let Some(handler) = methods.get(method.as_str()) else {
            let message = format!("Creel does not support the method {method} of {protocol}");
            let error = RemoteError::new(exception::NO_SUCH_METHOD, message);
            return ready(refusal(call_id, RpcErrorCode::NoSuchMethod, error)).boxed();
        };
        handler(Arc::clone(&self.state), caller, call_id, argument)
    }
}

fn decode<M: Method>(argument: Bytes) -> Result<M::Request, RemoteError> {
    if argument.len() > MAX_REQUEST_BYTES {
        return Err(RemoteError::yarn(format_args!(
            "The {} request of {} bytes is above the limit of {MAX_REQUEST_BYTES}",
            M::NAME,
            argument.len()
        )));
    }
    M::Request::decode(argument)
        .map_err(|why| RemoteError::yarn(format_args!("Malformed {} request: {why}", M::NAME)))
}

fn refusal(call_id: i32, code: RpcErrorCode, error: RemoteError) -> Vec<u8> {
    failure_frame(call_id, RpcStatus::Error, code, error)
}

impl<S, C> std::fmt::Debug for Service<S, C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.protocols.keys()).finish()
    }
}
