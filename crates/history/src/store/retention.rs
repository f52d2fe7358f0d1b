//! Removing what is old, a step at a time. Each step says whether there is more to do.

use creel_web::api::usage::Dimension;

use super::containers::CLASSES;
use super::database::cells;
use super::usage::{DAY, HOUR};
use super::{Connection, Outcome, entities};

/// A few milliseconds' work.
const STEP: i64 = 200;

pub(crate) fn expire_entities(connection: &mut Connection, before: i64) -> Outcome<bool> {
    let old = connection.rows(
        "SELECT scope, kind, id FROM entities WHERE aged_from < ?1 LIMIT ?2",
        cells![before, STEP],
    )?;
    old.iter()
        .try_for_each(|row| entities::remove(connection, row.text(0), row.text(1), row.text(2)))?;
    Ok(!old.is_empty())
}

/// Their usage stays in the totals.
pub(crate) fn expire_containers(connection: &mut Connection, before: i64) -> Outcome<bool> {
    for class in CLASSES {
        let sql = "SELECT cluster, application, attempt, number, finished FROM containers WHERE class = ?1 AND finished < ?2 LIMIT ?3";
        let old = connection.rows(sql, cells![class, before, STEP])?;
        let Some(latest) = old.iter().map(|row| row.integer(4)).max() else { continue };
        for row in old {
            let sql = "DELETE FROM containers WHERE cluster = ?1 AND application = ?2 AND attempt = ?3 AND number = ?4";
            connection.execute(sql, &[0, 1, 2, 3].map(|column| row.integer(column).into()))?;
        }
        connection.execute(
            "UPDATE creel_format SET purged_before = ?1 WHERE purged_before < ?1",
            cells![latest + 1],
        )?;
        return Ok(true);
    }
    Ok(false)
}

/// Whole days go, so that a day's total stays the sum of its hours.
pub(crate) fn expire_usage(connection: &mut Connection, before: i64) -> Outcome<bool> {
    for (dimension, span) in
        Dimension::ALL.into_iter().flat_map(|own| [(own.name(), HOUR), (own.name(), DAY)])
    {
        let sql = "SELECT since, subject FROM usage WHERE dimension = ?1 AND span = ?2 AND since < ?3 LIMIT ?4";
        let old = connection.rows(sql, cells![dimension, span, before / DAY * DAY, STEP])?;
        for row in &old {
            let sql = "DELETE FROM usage WHERE dimension = ?1 AND span = ?2 AND since = ?3 AND subject = ?4";
            connection.execute(sql, cells![dimension, span, row.integer(0), row.text(1)])?;
        }
        if !old.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}
