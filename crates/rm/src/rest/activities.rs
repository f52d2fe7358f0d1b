//! Hadoop records its attempts at placement on request. These give the present reasons in that form.

use std::num::NonZeroU32;

use axum::extract::{Path, State};
use creel_model::Timestamp;
use creel_rm_core::Wait;
use creel_web::{Format, Query, WebError, WebResult, merged, parse_id};
use serde_json::{Value, json};

use crate::callers::Reader;
use crate::{Daemon, Shared, times};

const SKIPPED: &str = "SKIPPED";

fn instant(now: Timestamp) -> Value {
    json!({"timestamp": now.0, "dateTime": times::format(now)})
}

pub(super) async fn of_application(
    State(daemon): Shared,
    format: Format,
    Reader(caller): Reader,
    Path(id): Path<String>,
) -> WebResult {
    let id = parse_id(&id)?;
    let read = daemon.view(caller, id, move |core, now| Ok((core.explain(now, id)?, now)));
    let (why, now) = read.await?;
    let describe = |wait: &Wait| {
        let limits: Vec<_> = wait.limits.iter().map(|limit| limit.text.as_str()).collect();
        json!({"allocationState": SKIPPED, "diagnostic": format!("{}: {}", wait.text, limits.join("; "))})
    };
    let children: Vec<_> = why.waits.iter().map(describe).collect();
    let allocation =
        json!({"queueName": why.queue, "allocationState": SKIPPED, "children": children});
    let document = json!({
        "applicationId": id.to_string(),
        "diagnostic": why.summary,
        "allocations": (!why.waits.is_empty()).then(|| [merged(instant(now), allocation)]),
    });
    Ok(format.wrapped("appActivities", &merged(document, instant(now))))
}

async fn describe_queues(daemon: &Daemon) -> Result<Value, WebError> {
    let waiting = daemon.waiting().await?;
    let describe = |((queue, reason), count)| json!({"name": queue, "allocationState": SKIPPED, "diagnostic": reason, "count": count});
    let children: Vec<_> = waiting.into_iter().map(describe).collect();
    let root = json!({"name": "root", "allocationState": SKIPPED, "children": children});
    let document = json!({"allocations": [{"finalAllocationState": SKIPPED, "root": root}]});
    Ok(merged(instant(daemon.clock.now()), document))
}

/// The answer is always grouped, in the one way that Hadoop has.
fn check_grouping(query: &Query) -> Result<(), WebError> {
    match query.text("groupBy").filter(|by| !by.eq_ignore_ascii_case("diagnostic")) {
        Some(by) => {
            Err(WebError::bad_request(format!("groupBy can only be diagnostic, not {by:?}")))
        }
        None => Ok(()),
    }
}

pub(super) async fn of_queues(State(daemon): Shared, format: Format, query: Query) -> WebResult {
    check_grouping(&query)?;
    Ok(format.wrapped("activities", &describe_queues(&daemon).await?))
}

/// There is only the present, however many are asked for.
pub(super) async fn in_bulk(State(daemon): Shared, format: Format, query: Query) -> WebResult {
    check_grouping(&query)?;
    query.number::<NonZeroU32>("activitiesCount")?;
    Ok(format.wrapped("bulkActivities", &json!({"activities": [describe_queues(&daemon).await?]})))
}
