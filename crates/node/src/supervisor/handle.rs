//! A supervisor, as the daemon sees it.

use std::collections::BTreeMap;
use std::io;
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use creel_model::{ApplicationId, ContainerId};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use super::order::{Order, Report};
use super::{COMMAND, shell_code};

/// Long enough for freed room to be granted again.
const LINGER: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct Supervisor {
    process: Child,
    socket: UnixStream,
    pub(crate) pid: u32,
}

impl Supervisor {
    fn start(grace: Duration) -> io::Result<Self> {
        let (ours, theirs) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        let socket = std::os::unix::net::UnixStream::from(ours);
        socket.set_nonblocking(true)?;
        let socket = UnixStream::from_std(socket)?;
        // This name leads to the running program even after its file has been replaced.
        let process = Command::new("/proc/self/exe")
            .arg0("creel")
            .args([COMMAND, &grace.as_millis().to_string()])
            .stdin(theirs)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { pid: process.id().unwrap_or_default(), process, socket })
    }

    /// `None` if it has died. Safe to cancel.
    pub(crate) async fn report(&mut self) -> Option<Report> {
        let mut packet = [0; 8];
        let length = self.socket.read(&mut packet).await.ok()?;
        Report::read(&packet[..length])
    }

    /// Returns its own status.
    pub(crate) async fn dismiss(mut self) -> io::Result<i32> {
        drop(self.socket);
        self.process.wait().await.map(shell_code)
    }
}

/// Supervisors whose containers have just ended, by those. Starting one costs more than a short
/// command does, so each waits a moment for another container of the same application.
#[derive(Debug, Default)]
pub(crate) struct Spares(Mutex<BTreeMap<ContainerId, Supervisor>>);

impl Spares {
    fn waiting(&self) -> MutexGuard<'_, BTreeMap<ContainerId, Supervisor>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, application: ApplicationId) -> Option<Supervisor> {
        let mut waiting = self.waiting();
        let last = *waiting.keys().rfind(|id| id.application() == application)?;
        waiting.remove(&last)
    }

    /// Gives the order to a spare supervisor, or to a new one.
    pub(crate) fn assign(
        &self,
        application: ApplicationId,
        order: &Order,
        grace: Duration,
    ) -> io::Result<Supervisor> {
        if let Some(spare) = self.take(application)
            && order.send(&spare.socket).is_ok()
        {
            return Ok(spare);
        }
        let supervisor = Supervisor::start(grace)?;
        order.send(&supervisor.socket)?;
        Ok(supervisor)
    }

    /// Returns when it has been taken or dismissed.
    pub(crate) async fn keep(&self, ended: ContainerId, supervisor: Supervisor) {
        self.waiting().insert(ended, supervisor);
        tokio::time::sleep(LINGER).await;
        let unwanted = self.waiting().remove(&ended);
        if let Some(supervisor) = unwanted {
            let _ = supervisor.dismiss().await;
        }
    }
}
