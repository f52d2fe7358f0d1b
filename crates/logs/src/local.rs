//! The files that containers write. A job chooses what lies under their names, so no link is
//! followed, and nothing is opened that could block.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use crate::LogFile;

const MAX_LISTED_FILES: usize = 10_000;

/// By name.
pub fn list(folder: &Path) -> io::Result<Vec<LogFile>> {
    if !folder.symlink_metadata()?.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        Some(LogFile {
            name: entry.file_name().into_string().ok()?,
            bytes: metadata.len(),
            modified_at: metadata.modified().ok()?.into(),
        })
    };
    let mut files: Vec<_> =
        fs::read_dir(folder)?.flatten().filter_map(describe).take(MAX_LISTED_FILES).collect();
    files.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(files)
}

pub fn open_plain(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let folder =
        rustix::fs::open(path.parent().unwrap_or(path), flags | OFlags::DIRECTORY, Mode::empty())?;
    let file = File::from(rustix::fs::openat(
        folder,
        path.file_name().unwrap_or_default(),
        flags,
        Mode::empty(),
    )?);
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}
