//! The URLs in reports.

use creel_model::ApplicationId;
use creel_rm_core::{AttemptState, AttemptView, EndState};
use creel_settings::Endpoint;
use creel_web::proxy;

/// What Hadoop's reports say for anything that is not known.
pub(crate) const UNKNOWN: &str = "N/A";

#[derive(Debug)]
pub(crate) struct Links {
    base: String,
}

/// The master's own page.
pub(crate) fn masters_url(attempt: &AttemptView) -> Option<String> {
    let is_gone = matches!(attempt.state, AttemptState::Ended(EndState::Failed | EndState::Killed));
    proxy::masters_url(attempt.record.tracking_url.as_deref().filter(|_| !is_gone)?)
}

impl Links {
    pub(crate) fn new(web: &Endpoint) -> Self {
        Self { base: format!("http://{}:{}", web.reachable_host(), web.port) }
    }

    pub(crate) fn base(&self) -> &str {
        &self.base
    }

    pub(crate) fn application_page(&self, id: ApplicationId) -> String {
        format!("{}/cluster/app/{id}", self.base)
    }

    /// Where to follow an attempt, and the address that the master itself gave.
    pub(crate) fn tracking(&self, attempt: &AttemptView) -> (String, String) {
        let id = attempt.record.id.application;
        let original = masters_url(attempt).unwrap_or_else(|| UNKNOWN.to_owned());
        match attempt.state {
            AttemptState::Ended(EndState::Failed | EndState::Killed) => {
                (self.application_page(id), self.application_page(id))
            }
            _ if attempt.is_unmanaged => (original.clone(), original),
            _ => (format!("{}{}/", self.base, proxy::path(id)), original),
        }
    }
}
