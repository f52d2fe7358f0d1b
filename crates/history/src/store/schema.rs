//! The tables. Times are milliseconds since 1970.

use super::{Connection, Error, Outcome};

/// Raise it with any change that an older release could misread, and migrate in [`prepare`].
const FORMAT_VERSION: i64 = 1;

const TABLES: &str = "
    -- No container that ended before `purged_before` is still here.
    CREATE TABLE creel_format (version BIGINT NOT NULL, purged_before BIGINT NOT NULL);

    -- `scope` is empty in version 1, and the application in version 2. Retention goes by `aged_from`.
    CREATE TABLE entities (
        scope <text>, kind <text>, id <text>, started BIGINT, inserted BIGINT, aged_from BIGINT, body TEXT,
        PRIMARY KEY (scope, kind, id));
    CREATE INDEX entities_by_start ON entities (scope, kind, started DESC, id);
    CREATE INDEX entities_by_age ON entities (aged_from);

    CREATE TABLE filters (
        kind <text>, term <text>, started BIGINT, id <text>, PRIMARY KEY (kind, term, started, id)) <clustered>;

    CREATE TABLE domains (id <text> PRIMARY KEY, owner <text>, body TEXT);

    -- An index of the entities that are applications.
    CREATE TABLE applications (
        id <text> PRIMARY KEY, submitted BIGINT, finished BIGINT, owner <text>, queue <text>, kind <text>,
        state <text>, flow <text>, run BIGINT);
    CREATE INDEX applications_by_time ON applications (submitted DESC, id);
    CREATE INDEX applications_by_flow ON applications (owner, flow, run);

    -- `class` bounds how long it ran, so those that were alive at some time can be found.
    CREATE TABLE containers (
        cluster BIGINT, application BIGINT, attempt BIGINT, number BIGINT, class BIGINT, finished BIGINT, body <bytes>,
        PRIMARY KEY (cluster, application, attempt, number)) <clustered>;
    CREATE INDEX containers_by_end ON containers (class, finished);

    -- The resource-seconds of ended containers, by the hour and by the day.
    CREATE TABLE usage (
        dimension <text>, span BIGINT, since BIGINT, subject <text>, resource <text>,
        allocated DOUBLE PRECISION, preempted DOUBLE PRECISION, used DOUBLE PRECISION,
        PRIMARY KEY (dimension, span, since, subject, resource)) <clustered>;

    -- How much of each entity file has been taken in.
    CREATE TABLE files (application <text>, path <text>, taken BIGINT, PRIMARY KEY (application, path));
";

/// Writes nothing to a store that it refuses.
pub(super) fn prepare(connection: &mut Connection) -> Outcome<()> {
    let list = connection.choose(
        "SELECT name FROM sqlite_schema WHERE type = 'table'",
        "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()",
    );
    let tables = connection.rows(list, &[])?;
    if tables.iter().any(|table| table.text(0) == "creel_format") {
        let version = connection
            .row("SELECT version FROM creel_format", &[])?
            .map_or(0, |row| row.integer(0));
        if version > FORMAT_VERSION {
            return Err(Error::Invalid(format!(
                "it has format version {version}, and this release reads up to {FORMAT_VERSION}; use a newer release"
            )));
        }
        return Ok(());
    } else if !tables.is_empty() {
        return Err(Error::Invalid(
            "it holds another program's tables; give Creel an empty one".to_owned(),
        ));
    }
    let script = TABLES
        .replace("<text>", connection.choose("TEXT", r#"TEXT COLLATE "C""#))
        .replace("<bytes>", connection.choose("BLOB", "BYTEA"))
        .replace("<clustered>", connection.choose("WITHOUT ROWID", ""));
    connection.script(connection.choose("PRAGMA journal_mode = WAL", ""))?;
    connection.transaction("BEGIN", |connection| {
        connection
            .script(&format!("{script} INSERT INTO creel_format VALUES ({FORMAT_VERSION}, 0);"))
    })
}

pub(super) fn purged_before(connection: &mut Connection) -> Outcome<i64> {
    Ok(connection
        .row("SELECT purged_before FROM creel_format", &[])?
        .map_or(0, |row| row.integer(0)))
}
