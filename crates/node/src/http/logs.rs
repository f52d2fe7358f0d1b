//! Containers' logs.

use std::io;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use creel_model::ContainerId;
use creel_web::api::Refusal;
use creel_web::{Format, Query, WebError, WebResult, output};
use futures_util::{Stream, StreamExt, stream};
use serde_json::json;

use super::Shared;
use crate::agent::Agent;
use crate::logs::{self, LogFile};
use crate::viewers::Reader;

/// How much of each file the page shows.
const PAGE_TAIL_BYTES: i64 = 4096;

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

pub(super) async fn log_list(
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
    let footer = format!("End of LogType:{name}{caveat}\n{}\n\n", "*".repeat(name.len() + 65));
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

pub(super) async fn log_file(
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
pub(super) async fn log_page(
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

/// A container's output and errors as they are written, until it ends
#[utoipa::path(
    get,
    path = output::ROUTE,
    params(
        ("container" = String, Path, description = "The container's id"),
        ("user.name" = Option<String>, Query, description = "Who asks, for the ACLs"),
    ),
    responses(
        (
            status = OK,
            content_type = "application/octet-stream",
            description = "Frames: a byte for the channel (1 or 2), a 32-bit big-endian length, and that many bytes",
        ),
        (status = BAD_REQUEST, description = "The id is malformed", body = Refusal),
        (status = FORBIDDEN, description = "The caller may not view it", body = Refusal),
    )
)]
pub(super) async fn follow(
    State(agent): Shared,
    reader: Reader,
    Path(container): Path<String>,
) -> WebResult {
    let id = reader.container(&agent, &container)?;
    Ok(streamed("application/octet-stream", logs::follow(agent, id)))
}
