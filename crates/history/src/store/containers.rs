//! Containers. Each change of one takes its old usage out of the totals and puts its new usage in,
//! so a record that comes twice counts once.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use creel_model::{ApplicationId, AttemptId, ContainerId, ExitStatus};
use creel_timeline::{Account, Application, Container, ContainerEnd, Witness};
use prost::Message;

use super::database::{Row, cells};
use super::usage::{Changes, Sign};
use super::{Connection, Error, Outcome, applications, schema};

/// The class of those that have not ended.
pub(super) const OPEN: i64 = -1;
/// The last is for those that ran for up to eight years.
pub(super) const CLASSES: std::ops::RangeInclusive<i64> = 0..=14;
const MAX_BYTES: usize = 256 * 1024;
/// The year 9999.
const LATEST: i64 = 253_370_000_000_000;

/// The longest that a container of a class ran, in milliseconds.
pub(super) fn longest(class: i64) -> i64 {
    1000 << (2 * class)
}

pub(super) fn decode(bytes: &[u8]) -> Outcome<Container> {
    Container::decode(bytes).map_err(Error::unavailable)
}

fn read(row: &Row) -> Outcome<(ContainerId, Container)> {
    let number = |column| i32::try_from(row.integer(column)).map_err(Error::unavailable);
    let attempt = ApplicationId { cluster: row.integer(0), number: number(1)? }.attempt(number(2)?);
    Ok((ContainerId { attempt, number: row.integer(3) }, decode(row.bytes(4))?))
}

pub(crate) fn find(connection: &mut Connection, id: ContainerId) -> Outcome<Option<Container>> {
    let (application, attempt) = (id.application(), id.attempt.number);
    let sql = "SELECT body FROM containers WHERE cluster = ?1 AND application = ?2 AND attempt = ?3 AND number = ?4";
    let row =
        connection.row(sql, cells![application.cluster, application.number, attempt, id.number])?;
    row.map(|row| decode(row.bytes(0))).transpose()
}

/// Newest first, from one on. Of one attempt, or of all.
pub(crate) fn page(
    connection: &mut Connection,
    parent: Option<AttemptId>,
    from: Option<ContainerId>,
    limit: usize,
) -> Outcome<Vec<(ContainerId, Container)>> {
    let key = |attempt: AttemptId, number| {
        [
            attempt.application.cluster,
            attempt.application.number.into(),
            attempt.number.into(),
            number,
        ]
    };
    let (first, last) = parent.map_or(([i64::MAX; 4], [i64::MIN; 4]), |parent| {
        (key(parent, i64::MAX), key(parent, i64::MIN))
    });
    let first = from.map_or(first, |from| first.min(key(from.attempt, from.number)));
    let bounds = first.into_iter().chain(last).chain([limit.try_into().unwrap_or(i64::MAX)]);
    let mut found = Vec::new();
    connection.each(
        "SELECT cluster, application, attempt, number, body FROM containers
         WHERE (cluster, application, attempt, number) <= (?1, ?2, ?3, ?4)
         AND (cluster, application, attempt, number) >= (?5, ?6, ?7, ?8)
         ORDER BY cluster DESC, application DESC, attempt DESC, number DESC LIMIT ?9",
        &bounds.map(Into::into).collect::<Vec<_>>(),
        |row| read(&row).map(|container| found.push(container)),
    )?;
    Ok(found)
}

/// What a container takes from its application when its own record does not say.
#[derive(Clone, Debug)]
struct Inheritance {
    account: Account,
    interrupted_at: Option<i64>,
    ended_at: Option<i64>,
}

impl Inheritance {
    fn of(application: &Application) -> Self {
        let Application { user, queue, tags, interrupted_at, end, .. } = application.clone();
        Self {
            account: Account { user, queue, tags },
            interrupted_at,
            ended_at: end.map(|end| end.at),
        }
    }

    /// When a container must have been gone. Until its application ends, it may have survived.
    fn limit_for(&self, container: &Container) -> Option<i64> {
        let (started_at, ended_at) = (container.started_at?, self.ended_at?);
        Some(self.interrupted_at.filter(|at| started_at <= *at).unwrap_or(ended_at).max(started_at))
    }
}

/// The containers of one transaction.
pub(super) struct Ledger {
    purged_before: i64,
    applications: BTreeMap<ApplicationId, Option<Inheritance>>,
    usage: Changes,
}

