//! Aggregated logs.

use std::io;

use creel_logs::{Archive, Content, NodeFile};

use super::Log;
use super::search::{Search, Whereto};

fn node_of(archive: &NodeFile) -> String {
    archive.node.replace(':', "_")
}

impl Search<'_> {
    /// Oldest first.
    pub(super) fn archives(&self, whereto: &Whereto) -> io::Result<Vec<NodeFile>> {
        let Some(layout) = &self.settings.logs else { return Ok(Vec::new()) };
        let owner = self.request.owner.as_deref().or(whereto.owner.as_deref());
        let mut files = layout.files(owner, self.request.application)?;
        files.retain(|file| self.request.node.as_ref().is_none_or(|node| *node == node_of(file)));
        Ok(files)
    }

    /// Shows each wanted log. It goes on past a file that is damaged, and fails at the end.
    pub(super) fn visit(
        &self,
        whereto: &Whereto,
        archives: &[NodeFile],
        mut visit: impl FnMut(Log, &mut Content<'_, '_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut outcome = Ok(());
        for archive in archives {
            let visited = Archive(archive).visit(|container, file, content| {
                if !self.wants(whereto, container) || !self.wants_name(&file.name) {
                    return Ok(());
                }
                let (node, file) = (node_of(archive), file.clone());
                visit(
                    Log {
                        container,
                        node,
                        file,
                        address: None,
                        is_running: false,
                        identity: None,
                        uploaded: None,
                    },
                    content,
                )
            });
            match visited {
                Err(why) if why.kind() == io::ErrorKind::BrokenPipe => return Err(why),
                visited => outcome = outcome.and(visited),
            }
        }
        outcome
    }

    /// Those that can be read, and why any other cannot.
    pub(super) fn archived_logs(&self, whereto: &Whereto) -> (Vec<Log>, io::Result<()>) {
        let mut found = Vec::new();
        let outcome = self.archives(whereto).and_then(|archives| {
            self.visit(whereto, &archives, |log, _| {
                found.push(log);
                Ok(())
            })
        });
        (found, outcome)
    }
}
