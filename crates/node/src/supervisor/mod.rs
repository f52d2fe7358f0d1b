//! The small process that stands over one container at a time.
//!
//! It adopts every orphan of the command, so no process can get away by forking or by leaving its
//! session. It reports only when all of them are gone, and that is what frees the container's room.

pub(crate) mod handle;
pub(crate) mod order;
mod pipes;
pub(crate) mod program;
mod watch;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ExitCode, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Signal, WaitOptions, getpid, set_child_subreaper, setsid, wait};

use self::order::{Order, Report};
use self::pipes::Pipes;
use self::watch::Watch;
use crate::processes::{self, Table};

/// The first argument that makes the program a supervisor. The grace in milliseconds follows.
/// Its standard input is a socket, which brings the orders.
pub const COMMAND: &str = "supervise";
pub(crate) const STATUS_FILE: &str = "exit-status";
/// Where containers outlive the daemon, this is locked while one runs, and has its supervisor's pid.
pub(crate) const PRESENCE_FILE: &str = "supervisor";

/// How soon to look again for processes that were forked while their parents were being killed.
const KILL_INTERVAL: Duration = Duration::from_millis(50);

pub fn main(arguments: &[OsString]) -> ExitCode {
    let grace = arguments.first().and_then(|millis| millis.to_str()?.parse().ok());
    let outcome = match grace {
        Some(millis) => serve(Duration::from_millis(millis)),
        None => Err(io::Error::other("this command is for the node's own use")),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(why) => {
            complain(io::stderr(), &why);
            ExitCode::FAILURE
        }
    }
}

fn complain(mut to: impl Write, why: &io::Error) {
    let _ = writeln!(to, "creel {COMMAND}: {why}");
}

/// As a shell reports it: 128 more than the signal, if one ended the process.
pub fn shell_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

/// After an error there may be processes left, and the daemon kills them when it gets no report.
fn serve(grace: Duration) -> io::Result<()> {
    setsid()?;
    set_child_subreaper(Some(getpid()))?;
    rustix::thread::set_name(c"creel-supervise")?;
    let mut watch = Watch::start()?;
    while watch.await_order()?
        && let Some(order) = Order::receive(io::stdin())?
    {
        let code =
            supervise(&order, grace, &mut watch).inspect_err(|why| complain(&order.errors, why))?;
        if order.presence.is_some() {
            // A full disk must not turn a success into a failure: the report says the same.
            let _ = std::fs::write(order.private.join(STATUS_FILE), code.to_string());
        }
        drop(order);
        let takes_more = !watch.is_told_to_stop();
        if (Report { code, takes_more }).send(io::stdin()).is_err() || !takes_more {
            break;
        }
    }
    Ok(())
}

fn supervise(order: &Order, grace: Duration, watch: &mut Watch) -> io::Result<i32> {
    watch.has_lifeline = order.presence.is_none();
    if let Some(mut presence) = order.presence.as_ref() {
        presence.write_all(std::process::id().to_string().as_bytes())?;
    }
    let mut pipes = Pipes::new();
    let mut family = Family { command: start_command(order, &mut pipes)?, status: None };
    let mut has_members = family.reap();
    while family.status.is_none() && !watch.is_told_to_stop() {
        watch.wait(&mut pipes, None)?;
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
            watch.wait(&mut pipes, Some(kill_at.saturating_duration_since(Instant::now())))?;
        }
    }
    pipes.drain()?;
    Ok(family.status.map_or(1, shell_code))
}

/// Returns its pid.
fn start_command(order: &Order, pipes: &mut Pipes) -> io::Result<u32> {
    let mut outlet = |log: &File| {
        if order.is_piped { pipes.add(log) } else { log.try_clone().map(OwnedFd::from) }
    };
    let (output, errors) = (outlet(&order.output)?, outlet(&order.errors)?);
    let child = program::start(&order.private, |command| {
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(errors.try_clone()?);
        // In a group of its own, so that its `kill 0` does not reach us.
        command.current_dir(&order.work).process_group(0).spawn()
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
