//! `/ws/v1/applicationhistory`, in the documented form.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use axum::extract::{Path, State};
use axum::routing::get;
use creel_model::{ApplicationId, AttemptId, ContainerId, MEMORY, VCORES};
use creel_timeline::{Attempt, Container, Seconds};
use creel_web::{Entries, Format, Listing, Query, WebError, WebResult, parse_id};
use serde_json::{Value, json};

use super::{Routes, Shared, about};
use crate::reports::{MAX_CONTAINERS, Report};
use crate::store::applications::{Filter, MAX_LISTED};
use crate::viewer::Viewer;
use crate::{Daemon, now};

const STATES: [&str; 8] =
    ["NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING", "FINISHED", "FAILED", "KILLED"];
const FINAL_STATUSES: [&str; 5] = ["UNDEFINED", "SUCCEEDED", "FAILED", "KILLED", "ENDED"];

pub(super) fn routes() -> Routes {
    vec![
        ("", get(list)),
        ("/about", get(|format| async move { about(format, "Generic History Service API") })),
        ("/apps", get(list)),
        ("/apps/{app}", get(one)),
        ("/apps/{app}/appattempts", get(attempts)),
        ("/apps/{app}/appattempts/{attempt}", get(attempt)),
        ("/apps/{app}/appattempts/{attempt}/containers", get(containers)),
        ("/apps/{app}/appattempts/{attempt}/containers/{container}", get(container)),
    ]
}

/// A resource's name cannot be that of an XML element.
fn by_resource<'a>(format: Format, amounts: impl Iterator<Item = (&'a String, &'a u64)>) -> Value {
    match format {
        Format::Json => json!(amounts.collect::<BTreeMap<_, _>>()),
        Format::Xml => json!(
            amounts.map(|(name, amount)| (name.as_str().into(), amount)).collect::<Entries<_>>()
        ),
    }
}

fn in_words(seconds: &Seconds) -> String {
    let basic = [(MEMORY, "MB"), (VCORES, "vcore")]
        .map(|(name, unit)| (seconds.get(name).unwrap_or(&0), unit));
    let custom = seconds.iter().filter(|(name, _)| ![MEMORY, VCORES].contains(&name.as_str()));
    let all = basic.into_iter().chain(custom.map(|(name, count)| (count, name.as_str())));
    all.map(|(count, unit)| format!("{count} {unit}-seconds")).collect::<Vec<_>>().join(", ")
}

fn describe((own, latest): &Report) -> Value {
    let (host, port) = latest.as_ref().map_or(("N/A", -1), Attempt::address);
    let entries = |seconds: &Seconds| {
        seconds.iter().map(|(name, count)| (name.as_str().into(), *count)).collect::<Entries<_>>()
    };
    let finished_at = own.end.as_ref().map(|end| end.at);
    json!({
        "appId": own.id.to_string(),
        "currentAppAttemptId": latest.as_ref().map(|latest| latest.id.to_string()),
        "user": own.user,
        "name": own.name,
        "queue": own.queue,
        "type": own.kind,
        "host": host,
        "rpcPort": port,
        "appState": own.state(),
        "progress": if own.end.is_some() { 100.0 } else { 0.0 },
        "diagnosticsInfo": own.end.as_ref().map_or("", |end| &end.diagnostics),
        "originalTrackingUrl": latest.as_ref().map(|latest| &latest.original_url),
        "trackingUrl": latest.as_ref().map(|latest| &latest.tracking_url),
        "finalAppStatus": own.final_status(),
        "submittedTime": own.submitted_at,
        "startedTime": own.submitted_at,
        "launchTime": own.launched_at.unwrap_or(0),
        "finishedTime": finished_at.unwrap_or(0),
        "elapsedTime": finished_at.unwrap_or_else(now).saturating_sub(own.submitted_at),
        "applicationTags": own.tags.join(","),
        "priority": own.priority,
        "unmanagedApplication": own.is_unmanaged,
        "appNodeLabelExpression": own.label,
        "amNodeLabelExpression": own.master_label,
        "aggregateResourceAllocation": in_words(&own.seconds),
        "aggregatePreemptedResourceAllocation": in_words(&own.preempted_seconds),
        "resourceSecondsMap": entries(&own.seconds),
        "preemptedResourceSecondsMap": entries(&own.preempted_seconds),
        // What it holds now is for the ResourceManager to say.
        "runningContainers": 0,
        "allocatedCpuVcores": 0,
        "allocatedMemoryMB": 0,
        "allocatedGpus": 0,
        "reservedCpuVcores": 0,
        "reservedMemoryMB": 0,
        "reservedGpus": 0,
    })
}

fn describe_attempt(own: &Attempt) -> Value {
    json!({
        "appAttemptId": own.id.to_string(),
        "host": own.address().0,
        "rpcPort": own.address().1,
        "trackingUrl": own.tracking_url,
        "originalTrackingUrl": own.original_url,
        "diagnosticsInfo": own.end.as_ref().map_or("", |end| &end.diagnostics),
        "appAttemptState": own.state(),
        "amContainerId": own.master,
        "startedTime": own.started_at,
        "finishedTime": own.end.as_ref().map_or(0, |end| end.at),
    })
}

