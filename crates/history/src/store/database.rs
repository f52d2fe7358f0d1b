//! SQLite and PostgreSQL behind one face. Statements are in the SQL that they share, with `?1`.

use std::collections::HashMap;
use std::time::Duration;

use creel_settings::Database;
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::{ToSql, Type};
use rusqlite::types::{Assign, ValueRef};

use super::{Error, Outcome};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(crate) enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
    Bytes(Vec<u8>),
}

/// A statement's parameters.
macro_rules! cells {
    ($($value:expr),* $(,)?) => { &[$($crate::store::database::Cell::from($value)),*] };
}
pub(super) use cells;

impl From<i64> for Cell {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<i32> for Cell {
    fn from(number: i32) -> Self {
        Self::Integer(number.into())
    }
}

impl From<f64> for Cell {
    fn from(number: f64) -> Self {
        Self::Real(number)
    }
}

/// PostgreSQL's text cannot hold a NUL.
impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.replace('\0', "\u{fffd}"))
    }
}

impl From<Vec<u8>> for Cell {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

impl rusqlite::ToSql for Cell {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        let value = match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Real(number) => ValueRef::Real(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(place)
    }
}

impl Cell {
    fn for_postgres(&self) -> &dyn ToSql {
        match self {
            Self::Null => &None::<i64>,
            Self::Integer(number) => number,
            Self::Real(number) => number,
            Self::Text(text) => text,
            Self::Bytes(bytes) => bytes,
        }
    }

    fn of_sqlite(value: ValueRef<'_>) -> Self {
        match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(number) => Self::Integer(number),
            ValueRef::Real(number) => Self::Real(number),
            ValueRef::Text(text) => Self::Text(String::from_utf8_lossy(text).into_owned()),
            ValueRef::Blob(bytes) => Self::Bytes(bytes.to_owned()),
        }
    }

    fn of_postgres(row: &postgres::Row, column: usize) -> Result<Self, postgres::Error> {
        let cell = match *row.columns()[column].type_() {
            Type::INT8 => row.try_get::<_, Option<_>>(column)?.map(Self::Integer),
            Type::FLOAT8 => row.try_get::<_, Option<_>>(column)?.map(Self::Real),
            Type::BYTEA => row.try_get::<_, Option<_>>(column)?.map(Self::Bytes),
            _ => row.try_get::<_, Option<_>>(column)?.map(Self::Text),
        };
        Ok(cell.unwrap_or(Self::Null))
    }
}

/// A cell of another type reads as zero, or as empty.
#[derive(Debug)]
pub(crate) struct Row(Vec<Cell>);

impl Row {
    pub(crate) fn integer(&self, column: usize) -> i64 {
        if let Cell::Integer(number) = self.0[column] { number } else { 0 }
    }

    pub(crate) fn real(&self, column: usize) -> f64 {
        if let Cell::Real(number) = self.0[column] { number } else { 0.0 }
    }

    pub(crate) fn text(&self, column: usize) -> &str {
        if let Cell::Text(text) = &self.0[column] { text } else { "" }
    }

    pub(crate) fn bytes(&self, column: usize) -> &[u8] {
        if let Cell::Bytes(bytes) = &self.0[column] { bytes } else { &[] }
    }

    pub(crate) fn json<T: serde::de::DeserializeOwned>(&self, column: usize) -> Outcome<T> {
        serde_json::from_str(self.text(column)).map_err(Error::unavailable)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Unavailable(cause.to_string())
    }
}

impl From<postgres::Error> for Error {
    fn from(cause: postgres::Error) -> Self {
        Self::unavailable(cause)
    }
}

pub(crate) enum Connection {
    Sqlite(rusqlite::Connection),
    Postgres(Box<postgres::Client>, HashMap<String, postgres::Statement>),
}

