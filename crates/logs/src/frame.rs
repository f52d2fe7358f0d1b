//! The lines that Hadoop puts round a log.

use std::ops::Range;

use creel_model::{ContainerId, Timestamp};
use serde_json::{Value, json};

use crate::LogFile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whereabouts {
    Running,
    Local,
    Aggregated,
}

impl Whereabouts {
    pub fn name(self) -> &'static str {
        if self == Self::Aggregated { "AGGREGATED" } else { "LOCAL" }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pub container: ContainerId,
    pub node: &'a str,
    pub file: &'a LogFile,
    pub whereabouts: Whereabouts,
}

impl Frame<'_> {
    /// The header's last two lines.
    const LENGTH: &'static str = "LogLength:";
    const CONTENTS: &'static str = "LogContents:\n";

    /// The length of the whole file, and that of the header, if the text begins with one.
    pub fn read_header(text: &[u8]) -> Option<(u64, usize)> {
        let last_line = format!("\n{}", Self::CONTENTS);
        let end =
            text.windows(last_line.len()).position(|window| window == last_line.as_bytes())?;
        let length =
            String::from_utf8_lossy(&text[..end]).rsplit_once(Self::LENGTH)?.1.parse().ok()?;
        Some((length, end + last_line.len()))
    }

    pub fn header(&self) -> String {
        let title = format!("Container: {} on {}", self.container, self.node);
        format!(
            "{title}\nLogAggregationType: {}\n{}\nLogType:{}\nLogLastModifiedTime:{}\n{}{}\n{}",
            self.whereabouts.name(),
            "=".repeat(title.len()),
            self.file.name,
            format_time(self.file.modified_at),
            Self::LENGTH,
            self.file.bytes,
            Self::CONTENTS,
        )
    }

    pub fn footer(&self) -> String {
        let (name, id) = (&self.file.name, self.container);
        let (before, after) = match self.whereabouts {
            Whereabouts::Running => (
                "",
                format!(
                    ".This log file belongs to a running container ({id}) and so may not be complete."
                ),
            ),
            Whereabouts::Local => ("", String::new()),
            Whereabouts::Aggregated => ("\n", String::new()),
        };
        format!("{before}End of LogType:{name}{after}\n{}\n\n", "*".repeat(name.len() + 65))
    }
}

/// Hadoop's document for a container's logs in one place.
pub fn listing(
    container: ContainerId,
    node: &str,
    whereabouts: Whereabouts,
    files: &[LogFile],
) -> Value {
    let describe = |file: &LogFile| json!({"fileName": file.name, "fileSize": file.bytes.to_string(), "lastModifiedTime": format_time(file.modified_at)});
    json!({
        "containerLogInfo": files.iter().map(describe).collect::<Value>(),
        "logAggregationType": whereabouts.name(),
        "containerId": container.to_string(),
        "nodeId": node,
    })
}

pub fn format_time(at: Timestamp) -> String {
    let at = jiff::Timestamp::from_millisecond(at.0).unwrap_or_default();
    at.strftime("%a %b %d %H:%M:%S +0000 %Y").to_string()
}

pub fn parse_time(text: &str) -> Option<Timestamp> {
    Some(Timestamp(
        jiff::Timestamp::strptime("%a %b %d %H:%M:%S %z %Y", text).ok()?.as_millisecond(),
    ))
}

/// The first `size` bytes of a file, or if that is negative its last.
pub fn wanted_range(bytes: u64, size: i64) -> Range<u64> {
    let length = size.unsigned_abs().min(bytes);
    if size < 0 { bytes - length..bytes } else { 0..length }
}
