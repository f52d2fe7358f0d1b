//! `creel state`: copying the stored state, and setting a damaged record aside.
//!
//! A copy is itself a store in SQLite, so it has a format version.

use std::path::Path;

use creel_settings::{RmSettings, StatePlace};
use creel_store::{Change, Store, StoreError};

use crate::leadership::{self, Mandate};
use crate::records::{self, Record};
use crate::storage::StateStore;

/// A copy may be older than containers that still run, whose ids must not be given out again.
const EPOCHS_SKIPPED: u32 = 100;

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("this ResourceManager stores nothing (yarn.resourcemanager.recovery.enabled)")]
    NoStore,
    #[error("{0}")]
    Refused(String),
}

type Contents = Vec<(String, Vec<u8>)>;

fn count_applications(contents: &Contents) -> usize {
    contents.iter().filter(|(path, _)| records::is_application(path)).count()
}

async fn read(settings: &RmSettings) -> Result<Contents, StateError> {
    match &settings.state {
        StatePlace::Sqlite(file) => Ok(Store::look_into(file)?.read_all()?),
        StatePlace::Memory => Err(StateError::NoStore),
        StatePlace::ZooKeeper { ensemble, .. } => {
            let znodes =
                leadership::open_znodes(&leadership::connect(ensemble).await?, &settings.state)
                    .await?;
            Ok(znodes.ok_or(StateError::NoStore)?.read_all().await?)
        }
    }
}

/// Refuses while a ResourceManager is known to be active.
async fn open_alone(settings: &RmSettings) -> Result<(Mandate, StateStore), StateError> {
    let ensemble = match &settings.state {
        StatePlace::Memory => return Err(StateError::NoStore),
        StatePlace::Sqlite(_) => {
            return Ok((Mandate::unopposed(), leadership::open_local(&settings.state)?));
        }
        StatePlace::ZooKeeper { ensemble, .. } => ensemble,
    };
    let session = leadership::connect(ensemble).await?;
    let is_in_use = match settings.availability.as_ref().and_then(|own| own.election.as_ref()) {
        Some((_, election)) => election.look(&session).await?.holder.is_some(),
        None => tokio::net::TcpStream::connect(settings.client.to_string()).await.is_ok(),
    };
    if is_in_use {
        let why =
            "a ResourceManager is active, or its session has not expired yet; stop them all first";
        return Err(StateError::Refused(why.to_owned()));
    }
    Ok(Mandate::take(session, &settings.state, None).await?)
}

/// Returns how many applications the copy has.
pub async fn export(settings: &RmSettings, file: &Path) -> Result<usize, StateError> {
    if file.symlink_metadata().is_ok() {
        return Err(StateError::Refused(format!("{} exists already", file.display())));
    }
    let contents = read(settings).await?;
    let count = count_applications(&contents);
    let changes: Vec<_> =
        contents.into_iter().map(|(path, record)| Change::Put { path, record }).collect();
    Store::write_copy(file, &changes)?;
    Ok(count)
}

/// Returns how many applications the store then has.
pub async fn import(
    settings: &RmSettings,
    file: &Path,
    may_replace: bool,
) -> Result<usize, StateError> {
    let contents = Store::look_into(file)?.read_all()?;
    let types = &settings.core.rules.types;
    for (path, record) in &contents {
        let damaged = |why| {
            StateError::Refused(format!(
                "{}: the record {path} cannot be read: {why}",
                file.display()
            ))
        };
        records::decode(path, record, types).map_err(damaged)?;
    }
    let epoch_of = |contents: &Contents| {
        let record = contents.iter().find(|(path, _)| path == records::EPOCH)?;
        if let Ok(Record::Epoch(epoch)) = records::decode(&record.0, &record.1, types) {
            Some(epoch)
        } else {
            None
        }
    };
    let epoch = epoch_of(&contents).ok_or_else(|| {
        StateError::Refused(format!("{} is not a ResourceManager's state", file.display()))
    })?;

    let (mandate, mut store) = open_alone(settings).await?;
    let (present, count) = (store.read_all().await?, count_applications(&contents));
    if count_applications(&present) > 0 && !may_replace {
        let why = format!(
            "the store has {} applications; give --replace to drop them",
            count_applications(&present)
        );
        return Err(StateError::Refused(why));
    }
    let epoch = records::next_epoch(epoch.max(epoch_of(&present).unwrap_or(0)) + EPOCHS_SKIPPED);
    let removals = present
        .into_iter()
        .filter(|(path, _)| path != records::EPOCH)
        .map(|(path, _)| Change::Remove { path });
    let puts = contents
        .into_iter()
        .filter(|(path, _)| path != records::EPOCH)
        .map(|(path, record)| Change::Put { path, record });
    commit_all(&mut store, &std::iter::once(epoch).chain(removals).chain(puts).collect::<Vec<_>>())
        .await?;
    drop(store);
    mandate.resign().await;
    Ok(count)
}

/// The record, with those below it, stays in the store under another name. Returns that name.
pub async fn set_aside(settings: &RmSettings, path: &str) -> Result<String, StateError> {
    let (mandate, mut store) = open_alone(settings).await?;
    let contents = store.read_all().await?;
    if !contents.iter().any(|(own, _)| own == path) {
        return Err(StateError::Refused(format!(
            "state store {} has no record {path:?}",
            store.place()
        )));
    }
    // Without one of its attempts, an application could run twice.
    let branch = records::application_above(path).unwrap_or(path);
    let members = contents
        .into_iter()
        .filter(|(own, _)| own == branch || records::application_above(own) == Some(branch));
    let copies =
        members.map(|(own, record)| Change::Put { path: records::aside_path(&own), record });
    commit_all(
        &mut store,
        &copies.chain([Change::Remove { path: branch.to_owned() }]).collect::<Vec<_>>(),
    )
    .await?;
    drop(store);
    mandate.resign().await;
    Ok(records::aside_path(branch))
}

/// In one transaction on SQLite. ZooKeeper takes only so much at a time.
async fn commit_all(store: &mut StateStore, changes: &[Change]) -> Result<(), StoreError> {
    let changes: Vec<_> = changes.iter().collect();
    let mut parts = vec![&changes[..]];
    while let Some(part) = parts.pop() {
        match store.commit(part).await {
            Err(why) if why.is_too_large() && part.len() > 1 => {
                let (first, second) = part.split_at(part.len() / 2);
                parts.extend([second, first]);
            }
            outcome => outcome?,
        }
    }
    Ok(())
}
