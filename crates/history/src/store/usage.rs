//! Resource-seconds over any window. Whole days and hours come from totals that are kept as
//! containers end. The window's edges, and containers that still run, come from the containers.

use std::collections::BTreeMap;
use std::ops::Range;

use creel_model::ExitStatus;
use creel_timeline::{Account, Container};
use creel_web::api::usage::Dimension;

use super::containers::{CLASSES, OPEN, decode, longest};
use super::database::{cells, indexable};
use super::{Connection, Outcome, schema};

pub(super) const HOUR: i64 = 3_600_000;
pub(super) const DAY: i64 = 24 * HOUR;

/// Resource-seconds: allocated, preempted and really used.
pub(crate) type Figures = [f64; 3];
/// By resource.
pub(crate) type Totals = BTreeMap<String, Figures>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Sign {
    Plus,
    Minus,
}

#[expect(clippy::cast_precision_loss, reason = "times and amounts of this size are exact")]
fn real(number: impl Into<i128>) -> f64 {
    number.into() as f64
}

fn add(totals: &mut Totals, resource: &str, more: Figures, factor: f64) {
    if !totals.contains_key(resource) {
        totals.insert(resource.to_owned(), Figures::default());
    }
    for (sum, more) in totals.get_mut(resource).into_iter().flatten().zip(more) {
        *sum += more * factor;
    }
}

/// Adds what a container had in a part of its life. What it really used is spread evenly.
fn add_part(
    totals: &mut Totals,
    container: &Container,
    life: &Range<i64>,
    part: &Range<i64>,
    factor: f64,
) {
    let is_preempted =
        container.end.as_ref().is_some_and(|end| end.exit_status == ExitStatus::PREEMPTED.0);
    let (millis, whole) = (real(part.end - part.start), real(life.end - life.start));
    for resource in container.size.iter().filter(|resource| resource.amount > 0) {
        let allocated = real(resource.amount) * millis / 1000.0;
        let used = container.used.get(&resource.name).map_or(0.0, |used| used * millis / whole);
        add(
            totals,
            &resource.name,
            [allocated, if is_preempted { allocated } else { 0.0 }, used],
            factor,
        );
    }
}

/// Cuts a time at each multiple of `span`.
fn pieces(time: Range<i64>, span: i64) -> impl Iterator<Item = Range<i64>> {
    let Range { start, end } = time;
    let all = (start / span..=end / span)
        .map(move |count| (count * span).max(start)..((count + 1) * span).min(end));
    all.filter(|piece| !piece.is_empty())
}

fn subjects(dimension: Dimension, account: &Account, at: i64) -> Vec<String> {
    let own = |name: &String| indexable(name).to_owned();
    match dimension {
        Dimension::User => vec![own(&account.user)],
        Dimension::Queue => vec![own(&account.queue)],
        Dimension::Tag if account.tags.is_empty() => vec![String::new()],
        Dimension::Tag => account.tags.iter().map(own).collect(),
        Dimension::Day => {
            vec![
                jiff::Timestamp::from_millisecond(at)
                    .unwrap_or_default()
                    .strftime("%Y-%m-%d")
                    .to_string(),
            ]
        }
    }
}

/// What one transaction does to the totals, by account and hour.
#[derive(Default)]
pub(super) struct Changes(BTreeMap<(String, String, Vec<String>), BTreeMap<i64, Totals>>);

impl Changes {
    pub(super) fn book(&mut self, container: &Container, sign: Sign) {
        let (Some(start), Some(end)) = (container.started_at, &container.end) else { return };
        let (life, factor) = (start..end.at, if matches!(sign, Sign::Plus) { 1.0 } else { -1.0 });
        let Account { user, queue, tags } = container.account.clone().unwrap_or_default();
        let hours = self.0.entry((user, queue, tags)).or_default();
        for part in pieces(life.clone(), HOUR) {
            add_part(
                hours.entry(part.start / HOUR * HOUR).or_default(),
                container,
                &life,
                &part,
                factor,
            );
        }
    }

