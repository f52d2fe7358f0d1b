//! Where aggregated logs lie: `<root>/<user>/bucket-<suffix>/<number mod 10000>/<application>/<host>_<port>`.

use std::fs::{self, DirEntry};
use std::io;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use creel_model::{ApplicationId, Timestamp};

pub(crate) const UNFINISHED: &str = ".tmp";

#[derive(Clone, Debug)]
pub struct Layout {
    pub root: PathBuf,
    /// Such as `logs-tfile`.
    pub suffix: String,
}

/// What one node uploaded at one time.
#[derive(Clone, Debug)]
pub struct NodeFile {
    pub path: PathBuf,
    /// As `host:port`.
    pub node: String,
    pub modified_at: Timestamp,
}

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn folders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(folder)
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}

fn describe(entry: &DirEntry) -> Option<NodeFile> {
    let name = entry
        .file_name()
        .into_string()
        .ok()
        .filter(|name| !name.starts_with('.') && !name.ends_with(UNFINISHED))?;
    let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
    // A file of a rolling upload has its time at the end.
    let is_port = |text: &str| text.parse::<u16>().is_ok();
    let own =
        name.rsplit_once('_').filter(|(_, last)| !is_port(last)).map_or(&*name, |(own, _)| own);
    let (host, port) = own.rsplit_once('_')?;
    Some(NodeFile {
        path: entry.path(),
        node: format!("{host}:{port}"),
        modified_at: metadata.modified().ok()?.into(),
    })
}

/// A new one is like `/tmp`: everyone may write to it. One that exists is left as it is.
pub fn make_shared_folder(folder: &Path) -> io::Result<()> {
    if folder.exists() {
        return Ok(());
    }
    fs::create_dir_all(folder)?;
    fs::set_permissions(folder, PermissionsExt::from_mode(0o1777))
}

impl Layout {
    pub fn folder(&self, user: &str, id: ApplicationId) -> PathBuf {
        self.root.join(user).join(format!("bucket-{}/{:04}/{id}", self.suffix, id.number % 10_000))
    }

    /// Oldest first. Without a user, it looks under each.
    pub fn files(&self, user: Option<&str>, id: ApplicationId) -> io::Result<Vec<NodeFile>> {
        let is_plain = |user: &&str| !matches!(*user, "" | "." | "..") && !user.contains('/');
        let users: Vec<_> = match user.filter(is_plain) {
            Some(user) => vec![user.to_owned()],
            None => entries(&self.root)
                .filter_map(|entry| entry.file_name().into_string().ok())
                .collect(),
        };
        let mut files = Vec::new();
        for own in &users {
            let older = self.root.join(own).join(&self.suffix).join(id.to_string());
            for folder in [self.folder(own, id), older] {
                match fs::read_dir(&folder) {
                    Ok(found) => files.extend(found.flatten().filter_map(|entry| describe(&entry))),
                    Err(why)
                        if matches!(why.kind(), NotFound | NotADirectory) || user.is_none() => {}
                    Err(why) => {
                        return Err(io::Error::new(
                            why.kind(),
                            format!("{}: {why}", folder.display()),
                        ));
                    }
                }
            }
        }
        files.sort_by(|first, second| {
            (first.modified_at, &first.path).cmp(&(second.modified_at, &second.path))
        });
        Ok(files)
    }

    /// Removes files from before a time, and the folders that this empties. Returns how many files went.
    pub fn expire(&self, before: Timestamp) -> usize {
        let is_old = |path: &Path| {
            path.symlink_metadata()
                .and_then(|own| own.modified())
                .is_ok_and(|at| Timestamp::from(at) < before)
        };
        let parents = folders(&self.root).flat_map(|user| {
            folders(&user.join(format!("bucket-{}", self.suffix))).chain([user.join(&self.suffix)])
        });
        let is_of_application = |folder: &PathBuf| {
            folder
                .file_name()
                .and_then(|name| name.to_str()?.parse::<ApplicationId>().ok())
                .is_some()
        };
        let mut removed = 0;
        for folder in parents.flat_map(|parent| folders(&parent)).filter(is_of_application) {
            // A folder that has only just been made is about to get its first file.
            let (was_old, before) = (is_old(&folder), removed);
            for file in entries(&folder).map(|entry| entry.path()).filter(|file| is_old(file)) {
                removed += usize::from(fs::remove_file(file).is_ok());
            }
            if was_old || removed > before {
                let _ = fs::remove_dir(&folder);
            }
        }
        removed
    }
}
