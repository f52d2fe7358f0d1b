//! Passes what a command writes to its pipes on to its logs.

use std::fs::File;
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// Threads do the copying, so that a disk that hangs cannot keep a container from being stopped.
/// A pipe gets its thread with its first byte, since many never have one.
pub(super) struct Pipes {
    silent: Vec<(PipeReader, File)>,
    /// Each thread holds a sender until it ends. Nothing is sent.
    copying: (Sender<()>, Receiver<()>),
}

impl Pipes {
    pub(super) fn new() -> Self {
        Self { silent: Vec::new(), copying: mpsc::channel() }
    }

    /// Returns the writing end.
    pub(super) fn add(&mut self, log: &File) -> io::Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        self.silent.push((reader, log.try_clone()?));
        Ok(writer.into())
    }

    /// Call [`Self::attend`] when one of them is ready.
    pub(super) fn silent(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.silent.iter().map(|(reader, _)| reader.as_fd())
    }

    pub(super) fn attend(&mut self) -> io::Result<()> {
        for (mut reader, mut log) in std::mem::take(&mut self.silent) {
            let mut source = [PollFd::new(&reader, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut source, Some(&Timespec::default())))?;
            match source[0].revents() {
                PollFlags::HUP => {}
                events if events.is_empty() => self.silent.push((reader, log)),
                _ => {
                    let at_work = self.copying.0.clone();
                    thread::Builder::new().spawn(move || {
                        let _at_work = at_work;
                        io::copy(&mut reader, &mut log)
                    })?;
                }
            }
        }
        Ok(())
    }

    /// Every writer is dead by now, unless a pipe was handed to a process outside the container.
    pub(super) fn drain(mut self) -> io::Result<()> {
        self.attend()?;
        let (own, others) = self.copying;
        drop(own);
        let _ = others.recv_timeout(DRAIN_TIMEOUT);
        Ok(())
    }
}
