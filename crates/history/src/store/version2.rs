//! The entities of version 2, each of which belongs to an application.

use std::collections::{BTreeMap, BTreeSet};

use creel_model::ApplicationId;
use creel_timeline::or_default;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::database::cells;
use super::entities::{MAX_BYTES, Stored};
use super::record::check_names;
use super::{Connection, Error, Outcome};

const SINGLE_VALUE: &str = "SINGLE_VALUE";

type Relations = BTreeMap<String, BTreeSet<String>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Entity {
    #[serde(rename = "type", deserialize_with = "or_default")]
    pub(crate) kind: String,
    #[serde(deserialize_with = "or_default")]
    pub(crate) id: String,
    /// Hadoop 3.5 writes the id only here.
    #[serde(skip_serializing)]
    identifier: Option<Identifier>,
    #[serde(alias = "idPrefix", deserialize_with = "or_default")]
    pub(crate) idprefix: i64,
    #[serde(alias = "createdTime")]
    pub(crate) createdtime: Option<i64>,
    #[serde(deserialize_with = "or_default")]
    pub(crate) info: Map<String, Value>,
    #[serde(deserialize_with = "or_default")]
    pub(crate) configs: Map<String, Value>,
    #[serde(deserialize_with = "or_default")]
    pub(crate) events: Vec<Event>,
    #[serde(deserialize_with = "or_default")]
    pub(crate) metrics: Vec<Metric>,
    #[serde(alias = "isRelatedToEntities", deserialize_with = "or_default")]
    pub(crate) isrelatedto: Relations,
    #[serde(alias = "relatesToEntities", deserialize_with = "or_default")]
    pub(crate) relatesto: Relations,
}

#[derive(Clone, Debug, Deserialize)]
struct Identifier {
    #[serde(default, deserialize_with = "or_default")]
    id: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Event {
    pub(crate) id: String,
    pub(crate) timestamp: i64,
    #[serde(deserialize_with = "or_default")]
    pub(crate) info: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Metric {
    id: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(rename = "aggregationOp", alias = "realtimeAggregationOp")]
    aggregation: Option<String>,
    /// By time.
    #[serde(deserialize_with = "or_default")]
    values: BTreeMap<i64, Value>,
}

impl Metric {
    pub(crate) fn single(id: &str, at: i64, value: Value) -> Self {
        Self {
            id: id.to_owned(),
            kind: Some(SINGLE_VALUE.to_owned()),
            aggregation: Some("NOP".to_owned()),
            values: [(at, value)].into(),
        }
    }

    pub(crate) fn keep_latest(&mut self, count: usize) {
        while self.values.len() > count {
            self.values.pop_first();
        }
    }
}

impl Entity {
    pub(crate) fn merge(&mut self, later: Self) {
        self.createdtime = self.createdtime.or(later.createdtime);
        self.idprefix = if later.idprefix == 0 { self.idprefix } else { later.idprefix };
        self.info.extend(later.info);
        self.configs.extend(later.configs);
        let events = self
            .events
            .drain(..)
            .chain(later.events)
            .map(|event| ((event.timestamp, event.id.clone()), event));
        self.events = events.collect::<BTreeMap<_, _>>().into_values().rev().collect();
        let mut metrics: BTreeMap<_, _> =
            self.metrics.drain(..).map(|metric| (metric.id.clone(), metric)).collect();
        for mut metric in later.metrics {
            for (at, value) in
                metrics.remove(&metric.id).into_iter().flat_map(|earlier| earlier.values)
            {
                metric.values.entry(at).or_insert(value);
            }
            if metric.kind.as_deref().is_none_or(|kind| kind == SINGLE_VALUE) {
                metric.keep_latest(1);
            }
            metrics.insert(metric.id.clone(), metric);
        }
        self.metrics = metrics.into_values().collect();
        for (own, more) in
            [(&mut self.isrelatedto, later.isrelatedto), (&mut self.relatesto, later.relatesto)]
        {
            for (kind, ids) in more {
                own.entry(kind).or_default().extend(ids);
            }
        }
    }
}

/// One of the ResourceManager's own, in this version's form.
impl From<creel_timeline::Entity> for Entity {
    fn from(entity: creel_timeline::Entity) -> Self {
        let events = entity.events.into_iter().map(|event| Event {
            id: event.kind,
            timestamp: event.timestamp,
            info: event.info,
        });
        Self {
            kind: entity.kind,
            id: entity.id,
            createdtime: entity.start,
            info: entity.info,
            events: events.collect(),
            ..Self::default()
        }
    }
}

pub(crate) fn find(
    connection: &mut Connection,
    scope: ApplicationId,
    kind: &str,
    id: &str,
) -> Outcome<Option<Entity>> {
    let sql = "SELECT body FROM entities WHERE scope = ?1 AND kind = ?2 AND id = ?3";
    connection.row(sql, cells![&*scope.to_string(), kind, id])?.map(|row| row.json(0)).transpose()
}

pub(crate) fn put(
    connection: &mut Connection,
    scope: ApplicationId,
    mut entity: Entity,
    now: i64,
) -> Outcome<()> {
    if let Some(identifier) = entity.identifier.take().filter(|_| entity.id.is_empty()) {
        entity.id = identifier.id;
    }
    check_names(&entity.kind, &entity.id).map_err(Error::Invalid)?;
    let (kind, id) = (entity.kind.clone(), entity.id.clone());
    let new = || Entity { kind: kind.clone(), id: id.clone(), ..Entity::default() };
    let mut whole = find(connection, scope, &kind, &id)?.unwrap_or_else(new);
    whole.merge(entity);
    let started = whole.createdtime.unwrap_or(0);
    Stored { scope: &scope.to_string(), kind: &kind, id: &id, started, aged_from: now }
        .save(connection, &whole, now)
}

/// Newest first, from a time and an id on, back to another time.
pub(crate) fn list(
    connection: &mut Connection,
    (scope, kind): (ApplicationId, &str),
    (latest, id): (i64, &str),
    earliest: i64,
    limit: usize,
) -> Outcome<Vec<Entity>> {
    let (mut found, mut bytes) = (Vec::new(), 0);
    connection.each(
        "SELECT body FROM entities WHERE scope = ?1 AND kind = ?2 AND started <= ?3 AND (started < ?3 OR id >= ?4)
         AND started >= ?5 ORDER BY started DESC, id LIMIT ?6",
        cells![&*scope.to_string(), kind, latest, id, earliest, creel_proto::to_i64(limit)],
        |row| {
            bytes += row.text(0).len();
            if bytes > MAX_BYTES {
                return Err(Error::Invalid(format!("the entities come to more than {MAX_BYTES} bytes; give a lower limit")));
            }
            row.json(0).map(|entity| found.push(entity))
        },
    )?;
    Ok(found)
}

pub(crate) fn kinds(
    connection: &mut Connection,
    scope: ApplicationId,
) -> Outcome<BTreeSet<String>> {
    let rows = connection.rows(
        "SELECT DISTINCT kind FROM entities WHERE scope = ?1 LIMIT 10000",
        cells![&*scope.to_string()],
    )?;
    Ok(rows.iter().map(|row| row.text(0).to_owned()).collect())
}
