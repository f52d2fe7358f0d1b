//! What a master sends to start a container.

use std::collections::BTreeMap;

use creel_model::{ContainerId, Name, Partition, Resources, Timestamp};

/// What the container's token says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub id: ContainerId,
    pub user: Name,
    pub size: Resources,
    pub priority: i32,
    pub request_id: i64,
    pub partition: Partition,
    pub granted_at: Timestamp,
    pub expires_at: Timestamp,
    /// It rises with each change of size.
    pub version: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unpack {
    Never,
    /// By the suffix of the source's name.
    Archive,
    /// Of a jar, only the entries that match, and the jar itself.
    Matching(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Public,
    Private,
    Application,
}

/// A file to fetch. Two that are equal share one copy in the cache.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub scheme: String,
    pub authority: String,
    pub path: String,
    pub modified_at: Timestamp,
    pub unpack: Unpack,
}

impl Source {
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').find(|part| !matches!(*part, "" | "." | "..")).unwrap_or("file")
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.authority, self.path)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalFile {
    pub source: Source,
    pub visibility: Visibility,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct LaunchSpec {
    /// By the name of the link in the work folder.
    pub files: BTreeMap<String, LocalFile>,
    /// The values are shell text.
    pub environment: BTreeMap<String, String>,
    pub command: Vec<String>,
    /// The program and arguments that the command comes to, if the client has said.
    pub arguments: Vec<String>,
    pub credentials: Vec<u8>,
}

impl LaunchSpec {
    /// A link must lie in the work folder, and not behind another link.
    pub(crate) fn check_links(&self) -> Result<(), String> {
        let parts = |name: &'_ str| -> Vec<String> {
            name.split('/').filter(|part| !matches!(*part, "" | ".")).map(str::to_owned).collect()
        };
        let mut links: Vec<(Vec<String>, &String)> =
            self.files.keys().map(|name| (parts(name), name)).collect();
        links.sort();
        for (parts, name) in &links {
            if name.starts_with('/') || parts.is_empty() || parts.iter().any(|part| part == "..") {
                return Err(format!(
                    "The resource name {name:?} does not lie in the container's folder."
                ));
            }
        }
        match links.windows(2).find(|pair| pair[1].0.starts_with(&pair[0].0)) {
            Some(pair) => {
                Err(format!("The resource name {:?} collides with {:?}.", pair[1].1, pair[0].1))
            }
            None => Ok(()),
        }
    }
}

/// Environments and credentials hold secrets.
impl std::fmt::Debug for LaunchSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LaunchSpec").field("files", &self.files.keys()).finish_non_exhaustive()
    }
}
