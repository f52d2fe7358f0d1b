use creel_model::{Acl, ApplicationId, Caller, MEMORY, VCORES};
use serde_json::json;

use crate::entity::{read, text};
use crate::{Entity, Seconds};

const INTERRUPTED: &str = "CREEL_INTERRUPTED_TIME";
const ALL_SECONDS: &str = "YARN_APPLICATION_RESOURCE_SECONDS";
const ALL_PREEMPTED: &str = "YARN_APPLICATION_PREEMPTED_RESOURCE_SECONDS";

/// Times are milliseconds since 1970, and states go by Hadoop's names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Application {
    pub id: ApplicationId,
    pub name: String,
    pub kind: String,
    pub user: String,
    pub queue: String,
    pub tags: Vec<String>,
    pub priority: i32,
    pub is_unmanaged: bool,
    pub view_acl: String,
    pub label: String,
    pub master_label: String,
    pub submitted_at: i64,
    pub launched_at: Option<i64>,
    /// When its latest master registered.
    pub running_since: Option<i64>,
    /// When a ResourceManager that then stopped was last alive.
    pub interrupted_at: Option<i64>,
    pub end: Option<ApplicationEnd>,
    pub seconds: Seconds,
    pub preempted_seconds: Seconds,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApplicationEnd {
    pub at: i64,
    pub state: String,
    pub final_status: String,
    pub diagnostics: String,
    pub attempt: Option<String>,
}

/// Where an application belongs in timeline version 2.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flow {
    pub name: String,
    pub version: String,
    pub run: i64,
}

impl Application {
    pub const KIND: &str = "YARN_APPLICATION";

    pub fn state(&self) -> &str {
        let live = if self.running_since.is_some() { "RUNNING" } else { "ACCEPTED" };
        self.end.as_ref().map_or(live, |end| &end.state)
    }

    pub fn final_status(&self) -> &str {
        self.end.as_ref().map_or("UNDEFINED", |end| &end.final_status)
    }

    pub fn is_visible_to(&self, caller: &Caller) -> bool {
        *caller.user == self.user || Acl::parse(&self.view_acl).admits(caller)
    }

    /// By its tags. Without them, it is a run by itself of a flow with its name.
    pub fn flow(&self) -> Flow {
        let tagged = |prefix: &str| {
            let mut pairs = self.tags.iter().filter_map(|tag| tag.split_once(':'));
            pairs.find(|(name, _)| name.eq_ignore_ascii_case(prefix)).map(|(_, value)| value)
        };
        Flow {
            name: tagged("TIMELINE_FLOW_NAME_TAG").unwrap_or(&self.name).to_owned(),
            version: tagged("TIMELINE_FLOW_VERSION_TAG").unwrap_or("1").to_owned(),
            run: tagged("TIMELINE_FLOW_RUN_ID_TAG")
                .and_then(|run| run.parse().ok())
                .unwrap_or(self.submitted_at),
        }
    }

