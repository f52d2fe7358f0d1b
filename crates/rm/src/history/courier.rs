//! Putting entities to a timeline server, ours or Hadoop's.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{Request, StatusCode};
use creel_settings::Publishing;
use creel_timeline::{Entity, respell};
use creel_web::{HttpClient, user_parameter, with_causes};
use serde_json::{Value, json};

use super::outbox::Parcel;

const TIMEOUT: Duration = Duration::from_mins(1);
const MAX_ANSWER_BYTES: usize = 16 << 20;

type Failure = Box<dyn Error + Send + Sync>;

/// What is refused would be refused again, so it is not sent again.
#[derive(Clone, Copy, Debug)]
pub(super) struct Receipt {
    pub(super) taken: u64,
    pub(super) refused: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Courier(Arc<Route>);

#[derive(Debug)]
struct Route {
    http: HttpClient,
    url: String,
    place: String,
    /// Hadoop 3.5 takes only its own spelling, and earlier ones only theirs.
    has_later_spelling: AtomicBool,
    is_failing: AtomicBool,
}

impl Courier {
    pub(super) fn new(Publishing { server, user, .. }: &Publishing) -> Self {
        let address = format!("{}:{}", server.reachable_host(), server.port);
        Self(Arc::new(Route {
            http: creel_web::http_client(),
            url: format!("http://{address}/ws/v1/timeline/?{}", user_parameter(user)),
            place: format!("the timeline server at {address} ({})", server.source),
            has_later_spelling: AtomicBool::new(false),
            is_failing: AtomicBool::new(false),
        }))
    }

    /// `None` if it is worth trying again.
    pub(super) async fn deliver(self, parcel: Parcel) -> Option<Receipt> {
        let route = self.0;
        let outcome = tokio::time::timeout(TIMEOUT, route.put(&parcel.entities())).await;
        let outcome = outcome.unwrap_or_else(|late| Err(late.into()));
        match (&outcome, route.is_failing.swap(outcome.is_err(), Relaxed)) {
            (Err(why), false) => tracing::warn!(
                "history waits in the outbox for {}: {}",
                route.place,
                with_causes(&**why)
            ),
            (Ok(_), true) => tracing::info!("{} takes history again", route.place),
            _ => {}
        }
        outcome.ok()
    }
}

impl Route {
    async fn put(&self, entities: &[Entity]) -> Result<Receipt, Failure> {
        let (usual, count) = (self.has_later_spelling.load(Relaxed), entities.len() as u64);
        for has_later_spelling in [usual, !usual] {
            let (status, answer) = self.post(entities, has_later_spelling).await?;
            if status.is_success() {
                self.has_later_spelling.store(has_later_spelling, Relaxed);
                let errors = answer["errors"].as_array().map_or(&[][..], Vec::as_slice);
                if let Some(first) = errors.first() {
                    tracing::warn!(
                        "{} refused {} records; the first: {first}",
                        self.place,
                        errors.len()
                    );
                }
                let refused = count.min(errors.len() as u64);
                return Ok(Receipt { taken: count - refused, refused });
            } else if status != StatusCode::BAD_REQUEST {
                return Err(format!("it answered {status}").into());
            }
        }
        tracing::warn!("{} cannot read a batch of {count} records, which is given up", self.place);
        Ok(Receipt { taken: 0, refused: count })
    }

    async fn post(
        &self,
        entities: &[Entity],
        has_later_spelling: bool,
    ) -> Result<(StatusCode, Value), Failure> {
        let list = if has_later_spelling {
            let mut documents: Vec<_> = entities.iter().map(|entity| json!(entity)).collect();
            documents.iter_mut().for_each(respell);
            serde_json::to_string(&documents)?
        } else {
            serde_json::to_string(entities)?
        };
        let request = Request::post(&self.url)
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json");
        let response = self
            .http
            .request(request.body(Body::from(format!(r#"{{"entities":{list}}}"#)))?)
            .await?;
        let status = response.status();
        let body = to_bytes(Body::new(response.into_body()), MAX_ANSWER_BYTES).await?;
        Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
    }
}
