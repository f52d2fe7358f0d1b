//! Applications and their attempts, as the ResourceManager's entities tell of them.

use std::ops::RangeInclusive;

use creel_model::{ApplicationId, AttemptId};
use creel_timeline::{Application, Attempt, Entity};

use super::database::{cells, indexable};
use super::entities::{self, Selection};
use super::{Connection, Error, Outcome};
use crate::viewer::Viewer;

pub(crate) const MAX_LISTED: usize = 10_000;
const PAGE: usize = 500;

/// An empty list or `None` lets all through.
#[derive(Clone, Debug)]
pub(crate) struct Filter {
    pub(crate) states: Vec<String>,
    pub(crate) final_status: Option<String>,
    pub(crate) user: Option<String>,
    pub(crate) queue: Option<String>,
    pub(crate) kinds: Vec<String>,
    pub(crate) tags: Vec<String>,
    pub(crate) name: Option<String>,
    pub(crate) flow: Option<String>,
    pub(crate) run: Option<i64>,
    pub(crate) submitted: RangeInclusive<i64>,
    pub(crate) finished: RangeInclusive<i64>,
    pub(crate) limit: usize,
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            states: Vec::new(),
            final_status: None,
            user: None,
            queue: None,
            kinds: Vec::new(),
            tags: Vec::new(),
            name: None,
            flow: None,
            run: None,
            submitted: 0..=i64::MAX,
            finished: 0..=i64::MAX,
            limit: MAX_LISTED,
        }
    }
}

fn is_any(wanted: &[String], own: &str) -> bool {
    wanted.is_empty() || wanted.iter().any(|wanted| wanted.eq_ignore_ascii_case(own))
}

impl Filter {
    /// A queue may be named by its path, its last name, or the path of a parent.
    fn admits_queue(&self, path: &str) -> bool {
        self.queue.as_ref().is_none_or(|name| {
            path == name
                || path.ends_with(&format!(".{name}"))
                || path.starts_with(&format!("{name}."))
        })
    }

    /// What the index does not hold.
    fn admits_rest(&self, application: &Application) -> bool {
        self.name.as_ref().is_none_or(|name| *name == application.name)
            && is_any(self.final_status.as_slice(), application.final_status())
            && (self.tags.is_empty() || application.tags.iter().any(|tag| is_any(&self.tags, tag)))
    }
}

pub(super) fn index(connection: &mut Connection, application: &Application) -> Outcome<()> {
    let Application { id, submitted_at, end, user, queue, kind, .. } = application;
    let (finished, flow) = (end.as_ref().map_or(0, |end| end.at), application.flow());
    connection.execute("DELETE FROM applications WHERE id = ?1", cells![&*id.to_string()])?;
    connection.execute(
        "INSERT INTO applications VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
        cells![
            &*id.to_string(),
            *submitted_at,
            finished,
            indexable(user),
            &**queue,
            &**kind,
            application.state(),
            indexable(&flow.name),
            flow.run
        ],
    )
}

pub(crate) fn find(connection: &mut Connection, id: ApplicationId) -> Outcome<Option<Application>> {
    Ok(entities::load(connection, Application::KIND, &id.to_string())?
        .as_ref()
        .and_then(Application::from_entity))
}

pub(crate) fn get(
    connection: &mut Connection,
    viewer: &Viewer,
    id: ApplicationId,
) -> Outcome<Application> {
    match find(connection, id)? {
        Some(application) if viewer.may_view(&application) => Ok(application),
        Some(_) => Err(Error::Denied(format!("User {} cannot view {id}", viewer.caller.user))),
        None => Err(Error::NotFound(format!("History has no record of {id}"))),
    }
}

/// Newest first.
pub(crate) fn list(
    connection: &mut Connection,
    viewer: &Viewer,
    filter: &Filter,
) -> Outcome<Vec<Application>> {
    let (mut found, mut after) = (Vec::new(), (*filter.submitted.end(), String::new()));
    loop {
        let (finished, earliest) = (&filter.finished, *filter.submitted.start());
        let mut cells =
            cells![after.0, &*after.1, earliest, *finished.start(), *finished.end()].to_vec();
        let mut sql = "SELECT id, submitted, queue, kind, state FROM applications WHERE submitted <= ?1
            AND (submitted < ?1 OR id > ?2) AND submitted >= ?3 AND finished >= ?4 AND finished <= ?5"
            .to_owned();
        let texts = [("owner", &filter.user), ("flow", &filter.flow)];
        let texts = texts
            .map(|(column, text)| (column, text.as_deref().map(|text| indexable(text).into())));
        for (column, cell) in texts.into_iter().chain([("run", filter.run.map(Into::into))]) {
            if let Some(cell) = cell {
                cells.push(cell);
                sql = format!("{sql} AND {column} = ?{}", cells.len());
            }
        }
        let rows =
            connection.rows(&format!("{sql} ORDER BY submitted DESC, id LIMIT {PAGE}"), &cells)?;
        for row in &rows {
            after = (row.integer(1), row.text(0).to_owned());
            if filter.admits_queue(row.text(2))
                && is_any(&filter.kinds, row.text(3))
                && is_any(&filter.states, row.text(4))
            {
                let application =
                    row.text(0).parse().map_or(Ok(None), |id| find(connection, id))?;
                found.extend(
                    application.filter(|own| filter.admits_rest(own) && viewer.may_view(own)),
                );
            }
            if found.len() >= filter.limit.min(MAX_LISTED) {
                return Ok(found);
            }
        }
        if rows.len() < PAGE {
            return Ok(found);
        }
    }
}

/// Oldest first.
pub(crate) fn attempts(
    connection: &mut Connection,
    viewer: &Viewer,
    id: ApplicationId,
) -> Outcome<Vec<Attempt>> {
    let primary = Some((Attempt::PARENT.to_owned(), id.to_string().into()));
    let found = entities::list(
        connection,
        viewer,
        &Selection { primary, ..Selection::all(Attempt::KIND, MAX_LISTED) },
    )?;
    let mut attempts: Vec<_> = found.iter().filter_map(Attempt::from_entity).collect();
    attempts.sort_by_key(|attempt| attempt.id);
    Ok(attempts)
}

pub(crate) fn attempt(connection: &mut Connection, id: AttemptId) -> Outcome<Attempt> {
    let entity: Option<Entity> = entities::load(connection, Attempt::KIND, &id.to_string())?;
    entity
        .as_ref()
        .and_then(Attempt::from_entity)
        .ok_or_else(|| Error::NotFound(format!("History has no record of {id}")))
}
