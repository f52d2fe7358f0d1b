use std::io;

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

/// The signals that ask us to stop. They are caught from the start, so none can come too early.
#[derive(Debug)]
pub(crate) struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
}

impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
        })
    }

    pub(crate) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::INT,
            _ = self.terminate.recv() => Signal::TERM,
        }
    }

    pub(crate) async fn stop(mut self) {
        self.next().await;
        tracing::info!("stopping");
    }

    /// The status with which a shell reports a process that the next signal ended.
    pub(crate) async fn status(mut self) -> u8 {
        u8::try_from(128 + self.next().await.as_raw()).unwrap_or(1)
    }
}
