//! The documents of `/api/v1`. Fields may be added, and none may change.

pub mod preemption;
pub mod usage;
pub mod why;

use std::collections::BTreeMap;

use axum::response::Response;
use creel_model::{ResourceTypes, Resources};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa::openapi::OpenApi;

use crate::{Format, WebError};

pub const DESCRIPTION_ROUTE: &str = "/api/v1/openapi.json";

pub const LOGGED_CONTAINERS_ROUTE: &str = "/api/v1/applications/{application}/logged-containers";

/// By resource name, each in its declared unit.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Amounts(pub BTreeMap<String, u64>);

impl Amounts {
    pub fn new(amounts: &Resources, types: &ResourceTypes) -> Self {
        Self(types.iter().map(|each| (each.name.to_string(), amounts.get(each.index))).collect())
    }
}

/// The body of every answer that is not a success.
#[derive(Debug, Serialize, ToSchema)]
pub struct Refusal {
    #[serde(rename = "RemoteException")]
    remote_exception: WebError,
}

/// A field with no value is left out.
pub fn answer(document: &impl Serialize) -> Response {
    Format::Json.bare("document", &serde_json::json!(document))
}

/// A daemon's routes, as OpenAPI.
pub fn describe(mut routes: OpenApi) -> Response {
    routes.info = utoipa::openapi::Info::new("Creel", env!("CARGO_PKG_VERSION"));
    answer(&routes)
}
