//! `--follow`: logs as they grow, until the application is over.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use creel_logs::wanted_range;
use creel_model::ContainerId;
use creel_proto::to_i64;

use super::node::Download;
use super::search::{Placements, Search, Whereto};
use super::{Key, Log, LogsError, warn};
use crate::printable;

const INTERVAL: Duration = Duration::from_millis(500);
/// Containers that start and end between two looks are found by a thorough one.
const THOROUGH_INTERVAL: Duration = Duration::from_secs(10);
/// For a ResourceManager that has gone away.
const PATIENCE: Duration = Duration::from_mins(2);

#[derive(Default)]
struct Tail {
    /// How far each log has been printed.
    offsets: BTreeMap<Key, u64>,
    latest: Option<Key>,
    /// Containers that are still polled, and those that were read after their end.
    open: Placements,
    closed: BTreeSet<ContainerId>,
}

pub(super) async fn follow(mut search: Search<'_>, mut whereto: Whereto) -> Result<(), LogsError> {
    let (mut tail, is_unknown) = (Tail::default(), Search::is_unknown(&whereto));
    let (mut answered_at, mut thorough_at) = (Instant::now(), Instant::now());
    let mut start_size = search.request.size;
    while !whereto.is_over
        || (!is_unknown && Search::is_unanswered(&whereto) && answered_at.elapsed() < PATIENCE)
    {
        if !whereto.is_over {
            answered_at = Instant::now();
            tail.read_nodes(&search, &whereto, std::mem::replace(&mut start_size, i64::MAX))
                .await?;
        }
        tokio::time::sleep(INTERVAL).await;
        let is_thorough = thorough_at.elapsed() > THOROUGH_INTERVAL;
        thorough_at = if is_thorough { Instant::now() } else { thorough_at };
        whereto = search.locate(is_thorough).await?;
    }
    // Masters write their last lines after their application has ended.
    if start_size != search.request.size || !tail.open.is_empty() {
        tokio::time::sleep(INTERVAL).await;
        whereto = search.locate(true).await?;
    }
    tail.read_nodes(&search, &whereto, start_size).await?;
    tail.read_archives(&search, &whereto, start_size)?;
    if tail.offsets.is_empty() && Search::is_unknown(&whereto) {
        return Err(LogsError::Other(search.explain_absence(&whereto)));
    }
    Ok(())
}

impl Tail {
    /// A negative size says how much of what is there already to print.
    fn offset(&mut self, log: &Log, size: i64) -> u64 {
        *self.offsets.entry(log.key()).or_insert(wanted_range(log.file.bytes, size).start)
    }

    /// As `tail` does, when the output turns to another file.
    fn announce(&mut self, log: &Log) -> io::Result<()> {
        match self.latest.replace(log.key()) {
            Some(latest) if latest == log.key() => Ok(()),
            latest => writeln!(
                io::stdout(),
                "{}==> {} {} <==",
                if latest.is_some() { "\n" } else { "" },
                log.container,
                printable(&log.file.name)
            ),
        }
    }

    async fn read_nodes(
        &mut self,
        search: &Search<'_>,
        whereto: &Whereto,
        size: i64,
    ) -> Result<(), LogsError> {
        // One that the ResourceManager has let go of may take a moment to stop, so it gets two more looks.
        let mut polled: Placements = whereto
            .containers
            .iter()
            .filter(|(id, _)| !self.closed.contains(id))
            .map(|(id, own)| (*id, own.clone()))
            .collect();
        let mut still_open: Placements = polled
            .iter()
            .filter(|(_, own)| own.is_running)
            .map(|(id, own)| (*id, own.clone()))
            .collect();
        for (id, mut placement) in std::mem::take(&mut self.open) {
            if std::mem::replace(&mut placement.is_running, false) {
                still_open.entry(id).or_insert(placement.clone());
            }
            polled.entry(id).or_insert(placement);
        }
        let (logs, missed) = search.local_logs(&polled).await;
        for log in &logs {
            match self.read_news(search, log, size).await {
                Err(LogsError::Rest(why)) => warn(format_args!("{}: {why}", log.container)),
                outcome => outcome?,
            }
        }
        for id in polled.into_keys().filter(|id| !still_open.contains_key(id)) {
            missed.get(&id).iter().for_each(|why| warn(format_args!("{id}: {why}")));
            self.closed.insert(id);
        }
        self.open = still_open;
        Ok(io::stdout().flush()?)
    }

    async fn read_news(
        &mut self,
        search: &Search<'_>,
        log: &Log,
        size: i64,
    ) -> Result<(), LogsError> {
        // A file that has shrunk has been started afresh.
        let offset =
            Some(self.offset(log, size)).filter(|offset| *offset <= log.file.bytes).unwrap_or(0);
        let mut wanted = log.file.bytes - offset;
        self.offsets.insert(log.key(), offset);
        while wanted > 0 {
            // A node counts back from the end, which may have moved on since the list.
            let mut download = Download::open(&search.manager, log, -to_i64(wanted)).await?;
            if download.range.start <= offset {
                self.announce(log)?;
                let outcome = download.copy(offset, &mut io::stdout()).await;
                self.offsets.insert(log.key(), download.range.start.max(offset));
                return outcome;
            }
            wanted = (download.file_bytes - offset).saturating_mul(2);
        }
        Ok(())
    }

    /// For what left a node before it was read. A rolled log is in several parts, oldest first.
    fn read_archives(
        &mut self,
        search: &Search<'_>,
        whereto: &Whereto,
        size: i64,
    ) -> io::Result<()> {
        let mut passed = BTreeMap::<Key, u64>::new();
        search.visit_archives(whereto, |log, content| {
            let before = passed.entry(log.key()).or_default();
            let start = self.offset(&log, size).saturating_sub(*before);
            *before += log.file.bytes;
            if start < log.file.bytes {
                self.announce(&log)?;
                content.copy(start..log.file.bytes, &mut io::stdout())?;
            }
            Ok(())
        })?;
        io::stdout().flush()
    }
}
