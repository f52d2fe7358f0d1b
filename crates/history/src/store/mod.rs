//! The history store: one thread that writes, and a few that read, each with its own connection.

pub(crate) mod applications;
pub(crate) mod containers;
mod database;
pub(crate) mod domains;
pub(crate) mod entities;
pub(crate) mod files;
pub(crate) mod intake;
pub(crate) mod record;
pub(crate) mod retention;
mod schema;
pub(crate) mod usage;
pub(crate) mod version2;

use std::fs::File;
use std::sync::{Arc, Mutex, PoisonError};

use creel_settings::Database;
use tokio::sync::{mpsc, oneshot};

pub(crate) use database::Connection;

const READERS: usize = 4;
/// When this many jobs wait, callers wait to add theirs.
const WAITING_JOBS: usize = 256;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    Invalid(String),
    /// The request was sound, and may succeed later.
    #[error("{0}")]
    Unavailable(String),
}

pub(crate) type Outcome<T> = Result<T, Error>;

impl Error {
    pub(crate) fn unavailable(cause: impl std::error::Error + 'static) -> Self {
        Self::Unavailable(creel_web::with_causes(&cause))
    }
}

type Job = Box<dyn FnOnce(Outcome<&mut Connection>) + Send>;

#[derive(Debug)]
pub(crate) struct Store {
    writer: mpsc::Sender<Job>,
    readers: mpsc::Sender<Job>,
    _lock: Option<File>,
}

fn start_threads(database: &Database, count: usize) -> Outcome<mpsc::Sender<Job>> {
    let (sender, jobs) = mpsc::channel::<Job>(WAITING_JOBS);
    let jobs = Arc::new(Mutex::new(jobs));
    for _ in 0..count {
        let (database, jobs) = (database.clone(), Arc::clone(&jobs));
        let next = move || jobs.lock().unwrap_or_else(PoisonError::into_inner).blocking_recv();
        let serve = move || {
            let mut connection = None;
            while let Some(job) = next() {
                let alive = connection.take().and_then(Connection::if_alive);
                match alive.map_or_else(|| Connection::open(&database), Ok) {
                    Ok(open) => job(Ok(connection.insert(open))),
                    Err(why) => job(Err(why)),
                }
            }
        };
        std::thread::Builder::new()
            .name("history".to_owned())
            .spawn(serve)
            .map_err(Error::unavailable)?;
    }
    Ok(sender)
}

async fn run<T: Send + 'static>(
    threads: &mpsc::Sender<Job>,
    work: impl FnOnce(&mut Connection) -> Outcome<T> + Send + 'static,
) -> Outcome<T> {
    let (answer, answered) = oneshot::channel();
    let job: Job = Box::new(|connection| drop(answer.send(connection.and_then(work))));
    let gone = || Error::Unavailable("the store's thread has failed".to_owned());
    threads.send(job).await.map_err(|_| gone())?;
    answered.await.map_err(|_| gone())?
}

impl Store {
    pub(crate) async fn open(database: &Database) -> Outcome<Self> {
        let lock = match database {
            Database::Sqlite(file) => Some(creel_store::claim(file).map_err(Error::unavailable)?),
            Database::Postgres(_) => None,
        };
        let writer = start_threads(database, 1)?;
        run(&writer, schema::prepare).await?;
        Ok(Self { writer, readers: start_threads(database, READERS)?, _lock: lock })
    }

    /// All of it is on disk when it returns, or none of it is done.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        run(&self.writer, |connection| connection.writing(work)).await
    }

    /// It sees the store as it was at one instant.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        run(&self.readers, |connection| connection.reading(work)).await
    }
}
