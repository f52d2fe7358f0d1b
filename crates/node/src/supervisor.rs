//! The small process that stands over one container.
//!
//! It adopts every orphan of the command, so no process can get away by forking or by leaving its
//! session. It exits only when all of them are gone, and that is what frees the container's room.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{ExitCode, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Signal, WaitOptions, getpid, set_child_subreaper, setsid, wait};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use crate::pipes::Pipe;
use crate::processes::{self, Table};
use crate::program;

/// The first argument that makes the program a supervisor. The grace in milliseconds and the
/// container's private folder follow, and then `--pipe` if the command's output is to pass through us.
pub const COMMAND: &str = "supervise";
pub(crate) const PIPE_FLAG: &str = "--pipe";
pub(crate) const STATUS_FILE: &str = "exit-status";
/// Where containers outlive the daemon, this is our standard input. It is locked while we live, and
/// has our pid.
pub(crate) const PRESENCE_FILE: &str = "supervisor";

/// How soon to look again for processes that were forked while their parents were being killed.
const KILL_INTERVAL: Duration = Duration::from_millis(50);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

pub fn main(arguments: &[OsString]) -> ExitCode {
    let outcome = match arguments {
        [grace, folder, flags @ ..] => match grace.to_string_lossy().parse() {
            Ok(millis) => {
                supervise(Duration::from_millis(millis), Path::new(folder), flags == [PIPE_FLAG])
            }
            Err(why) => Err(io::Error::other(why)),
        },
        _ => Err(io::Error::other("this command is for the node's own use")),
    };
    match outcome {
        Ok(code) => ExitCode::from(u8::try_from(code).unwrap_or(u8::MAX)),
        Err(why) => {
            let _ = writeln!(io::stderr(), "creel {COMMAND}: {why}");
            ExitCode::FAILURE
        }
    }
}

/// As a shell reports it: 128 more than the signal, if one ended the process.
pub fn shell_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

fn supervise(grace: Duration, folder: &Path, is_piped: bool) -> io::Result<i32> {
    setsid()?;
    set_child_subreaper(Some(getpid()))?;
    rustix::thread::set_name(c"creel-supervise")?;
    let mut watch = Watch::start()?;
    let mut family = Family { command: start_command(folder, is_piped, &mut watch)?, status: None };

    let mut has_members = family.reap();
    while family.status.is_none() && !watch.is_told_to_stop() {
        watch.wait(None)?;
        has_members = family.reap();
    }
    if has_members {
        signal_descendants(Signal::TERM);
        let mut kill_at = Instant::now() + grace;
        while family.reap() {
            if kill_at <= Instant::now() {
                signal_descendants(Signal::KILL);
                kill_at = Instant::now() + KILL_INTERVAL;
            }
            watch.wait(Some(kill_at.saturating_duration_since(Instant::now())))?;
        }
    }
    watch.drain()?;
    let code = family.status.map_or(1, shell_code);
    // The daemon that started us takes our own status for a success. So a full disk does no harm.
    if code != 0 || !watch.has_lifeline {
        let _ = std::fs::write(folder.join(STATUS_FILE), code.to_string());
    }
    Ok(code)
}

/// Returns its pid.
fn start_command(folder: &Path, is_piped: bool, watch: &mut Watch) -> io::Result<u32> {
    let mut writers = None;
    if is_piped {
        let (output, errors) = (Pipe::to(io::stdout())?, Pipe::to(io::stderr())?);
        watch.pipes = vec![output.0, errors.0];
        writers = Some((output.1, errors.1));
    }
    let child = program::start(folder, |command| {
        if let Some((output, errors)) = &writers {
            command.stdout(output.try_clone()?).stderr(errors.try_clone()?);
        }
        // In a group of its own, so that its `kill 0` does not reach us.
        command.stdin(Stdio::null()).process_group(0).spawn()
    })?;
    Ok(child.id())
}

fn signal_descendants(signal: Signal) {
    for process in Table::read().descendants(std::process::id()) {
        processes::signal(process.pid, signal);
    }
}

struct Family {
    command: u32,
    status: Option<ExitStatus>,
}

impl Family {
    /// Collects the dead, and says whether any process is left.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid.as_raw_pid().cast_unsigned() == self.command => {
                    self.status.get_or_insert(ExitStatus::from_raw(status.as_raw()));
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }
}

/// Signals, the command's output, and the end of a pipe on standard input, which means that the
/// daemon is gone for good.
struct Watch {
    signals: UnixStream,
    was_signalled: Arc<AtomicBool>,
    has_lifeline: bool,
    is_orphaned: bool,
    /// Those that are still open.
    pipes: Vec<Pipe>,
    buffer: Vec<u8>,
}

impl Watch {
    fn start() -> io::Result<Self> {
        let (signals, sender) = UnixStream::pair()?;
        let was_signalled = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT, SIGHUP, SIGCHLD] {
            if signal != SIGCHLD {
                signal_hook::flag::register(signal, Arc::clone(&was_signalled))?;
            }
            signal_hook::low_level::pipe::register(signal, sender.try_clone()?)?;
        }
        let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let has_lifeline = !input.metadata()?.is_file();
        if !has_lifeline {
            input.write_all(std::process::id().to_string().as_bytes())?;
        }
        let (pipes, buffer) = Default::default();
        Ok(Self { signals, was_signalled, has_lifeline, is_orphaned: false, pipes, buffer })
    }

    fn is_told_to_stop(&self) -> bool {
        self.is_orphaned || self.was_signalled.load(Ordering::SeqCst)
    }

    /// Returns when anything has happened.
    fn wait(&mut self, limit: Option<Duration>) -> io::Result<()> {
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
    fn drain(&mut self) -> io::Result<()> {
        let deadline = Instant::now() + DRAIN_TIMEOUT;
        while !self.pipes.is_empty()
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            self.wait(Some(left))?;
        }
        Ok(())
    }
}
