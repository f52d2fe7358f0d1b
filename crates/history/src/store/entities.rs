//! The entities of version 1.

use creel_model::{ApplicationId, AttemptId, ContainerId};
use creel_timeline::{Application, Attempt, Container, DEFAULT_DOMAIN, Entity};
use serde_json::Value;

use super::database::{cells, indexable};
use super::domains::Rights;
use super::{Connection, Error, Outcome, applications, containers};
use crate::viewer::Viewer;

/// Of one entity with all that has been put of it, and of the entities in one answer.
pub(super) const MAX_BYTES: usize = 32 << 20;
const PAGE: usize = 100;

/// Which entities of one kind a reader wants. They come newest first.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub(crate) kind: String,
    pub(crate) limit: usize,
    pub(crate) started_after: i64,
    pub(crate) started_by: i64,
    pub(crate) inserted_by: i64,
    pub(crate) from_id: Option<String>,
    pub(crate) primary: Option<(String, Value)>,
    pub(crate) secondary: Vec<(String, Value)>,
}

impl Selection {
    pub(crate) fn all(kind: &str, limit: usize) -> Self {
        Self {
            kind: kind.to_owned(),
            limit,
            started_after: i64::MIN,
            started_by: i64::MAX,
            inserted_by: i64::MAX,
            from_id: None,
            primary: None,
            secondary: Vec::new(),
        }
    }

    fn admits(&self, entity: &Entity) -> bool {
        let is_filter = |(name, value): &(String, Value)| {
            entity.filters.get(name).is_some_and(|own| own.contains(value))
        };
        entity.start.is_some_and(|start| self.started_after < start && start <= self.started_by)
            && self.primary.iter().all(is_filter)
            && self
                .secondary
                .iter()
                .all(|term| is_filter(term) || entity.info.get(&term.0) == Some(&term.1))
    }
}

fn term(name: &str, value: &Value) -> String {
    indexable(&format!("{name}:{value}")).to_owned()
}

fn terms(entity: &Entity) -> impl Iterator<Item = String> {
    entity.filters.iter().flat_map(|(name, values)| values.iter().map(|value| term(name, value)))
}

pub(super) fn domain_of(entity: &Entity) -> &str {
    entity.domain.as_deref().unwrap_or(DEFAULT_DOMAIN)
}

pub(super) fn load(connection: &mut Connection, kind: &str, id: &str) -> Outcome<Option<Entity>> {
    let sql = "SELECT body FROM entities WHERE scope = '' AND kind = ?1 AND id = ?2";
    connection.row(sql, cells![kind, id])?.map(|row| row.json(0)).transpose()
}

/// The row of an entity of either version.
pub(super) struct Stored<'a> {
    pub(super) scope: &'a str,
    pub(super) kind: &'a str,
    pub(super) id: &'a str,
    pub(super) started: i64,
    pub(super) aged_from: i64,
}

impl Stored<'_> {
    pub(super) fn save(
        &self,
        connection: &mut Connection,
        body: &impl serde::Serialize,
        now: i64,
    ) -> Outcome<()> {
        let body = serde_json::to_string(body).map_err(Error::unavailable)?;
        if body.len() > MAX_BYTES {
            return Err(Error::Invalid(format!(
                "it would be above the limit of {MAX_BYTES} bytes"
            )));
        }
        connection.execute(
            "INSERT INTO entities VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (scope, kind, id)
             DO UPDATE SET started = excluded.started, aged_from = excluded.aged_from, body = excluded.body",
            cells![self.scope, self.kind, self.id, self.started, now, self.aged_from, &*body],
        )
    }
}

pub(super) fn save(
    connection: &mut Connection,
    entity: &Entity,
    aged_from: i64,
    now: i64,
) -> Outcome<()> {
    let (kind, id, started) = (&*entity.kind, &*entity.id, entity.start.unwrap_or(0));
    Stored { scope: "", kind, id, started, aged_from }.save(connection, entity, now)?;
    let sql = "INSERT INTO filters VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING";
    terms(entity).try_for_each(|term| connection.execute(sql, cells![kind, &*term, started, id]))
}

pub(super) fn remove(
    connection: &mut Connection,
    scope: &str,
    kind: &str,
    id: &str,
) -> Outcome<()> {
    if scope.is_empty()
        && let Some(entity) = load(connection, kind, id)?
    {
        let sql = "DELETE FROM filters WHERE kind = ?1 AND term = ?2 AND started = ?3 AND id = ?4";
        let started = entity.start.unwrap_or(0);
        terms(&entity)
            .try_for_each(|term| connection.execute(sql, cells![kind, &*term, started, id]))?;
        if kind == Application::KIND {
            connection.execute("DELETE FROM applications WHERE id = ?1", cells![id])?;
        }
    }
    connection.execute(
        "DELETE FROM entities WHERE scope = ?1 AND kind = ?2 AND id = ?3",
        cells![scope, kind, id],
    )
}

