//! Where things lie on disk. The layout is Hadoop's, because jobs rely on parts of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use creel_model::{ApplicationId, ContainerId};
use creel_node_core::{CacheEntry, Scope};
use creel_settings::NodeSettings;

use crate::DaemonError;
use crate::agent::{now, remove_after};

const PUBLIC: &str = "filecache";
const USERS: &str = "usercache";
const PRIVATE: &str = "nmPrivate";
/// Marks what an earlier run left, as Hadoop's node does.
const DISCARDED: &str = "_DEL_";

#[derive(Debug)]
pub(crate) struct Folders {
    local: Vec<PathBuf>,
    logs: Vec<PathBuf>,
    _locks: Vec<File>,
}

/// Spreads things over the disks by their number.
fn pick(folders: &[PathBuf], number: u64) -> &Path {
    &folders[usize::try_from(number % folders.len() as u64).unwrap_or(0)]
}

pub(crate) fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(mode).create(path)
}

impl Folders {
    /// Takes the folders for this daemon alone.
    pub(crate) fn claim(settings: &NodeSettings) -> Result<Self, DaemonError> {
        let failure = |folder: &PathBuf, key, cause| DaemonError::Folder {
            folder: folder.clone(),
            key,
            cause,
        };
        for folder in &settings.log_folders {
            make_folder(folder, 0o755)
                .map_err(|why| failure(folder, "yarn.nodemanager.log-dirs", why))?;
        }
        let claims = settings.local_folders.iter().map(|folder| {
            claim(folder).map_err(|why| failure(folder, "yarn.nodemanager.local-dirs", why))
        });
        Ok(Self {
            _locks: claims.collect::<Result<_, _>>()?,
            local: settings.local_folders.clone(),
            logs: settings.log_folders.clone(),
        })
    }

    /// Of what an earlier run left, only these stay.
    pub(crate) fn clear_out(&self, kept: &BTreeSet<PathBuf>) -> Result<(), DaemonError> {
        self.local.iter().try_for_each(|folder| {
            clear_out(folder, kept).map_err(|cause| DaemonError::Folder {
                folder: folder.clone(),
                key: "yarn.nodemanager.local-dirs",
                cause,
            })
        })
    }

    pub(crate) fn of_user(&self, user: &str) -> Vec<PathBuf> {
        self.local.iter().map(|local| local.join(USERS).join(user)).collect()
    }

    pub(crate) fn of_application(&self, user: &str, id: ApplicationId) -> Vec<PathBuf> {
        self.of_user(user).iter().map(|user| user.join(format!("appcache/{id}"))).collect()
    }

    pub(crate) fn work(&self, user: &str, id: ContainerId) -> PathBuf {
        pick(&self.of_application(user, id.application()), id.number.unsigned_abs())
            .join(id.to_string())
    }

    /// For the supervisor's files.
    pub(crate) fn private(&self, id: ContainerId) -> PathBuf {
        pick(&self.local, id.number.unsigned_abs()).join(format!("{PRIVATE}/{id}"))
    }

    pub(crate) fn logs(&self, id: ContainerId) -> PathBuf {
        pick(&self.logs, id.number.unsigned_abs()).join(format!("{}/{id}", id.application()))
    }

    /// In the order of their ids.
    pub(crate) fn containers_with_logs(&self, id: ApplicationId) -> BTreeMap<ContainerId, PathBuf> {
        let folders = self.logs.iter().map(|logs| logs.join(id.to_string()));
        let real = folders.filter(|folder| folder.symlink_metadata().is_ok_and(|own| own.is_dir()));
        let entries = real.filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
        let named = entries.filter_map(|entry| {
            Some((entry.file_name().to_str()?.parse::<ContainerId>().ok()?, entry.path()))
        });
        named.filter(|(container, _)| container.application() == id).collect()
    }

    /// For what applications want done with their logs. It outlives a restart.
    pub(crate) fn orders(&self) -> PathBuf {
        pick(&self.local, 0).join("creel-uploads")
    }

    /// The folder that holds the entry's one file.
    pub(crate) fn cached(&self, entry: &CacheEntry) -> PathBuf {
        let scopes = match &entry.scope {
            Scope::Public => self.local.clone(),
            Scope::User(user) => self.of_user(user),
            Scope::Application(user, id) => self.of_application(user, *id),
        };
        pick(&scopes, entry.number).join(format!("{PUBLIC}/{}", entry.number))
    }

    /// The age of a log folder is the time since its application ended, so it outlives a restart.
    pub(crate) fn start_log_retention(&self, id: ApplicationId) {
        for logs in &self.logs {
            let _ = File::open(logs.join(id.to_string()))
                .and_then(|folder| folder.set_modified(SystemTime::now()));
        }
    }

    pub(crate) fn logs_older_than(&self, age: Duration) -> Vec<(ApplicationId, PathBuf)> {
        let entries =
            self.logs.iter().filter_map(|logs| fs::read_dir(logs).ok()).flatten().flatten();
        let if_old = |entry: fs::DirEntry| {
            let id = entry.file_name().to_str()?.parse().ok()?;
            (entry.metadata().ok()?.modified().ok()?.elapsed().ok()? >= age)
                .then(|| (id, entry.path()))
        };
        entries.filter_map(if_old).collect()
    }
}

fn claim(local: &Path) -> io::Result<File> {
    make_folder(local, 0o755)?;
    let lock = File::open(local)?;
    lock.try_lock().map_err(|_| io::Error::other("another node is using it"))?;
    for (name, mode) in [(PUBLIC, 0o755), (USERS, 0o755), (PRIVATE, 0o700)] {
        make_folder(&local.join(name), mode)?;
    }
    Ok(lock)
}

/// No link is followed.
fn children(folder: &Path) -> Vec<PathBuf> {
    let entries =
        folder.symlink_metadata().is_ok_and(|own| own.is_dir()).then(|| fs::read_dir(folder));
    entries.into_iter().flatten().flatten().flatten().map(|entry| entry.path()).collect()
}

/// What the node has made on one disk, and does not keep. An application's own files stay with it.
fn leftovers(local: &Path, kept: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let mut found = [children(&local.join(PUBLIC)), children(&local.join(PRIVATE))].concat();
    for user in children(&local.join(USERS)) {
        found.extend(children(&user.join(PUBLIC)));
        for application in children(&user.join("appcache")) {
            if kept.contains(&application) {
                let is_of_container = |path: &PathBuf| {
                    path.file_name()
                        .is_some_and(|name| name.to_string_lossy().parse::<ContainerId>().is_ok())
                };
                found.extend(children(&application).into_iter().filter(is_of_container));
                found.extend(children(&application.join(PUBLIC)));
            }
            found.push(application);
        }
    }
    found.retain(|path| !kept.contains(path));
    found
}

/// They are moved aside at once, and removed in the background.
fn clear_out(local: &Path, kept: &BTreeSet<PathBuf>) -> io::Result<()> {
    let bin = local.join(format!("{PRIVATE}{DISCARDED}{}", now()));
    for (number, path) in leftovers(local, kept).into_iter().enumerate() {
        make_folder(&bin, 0o700)?;
        fs::rename(path, bin.join(number.to_string()))?;
    }
    let is_discarded = |name: &str| {
        name.split_once(DISCARDED).is_some_and(|(stem, _)| [PUBLIC, USERS, PRIVATE].contains(&stem))
    };
    let discarded = fs::read_dir(local)?
        .flatten()
        .filter(|entry| entry.file_name().to_str().is_some_and(is_discarded));
    tokio::spawn(remove_after(Duration::ZERO, discarded.map(|entry| entry.path()).collect()));
    Ok(())
}