    pub fn to_entity(&self) -> Entity {
        let of = |seconds: &Seconds, name| seconds.get(name).copied().unwrap_or(0);
        let info = json!({
            "YARN_APPLICATION_NAME": self.name,
            "YARN_APPLICATION_TYPE": self.kind,
            "YARN_APPLICATION_USER": self.user,
            "YARN_APPLICATION_QUEUE": self.queue,
            "YARN_APPLICATION_TAGS": self.tags,
            "YARN_APPLICATION_PRIORITY": self.priority,
            "YARN_APPLICATION_UNMANAGED_APPLICATION": self.is_unmanaged,
            "YARN_APPLICATION_VIEW_ACLS": self.view_acl,
            "YARN_APP_NODE_LABEL_EXPRESSION": self.label,
            "YARN_AM_NODE_LABEL_EXPRESSION": self.master_label,
            "YARN_APPLICATION_SUBMITTED_TIME": self.submitted_at,
            "YARN_APPLICATION_STATE": self.state(),
            "YARN_APPLICATION_MEMORY": of(&self.seconds, MEMORY),
            "YARN_APPLICATION_CPU": of(&self.seconds, VCORES),
            "YARN_APPLICATION_MEM_PREEMPT_METRIC": of(&self.preempted_seconds, MEMORY),
            "YARN_APPLICATION_CPU_PREEMPT_METRIC": of(&self.preempted_seconds, VCORES),
            INTERRUPTED: self.interrupted_at,
            ALL_SECONDS: self.seconds,
            ALL_PREEMPTED: self.preempted_seconds,
        });
        let mut entity = Entity::new(Self::KIND, &self.id, self.submitted_at, info);
        entity.add_event("CREATED", self.submitted_at, json!({}));
        entity.add_event("ACLS_UPDATED", self.submitted_at, json!({}));
        if let Some(at) = self.launched_at {
            entity.add_event("LAUNCHED", at, json!({}));
        }
        if let Some(at) = self.running_since {
            entity.add_event("STATE_UPDATED", at, json!({"YARN_APPLICATION_STATE": "RUNNING"}));
        }
        if let Some(end) = &self.end {
            let info = json!({
                "YARN_APPLICATION_STATE": end.state,
                "YARN_APPLICATION_FINAL_STATUS": end.final_status,
                "YARN_APPLICATION_DIAGNOSTICS_INFO": end.diagnostics,
                "YARN_APPLICATION_LATEST_APP_ATTEMPT": end.attempt,
            });
            entity.add_event("FINISHED", end.at, info);
        }
        entity
    }

    /// From all that has been put of it, by either ResourceManager.
    pub fn from_entity(entity: &Entity) -> Option<Self> {
        let info = &entity.info;
        let seconds = |all, memory, vcores| {
            let basic = [(MEMORY, memory), (VCORES, vcores)];
            let basic = basic.map(|(name, key)| (name.to_owned(), read(info, key).unwrap_or(0)));
            read(info, all).unwrap_or_else(|| basic.into())
        };
        // Hadoop tells of a move or a new priority only in an event.
        let latest = entity.event("UPDATED").map_or(info, |event| &event.info);
        let running = entity
            .event("STATE_UPDATED")
            .filter(|event| text(&event.info, "YARN_APPLICATION_STATE") == "RUNNING");
        Some(Self {
            id: entity.id.parse().ok()?,
            name: text(info, "YARN_APPLICATION_NAME"),
            kind: text(info, "YARN_APPLICATION_TYPE"),
            user: text(info, "YARN_APPLICATION_USER"),
            queue: text(latest, "YARN_APPLICATION_QUEUE"),
            tags: read(info, "YARN_APPLICATION_TAGS").unwrap_or_default(),
            priority: read(latest, "YARN_APPLICATION_PRIORITY").unwrap_or(0),
            is_unmanaged: read(info, "YARN_APPLICATION_UNMANAGED_APPLICATION").unwrap_or(false),
            view_acl: text(info, "YARN_APPLICATION_VIEW_ACLS"),
            label: text(info, "YARN_APP_NODE_LABEL_EXPRESSION"),
            master_label: text(info, "YARN_AM_NODE_LABEL_EXPRESSION"),
            submitted_at: read(info, "YARN_APPLICATION_SUBMITTED_TIME").or(entity.earliest())?,
            launched_at: entity.event("LAUNCHED").map(|event| event.timestamp),
            running_since: running.map(|event| event.timestamp),
            interrupted_at: read(info, INTERRUPTED),
            end: entity.event("FINISHED").map(|event| ApplicationEnd {
                at: event.timestamp,
                state: text(&event.info, "YARN_APPLICATION_STATE"),
                final_status: text(&event.info, "YARN_APPLICATION_FINAL_STATUS"),
                diagnostics: text(&event.info, "YARN_APPLICATION_DIAGNOSTICS_INFO"),
                attempt: read(&event.info, "YARN_APPLICATION_LATEST_APP_ATTEMPT"),
            }),
            seconds: seconds(ALL_SECONDS, "YARN_APPLICATION_MEMORY", "YARN_APPLICATION_CPU"),
            preempted_seconds: seconds(
                ALL_PREEMPTED,
                "YARN_APPLICATION_MEM_PREEMPT_METRIC",
                "YARN_APPLICATION_CPU_PREEMPT_METRIC",
            ),
        })
    }
}
