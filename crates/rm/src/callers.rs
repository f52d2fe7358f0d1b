//! Who a request is from, for the handlers.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use creel_model::Caller;
use creel_web::{WebError, named_user, refuse_other_origins};

use crate::Daemon;

/// The caller of a request that changes nothing.
pub(crate) struct Reader(pub(crate) Caller);

/// The caller of a request that changes something.
pub(crate) struct Writer(pub(crate) Caller);

impl FromRequestParts<Arc<Daemon>> for Reader {
    type Rejection = WebError;

    async fn from_request_parts(parts: &mut Parts, daemon: &Arc<Daemon>) -> Result<Self, WebError> {
        let user =
            named_user(parts).await?.unwrap_or_else(|| daemon.settings.anonymous_user.clone());
        Ok(Self(daemon.caller(user).await))
    }
}

impl FromRequestParts<Arc<Daemon>> for Writer {
    type Rejection = WebError;

    async fn from_request_parts(parts: &mut Parts, daemon: &Arc<Daemon>) -> Result<Self, WebError> {
        refuse_other_origins(parts, &daemon.settings.web.host)?;
        Reader::from_request_parts(parts, daemon).await.map(|Reader(caller)| Self(caller))
    }
}
