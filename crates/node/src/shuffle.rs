//! `mapreduce_shuffle`: serves the output of finished maps to reducers.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_LENGTH;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use creel_ipc::{RemoteError, exception};
use creel_logs::local::open_plain;
use creel_model::ApplicationId;
use creel_proto::StringBytesMap;
use creel_settings::{NodeSettings, SHUFFLE_SERVICE};
use creel_token::writable::{put_blob, put_number};
use creel_token::{Key, read_token};
use creel_web::Query;
use futures_util::{StreamExt, stream};
use subtle::ConstantTimeEq;
use tokio::task::spawn_blocking;

use crate::agent::Agent;
use crate::logs::stream_range;

/// Both sides name the protocol in every message.
const PROTOCOL: [(&str, &str); 2] = [("name", "mapreduce"), ("version", "1.0.0")];
/// Three numbers for each reducer.
const INDEX_ENTRY_BYTES: usize = 24;
const CHECKSUM_BYTES: usize = 8;
/// Enough for more than a million reducers.
const MAX_INDEX_BYTES: u64 = 32 << 20;

type Refusal = (StatusCode, String);

/// Since the start. A request counts once its answer begins.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Served {
    pub(crate) requests: u64,
    pub(crate) refusals: u64,
    pub(crate) bytes: u64,
}

/// What masters are told about the service: its name, and its port.
pub(crate) fn metadata(settings: &NodeSettings) -> Option<(&'static str, Vec<u8>)> {
    settings
        .shuffle
        .as_ref()
        .map(|endpoint| (SHUFFLE_SERVICE, i32::from(endpoint.port).to_be_bytes().to_vec()))
}

/// The job's secret, from what a master sends for the node's services.
pub(crate) fn read_key(
    settings: &NodeSettings,
    service_data: &[StringBytesMap],
) -> Result<Option<Key>, RemoteError> {
    if let Some(unknown) =
        service_data.iter().find(|data| data.key() != SHUFFLE_SERVICE || settings.shuffle.is_none())
    {
        let message = format!(
            "The auxService:{} does not exist on this node; see yarn.nodemanager.aux-services",
            unknown.key()
        );
        return Err(RemoteError::new(exception::INVALID_AUX_SERVICE, message));
    }
    let token = service_data.first().and_then(|data| read_token(&mut data.value()));
    Ok(token.map(|token| Key::new(settings.rpc.algorithm, 0, &token.password)))
}

pub(crate) fn routes(agent: &Arc<Agent>) -> Router {
    let handler = get(|State(agent): State<Arc<Agent>>, uri, query, headers| async move {
        let outcome = map_output(&agent, &uri, &query, &headers).await;
        agent.state().shuffled.refusals += u64::from(outcome.is_err());
        (PROTOCOL, outcome)
    });
    Router::new().route("/mapOutput", handler).with_state(Arc::clone(agent))
}

async fn map_output(
    agent: &Agent,
    uri: &Uri,
    query: &Query,
    headers: &HeaderMap,
) -> Result<Response, Refusal> {
    let bad = |problem: &str| (StatusCode::BAD_REQUEST, problem.to_owned());
    if !PROTOCOL.iter().all(|(name, value)| headers.get(*name).is_some_and(|given| given == value))
    {
        return Err(bad("Incompatible shuffle request version"));
    }
    let job = query.text("job").and_then(|job| job.replacen("job", "application", 1).parse().ok());
    let reducer = query.text("reduce").and_then(|reducer| reducer.parse::<u32>().ok());
    let maps = query.list("map");
    let (Some(job), Some(reducer), false) = (job, reducer, maps.is_empty()) else {
        return Err(bad("The parameters job, map and reduce are required"));
    };
    // Tez's ids are not MapReduce's, so a map is only a folder's name.
    if maps.iter().any(|map| map.contains('/') || map.starts_with('.')) {
        return Err(bad("A map is not the name of a folder"));
    }
    let (folders, reply_hash) = authorize(agent, job, uri, headers)
        .ok_or((StatusCode::UNAUTHORIZED, "Verification failed".to_owned()))?;

    let found = spawn_blocking(move || {
        maps.iter().map(|map| Segment::find(&folders, map, reducer)).collect::<io::Result<Vec<_>>>()
    });
    let segments = found
        .await
        .unwrap_or_else(|why| Err(why.into()))
        .map_err(|why| (StatusCode::INTERNAL_SERVER_ERROR, why.to_string()))?;
    let length: u64 =
        segments.iter().map(|segment| segment.header.len() as u64 + segment.length).sum();
    let mut state = agent.state();
    state.shuffled.requests += 1;
    state.shuffled.bytes += length;
    let presence = agent.shuffling.enter();
    let body = stream::iter(segments).flat_map(move |Segment { header, file, start, length }| {
        let _while_the_body_lives = &presence;
        stream::iter([Ok(header)]).chain(stream_range(file, start..start + length))
    });
    Ok((
        [(CONTENT_LENGTH.as_str(), length.to_string()), ("ReplyHash", reply_hash)],
        Body::from_stream(body),
    )
        .into_response())
}

