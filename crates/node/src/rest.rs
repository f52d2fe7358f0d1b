//! The node's HTTP routes: what it runs, and its containers' logs.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bytes::Bytes;
use creel_model::{ContainerId, ExitStatus};
use creel_node_core::{ContainerView, Phase};
use creel_web::{Format, Listing, Query, Versions, WebError, WebResult, container_log_url, output};
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Value, json};

use crate::agent::{Agent, now};
use crate::logs::{self, LogFile};
use crate::viewers::Reader;

type Shared = State<Arc<Agent>>;

/// How much of each file the page shows.
const PAGE_TAIL_BYTES: i64 = 4096;

pub(crate) fn routes(agent: &Arc<Agent>) -> Router {
    let routes = Router::new()
        .route("/ws/v1/node", get(info))
        .route("/ws/v1/node/info", get(info))
        .route("/ws/v1/node/containers", get(containers))
        .route("/ws/v1/node/containers/{container}", get(container))
        .route("/ws/v1/node/containers/{container}/logs", get(log_list))
        .route("/ws/v1/node/containers/{container}/logs/{file}", get(log_file))
        .route("/ws/v1/node/containerlogs/{container}/{file}", get(log_file))
        .route("/node/containerlogs/{container}/{*rest}", get(log_page))
        .route(output::ROUTE, get(follow));
    WebError::cover(routes.with_state(Arc::clone(agent)))
}

async fn info(State(agent): Shared, format: Format) -> Response {
    let (capacity, memory) = (agent.state().core.capacity().clone(), agent.settings.core.memory);
    let info = json!({
        "healthReport": "",
        "totalVmemAllocatedContainersMB": memory.virtual_ratio.of_rounded_down(capacity.memory_mb()),
        "totalPmemAllocatedContainersMB": capacity.memory_mb(),
        "totalVCoresAllocatedContainers": capacity.vcores(),
        "vmemCheckEnabled": memory.limits_virtual,
        "pmemCheckEnabled": memory.limits_physical,
        "lastNodeUpdateTime": now().0,
        "nodeHealthy": true,
        "nodeManagerVersion": Versions::HADOOP,
        "nodeManagerBuildVersion": Versions::BUILD,
        "nodeManagerVersionBuiltOn": Versions::BUILT_ON,
        "hadoopVersion": Versions::HADOOP,
        "hadoopBuildVersion": Versions::BUILD,
        "hadoopVersionBuiltOn": Versions::BUILT_ON,
        "id": agent.id.to_string(),
        "nodeHostName": agent.id.host,
        "nmStartupTime": agent.started_at.0,
    });
    format.wrapped("nodeInfo", &info)
}

fn describe(agent: &Agent, view: &ContainerView) -> Value {
    let assignment = &view.assignment;
    let files = logs::list(&agent.folders.logs(assignment.id)).unwrap_or_default();
    json!({
        "id": assignment.id.to_string(),
        "state": match view.phase {
            Phase::Localizing => "LOCALIZING",
            Phase::Queued => "SCHEDULED",
            Phase::Running => "RUNNING",
            Phase::Stopping => "KILLING",
            Phase::Done(_) => "DONE",
        },
        "exitCode": view.exit().map_or(ExitStatus::NONE, |exit| exit.status).0,
        "diagnostics": view.exit().map_or("", |exit| &exit.diagnostics),
        "user": assignment.user,
        "totalMemoryNeededMB": assignment.size.memory_mb(),
        "totalVCoresNeeded": assignment.size.vcores(),
        "executionType": "GUARANTEED",
        "containerLogsLink": container_log_url(&format!("{}:{}", agent.id.host, agent.settings.web.port), assignment.id, &assignment.user),
        "nodeId": agent.id.to_string(),
        "containerLogFiles": files.iter().map(|file| &file.name).collect::<Vec<_>>(),
    })
}

async fn containers(State(agent): Shared, format: Format, reader: Reader) -> Response {
    let mut views: Vec<_> = agent.state().core.containers().collect();
    views.retain(|view| reader.may_view(&agent, view.assignment.id));
    format.listed("containers", &Listing::new("container", &views, |view| describe(&agent, view)))
}

async fn container(
    State(agent): Shared,
    format: Format,
    reader: Reader,
    Path(id): Path<String>,
) -> WebResult {
    let id = reader.container(&agent, &id)?;
    let view = agent.state().core.container(id);
    let view = view.ok_or_else(|| WebError::not_found(format!("{id} is not on this node")))?;
    Ok(format.wrapped("container", &describe(&agent, &view)))
}

fn files_of(agent: &Agent, id: ContainerId) -> Result<Vec<LogFile>, WebError> {
    logs::list(&agent.folders.logs(id))
        .map_err(|why| WebError::not_found(format!("this node has no logs of {id}: {why}")))
}