    pub(super) fn apply(self, connection: &mut Connection) -> Outcome<()> {
        let mut rows = BTreeMap::<_, Totals>::new();
        for ((user, queue, tags), hours) in self.0 {
            let account = Account { user, queue, tags };
            for (dimension, (hour, totals)) in
                Dimension::ALL.into_iter().flat_map(|own| hours.iter().map(move |hour| (own, hour)))
            {
                for subject in subjects(dimension, &account, *hour) {
                    for span in [HOUR, DAY] {
                        let row = rows
                            .entry((dimension.name(), span, hour / span * span, subject.clone()))
                            .or_default();
                        for (resource, figures) in totals {
                            add(row, resource, *figures, 1.0);
                        }
                    }
                }
            }
        }
        let sql = "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
            ON CONFLICT (dimension, span, since, subject, resource) DO UPDATE SET allocated = usage.allocated + excluded.allocated,
            preempted = usage.preempted + excluded.preempted, used = usage.used + excluded.used";
        for ((dimension, span, since, subject), totals) in rows {
            for (resource, [allocated, preempted, used]) in totals {
                connection.execute(
                    sql,
                    cells![
                        dimension,
                        span,
                        since,
                        &*subject,
                        indexable(&resource),
                        allocated,
                        preempted,
                        used
                    ],
                )?;
            }
        }
        Ok(())
    }
}

struct Report<'a> {
    connection: &'a mut Connection,
    dimension: Dimension,
    now: i64,
    by_subject: BTreeMap<String, Totals>,
}

impl Report<'_> {
    fn add_totals(&mut self, span: i64, time: Range<i64>, factor: f64) -> Outcome<()> {
        self.connection.each(
            "SELECT subject, resource, allocated, preempted, used FROM usage
             WHERE dimension = ?1 AND span = ?2 AND since >= ?3 AND since < ?4",
            cells![self.dimension.name(), span, time.start, time.end],
            |row| {
                let totals = self.by_subject.entry(row.text(0).to_owned()).or_default();
                add(totals, row.text(1), [2, 3, 4].map(|column| row.real(column)), factor);
                Ok(())
            },
        )
    }

    fn add_containers(
        &mut self,
        class: i64,
        finished: Range<i64>,
        window: &Range<i64>,
    ) -> Outcome<()> {
        let sql =
            "SELECT body FROM containers WHERE class = ?1 AND finished >= ?2 AND finished < ?3";
        self.connection.each(sql, cells![class, finished.start, finished.end], |row| {
            let mut container = decode(row.bytes(0))?;
            let (account, end) = (
                container.account.take().unwrap_or_default(),
                container.end.as_ref().map_or(self.now, |end| end.at),
            );
            let life = container.started_at.unwrap_or(end)..end;
            for part in pieces(life.start.max(window.start)..life.end.min(window.end), DAY) {
                for subject in subjects(self.dimension, &account, part.start) {
                    add_part(
                        self.by_subject.entry(subject).or_default(),
                        &container,
                        &life,
                        &part,
                        1.0,
                    );
                }
            }
            Ok(())
        })
    }

    /// A part of one hour. Once its containers have been purged, it gets its share of the hour's total.
    fn add_edge(&mut self, edge: &Range<i64>) -> Outcome<()> {
        if edge.start < schema::purged_before(self.connection)? {
            let hour = edge.start / HOUR * HOUR;
            return self.add_totals(
                HOUR,
                hour..hour + HOUR,
                real(edge.end - edge.start) / real(HOUR),
            );
        }
        CLASSES.into_iter().try_for_each(|class| {
            self.add_containers(class, edge.start..edge.end + longest(class), edge)
        })
    }
}

/// By subject. The window's ends are from 0 to the year 9999.
pub(crate) fn report(
    connection: &mut Connection,
    dimension: Dimension,
    window: Range<i64>,
    now: i64,
) -> Outcome<BTreeMap<String, Totals>> {
    // The whole spans in a time, and what is left on each side of them.
    let split = |time: &Range<i64>, span: i64| {
        let first = ((time.start + span - 1) / span * span).min(time.end);
        let last = (time.end / span * span).max(first);
        (first..last, [time.start..first, last..time.end])
    };
    let mut report = Report { connection, dimension, now, by_subject: BTreeMap::new() };
    let (hours, edges) = split(&window, HOUR);
    let (days, loose_hours) = split(&hours, DAY);
    report.add_totals(DAY, days, 1.0)?;
    loose_hours.into_iter().try_for_each(|hours| report.add_totals(HOUR, hours, 1.0))?;
    edges.iter().filter(|edge| !edge.is_empty()).try_for_each(|edge| report.add_edge(edge))?;
    report.add_containers(OPEN, 0..1, &window)?;
    Ok(report.by_subject)
}
