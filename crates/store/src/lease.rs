//! The right to act as the leader, which ends by itself unless it is renewed.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Loss {
    #[error("ZooKeeper has not confirmed this daemon's lead in time")]
    Lapsed,
    #[error("this daemon's lock is gone")]
    LockGone,
    #[error("another program has taken over the state store")]
    Fenced,
}

/// Once it is lost, it stays lost.
#[derive(Clone, Debug)]
pub struct Lease(watch::Sender<Result<Instant, Loss>>);

impl Lease {
    pub(crate) fn until(end: Instant) -> Self {
        Self(watch::Sender::new(Ok(end)))
    }

    /// For a daemon that has no rival.
    pub fn endless() -> Self {
        Self::until(Instant::now() + Duration::from_hours(1_000_000))
    }

    /// It goes by the clock, so a process that was frozen knows at once.
    pub fn check(&self) -> Result<Instant, Loss> {
        let end = (*self.0.borrow())?;
        if Instant::now() < end { Ok(end) } else { Err(Loss::Lapsed) }
    }

    pub(crate) fn update(&self, news: Result<Instant, Loss>) {
        self.0.send_modify(|state| {
            if state.is_ok_and(|end| Instant::now() < end) {
                *state = news;
            }
        });
    }

    pub async fn lost(&self) -> Loss {
        let mut changes = self.0.subscribe();
        loop {
            match self.check() {
                Ok(end) => drop(timeout_at(end, changes.changed()).await),
                Err(loss) => return loss,
            }
        }
    }
}
