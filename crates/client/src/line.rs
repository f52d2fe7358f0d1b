//! Calls to whichever ResourceManager is active, which outlast its restart.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use creel_ipc::{CallError, Client, Identity, exception};
use creel_proto::Method;
use creel_settings::Addresses;

use crate::ClientError;

const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// A failover is over sooner.
const SILENT_WAIT: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(crate) struct Line<'a> {
    addresses: &'a Addresses,
    client: Client,
    /// `None` is for ever.
    pub(crate) patience: Option<Duration>,
}

impl<'a> Line<'a> {
    pub(crate) fn new(
        addresses: &'a Addresses,
        identity: Identity,
        patience: Option<Duration>,
    ) -> Self {
        Self { addresses, client: Client::among(addresses.to_strings(), identity), patience }
    }

    pub(crate) fn identify_as(&mut self, identity: Identity) {
        self.client = Client::among(self.addresses.to_strings(), identity);
    }

    pub(crate) async fn call<M: Method + Copy>(
        &mut self,
        method: M,
        request: &M::Request,
    ) -> Result<M::Response, ClientError> {
        let (began, mut has_said_why) = (Instant::now(), false);
        loop {
            let cause = match self.client.call(method, request).await {
                Ok(reply) => return Ok(reply),
                Err(CallError::Refused(error))
                    if ![exception::RETRIABLE, exception::STANDBY].contains(&&*error.class) =>
                {
                    return Err(ClientError::Refused(error));
                }
                Err(cause) => cause,
            };
            if self.patience.is_some_and(|patience| began.elapsed() >= patience) {
                return Err(ClientError::Unreachable { cause, setting: self.addresses.source() });
            }
            if began.elapsed() > SILENT_WAIT && !std::mem::replace(&mut has_said_why, true) {
                let _ = writeln!(io::stderr(), "creel: waiting for the ResourceManager: {cause}");
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }
}
