//! Version 2's flows and runs, which are applications grouped by their tags.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use axum::extract::{Path, State};
use axum::routing::get;
use creel_timeline::Application;
use creel_web::{Query, WebError, WebResult, verbatim};
use serde_json::{Value, json};

use super::version2::{Parts, Wishes, complete};
use super::{Routes, Shared};
use crate::store::applications::{self, Filter};
use crate::store::version2::Metric;
use crate::store::{Connection, Outcome, entities};
use crate::viewer::Viewer;

const DAY: i64 = 86_400_000;

pub(super) fn routes() -> Routes {
    vec![
        ("/flows", get(flows)),
        ("/users/{user}/flows/{flow}/runs", get(runs)),
        ("/users/{user}/flows/{flow}/runs/{run}", get(runs)),
        ("/users/{user}/flows/{flow}/runs/{run}/apps", get(apps)),
        ("/users/{user}/flows/{flow}/apps", get(apps)),
    ]
}

fn read_filter(parts: &BTreeMap<String, String>, wishes: &Wishes) -> Result<Filter, WebError> {
    let run = parts.get("run").map(|run| {
        run.parse().map_err(|_| WebError::bad_request(format!("the run {run:?} is not a number")))
    });
    let (user, flow) = (parts.get("user").cloned(), parts.get("flow").cloned());
    Ok(Filter {
        user,
        flow,
        run: run.transpose()?,
        submitted: wishes.created.clone(),
        ..Filter::default()
    })
}

/// From the entity that `fromid` names, up to the limit.
fn window(all: impl Iterator<Item = Value>, wishes: &Wishes) -> Vec<Value> {
    let is_before = |entity: &Value| wishes.from_id.as_ref().is_some_and(|id| entity["id"] != **id);
    all.skip_while(is_before).take(wishes.limit).collect()
}

/// The applications are those of one run.
fn describe_run(members: &[&Application]) -> Value {
    let (user, flow) = (&members[0].user, members[0].flow());
    let ended_at = members
        .iter()
        .map(|own| Some(own.end.as_ref()?.at))
        .collect::<Option<Vec<_>>>()
        .and_then(|ends| ends.into_iter().max());
    let created_at = members.iter().map(|own| own.submitted_at).min().unwrap_or(0);
    let mut seconds = BTreeMap::<_, u64>::new();
    for (name, count) in members.iter().flat_map(|own| &own.seconds) {
        let sum = seconds.entry(name).or_default();
        *sum = sum.saturating_add(*count);
    }
    let metrics = seconds.iter().map(|(name, count)| {
        Metric::single(&format!("{name}-seconds"), ended_at.unwrap_or(created_at), json!(count))
    });
    let id = format!("{user}@{}/{}", flow.name, flow.run);
    let info = json!({
        "SYSTEM_INFO_USER": user,
        "SYSTEM_INFO_FLOW_NAME": flow.name,
        "SYSTEM_INFO_FLOW_VERSION": flow.version,
        "SYSTEM_INFO_FLOW_RUN_ID": flow.run,
        "SYSTEM_INFO_FLOW_RUN_END_TIME": ended_at,
        "FROM_ID": id,
    });
    json!({"type": "YARN_FLOW_RUN", "id": id, "createdtime": created_at, "info": info, "events": [], "metrics": metrics.collect::<Vec<_>>()})
}

/// Newest first.
fn describe_runs<'a>(
    members: impl Iterator<Item = &'a Application>,
) -> impl Iterator<Item = Value> {
    let mut runs = BTreeMap::<_, Vec<_>>::new();
    for application in members {
        runs.entry(Reverse(application.flow().run)).or_default().push(application);
    }
    runs.into_values().map(|members| describe_run(&members))
}

async fn flows(State(daemon): Shared, viewer: Viewer, query: Query) -> WebResult {
    let wishes = Wishes::read(&query)?;
    let filter = Filter {
        submitted: read_days(query.text("daterange").unwrap_or("-"))?,
        ..Filter::default()
    };
    let found = daemon
        .store
        .read(move |connection| applications::list(connection, &viewer, &filter))
        .await?;
    let mut active = BTreeMap::<_, Vec<_>>::new();
    for application in &found {
        let day = application.submitted_at / DAY * DAY;
        active
            .entry((Reverse(day), &application.user, application.flow().name))
            .or_default()
            .push(application);
    }
    let cluster = &daemon.settings.cluster_id;
    let all = active.into_iter().map(|((Reverse(day), user, name), members)| {
        let id = format!("{cluster}/{day}/{user}@{name}");
        let info = json!({"SYSTEM_INFO_CLUSTER": cluster, "SYSTEM_INFO_DATE": day, "SYSTEM_INFO_USER": user, "SYSTEM_INFO_FLOW_NAME": name, "FROM_ID": id});
        let runs: Value = describe_runs(members.into_iter()).collect();
        json!({"type": "YARN_FLOW_ACTIVITY", "id": id, "createdtime": day, "info": info, "flowruns": runs})
    });
    Ok(verbatim(&window(all, &wishes)))
}

/// `yyyyMMdd`, or two of them round a dash, of which either may be missing.
fn read_days(text: &str) -> Result<std::ops::RangeInclusive<i64>, WebError> {
    let start_of = |day: &str| {
        let start = Some(day)
            .filter(|day| !day.is_empty())
            .map(|day| format!("{day}T000000Z").parse::<jiff::Timestamp>());
        let malformed = |_| {
            WebError::bad_request(format!("daterange={text} is not of the form yyyyMMdd-yyyyMMdd"))
        };
        Ok::<_, WebError>(
            start.transpose().map_err(malformed)?.map(jiff::Timestamp::as_millisecond),
        )
    };
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Ok(start_of(first)?.unwrap_or(0)..=start_of(last)?.map_or(i64::MAX, |start| start + DAY - 1))
}

async fn runs(
    State(daemon): Shared,
    viewer: Viewer,
    query: Query,
    Path(parts): Parts,
) -> WebResult {
    let wishes = Wishes::read(&query)?;
    let filter = read_filter(&parts, &wishes)?;
    let found = daemon
        .store
        .read(move |connection| applications::list(connection, &viewer, &filter))
        .await?;
    let runs = window(describe_runs(found.iter()), &wishes);
    match (parts.get("run"), runs.first()) {
        (None, _) => Ok(verbatim(&runs)),
        (Some(_), Some(run)) => Ok(verbatim(run)),
        (Some(run), None) => Err(WebError::not_found(format!("the flow has no run {run}"))),
    }
}

async fn apps(
    State(daemon): Shared,
    viewer: Viewer,
    query: Query,
    Path(parts): Parts,
) -> WebResult {
    let wishes = Wishes::read(&query)?;
    let filter = read_filter(&parts, &wishes)?;
    let read = move |connection: &mut Connection| {
        let found = applications::list(connection, &viewer, &filter)?;
        let is_before = |id: &creel_model::ApplicationId| {
            wishes.from_id.as_ref().is_some_and(|from| *from != id.to_string())
        };
        let ids: BTreeSet<_> =
            found.iter().map(|own| own.id).skip_while(is_before).take(wishes.limit).collect();
        let mut described = Vec::new();
        for id in ids.into_iter().rev() {
            if let Some(own) =
                entities::get(connection, &viewer, Application::KIND, &id.to_string())?
            {
                described.push(wishes.describe(complete(connection, id, own)?));
            }
        }
        Outcome::Ok(described)
    };
    Ok(verbatim(&daemon.store.read(read).await?))
}
