//! Logs on a node, ours or Hadoop's.

use std::io::Write;
use std::ops::Range;

use axum::body::Body;
use creel_logs::{Frame, LogFile, parse_time, wanted_range};
use creel_model::ContainerId;
use creel_web::path_segment;
use http_body_util::BodyExt;
use serde_json::Value;

use super::search::Placement;
use super::{Log, LogsError};
use crate::rest::{TIMEOUT, items};
use crate::{Rest, RestError};

const MAX_HEADER_BYTES: usize = 64 * 1024;

pub(super) async fn list(
    any: &Rest,
    container: ContainerId,
    placement: &Placement,
) -> Result<Vec<Log>, RestError> {
    let document = any
        .at(&placement.address)
        .document(&format!("/ws/v1/node/containers/{container}/logs"))
        .await?;
    let places = document.as_array().map_or_else(
        || items(&document, "containerLogsInfoes", "containerLogsInfo"),
        Vec::as_slice,
    );
    let describe = |place: &Value, file: &Value| {
        let (identity, uploaded) = (
            file["creelIdentity"].as_str().map(str::to_owned),
            file["creelUploadedBytes"].as_u64(),
        );
        let file = LogFile {
            name: file["fileName"].as_str()?.to_owned(),
            bytes: file["fileSize"]
                .as_str()
                .and_then(|size| size.parse().ok())
                .or(file["fileSize"].as_u64())?,
            modified_at: file["lastModifiedTime"].as_str().and_then(parse_time).unwrap_or_default(),
        };
        let (node, address) =
            (place["nodeId"].as_str()?.to_owned(), Some(placement.address.clone()));
        Some(Log {
            container,
            node,
            file,
            address,
            is_running: placement.is_running,
            identity,
            uploaded,
        })
    };
    let local = places.iter().filter(|place| place["logAggregationType"] == "LOCAL");
    Ok(local
        .flat_map(|place| {
            items(place, "", "containerLogInfo").iter().filter_map(|file| describe(place, file))
        })
        .collect())
}

/// A log on its way, with its header taken off.
pub(crate) struct Download {
    node: Rest,
    body: Body,
    received: Vec<u8>,
    /// The file's length when it was asked for, and the part of it that comes.
    pub(super) file_bytes: u64,
    pub(super) range: Range<u64>,
}

impl Download {
    pub(super) async fn open(any: &Rest, log: &Log, size: i64) -> Result<Self, RestError> {
        let node = any.at(log.address.as_deref().unwrap_or_default());
        let path = format!(
            "/ws/v1/node/containers/{}/logs/{}?size={size}",
            log.container,
            path_segment(&log.file.name)
        );
        let body = node.open(&path, "text/plain").await?;
        let mut download = Self { node, body, received: Vec::new(), file_bytes: 0, range: 0..0 };
        loop {
            if let Some((file_bytes, header_bytes)) = Frame::read_header(&download.received) {
                download.received.drain(..header_bytes);
                return Ok(Self { file_bytes, range: wanted_range(file_bytes, size), ..download });
            } else if download.received.len() > MAX_HEADER_BYTES {
                return Err(download.node.stranger());
            }
            download.receive().await?;
        }
    }

    async fn receive(&mut self) -> Result<(), RestError> {
        let piece = tokio::time::timeout(TIMEOUT, self.body.frame())
            .await
            .map_err(|why| self.node.unanswered(&why))?;
        let piece = piece
            .ok_or_else(|| self.node.unanswered(&std::io::Error::other("the log was cut short")))?;
        self.received.extend_from_slice(
            &piece.map_err(|why| self.node.unanswered(&why))?.into_data().unwrap_or_default(),
        );
        Ok(())
    }

    /// Leaves out what lies before `offset` in the file. `range` then starts after what was written.
    pub(super) async fn copy(
        &mut self,
        offset: u64,
        output: &mut impl Write,
    ) -> Result<(), LogsError> {
        while !self.range.is_empty() {
            if self.received.is_empty() {
                self.receive().await?;
            }
            let up_to = |end: u64| {
                usize::try_from(end.saturating_sub(self.range.start))
                    .unwrap_or(usize::MAX)
                    .min(self.received.len())
            };
            let end = up_to(self.range.end);
            output.write_all(&self.received[up_to(offset).min(end)..end])?;
            self.range.start += end as u64;
            self.received.clear();
        }
        Ok(())
    }
}
