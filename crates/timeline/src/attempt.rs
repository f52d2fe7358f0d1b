use creel_model::AttemptId;
use serde_json::{Value, json};

use crate::Entity;
use crate::entity::{read, text};

const MASTER: &str = "YARN_APPLICATION_ATTEMPT_MASTER_CONTAINER";
const TRACKING_URL: &str = "YARN_APPLICATION_ATTEMPT_TRACKING_URL";
const ORIGINAL_URL: &str = "YARN_APPLICATION_ATTEMPT_ORIGINAL_TRACKING_URL";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub id: AttemptId,
    pub started_at: i64,
    pub master: Option<String>,
    pub tracking_url: String,
    pub original_url: String,
    pub registration: Option<Registration>,
    pub end: Option<AttemptEnd>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registration {
    pub at: i64,
    pub host: String,
    pub port: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AttemptEnd {
    pub at: i64,
    pub state: String,
    pub final_status: String,
    pub diagnostics: String,
}

impl Attempt {
    pub const KIND: &str = "YARN_APPLICATION_ATTEMPT";
    pub const PARENT: &str = "YARN_APPLICATION_ATTEMPT_PARENT";

    pub fn state(&self) -> &str {
        let live = if self.registration.is_some() { "RUNNING" } else { "SCHEDULED" };
        self.end.as_ref().map_or(live, |end| &end.state)
    }

    /// Hadoop's host and port for a master that never registered.
    pub fn address(&self) -> (&str, i32) {
        self.registration.as_ref().map_or(("N/A", -1), |own| (&own.host, own.port))
    }

    /// An event says how things stood then, so only the latest is written.
    pub fn to_entity(&self) -> Entity {
        let mut entity = Entity::new(Self::KIND, &self.id, self.started_at, Value::Null);
        entity
            .filters
            .insert(Self::PARENT.to_owned(), vec![self.id.application.to_string().into()]);
        let mut info = json!({MASTER: self.master, TRACKING_URL: self.tracking_url, ORIGINAL_URL: self.original_url});
        if let Some(end) = &self.end {
            info["YARN_APPLICATION_ATTEMPT_STATE"] = end.state.as_str().into();
            info["YARN_APPLICATION_ATTEMPT_FINAL_STATUS"] = end.final_status.as_str().into();
            info["YARN_APPLICATION_ATTEMPT_DIAGNOSTICS_INFO"] = end.diagnostics.as_str().into();
            entity.add_event("FINISHED", end.at, info);
        } else if let Some(registration) = &self.registration {
            info["YARN_APPLICATION_ATTEMPT_HOST"] = registration.host.as_str().into();
            info["YARN_APPLICATION_ATTEMPT_RPC_PORT"] = registration.port.into();
            entity.add_event("REGISTERED", registration.at, info);
        }
        entity
    }

    pub fn from_entity(entity: &Entity) -> Option<Self> {
        let (registered, finished) = (entity.event("REGISTERED"), entity.event("FINISHED"));
        let latest = |key| {
            finished
                .into_iter()
                .chain(registered)
                .find_map(|event| read::<String>(&event.info, key))
        };
        Some(Self {
            id: entity.id.parse().ok()?,
            started_at: entity.earliest()?,
            master: latest(MASTER),
            tracking_url: latest(TRACKING_URL).unwrap_or_default(),
            original_url: latest(ORIGINAL_URL).unwrap_or_default(),
            registration: registered.map(|event| Registration {
                at: event.timestamp,
                host: text(&event.info, "YARN_APPLICATION_ATTEMPT_HOST"),
                port: read(&event.info, "YARN_APPLICATION_ATTEMPT_RPC_PORT").unwrap_or(-1),
            }),
            end: finished.map(|event| AttemptEnd {
                at: event.timestamp,
                state: text(&event.info, "YARN_APPLICATION_ATTEMPT_STATE"),
                final_status: text(&event.info, "YARN_APPLICATION_ATTEMPT_FINAL_STATUS"),
                diagnostics: text(&event.info, "YARN_APPLICATION_ATTEMPT_DIAGNOSTICS_INFO"),
            }),
        })
    }
}
