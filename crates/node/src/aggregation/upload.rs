//! One upload: what is new of an application's logs, into one file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use creel_logs::{ArchiveWriter, Layout, Piece, local};
use creel_model::{ApplicationId, ContainerId};

use super::Order;
use crate::agent::{Agent, now};
use crate::processes::{self, Table};

/// A file, whatever it is renamed to: its inode, and when that was made.
pub(super) type Identity = (u64, Option<SystemTime>);
/// How much has been uploaded of each file that is still here.
pub(super) type Uploaded = BTreeMap<(ContainerId, Identity), u64>;

pub(super) fn identify(metadata: &fs::Metadata) -> Identity {
    (metadata.ino(), metadata.created().ok())
}

#[derive(Debug)]
pub(super) struct Uploader {
    pub(super) agent: Arc<Agent>,
    pub(super) id: ApplicationId,
    layout: Layout,
    order: Order,
    uploaded: Uploaded,
}

/// One container's logs that are to be uploaded, or have been.
struct Logs {
    container: ContainerId,
    folder: PathBuf,
    is_running: bool,
    files: Vec<(Identity, Piece)>,
}

impl Uploader {
    pub(super) fn new(agent: Arc<Agent>, layout: Layout, id: ApplicationId, order: Order) -> Self {
        Self { agent, id, layout, order, uploaded: BTreeMap::new() }
    }

    /// As in Hadoop, only an application that names logs to roll has them uploaded while it runs.
    pub(super) fn interval(&self) -> Option<Duration> {
        self.rolling().map(|(interval, _)| interval)
    }

    fn rolling(&self) -> Option<(Duration, usize)> {
        self.agent
            .settings
            .aggregation
            .as_ref()?
            .rolling
            .filter(|_| !self.order.rolled.include.is_empty())
    }

    pub(super) fn remember(self) -> Self {
        self.publish();
        if let Err(why) = self.order.save(&self.agent.folders.orders(), self.id) {
            tracing::warn!("a restart would not upload the logs of {}: {why}", self.id);
        }
        self
    }

    fn publish(&self) {
        if self.rolling().is_some() {
            self.agent.state().uploads.rolled.insert(self.id, Arc::new(self.uploaded.clone()));
        }
    }

    pub(super) fn upload(&mut self, is_last: bool) -> io::Result<()> {
        let mut found = self.survey();
        self.write(&found)?;
        let ends = found.iter().flat_map(|logs| {
            logs.files
                .iter()
                .map(|(identity, piece)| ((logs.container, *identity), piece.range.end))
        });
        self.uploaded = ends.collect();
        self.publish();
        // A file stays until it has been still for a whole round, since it may be opened again.
        for logs in found.iter_mut().filter(|_| !is_last) {
            logs.files.retain(|(_, piece)| piece.range.is_empty());
        }
        if self.agent.settings.aggregation.as_ref().is_some_and(|own| own.removes_local) {
            for logs in &found {
                self.remove_uploaded(logs);
            }
        }
        Ok(())
    }

    fn survey(&self) -> Vec<Logs> {
        let (at_end, rolled) = (self.order.at_end.matcher(), self.order.rolled.matcher());
        let is_rolled = |name: &str| self.rolling().is_some() && rolled(name);
        let mut found = Vec::new();
        for (container, folder) in self.agent.folders.containers_with_logs(self.id) {
            let is_running = self.agent.state().supervised.contains_key(&container);
            let wanted = local::list(&folder)
                .unwrap_or_default()
                .into_iter()
                .filter(|file| is_rolled(&file.name) || (!is_running && at_end(&file.name)));
            let files = wanted.filter_map(|file| {
                let path = folder.join(&file.name);
                let metadata = local::open_plain(&path).and_then(|file| file.metadata()).ok()?;
                let identity = identify(&metadata);
                let done = self
                    .uploaded
                    .get(&(container, identity))
                    .filter(|done| **done <= metadata.len());
                Some((
                    identity,
                    Piece {
                        path,
                        name: file.name,
                        range: done.copied().unwrap_or(0)..metadata.len(),
                    },
                ))
            });
            found.push(Logs { container, is_running, files: files.collect(), folder });
        }
        found
    }

    fn write(&self, found: &[Logs]) -> io::Result<()> {
        let news = found.iter().map(|logs| {
            let is_news = |(identity, piece): &&(Identity, Piece)| {
                !piece.range.is_empty() || !self.uploaded.contains_key(&(logs.container, *identity))
            };
            (
                logs.container,
                logs.files.iter().filter(is_news).map(|(_, piece)| piece).collect::<Vec<_>>(),
            )
        });
        let news: Vec<_> = news.filter(|(_, pieces)| !pieces.is_empty()).collect();
        if news.is_empty() {
            return Ok(());
        }
        let Order { owner, viewers, node, .. } = &self.order;
        let is_only =
            self.rolling().is_none() && !self.layout.folder(owner, self.id).join(node).exists();
        let name = if is_only { node.clone() } else { format!("{node}_{}", now().0) };
        let at_root = |why: io::Error| {
            io::Error::new(why.kind(), format!("{}: {why}", self.layout.root.display()))
        };
        let mut archive = ArchiveWriter::create(&self.layout, self.id, (owner, viewers), &name)
            .map_err(at_root)?;
        news.iter().try_for_each(|(container, pieces)| archive.add(*container, pieces))?;
        archive.finish().map_err(at_root)?;
        if let Some((_, kept)) = self.rolling() {
            let mut own = self.layout.files(Some(owner), self.id).unwrap_or_default();
            own.retain(|file| file.node.replace(':', "_") == *node);
            own.iter().rev().skip(kept).for_each(|oldest| drop(fs::remove_file(&oldest.path)));
        }
        Ok(())
    }

    /// A file that has grown, or that its container has open, stays. So does one that was left out,
    /// until it is too old.
    fn remove_uploaded(&self, logs: &Logs) {
        let supervisor = self.agent.state().supervised.get(&logs.container).and_then(|own| own.pid);
        let open: BTreeSet<u64> = supervisor
            .into_iter()
            .flat_map(|pid| {
                Table::read().descendants(pid).into_iter().map(|process| process.pid).chain([pid])
            })
            .flat_map(processes::open_inodes)
            .collect();
        for ((inode, _), piece) in
            logs.files.iter().filter(|_| !logs.is_running || supervisor.is_some())
        {
            let is_whole = |own: fs::Metadata| (own.ino(), own.len()) == (*inode, piece.range.end);
            if !open.contains(inode) && piece.path.symlink_metadata().is_ok_and(is_whole) {
                let _ = fs::remove_file(&piece.path);
            }
        }
        if !logs.is_running
            && fs::remove_dir(&logs.folder).is_ok()
            && self.agent.state().core.user_of(self.id).is_none()
        {
            let _ = logs.folder.parent().map(fs::remove_dir);
        }
    }
}