/// The application that one of the ResourceManager's own entities is about.
pub(crate) fn subject_of(kind: &str, id: &str) -> Option<ApplicationId> {
    match kind {
        Application::KIND => id.parse().ok(),
        Attempt::KIND => id.parse().ok().map(|id: AttemptId| id.application),
        Container::KIND => id.parse().ok().map(|id: ContainerId| id.application()),
        _ => None,
    }
}

struct Gate<'a> {
    viewer: &'a Viewer,
    rights: Rights<'a>,
}

impl Gate<'_> {
    fn admits(&mut self, connection: &mut Connection, entity: &Entity) -> Outcome<bool> {
        match subject_of(&entity.kind, &entity.id).filter(|_| !self.viewer.is_trusted) {
            Some(id) => {
                Ok(applications::find(connection, id)?
                    .is_some_and(|own| self.viewer.may_view(&own)))
            }
            None => self.rights.may_read(connection, domain_of(entity)),
        }
    }
}

fn of_container(id: ContainerId, container: &Container) -> Entity {
    Entity { domain: Some(DEFAULT_DOMAIN.to_owned()), ..container.to_entity(id) }
}

/// One that the viewer may not read is as good as absent.
pub(crate) fn get(
    connection: &mut Connection,
    viewer: &Viewer,
    kind: &str,
    id: &str,
) -> Outcome<Option<Entity>> {
    let entity = match id.parse().ok().filter(|_| kind == Container::KIND) {
        Some(id) => containers::find(connection, id)?.map(|container| of_container(id, &container)),
        None => load(connection, kind, id)?,
    };
    let mut gate = Gate { viewer, rights: Rights::new(viewer) };
    Ok(match entity {
        Some(entity) if gate.admits(connection, &entity)? => Some(entity),
        _ => None,
    })
}

/// Up to a page of candidates with their sizes, from a start time and an id on.
fn page(
    connection: &mut Connection,
    selection: &Selection,
    (started, id): (i64, &str),
) -> Outcome<Vec<(Entity, usize)>> {
    let Selection { kind, started_after, inserted_by, primary, .. } = selection;
    if kind == Container::KIND {
        let parent = primary.as_ref().and_then(|(_, value)| value.as_str()?.parse().ok());
        let found = containers::page(connection, parent, id.parse().ok(), PAGE)?;
        return Ok(found
            .iter()
            .map(|(id, container)| (of_container(*id, container), 1024))
            .collect());
    }
    let mut cells = cells![&**kind, started, id, *started_after, *inserted_by].to_vec();
    let source = match primary {
        Some((name, value)) => {
            cells.push((&*term(name, value)).into());
            "filters s CROSS JOIN entities e WHERE e.scope = '' AND e.kind = s.kind AND e.id = s.id AND s.term = ?6"
        }
        None => {
            "entities s CROSS JOIN entities e WHERE s.scope = '' AND e.scope = '' AND e.kind = s.kind AND e.id = s.id"
        }
    };
    let sql = format!(
        "SELECT e.body FROM {source} AND s.kind = ?1 AND s.started <= ?2 AND (s.started < ?2 OR s.id >= ?3)
         AND s.started > ?4 AND e.inserted <= ?5 ORDER BY s.started DESC, s.id LIMIT {PAGE}"
    );
    connection.rows(&sql, &cells)?.iter().map(|row| Ok((row.json(0)?, row.text(0).len()))).collect()
}

pub(crate) fn list(
    connection: &mut Connection,
    viewer: &Viewer,
    selection: &Selection,
) -> Outcome<Vec<Entity>> {
    let mut from = (selection.started_by, String::new());
    if let Some(id) = &selection.from_id {
        let Some(first) = get(connection, viewer, &selection.kind, id)? else {
            return Ok(Vec::new());
        };
        from = Some((first.start.unwrap_or(0), first.id))
            .filter(|(start, _)| *start <= from.0)
            .unwrap_or(from);
    }
    let (mut gate, mut found, mut bytes) =
        (Gate { viewer, rights: Rights::new(viewer) }, Vec::new(), 0);
    loop {
        let mut candidates = page(connection, selection, (from.0, &from.1))?;
        let next = (candidates.len() == PAGE).then(|| candidates.pop()).flatten();
        for (entity, size) in candidates {
            if found.len() < selection.limit
                && selection.admits(&entity)
                && gate.admits(connection, &entity)?
            {
                bytes += size;
                found.push(entity);
            }
        }
        if bytes > MAX_BYTES {
            return Err(Error::Invalid(format!(
                "the entities come to more than {MAX_BYTES} bytes; give a lower limit"
            )));
        }
        match next.filter(|_| found.len() < selection.limit) {
            Some((next, _)) => from = (next.start.unwrap_or(0), next.id),
            None => return Ok(found),
        }
    }
}
