//! Writes entries under one folder, and nowhere else, whatever their names and links say.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use crate::FetchError;

const MAX_ENTRIES: usize = 2_000_000;
const BUFFER_BYTES: usize = 128 * 1024;

#[derive(Debug)]
pub(crate) struct TreeWriter {
    root: PathBuf,
    is_public: bool,
    max_bytes: u64,
    bytes: u64,
    entries: usize,
    /// Real folders that we made. Nothing is written in any other place, so never through a link.
    folders: BTreeSet<PathBuf>,
    links: Vec<PathBuf>,
}

fn hostile(entry: &Path, problem: &'static str) -> FetchError {
    FetchError::Hostile { entry: entry.to_owned(), problem }
}

impl TreeWriter {
    pub(crate) fn create(root: &Path, is_public: bool, max_bytes: u64) -> io::Result<Self> {
        fs::create_dir_all(root)?;
        let root = root.canonicalize()?;
        let writer = Self {
            folders: [root.clone()].into(),
            root,
            is_public,
            max_bytes,
            bytes: 0,
            entries: 0,
            links: Vec::new(),
        };
        fs::set_permissions(&writer.root, writer.permissions(0o755))?;
        Ok(writer)
    }

    fn permissions(&self, if_public: u32) -> Permissions {
        Permissions::from_mode(if self.is_public { if_public } else { if_public & 0o700 })
    }

    pub(crate) fn count_entry(&mut self) -> Result<(), FetchError> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES { Err(FetchError::TooMany(MAX_ENTRIES)) } else { Ok(()) }
    }

    fn resolve(&self, entry: &Path) -> Result<PathBuf, FetchError> {
        let mut path = self.root.clone();
        for component in entry.components() {
            match component {
                Component::Normal(name) => path.push(name),
                Component::CurDir => {}
                _ => return Err(hostile(entry, "would lie outside the archive's folder")),
            }
        }
        Ok(path)
    }

    fn make_folders(&mut self, entry: &Path, path: &Path) -> Result<(), FetchError> {
        let missing: Vec<&Path> =
            path.ancestors().take_while(|folder| !self.folders.contains(*folder)).collect();
        for folder in missing.into_iter().rev() {
            self.count_entry()?;
            match fs::create_dir(folder) {
                Err(why) if why.kind() == io::ErrorKind::AlreadyExists => {
                    return Err(hostile(entry, "would lie behind a link or a file"));
                }
                made => made?,
            }
            fs::set_permissions(folder, self.permissions(0o755))?;
            self.folders.insert(folder.to_owned());
        }
        Ok(())
    }

    /// A later entry of the same name replaces an earlier one, and is not written through it.
    fn vacate(&mut self, entry: &Path) -> Result<PathBuf, FetchError> {
        let path = self.resolve(entry)?;
        if self.folders.contains(&path) {
            return Err(hostile(entry, "has the name of a folder"));
        }
        self.count_entry()?;
        self.make_folders(entry, path.parent().unwrap_or(&path))?;
        match fs::remove_file(&path) {
            Err(why) if why.kind() != io::ErrorKind::NotFound => Err(why.into()),
            _ => Ok(path),
        }
    }

    pub(crate) fn folder(&mut self, entry: &Path) -> Result<(), FetchError> {
        self.count_entry()?;
        self.make_folders(entry, &self.resolve(entry)?)
    }

    /// As in Hadoop, every file is executable and none is writable.
    pub(crate) fn file(&mut self, entry: &Path, content: &mut impl Read) -> Result<(), FetchError> {
        let file = OpenOptions::new().write(true).create_new(true).open(self.vacate(entry)?)?;
        file.set_permissions(self.permissions(0o555))?;
        let mut file = BufWriter::with_capacity(BUFFER_BYTES, file);
        let one_too_many = (self.max_bytes - self.bytes).saturating_add(1);
        self.bytes += io::copy(&mut content.take(one_too_many), &mut file)?;
        if self.bytes > self.max_bytes {
            return Err(FetchError::TooLarge(self.max_bytes));
        }
        Ok(file.flush()?)
    }

    pub(crate) fn symbolic_link(&mut self, entry: &Path, target: &Path) -> Result<(), FetchError> {
        symlink(target, self.vacate(entry)?)?;
        self.links.push(entry.to_owned());
        Ok(())
    }

    pub(crate) fn hard_link(&mut self, entry: &Path, target: &Path) -> Result<(), FetchError> {
        let is_our_file = |path: &PathBuf| {
            path.parent().is_some_and(|folder| self.folders.contains(folder))
                && path.symlink_metadata().is_ok_and(|found| found.is_file())
        };
        let target = self.resolve(target).ok().filter(is_our_file);
        let target = target.ok_or_else(|| {
            hostile(entry, "is a link to something that is not a file of the archive")
        })?;
        Ok(fs::hard_link(target, self.vacate(entry)?)?)
    }

    /// Links are judged last, since where one leads can depend on later ones.
    pub(crate) fn finish(self) -> Result<u64, FetchError> {
        match self.links.iter().find(|entry| !self.is_harmless(&self.root.join(entry))) {
            Some(entry) => Err(hostile(entry, "is a link that leads out of the archive's folder")),
            None => Ok(self.bytes),
        }
    }

    /// The one thing outside that a link may lead to is a program that everyone can run: that is
    /// how a packed Python environment finds its interpreter.
    fn is_harmless(&self, link: &Path) -> bool {
        if let Ok(end) = link.canonicalize() {
            let is_program = |found: fs::Metadata| found.is_file() && found.mode() & 0o005 == 0o005;
            return end.starts_with(&self.root) || end.metadata().is_ok_and(is_program);
        }
        // It dangles. What exists of its way must be inside, and the rest must only go down.
        let way = link.with_file_name(fs::read_link(link).unwrap_or_default());
        let split = way
            .ancestors()
            .find_map(|start| Some((start.canonicalize().ok()?, way.strip_prefix(start).ok()?)));
        split.is_some_and(|(start, rest)| {
            start.starts_with(&self.root)
                && rest.components().all(|part| part != Component::ParentDir)
        })
    }
}
