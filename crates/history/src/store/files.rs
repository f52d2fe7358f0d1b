//! How much of each of an application's entity files has been taken in.

use super::database::{cells, indexable};
use super::{Connection, Outcome};

pub(crate) fn taken(connection: &mut Connection, application: &str, path: &str) -> Outcome<u64> {
    let sql = "SELECT taken FROM files WHERE application = ?1 AND path = ?2";
    Ok(connection
        .row(sql, cells![application, indexable(path)])?
        .map_or(0, |row| row.integer(0).unsigned_abs()))
}

pub(crate) fn note(
    connection: &mut Connection,
    application: &str,
    path: &str,
    taken: u64,
) -> Outcome<()> {
    connection.execute(
        "INSERT INTO files VALUES (?1, ?2, ?3) ON CONFLICT (application, path) DO UPDATE SET taken = excluded.taken",
        cells![application, indexable(path), creel_proto::to_i64(taken)],
    )
}

pub(crate) fn forget(connection: &mut Connection, application: &str) -> Outcome<()> {
    connection.execute("DELETE FROM files WHERE application = ?1", cells![application])
}
