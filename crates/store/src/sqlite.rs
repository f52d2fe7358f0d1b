//! Records in one SQLite file.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use crate::{Change, FORMAT_VERSION, Problem, StoreError};

/// "CREL", by which SQLite's header tells our files from other programs'.
const APPLICATION_ID: i64 = 0x4352_454c;

#[derive(Debug)]
pub struct Store {
    connection: Connection,
    place: String,
    _lock: Option<File>,
}

impl Store {
    /// Creates the file and its folder if need be, for the owner's eyes only.
    pub fn open(file: &Path) -> Result<Self, StoreError> {
        let place = file.display().to_string();
        let connect = |lock| Ok((lock, prepare(Connection::open(file)?)?));
        match claim(file).map_err(Problem::from).and_then(connect) {
            Ok((lock, connection)) => Ok(Self { connection, place, _lock: Some(lock) }),
            Err(problem) => Err(StoreError { place, problem }),
        }
    }

    /// For reading only, while a daemon may be writing.
    pub fn look_into(file: &Path) -> Result<Self, StoreError> {
        let place = file.display().to_string();
        let connect = || {
            file.metadata()?;
            let connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            if check_format(&connection)? { Err(Problem::Foreign) } else { Ok(connection) }
        };
        match connect() {
            Ok(connection) => Ok(Self { connection, place, _lock: None }),
            Err(problem) => Err(StoreError { place, problem }),
        }
    }

    /// Makes a store that is one file, with no log or lock beside it.
    pub fn write_copy(file: &Path, changes: &[Change]) -> Result<(), StoreError> {
        let place = file.display().to_string();
        let create = || {
            OpenOptions::new().write(true).create_new(true).mode(0o600).open(file)?;
            prepare(Connection::open(file)?)
        };
        let connection =
            create().map_err(|problem| StoreError { place: place.clone(), problem })?;
        let mut copy = Self { connection, place, _lock: None };
        copy.commit(changes)?;
        copy.connection.execute_batch("PRAGMA journal_mode = DELETE").map_err(|why| copy.error(why))
    }

    /// A store that ends with the process.
    pub fn in_memory() -> Result<Self, StoreError> {
        let place = "in memory".to_owned();
        match Connection::open_in_memory().map_err(Problem::from).and_then(prepare) {
            Ok(connection) => Ok(Self { connection, place, _lock: None }),
            Err(problem) => Err(StoreError { place, problem }),
        }
    }

    pub fn place(&self) -> &str {
        &self.place
    }

    /// Every record, in the order of their paths.
    pub fn read_all(&self) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let read = || {
            let mut select =
                self.connection.prepare("SELECT path, record FROM records ORDER BY path")?;
            select.query_map([], |row| row.try_into())?.collect::<rusqlite::Result<_>>()
        };
        read().map_err(|why| self.error(why))
    }

    /// Every path in order, with its record's length.
    pub fn list(&self) -> Result<Vec<(String, u32)>, StoreError> {
        let read = || {
            let mut select = self
                .connection
                .prepare("SELECT path, length(record) FROM records ORDER BY path")?;
            select.query_map([], |row| row.try_into())?.collect::<rusqlite::Result<_>>()
        };
        read().map_err(|why| self.error(why))
    }

    pub fn read(&self, path: &str) -> Result<Vec<u8>, StoreError> {
        let select = self.connection.prepare_cached("SELECT record FROM records WHERE path = ?1");
        select
            .and_then(|mut select| select.query_row([path], |row| row.get(0)))
            .map_err(|why| self.error(why))
    }

    /// All of the changes are on disk when it returns, or none of them is made.
    pub fn commit<'a>(
        &mut self,
        changes: impl IntoIterator<Item = &'a Change>,
    ) -> Result<(), StoreError> {
        let write = |connection: &mut Connection| {
            let transaction = connection.transaction()?;
            for change in changes {
                match change {
                    Change::Put { path, record } => {
                        transaction.prepare_cached("INSERT OR REPLACE INTO records VALUES (?1, ?2)")?.execute((path, record))?
                    }
                    // '0' is the character after '/'.
                    Change::Remove { path } => transaction
                        .prepare_cached("DELETE FROM records WHERE path = ?1 OR (path > ?1 || '/' AND path < ?1 || '0')")?
                        .execute([path])?,
                };
            }
            transaction.commit()
        };
        write(&mut self.connection).map_err(|why| self.error(why))
    }

    fn error(&self, cause: rusqlite::Error) -> StoreError {
        StoreError { place: self.place.clone(), problem: cause.into() }
    }
}

