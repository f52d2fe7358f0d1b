//! `creel logs`: from nodes while they have the logs, and otherwise from the aggregated files.

mod follow;
mod node;
mod output;
mod search;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::PathBuf;

use creel_logs::{Archive, Frame, LogFile, NodeFile, Whereabouts, wanted_range};
use creel_model::{ApplicationId, AttemptId, ContainerId};
use creel_settings::ClientSettings;
use regex_lite::Regex;

use crate::RestError;
use output::Output;
use search::{Search, Whereto};

#[derive(Debug, thiserror::Error)]
pub enum LogsError {
    #[error(transparent)]
    Rest(#[from] RestError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Other(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Print,
    Follow,
    ListFiles,
    ListContainers,
    ListNodes,
}

#[derive(Clone, Debug)]
pub struct LogsRequest {
    pub task: Task,
    pub application: ApplicationId,
    pub attempt: Option<AttemptId>,
    pub container: Option<ContainerId>,
    /// As `host:port`.
    pub node: Option<String>,
    pub owner: Option<String>,
    /// Only masters: attempts' numbers, with -1 for the latest, or none for all.
    pub masters: Option<Vec<i32>>,
    /// A file's name must match one, if there are any.
    pub names: Vec<Regex>,
    /// The first bytes of each file, or if it is negative the last.
    pub size: i64,
    pub max_bytes: Option<u64>,
    pub folder: Option<PathBuf>,
}

/// One log, or one upload's part of it.
#[derive(Clone, Debug)]
struct Log {
    container: ContainerId,
    /// As Hadoop prints it: `host:port`, or `host_port` once it is aggregated.
    node: String,
    file: LogFile,
    /// Its node's web address, unless it is aggregated.
    address: Option<String>,
    is_running: bool,
}

type Key = (ContainerId, String);

impl Log {
    fn key(&self) -> Key {
        (self.container, self.file.name.clone())
    }
}

fn warn(text: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "creel: {}", crate::printable(&text.to_string()));
}

/// Fails if there is nothing to show, or if some of it could not be read.
pub async fn logs(settings: &ClientSettings, request: &LogsRequest) -> Result<(), LogsError> {
    let mut search = Search::new(settings, request);
    let whereto = search.locate(true).await?;
    if request.task == Task::Follow {
        return follow::follow(search, whereto).await;
    }
    let (local, mut missed) = search.local_logs(&whereto.containers).await;
    // What nodes still have is shown even if the aggregated files cannot be read.
    let (archived, unread) = match search.archived_logs(&whereto) {
        Ok(archived) => (archived, Ok(())),
        Err(why) => (Vec::new(), Err(why)),
    };
    let on_nodes: BTreeSet<Key> = local.iter().map(Log::key).collect();
    let all: Vec<&Log> =
        local.iter().chain(archived.iter().filter(|log| !on_nodes.contains(&log.key()))).collect();
    let mut output = Output::new(request.folder.clone());
    match request.task {
        _ if all.is_empty() => {}
        Task::ListNodes => output.list_nodes(&archived)?,
        Task::ListContainers => output.list_containers(whereto.is_over, &all)?,
        Task::ListFiles => output.list_files(&all)?,
        Task::Print | Task::Follow => {
            check_size(request, &all)?;
            missed.extend(print(&search, &whereto, &local, &mut output).await?);
        }
    }
    output.flush()?;
    unread?;
    missed.retain(|container, _| !archived.iter().any(|log| log.container == *container));
    for (container, why) in &missed {
        warn(format_args!("{container}: {why}"));
    }
    match (all.is_empty(), missed.len()) {
        (true, _) => Err(LogsError::Other(search.explain_absence(&whereto))),
        (false, 0) => Ok(()),
        (false, count) => {
            Err(LogsError::Other(format!("the logs of {count} containers could not be read")))
        }
    }
}

fn check_size(request: &LogsRequest, logs: &[&Log]) -> Result<(), LogsError> {
    let bytes = logs
        .iter()
        .map(|log| log.file.bytes.min(request.size.unsigned_abs()))
        .fold(0, u64::saturating_add);
    match request.max_bytes.filter(|most| bytes > *most) {
        Some(most) => Err(LogsError::Other(format!(
            "the logs come to {} MiB, which is above the limit of {}; give -size_limit_mb -1, or ask for less",
            bytes.div_ceil(1 << 20),
            most >> 20
        ))),
        None => Ok(()),
    }
}

/// Returns the containers whose nodes failed.
async fn print(
    search: &Search<'_>,
    whereto: &Whereto,
    local: &[Log],
    output: &mut Output,
) -> Result<BTreeMap<ContainerId, RestError>, LogsError> {
    let (mut printed, mut missed, size) = (BTreeSet::new(), BTreeMap::new(), search.request.size);
    for log in local {
        match node::Download::open(&search.manager, log, size).await {
            Ok(mut download) => {
                let whereabouts =
                    if log.is_running { Whereabouts::Running } else { Whereabouts::Local };
                let file = LogFile { bytes: download.file_bytes, ..log.file.clone() };
                let frame =
                    Frame { container: log.container, node: &log.node, file: &file, whereabouts };
                let mut sink = output.sink(log)?;
                sink.write_all(frame.header().as_bytes())?;
                download.copy(0, &mut sink).await?;
                sink.write_all(frame.footer().as_bytes())?;
                printed.insert(log.key());
            }
            Err(why) => drop(missed.insert(log.container, why)),
        }
    }
    // Afterwards, since a node may have uploaded and removed a log since it was listed.
    search.visit_archives(whereto, |log, content| {
        if printed.contains(&log.key()) {
            return Ok(());
        }
        missed.remove(&log.container);
        let frame = Frame {
            container: log.container,
            node: &log.node,
            file: &log.file,
            whereabouts: Whereabouts::Aggregated,
        };
        let mut sink = output.sink(&log)?;
        sink.write_all(frame.header().as_bytes())?;
        content.copy(wanted_range(log.file.bytes, size), &mut sink)?;
        sink.write_all(frame.footer().as_bytes())
    })?;
    Ok(missed)
}

impl Search<'_> {
    fn visit_archives(
        &self,
        whereto: &Whereto,
        mut visit: impl FnMut(Log, &mut creel_logs::Content<'_, '_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let owner = self.request.owner.as_deref().or(whereto.owner.as_deref());
        let files: Vec<NodeFile> = self
            .settings
            .logs
            .as_ref()
            .map(|layout| layout.files(owner, self.request.application))
            .transpose()?
            .unwrap_or_default();
        for archive in files
            .iter()
            .filter(|archive| self.request.node.as_ref().is_none_or(|node| *node == archive.node))
        {
            Archive(archive).visit(|container, file, content| {
                if !self.wants(whereto, container) || !self.wants_name(&file.name) {
                    return Ok(());
                }
                visit(
                    Log {
                        container,
                        node: archive.node.replace(':', "_"),
                        file: file.clone(),
                        address: None,
                        is_running: false,
                    },
                    content,
                )
            })?;
        }
        Ok(())
    }

    fn archived_logs(&self, whereto: &Whereto) -> io::Result<Vec<Log>> {
        let mut found = Vec::new();
        self.visit_archives(whereto, |log, _| {
            found.push(log);
            Ok(())
        })?;
        Ok(found)
    }
}