impl Connection {
    pub(super) fn open(database: &Database) -> Outcome<Self> {
        match database {
            Database::Sqlite(file) => {
                let connection = rusqlite::Connection::open(file)?;
                connection.busy_timeout(TIMEOUT)?;
                connection.set_prepared_statement_cache_capacity(64);
                connection.execute_batch(
                    "PRAGMA synchronous = FULL; PRAGMA cache_size = -12000;
                     PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 67108864;",
                )?;
                Ok(Self::Sqlite(connection))
            }
            Database::Postgres(url) => {
                let mut config: postgres::Config = url.parse()?;
                config.connect_timeout(TIMEOUT).application_name("creel");
                Ok(Self::Postgres(Box::new(config.connect(postgres::NoTls)?), HashMap::new()))
            }
        }
    }

    /// A server may have restarted since the last job.
    pub(super) fn if_alive(mut self) -> Option<Self> {
        if let Self::Postgres(client, _) = &mut self {
            client.is_valid(TIMEOUT).ok()?;
        }
        Some(self)
    }

    pub(super) fn script(&mut self, sql: &str) -> Outcome<()> {
        match self {
            Self::Sqlite(connection) => Ok(connection.execute_batch(sql)?),
            Self::Postgres(client, _) => Ok(client.batch_execute(sql)?),
        }
    }

    pub(super) fn choose<'a>(&self, sqlite: &'a str, postgres: &'a str) -> &'a str {
        if matches!(self, Self::Sqlite(_)) { sqlite } else { postgres }
    }

    pub(super) fn transaction<T>(
        &mut self,
        begin: &str,
        work: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Outcome<T> {
        let outcome = self
            .script(begin)
            .and_then(|()| work(self))
            .and_then(|value| self.script("COMMIT").map(|()| value));
        if outcome.is_err() {
            let _ = self.script("ROLLBACK");
        }
        outcome
    }

    /// Writers read before they write, so even those of two servers must take turns.
    pub(super) fn writing<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        self.transaction(
            self.choose("BEGIN IMMEDIATE", "BEGIN; LOCK TABLE creel_format IN EXCLUSIVE MODE"),
            work,
        )
    }

    pub(super) fn reading<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        self.transaction(
            self.choose("BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"),
            work,
        )
    }

    /// Holds one row at a time.
    pub(super) fn each(
        &mut self,
        sql: &str,
        cells: &[Cell],
        mut visit: impl FnMut(Row) -> Outcome<()>,
    ) -> Outcome<()> {
        match self {
            Self::Sqlite(connection) => {
                let mut statement = connection.prepare_cached(sql)?;
                let width = statement.column_count();
                let mut rows = statement.query(rusqlite::params_from_iter(cells))?;
                while let Some(row) = rows.next()? {
                    let cells = (0..width).map(|column| row.get_ref(column).map(Cell::of_sqlite));
                    visit(Row(cells.collect::<Result<_, _>>()?))?;
                }
            }
            Self::Postgres(client, statements) => {
                if !statements.contains_key(sql) {
                    statements.insert(sql.to_owned(), client.prepare(&sql.replace('?', "$"))?);
                }
                let mut rows =
                    client.query_raw(&statements[sql], cells.iter().map(Cell::for_postgres))?;
                while let Some(row) = rows.next()? {
                    let cells = (0..row.len()).map(|column| Cell::of_postgres(&row, column));
                    visit(Row(cells.collect::<Result<_, _>>()?))?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn execute(&mut self, sql: &str, cells: &[Cell]) -> Outcome<()> {
        self.each(sql, cells, |_| Ok(()))
    }

    pub(super) fn rows(&mut self, sql: &str, cells: &[Cell]) -> Outcome<Vec<Row>> {
        let mut rows = Vec::new();
        self.each(sql, cells, |row| {
            rows.push(row);
            Ok(())
        })?;
        Ok(rows)
    }

    pub(super) fn row(&mut self, sql: &str, cells: &[Cell]) -> Outcome<Option<Row>> {
        Ok(self.rows(sql, cells)?.pop())
    }
}

/// The start of a text, short enough for PostgreSQL to index.
pub(super) fn indexable(text: &str) -> &str {
    &text[..text.floor_char_boundary(512)]
}