/// If the caller knows the job's secret, returns the job's folders, and the proof that we know it too.
fn authorize(
    agent: &Agent,
    job: ApplicationId,
    uri: &Uri,
    headers: &HeaderMap,
) -> Option<(Vec<PathBuf>, String)> {
    let state = agent.state();
    let (key, user) = (state.shuffle_keys.get(&job)?, state.core.user_of(job)?);
    let hash = |text: &str| BASE64_STANDARD.encode(key.sign(text.as_bytes()));
    let expected =
        hash(&format!("{}{}", agent.settings.shuffle.as_ref()?.port, uri.path_and_query()?));
    let is_right = bool::from(expected.as_bytes().ct_eq(headers.get("UrlHash")?.as_bytes()));
    is_right.then(|| (agent.folders.of_application(user, job), hash(&expected)))
}

/// One map's output for one reducer.
struct Segment {
    header: Bytes,
    file: PathBuf,
    start: u64,
    length: u64,
}

impl Segment {
    fn find(folders: &[PathBuf], map: &str, reducer: u32) -> io::Result<Self> {
        let locate = |name| {
            let mut candidates =
                folders.iter().map(|folder| folder.join(format!("output/{map}/{name}")));
            candidates
                .find(|path| path.exists())
                .ok_or_else(|| io::Error::other(format!("{map} has no {name} on this node")))
        };
        let entry = index_entry(&locate("file.out.index")?, reducer)?;
        let [start, raw_length, stored_length] = entry.ok_or_else(|| {
            io::Error::other(format!("the index of {map} is damaged, or lacks reducer {reducer}"))
        })?;
        let file = locate("file.out")?;
        if start.min(stored_length) < 0
            || start.unsigned_abs() + stored_length.unsigned_abs() > file.metadata()?.len()
        {
            return Err(io::Error::other(format!(
                "the output of {map} is shorter than its index says"
            )));
        }
        let mut header = Vec::new();
        put_blob(&mut header, map.as_bytes());
        for number in [stored_length, raw_length, reducer.into()] {
            put_number(&mut header, number);
        }
        Ok(Self {
            header: header.into(),
            file,
            start: start.unsigned_abs(),
            length: stored_length.unsigned_abs(),
        })
    }
}

fn index_entry(path: &Path, reducer: u32) -> io::Result<Option<[i64; 3]>> {
    let file: File = open_plain(path)?;
    let mut index =
        vec![0; usize::try_from(file.metadata()?.len().min(MAX_INDEX_BYTES)).unwrap_or(0)];
    file.read_exact_at(&mut index, 0)?;
    let checked = index
        .split_last_chunk::<CHECKSUM_BYTES>()
        .filter(|(entries, sum)| u64::from_be_bytes(**sum) == u64::from(crc32fast::hash(entries)));
    let entry = checked
        .and_then(|(entries, _)| entries.as_chunks::<INDEX_ENTRY_BYTES>().0.get(reducer as usize));
    Ok(entry
        .map(|entry| std::array::from_fn(|field| i64::from_be_bytes(entry.as_chunks().0[field]))))
}
