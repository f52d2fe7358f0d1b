//! Fetching and unpacking a job's files, and removing them again. Every call blocks.

mod archive;
mod remove;
mod writer;

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub use remove::remove_tree;
use writer::TreeWriter;

const MAX_FOLDER_DEPTH: usize = 128;

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("the scheme {0:?} is not supported; only file: is")]
    Scheme(String),
    #[error(
        "it has changed since the job was submitted: its modification time was {expected}, and is {found}"
    )]
    Changed { expected: i64, found: i64 },
    #[error("it is PUBLIC, but {} is not open to every user", .0.display())]
    NotPublic(PathBuf),
    #[error("{} is neither a file nor a folder", .0.display())]
    Special(PathBuf),
    #[error("the entry {entry:?} {problem}")]
    Hostile { entry: PathBuf, problem: &'static str },
    #[error("it comes to more than {0} bytes (creel.nodemanager.max-unpacked-mb)")]
    TooLarge(u64),
    #[error("it has more than {0} entries")]
    TooMany(usize),
    #[error("its pattern is not a regular expression that Creel understands: {0}")]
    Pattern(#[from] regex_lite::Error),
    #[error("it is not a readable zip archive: {0}")]
    Zip(#[from] zip::result::ZipError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unpack<'a> {
    Never,
    /// By the suffix of the name. A file with any other suffix is copied.
    Archive,
    /// Of a jar, the entries whose whole name matches, and the jar itself.
    Matching(&'a str),
}

#[derive(Clone, Copy, Debug)]
pub struct Fetch<'a> {
    pub scheme: &'a str,
    pub path: &'a Path,
    /// Milliseconds since the epoch. A source that has changed since is refused.
    pub modified_at: i64,
    pub unpack: Unpack<'a>,
    pub is_public: bool,
    pub max_bytes: u64,
}

impl Fetch<'_> {
    /// Makes `folder/name`, a file or a folder, and returns its size. On an error, `folder` may
    /// hold part of it, and nothing outside `folder` has been touched.
    pub fn into_folder(&self, folder: &Path, name: &str) -> Result<u64, FetchError> {
        if self.scheme != "file" {
            return Err(FetchError::Scheme(self.scheme.to_owned()));
        }
        let metadata = self.check_source(self.path)?;
        self.check_age(&metadata)?;
        for ancestor in self.path.canonicalize()?.ancestors().skip(1).filter(|_| self.is_public) {
            if ancestor.metadata()?.mode() & 0o001 == 0 {
                return Err(FetchError::NotPublic(ancestor.to_owned()));
            }
        }

        let kind = archive::Kind::of(name).filter(|_| self.unpack != Unpack::Never);
        let root =
            if metadata.is_dir() || kind.is_some() { folder.join(name) } else { folder.to_owned() };
        let mut writer = TreeWriter::create(&root, self.is_public, self.max_bytes)?;
        match kind {
            _ if metadata.is_dir() => self.copy_folder(Path::new(""), &mut writer)?,
            Some(kind) => archive::unpack(kind, self.path, name, self.unpack, &mut writer)?,
            None => writer.file(Path::new(name), &mut File::open(self.path)?)?,
        }
        writer.finish()
    }

    /// A pipe or a device could block or never end, so neither is opened.
    fn check_source(&self, path: &Path) -> Result<Metadata, FetchError> {
        let metadata = path.metadata()?;
        let for_others = if metadata.is_dir() { 0o005 } else { 0o004 };
        if !metadata.is_dir() && !metadata.is_file() {
            Err(FetchError::Special(path.to_owned()))
        } else if self.is_public && metadata.mode() & for_others != for_others {
            Err(FetchError::NotPublic(path.to_owned()))
        } else {
            Ok(metadata)
        }
    }

    fn check_age(&self, metadata: &Metadata) -> Result<(), FetchError> {
        let whole_seconds = metadata.mtime().saturating_mul(1000);
        let found = whole_seconds.saturating_add(metadata.mtime_nsec() / 1_000_000);
        // Java 8 clients see only the seconds.
        if [found, whole_seconds].contains(&self.modified_at) {
            Ok(())
        } else {
            Err(FetchError::Changed { expected: self.modified_at, found })
        }
    }

    fn copy_folder(&self, below: &Path, writer: &mut TreeWriter) -> Result<(), FetchError> {
        if below.components().count() > MAX_FOLDER_DEPTH {
            return Err(FetchError::Hostile { entry: below.to_owned(), problem: "lies too deep" });
        }
        for entry in fs::read_dir(self.path.join(below))? {
            let entry = below.join(entry?.file_name());
            let source = self.path.join(&entry);
            if self.check_source(&source)?.is_dir() {
                writer.folder(&entry)?;
                self.copy_folder(&entry, writer)?;
            } else {
                writer.file(&entry, &mut File::open(source)?)?;
            }
        }
        Ok(())
    }
}
