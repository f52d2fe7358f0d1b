//! What a supervisor waits for: signals, its command's output, and the end of the daemon.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::pipes::Pipe;

const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Watch {
    signals: UnixStream,
    was_signalled: Arc<AtomicBool>,
    /// The container is to stop when the daemon's socket closes, however that comes about.
    pub(super) has_lifeline: bool,
    is_orphaned: bool,
    /// Those that are still open.
    pipes: Vec<Pipe>,
    buffer: Vec<u8>,
}

impl Watch {
    pub(super) fn start() -> io::Result<Self> {
        let (signals, sender) = UnixStream::pair()?;
        let was_signalled = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT, SIGHUP, SIGCHLD] {
            if signal != SIGCHLD {
                signal_hook::flag::register(signal, Arc::clone(&was_signalled))?;
            }
            signal_hook::low_level::pipe::register(signal, sender.try_clone()?)?;
        }
        let (pipes, buffer) = Default::default();
        Ok(Self { signals, was_signalled, has_lifeline: false, is_orphaned: false, pipes, buffer })
    }

    pub(super) fn is_told_to_stop(&self) -> bool {
        self.is_orphaned || self.was_signalled.load(Ordering::SeqCst)
    }

    /// Returns the writing end.
    pub(super) fn pipe_to(&mut self, log: &File) -> io::Result<OwnedFd> {
        let (pipe, writer) = Pipe::to(log.try_clone()?)?;
        self.pipes.push(pipe);
        Ok(writer.into())
    }

    /// Returns when anything has happened.
    pub(super) fn wait(&mut self, limit: Option<Duration>) -> io::Result<()> {
        let input = io::stdin();
        let lifeline = (self.has_lifeline && !self.is_orphaned).then(|| input.as_fd());
        let pipes = self.pipes.iter().map(|pipe| pipe.reader.as_fd());
        let mut sources: Vec<_> = pipes
            .chain([self.signals.as_fd()])
            .chain(lifeline)
            .map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN))
            .collect();
        match poll(&mut sources, limit.and_then(|limit| Timespec::try_from(limit).ok()).as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(why) => return Err(why.into()),
        }
        let mut events = sources.iter().map(PollFd::revents).collect::<Vec<_>>().into_iter();
        let mut next_events = || events.next().unwrap_or(PollFlags::empty());
        self.pipes.retain_mut(|pipe| match next_events() {
            PollFlags::HUP => false,
            events => events.is_empty() || pipe.copy_some(&mut self.buffer),
        });
        if !next_events().is_empty() {
            let _drained = self.signals.read(&mut [0; 256])?;
        }
        self.is_orphaned |= !next_events().is_empty();
        Ok(())
    }

    /// Every writer is dead by now, unless a pipe was handed to a process outside the container.
    pub(super) fn drain(&mut self) -> io::Result<()> {
        let deadline = Instant::now() + DRAIN_TIMEOUT;
        while !self.pipes.is_empty()
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            self.wait(Some(left))?;
        }
        self.pipes.clear();
        Ok(())
    }
}
