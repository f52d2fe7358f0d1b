//! `/api/v1`: what Hadoop lacks.

mod preemptions;
mod why;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use creel_web::api;
use utoipa::OpenApi;

use crate::Daemon;

#[derive(OpenApi)]
#[openapi(paths(why::why, preemptions::preemptions))]
struct Description;

pub(crate) fn routes() -> Router<Arc<Daemon>> {
    Router::new()
        .route(api::why::ROUTE, get(why::why))
        .route(api::preemption::ROUTE, get(preemptions::preemptions))
        .route(api::DESCRIPTION_ROUTE, get(|| async { api::describe(Description::openapi()) }))
}