impl Ledger {
    pub(super) fn new(connection: &mut Connection) -> Outcome<Self> {
        Ok(Self {
            purged_before: schema::purged_before(connection)?,
            applications: BTreeMap::new(),
            usage: Changes::default(),
        })
    }

    fn inherit(
        &mut self,
        connection: &mut Connection,
        id: ApplicationId,
        container: &mut Container,
    ) -> Outcome<()> {
        if container.account.is_some() && container.end.is_some() {
            return Ok(());
        }
        if let Entry::Vacant(place) = self.applications.entry(id) {
            place.insert(applications::find(connection, id)?.as_ref().map(Inheritance::of));
        }
        if let Some(inheritance @ Inheritance { account, .. }) = &self.applications[&id] {
            let end = inheritance.limit_for(container).map(|at| ContainerEnd {
                at,
                exit_status: ExitStatus::ABORTED.0,
                diagnostics: "Its end was not seen. The time is when its application ended, or its ResourceManager.".to_owned(),
                witness: Witness::Nobody.into(),
            });
            container.merge(Container {
                account: Some(account.clone()),
                end,
                ..Default::default()
            });
        }
        Ok(())
    }

    /// `false` if it is of a time that has been purged, and so may have been counted already.
    pub(super) fn put(
        &mut self,
        connection: &mut Connection,
        id: ContainerId,
        news: Container,
    ) -> Outcome<bool> {
        let earlier = find(connection, id)?;
        let mut whole = earlier.clone().unwrap_or_default();
        whole.merge(news);
        // A node has measured one of which nothing else is known.
        if whole.started_at.is_none() && whole.end.is_none() {
            return Ok(true);
        }
        self.inherit(connection, id.application(), &mut whole)?;
        let finished = whole.end.as_ref().map(|end| end.at);
        if earlier.is_none() && finished.is_some_and(|at| (0..self.purged_before).contains(&at)) {
            return Ok(false);
        }
        let (class, body, application) =
            (class_of(&whole)?, whole.encode_to_vec(), id.application());
        if body.len() > MAX_BYTES {
            return Err(Error::Invalid(format!("a container's record may have {MAX_BYTES} bytes")));
        }
        connection.execute(
            "INSERT INTO containers VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (cluster, application, attempt, number)
             DO UPDATE SET class = excluded.class, finished = excluded.finished, body = excluded.body",
            cells![application.cluster, application.number, id.attempt.number, id.number, class, finished.unwrap_or(0), body],
        )?;
        if let Some(earlier) = earlier {
            self.usage.book(&earlier, Sign::Minus);
        }
        self.usage.book(&whole, Sign::Plus);
        Ok(true)
    }

    /// Containers whose ends were lost would otherwise be charged for ever.
    pub(super) fn note_application(
        &mut self,
        connection: &mut Connection,
        application: &Application,
    ) -> Outcome<()> {
        let id = application.id;
        let (inheritance, mut lost) = (Inheritance::of(application), Vec::new());
        if inheritance.ended_at.is_some() {
            let sql = "SELECT cluster, application, attempt, number, body FROM containers
                WHERE cluster = ?1 AND application = ?2 AND class + 0 = ?3";
            connection.each(sql, cells![id.cluster, id.number, OPEN], |row| {
                read(&row).map(|(id, container)| {
                    lost.extend(inheritance.limit_for(&container).map(|_| id))
                })
            })?;
        }
        self.applications.insert(id, Some(inheritance));
        lost.into_iter().try_for_each(|id| self.put(connection, id, Container::default()).map(drop))
    }

    pub(super) fn close(self, connection: &mut Connection) -> Outcome<()> {
        self.usage.apply(connection)
    }
}

fn class_of(container: &Container) -> Outcome<i64> {
    let (started, finished) = (container.started_at, container.end.as_ref().map(|end| end.at));
    let impossible = || Error::Invalid("its times are not those of a container".to_owned());
    if !started.iter().chain(&finished).all(|at| (0..LATEST).contains(at)) {
        return Err(impossible());
    }
    let Some(finished) = finished else { return Ok(OPEN) };
    CLASSES
        .into_iter()
        .find(|class| finished - started.unwrap_or(finished) <= longest(*class))
        .ok_or_else(impossible)
}