fn file_of(agent: &Agent, id: ContainerId, name: &str) -> Result<LogFile, WebError> {
    let file = files_of(agent, id)?.into_iter().find(|file| file.name == name);
    file.ok_or_else(|| WebError::not_found(format!("{id} has no log named {name:?}")))
}

fn modified(file: &LogFile) -> String {
    let at = jiff::Timestamp::from_millisecond(file.modified_at.0).unwrap_or_default();
    at.strftime("%a %b %d %H:%M:%S +0000 %Y").to_string()
}

async fn log_list(
    State(agent): Shared,
    format: Format,
    reader: Reader,
    Path(id): Path<String>,
) -> WebResult {
    let describe = |file: &LogFile| json!({"fileName": file.name, "fileSize": file.bytes.to_string(), "lastModifiedTime": modified(file)});
    let files: Vec<_> =
        files_of(&agent, reader.container(&agent, &id)?)?.iter().map(describe).collect();
    let list = json!({"containerLogInfo": files, "logAggregationType": "LOCAL", "containerId": id, "nodeId": agent.id.to_string()});
    Ok(format.wrapped("containerLogsInfo", &list))
}

/// A log between Hadoop's header and footer: its first `size` bytes, or if that is negative its last.
fn framed(
    agent: &Agent,
    id: ContainerId,
    file: &LogFile,
    size: i64,
) -> impl Stream<Item = io::Result<Bytes>> + use<> {
    let LogFile { name, bytes, .. } = file;
    let length = size.unsigned_abs().min(*bytes);
    let range = if size < 0 { bytes - length..*bytes } else { 0..length };
    let title = format!("Container: {id} on {}\nLogAggregationType: LOCAL\n", agent.id);
    let rule = "=".repeat(title.find('\n').unwrap_or(0));
    let header = format!(
        "{title}{rule}\nLogType:{name}\nLogLastModifiedTime:{}\nLogLength:{bytes}\nLogContents:\n",
        modified(file)
    );
    let is_running = agent.state().core.container(id).is_some_and(|view| view.exit().is_none());
    let caveat = if is_running {
        format!(".This log file belongs to a running container ({id}) and so may not be complete.")
    } else {
        String::new()
    };
    let footer = format!("\nEnd of LogType:{name}{caveat}\n{}\n\n", "*".repeat(name.len() + 65));
    let text = |text: String| stream::iter([Ok(Bytes::from(text))]);
    text(header)
        .chain(logs::stream_range(agent.folders.logs(id).join(name), range))
        .chain(text(footer))
}

fn streamed(
    kind: &'static str,
    body: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> Response {
    ([(CONTENT_TYPE, kind), (X_CONTENT_TYPE_OPTIONS, "nosniff")], Body::from_stream(body))
        .into_response()
}

async fn log_file(
    State(agent): Shared,
    reader: Reader,
    query: Query,
    Path((id, name)): Path<(String, String)>,
) -> WebResult {
    let kind = match query.text("format").unwrap_or("text") {
        "text" => "text/plain; charset=utf-8",
        "octet-stream" => "application/octet-stream",
        other => {
            return Err(WebError::bad_request(format!(
                "format={other} is neither text nor octet-stream"
            )));
        }
    };
    let id = reader.container(&agent, &id)?;
    Ok(streamed(
        kind,
        framed(&agent, id, &file_of(&agent, id, &name)?, query.number("size")?.unwrap_or(i64::MAX)),
    ))
}

/// Where Spark and the reports link to: `<user>` for the end of every log, `<user>/<file>` for one.
async fn log_page(
    State(agent): Shared,
    reader: Reader,
    query: Query,
    Path((id, rest)): Path<(String, String)>,
) -> WebResult {
    let id = reader.container(&agent, &id)?;
    let (files, default_start) = match rest.split('/').filter(|part| !part.is_empty()).nth(1) {
        Some(name) => (vec![file_of(&agent, id, name)?], 0),
        None => (files_of(&agent, id)?, -PAGE_TAIL_BYTES),
    };
    let size = Some(query.number("start")?.unwrap_or(default_start))
        .filter(|start| *start < 0)
        .unwrap_or(i64::MAX);
    Ok(streamed(
        "text/plain; charset=utf-8",
        stream::iter(files).flat_map(move |file| framed(&agent, id, &file, size)),
    ))
}

async fn follow(State(agent): Shared, reader: Reader, Path(id): Path<String>) -> WebResult {
    let id = reader.container(&agent, &id)?;
    Ok(streamed("application/octet-stream", logs::follow(agent, id)))
}
