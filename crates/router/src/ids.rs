//! Application ids. A router makes its own, so that no member need be asked.

use std::sync::atomic::{AtomicU32, Ordering};

use creel_federation::{Registry, RegistryError};
use creel_model::{ApplicationId, Timestamp};
use creel_router_core::Amounts;
use tokio::sync::watch;

use crate::failure::Outcome;
use crate::{Daemon, now};

#[derive(Debug, Default)]
pub(crate) struct Ids {
    stamp: watch::Sender<Option<Timestamp>>,
    issued: AtomicU32,
}

impl Ids {
    /// A queue serves applications in the order of their ids. So once another router has taken a
    /// later stamp, this one does too, or its applications would go first for ever.
    pub(crate) async fn renew_stamp(&self, registry: &Registry) -> Result<(), RegistryError> {
        let held = *self.stamp.borrow();
        self.stamp.send_replace(Some(registry.claim_stamp(now(), held).await?));
        Ok(())
    }

    fn next(&self) -> ApplicationId {
        let issued = self.issued.fetch_add(1, Ordering::Relaxed);
        ApplicationId {
            cluster: self.stamp.borrow().unwrap_or_default().0,
            number: (issued % i32::MAX.unsigned_abs()).cast_signed() + 1,
        }
    }
}

impl Daemon {
    /// With the largest container that it may ask for.
    pub(crate) async fn new_application(&self) -> Outcome<(ApplicationId, Amounts)> {
        let largest = self.largest_of_members().await?.capped_by(&self.settings.cap);
        Ok((self.ids.next(), largest))
    }
}
