//! Hadoop's REST routes under `/ws/v1/cluster`, and our own under `/api/v1`.

mod applications;
mod attempts;
mod callers;
mod cluster;
mod nodes;
mod queue_edits;
mod scheduler;
mod why;

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::response::Redirect;
use axum::routing::{get, post};
use creel_model::ApplicationId;
use creel_web::{WebError, parse_id};

pub(crate) use applications::lifetime;

use crate::{Daemon, jmx, proxy};

type Shared = axum::extract::State<Arc<Daemon>>;

pub(crate) fn routes(daemon: &Arc<Daemon>) -> Router {
    let table = [
        ("", get(cluster::info)),
        ("/info", get(cluster::info)),
        ("/metrics", get(cluster::metrics)),
        ("/scheduler", get(scheduler::scheduler)),
        ("/scheduler-conf", get(queue_edits::show).put(queue_edits::edit)),
        ("/scheduler-conf/validate", post(queue_edits::validate)),
        ("/scheduler-conf/version", get(queue_edits::version)),
        ("/scheduler-conf/format", get(queue_edits::forget)),
        ("/nodes", get(nodes::list)),
        ("/nodes/{node}", get(nodes::one)),
        ("/apps", get(applications::list)),
        ("/apps/{app}", get(applications::one)),
        ("/apps/{app}/state", get(applications::state)),
        ("/apps/{app}/appattempts", get(attempts::list)),
        ("/apps/{app}/appattempts/{attempt}", get(attempts::one)),
        ("/apps/{app}/appattempts/{attempt}/containers", get(attempts::containers)),
        ("/apps/{app}/appattempts/{attempt}/containers/{container}", get(attempts::container)),
    ];
    // Hadoop takes each path with or without a last slash, and tools use both.
    let mut api =
        Router::new().route(creel_web::why::ROUTE, get(why::why)).route("/jmx", get(jmx::beans));
    for (path, handler) in table {
        api = api
            .route(&format!("/ws/v1/cluster{path}/"), handler.clone())
            .route(&format!("/ws/v1/cluster{path}"), handler);
    }
    // There are no pages, so the addresses of Hadoop's lead to the same facts.
    let all = get(|| async { Redirect::temporary("/ws/v1/cluster/apps") });
    let one = get(|Path(id): Path<String>| async move {
        parse_id(&id)
            .map(|id: ApplicationId| Redirect::temporary(&format!("/ws/v1/cluster/apps/{id}")))
    });
    let pages = Router::new()
        .route("/", all.clone())
        .route("/cluster", all)
        .route("/cluster/app/{app}", one);
    WebError::cover(api.with_state(Arc::clone(daemon)).merge(pages).merge(proxy::routes(daemon)))
}

/// Picks the known values among some names, in any case. Hadoop has states that we are never in.
fn pick<T: Copy>(
    names: &[String],
    known: &[T],
    name_of: fn(T) -> &'static str,
    unused: &[&str],
) -> Result<Vec<T>, String> {
    let mut picked = Vec::new();
    for name in names {
        match known.iter().find(|value| name_of(**value).eq_ignore_ascii_case(name)) {
            Some(value) => picked.push(*value),
            None if unused.iter().any(|unused| unused.eq_ignore_ascii_case(name)) => {}
            None => {
                let valid: Vec<_> = known
                    .iter()
                    .map(|value| name_of(*value))
                    .chain(unused.iter().copied())
                    .collect();
                return Err(format!("{name:?} is not one of {}", valid.join(", ")));
            }
        }
    }
    Ok(picked)
}
