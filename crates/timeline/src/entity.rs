//! An entity of timeline version 1. It is written in the documented spelling, and read in either.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

/// The documented keys, and those of Hadoop 3.5.
const SPELLINGS: [(&str, &str); 9] = [
    ("entitytype", "entityType"),
    ("entity", "entityId"),
    ("starttime", "startTime"),
    ("relatedentities", "relatedEntities"),
    ("primaryfilters", "primaryFilters"),
    ("otherinfo", "otherInfo"),
    ("domain", "domainId"),
    ("eventtype", "eventType"),
    ("eventinfo", "eventInfo"),
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entity {
    #[serde(rename = "entitytype", alias = "entityType", deserialize_with = "or_default")]
    pub kind: String,
    #[serde(rename = "entity", alias = "entityId", deserialize_with = "or_default")]
    pub id: String,
    #[serde(rename = "starttime", alias = "startTime")]
    pub start: Option<i64>,
    /// Newest first, once it has been merged.
    #[serde(deserialize_with = "or_default")]
    pub events: Vec<Event>,
    #[serde(
        rename = "relatedentities",
        alias = "relatedEntities",
        deserialize_with = "or_default"
    )]
    pub related: BTreeMap<String, BTreeSet<String>>,
    #[serde(rename = "primaryfilters", alias = "primaryFilters", deserialize_with = "or_default")]
    pub filters: BTreeMap<String, Vec<Value>>,
    #[serde(rename = "otherinfo", alias = "otherInfo", deserialize_with = "or_default")]
    pub info: Map<String, Value>,
    #[serde(alias = "domainId", skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    pub timestamp: i64,
    #[serde(rename = "eventtype", alias = "eventType", deserialize_with = "or_default")]
    pub kind: String,
    #[serde(rename = "eventinfo", alias = "eventInfo", deserialize_with = "or_default")]
    pub info: Map<String, Value>,
}

/// Java writes null for what is empty.
pub fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// Puts an entity or an event, with its events, into the spelling of Hadoop 3.5.
pub fn respell(document: &mut Value) {
    let Value::Object(fields) = document else { return };
    for (documented, later) in SPELLINGS {
        if let Some(value) = fields.shift_remove(documented) {
            fields.insert(later.to_owned(), value);
        }
    }
    fields.get_mut("events").and_then(Value::as_array_mut).into_iter().flatten().for_each(respell);
}

impl Entity {
    /// The start time that a new entity gets.
    pub fn earliest(&self) -> Option<i64> {
        self.start.or_else(|| self.events.iter().map(|event| event.timestamp).min())
    }

    /// Of one of the ResourceManager's own.
    pub fn finished_at(&self) -> Option<i64> {
        self.event("FINISHED").map(|event| event.timestamp)
    }

    /// Later values win. An event is known by its time and kind, so none is kept twice.
    pub fn merge(&mut self, later: Self) {
        self.events.splice(0..0, later.events.into_iter().rev());
        self.events.sort_by(|first, second| {
            second.timestamp.cmp(&first.timestamp).then_with(|| first.kind.cmp(&second.kind))
        });
        self.events.dedup_by(|second, first| {
            (first.timestamp, &first.kind) == (second.timestamp, &second.kind)
        });
        for (kind, ids) in later.related {
            self.related.entry(kind).or_default().extend(ids);
        }
        for (name, values) in later.filters {
            let own = self.filters.entry(name).or_default();
            let mut known: BTreeSet<_> = own.iter().map(Value::to_string).collect();
            own.extend(values.into_iter().filter(|value| known.insert(value.to_string())));
        }
        self.info.extend(later.info);
    }

    pub(crate) fn new(kind: &str, id: &impl ToString, start: i64, info: Value) -> Self {
        Self {
            kind: kind.to_owned(),
            id: id.to_string(),
            start: Some(start),
            info: fields(info),
            ..Self::default()
        }
    }

    /// `name` follows the entity's kind in the event's.
    pub(crate) fn add_event(&mut self, name: &str, timestamp: i64, info: Value) {
        self.events.insert(
            0,
            Event { timestamp, kind: format!("{}_{name}", self.kind), info: fields(info) },
        );
    }

    /// The latest of that name.
    pub(crate) fn event(&self, name: &str) -> Option<&Event> {
        let is_named = |event: &&Event| {
            event.kind.strip_prefix(&self.kind).and_then(|rest| rest.strip_prefix('_'))
                == Some(name)
        };
        self.events.iter().filter(is_named).max_by_key(|event| event.timestamp)
    }
}

fn fields(object: Value) -> Map<String, Value> {
    let Value::Object(mut fields) = object else { return Map::new() };
    fields.retain(|_, value| !value.is_null());
    fields
}

/// A value of another type is as good as none.
pub(crate) fn read<T: DeserializeOwned>(info: &Map<String, Value>, key: &str) -> Option<T> {
    T::deserialize(info.get(key)?).ok()
}

pub(crate) fn text(info: &Map<String, Value>, key: &str) -> String {
    read(info, key).unwrap_or_default()
}
