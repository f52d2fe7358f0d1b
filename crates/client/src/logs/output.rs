//! Where logs go, and the lists that `yarn logs` prints.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Stdout, Write};
use std::path::PathBuf;

use creel_logs::format_time;

use super::Log;
use crate::printable;

/// Hadoop's table has four columns of 30.
const TABLE_WIDTH: usize = 134;

pub(super) struct Output {
    screen: BufWriter<Stdout>,
    folder: Option<PathBuf>,
    begun: BTreeSet<PathBuf>,
}

fn title(log: &Log) -> String {
    printable(&format!("Container: {} on {}", log.container, log.node))
}

impl Output {
    pub(super) fn new(folder: Option<PathBuf>) -> Self {
        Self { screen: BufWriter::new(io::stdout()), folder, begun: BTreeSet::new() }
    }

    /// In a folder, each container has a file under its node's name.
    pub(super) fn sink(&mut self, log: &Log) -> io::Result<Box<dyn Write + '_>> {
        let Some(folder) = &self.folder else { return Ok(Box::new(&mut self.screen)) };
        let node = folder.join(log.node.replace([':', '/'], "_").trim_start_matches('.'));
        let path = node.join(log.container.to_string());
        let is_new = self.begun.insert(path.clone());
        let file = fs::create_dir_all(node).and_then(|()| {
            File::options().create(true).write(true).truncate(is_new).append(!is_new).open(&path)
        });
        Ok(Box::new(
            file.map_err(|why| io::Error::new(why.kind(), format!("{}: {why}", path.display())))?,
        ))
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.screen.flush()
    }

    pub(super) fn list_nodes(&mut self, archived: &[Log]) -> io::Result<()> {
        if archived.is_empty() {
            return Err(io::Error::other("no node has aggregated these logs yet"));
        }
        let nodes: BTreeSet<_> = archived.iter().map(|log| &log.node).collect();
        nodes.iter().try_for_each(|node| writeln!(self.screen, "{}", printable(node)))
    }

    pub(super) fn list_containers(&mut self, is_over: bool, logs: &[&Log]) -> io::Result<()> {
        writeln!(
            self.screen,
            "Application State: {}.",
            if is_over { "Completed" } else { "Running" }
        )?;
        let titles: BTreeSet<_> = logs.iter().copied().map(title).collect();
        titles.iter().try_for_each(|title| writeln!(self.screen, "{title}"))
    }

    pub(super) fn list_files(&mut self, logs: &[&Log]) -> io::Result<()> {
        let row = |[name, bytes, time, kind]: [&str; 4]| {
            printable(&format!("{name:>30}\t{bytes:>30}\t{time:>30}\t{kind:>30}"))
        };
        let rule = "=".repeat(TABLE_WIDTH);
        for own in logs.chunk_by(|first, second| first.container == second.container) {
            let heading =
                row(["LogFile", "LogLength", "LastModificationTime", "LogAggregationType"]);
            writeln!(self.screen, "{}\n{rule}\n{heading}\n{rule}", title(own[0]))?;
            for Log { file, address, .. } in own {
                let kind = if address.is_some() { "LOCAL" } else { "AGGREGATED" };
                writeln!(
                    self.screen,
                    "{}",
                    row([
                        &file.name,
                        &file.bytes.to_string(),
                        &format_time(file.modified_at),
                        kind
                    ])
                )?;
            }
        }
        Ok(())
    }
}