/// Makes a database's file for its owner's eyes only. It is this process's while the lock lives.
pub fn claim(file: &Path) -> std::io::Result<File> {
    if let Some(folder) = file.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let private = |path: &Path| OpenOptions::new().append(true).create(true).mode(0o600).open(path);
    if !file.try_exists()? {
        private(file)?;
    }
    // Two links to one file must lead to one lock.
    let lock = private(&file.canonicalize()?.with_extension("lock"))?;
    lock.try_lock().map_err(|why| match why {
        TryLockError::WouldBlock => std::io::Error::other("another daemon is using it"),
        TryLockError::Error(why) => why,
    })?;
    private(file).map(|_| lock)
}

/// Says whether the file is new.
fn check_format(connection: &Connection) -> Result<bool, Problem> {
    let read = |pragma| connection.pragma_query_value(None, pragma, |row| row.get::<_, i64>(0));
    let is_new = read("schema_version")? == 0;
    if !is_new && read("application_id")? != APPLICATION_ID {
        return Err(Problem::Foreign);
    }
    let version = read("user_version")?;
    if version > FORMAT_VERSION {
        return Err(Problem::Newer(version));
    }
    Ok(is_new)
}

/// Writes nothing to a store that it refuses.
fn prepare(connection: Connection) -> Result<Connection, Problem> {
    let is_new = check_format(&connection)?;
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")?;
    if is_new {
        connection.execute_batch(&format!(
            "BEGIN;
             CREATE TABLE records (path TEXT PRIMARY KEY, record BLOB NOT NULL);
             PRAGMA application_id = {APPLICATION_ID};
             PRAGMA user_version = {FORMAT_VERSION};
             COMMIT;"
        ))?;
    }
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(path: &str) -> Change {
        Change::Put { path: path.into(), record: path.into() }
    }

    #[test]
    fn records_outlive_the_process_and_a_removal_takes_only_its_own_branch() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("state/store.db");
        let changes = [
            put("a_1"),
            put("a_1/x"),
            put("a_10"),
            put("a_1.b"),
            Change::Remove { path: "a_1".into() },
        ];
        Store::open(&file).unwrap().commit(&changes).unwrap();
        let paths: Vec<_> = Store::open(&file)
            .unwrap()
            .read_all()
            .unwrap()
            .into_iter()
            .map(|(path, _)| path)
            .collect();
        assert_eq!(paths, ["a_1.b", "a_10"]);
    }

    #[test]
    fn a_second_daemon_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let _first = Store::open(&folder.path().join("store.db")).unwrap();
        std::os::unix::fs::symlink("store.db", folder.path().join("link.db")).unwrap();
        for name in ["store.db", "link.db"] {
            let second = Store::open(&folder.path().join(name));
            assert!(second.unwrap_err().to_string().contains("another daemon"));
        }
    }

    #[test]
    fn a_damaged_file_is_refused_with_what_to_do() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("store.db");
        std::fs::write(&file, [7; 4096]).unwrap();
        assert!(Store::open(&file).unwrap_err().to_string().contains("moved away"));
    }

    #[test]
    fn a_newer_format_is_refused_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("store.db");
        Store::open(&file).unwrap().connection.pragma_update(None, "user_version", 99).unwrap();
        let before = std::fs::read(&file).unwrap();
        assert!(Store::open(&file).unwrap_err().to_string().contains("format version 99"));
        assert_eq!(std::fs::read(&file).unwrap(), before);
    }
}