fn describe_container(
    daemon: &Daemon,
    format: Format,
    user: &str,
    (id, own): &(ContainerId, Container),
) -> Value {
    let (end, started_at) = (own.end.as_ref(), own.started_at.unwrap_or(0));
    json!({
        "containerId": id.to_string(),
        "allocatedMB": own.amount(MEMORY),
        "allocatedVCores": own.amount(VCORES),
        "assignedNodeId": own.node(),
        "priority": own.priority,
        "startedTime": started_at,
        "finishedTime": end.map_or(0, |end| end.at),
        "elapsedTime": end.map_or_else(now, |end| end.at) - started_at,
        "diagnosticsInfo": end.map_or("", |end| &end.diagnostics),
        "logUrl": daemon.log_url(*id, own, user),
        "containerExitStatus": end.map_or(0, |end| end.exit_status),
        "containerState": if end.is_some() { "COMPLETE" } else { "RUNNING" },
        "nodeHttpAddress": own.node_url,
        "nodeId": own.node(),
        "allocatedResources": by_resource(format, own.size.iter().map(|each| (&each.name, &each.amount))),
    })
}

fn known(names: Vec<String>, all: &[&str]) -> Result<Vec<String>, WebError> {
    match names.iter().find(|name| !all.iter().any(|own| own.eq_ignore_ascii_case(name))) {
        Some(name) => {
            Err(WebError::bad_request(format!("{name:?} is not one of {}", all.join(", "))))
        }
        None => Ok(names),
    }
}

async fn list(State(daemon): Shared, format: Format, viewer: Viewer, query: Query) -> WebResult {
    let text = |name| query.text(name).map(str::to_owned);
    let filter = Filter {
        states: known([query.list("states"), query.list("state")].concat(), &STATES)?,
        final_status: known(query.list("finalStatus"), &FINAL_STATUSES)?.pop(),
        user: text("user"),
        queue: text("queue"),
        kinds: query.list("applicationTypes"),
        tags: query.list("applicationTags"),
        name: text("name"),
        submitted: query.time_range("startedTime")?.unwrap_or(0..=i64::MAX),
        finished: query.time_range("finishedTime")?.unwrap_or(0..=i64::MAX),
        limit: query.number::<NonZeroUsize>("limit")?.map_or(MAX_LISTED, Into::into),
        ..Filter::default()
    };
    let reports = daemon.applications(viewer, filter).await?;
    Ok(format.bare_list("apps", &Listing::new("app", &reports, describe)))
}

async fn one(
    State(daemon): Shared,
    format: Format,
    viewer: Viewer,
    Path(id): Path<String>,
) -> WebResult {
    Ok(format.bare("app", &describe(&daemon.application(viewer, parse_id(&id)?).await?)))
}

async fn attempts(
    State(daemon): Shared,
    format: Format,
    viewer: Viewer,
    Path(id): Path<String>,
) -> WebResult {
    let attempts = daemon.attempts(viewer, parse_id(&id)?).await?;
    Ok(format.bare_list("appAttempts", &Listing::new("appAttempt", &attempts, describe_attempt)))
}

fn attempt_in(application: &str, attempt: &str) -> Result<AttemptId, WebError> {
    let (application, attempt): (ApplicationId, AttemptId) =
        (parse_id(application)?, parse_id(attempt)?);
    let mismatch = || WebError::not_found(format!("{application} has no attempt {attempt}"));
    (attempt.application == application).then_some(attempt).ok_or_else(mismatch)
}

async fn attempt(
    State(daemon): Shared,
    format: Format,
    viewer: Viewer,
    Path((app, attempt)): Path<(String, String)>,
) -> WebResult {
    Ok(format.bare(
        "appAttempt",
        &describe_attempt(&daemon.attempt(viewer, attempt_in(&app, &attempt)?).await?),
    ))
}

async fn containers(
    State(daemon): Shared,
    format: Format,
    viewer: Viewer,
    query: Query,
    Path((app, attempt)): Path<(String, String)>,
) -> WebResult {
    let from = query.text("fromId").map(parse_id).transpose()?;
    let limit = query.number::<NonZeroUsize>("limit")?.map_or(MAX_CONTAINERS, Into::into);
    let (user, found) =
        daemon.containers(viewer, attempt_in(&app, &attempt)?, (from, limit)).await?;
    let describe = |container: &_| describe_container(&daemon, format, &user, container);
    Ok(format.bare_list("containers", &Listing::new("container", &found, describe)))
}

async fn container(
    State(daemon): Shared,
    format: Format,
    viewer: Viewer,
    Path((app, attempt, container)): Path<(String, String, String)>,
) -> WebResult {
    let (attempt, id): (_, ContainerId) = (attempt_in(&app, &attempt)?, parse_id(&container)?);
    if id.attempt != attempt {
        return Err(WebError::not_found(format!("{attempt} has no container {id}")));
    }
    let (user, found) = daemon.container(viewer, id).await?;
    Ok(format.bare("container", &describe_container(&daemon, format, &user, &(id, found))))
}
