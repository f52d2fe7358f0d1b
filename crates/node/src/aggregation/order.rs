//! What an application wants done with its logs. It is kept in a file until they are uploaded.

use std::fs;
use std::io;
use std::path::Path;

use creel_model::ApplicationId;
use creel_proto::LogAggregationContext;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use crate::folders::make_folder;

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Order {
    version: u32,
    pub(super) owner: String,
    pub(super) viewers: String,
    /// As `host_port` when the logs were written. A restart may change the port.
    pub(super) node: String,
    /// For containers that have ended.
    pub(super) at_end: Patterns,
    /// For those that run.
    pub(super) rolled: Patterns,
}

/// An empty one is not applied.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Patterns {
    pub(super) include: String,
    exclude: String,
}

impl Patterns {
    /// A pattern that cannot be read is not applied either, so no log is lost to it.
    pub(super) fn matcher(&self) -> impl Fn(&str) -> bool + use<> {
        let compile = |pattern: &String| {
            let compiled = Some(pattern)
                .filter(|pattern| !pattern.is_empty())
                .map(|pattern| Regex::new(pattern))?;
            compiled
                .inspect_err(|why| {
                    tracing::warn!("the log pattern {pattern:.200?} is not applied: {why}")
                })
                .ok()
        };
        let (include, exclude) = (compile(&self.include), compile(&self.exclude));
        move |name| {
            include.as_ref().is_none_or(|own| own.is_match(name))
                && !exclude.as_ref().is_some_and(|own| own.is_match(name))
        }
    }
}

impl Order {
    pub(crate) fn new(
        node: &creel_model::NodeId,
        (owner, viewers): (&str, &str),
        context: &LogAggregationContext,
    ) -> Self {
        if let Some(policy) = context
            .log_aggregation_policy_class_name
            .as_ref()
            .filter(|name| !name.contains(".AllContainer"))
        {
            tracing::warn!(
                "an application of {owner:?} asks for {policy:.200?}, and every container's logs will be uploaded"
            );
        }
        let patterns = |include: &Option<String>, exclude: &Option<String>| Patterns {
            include: include.clone().unwrap_or_default(),
            exclude: exclude.clone().unwrap_or_default(),
        };
        Self {
            version: FORMAT_VERSION,
            owner: owner.to_owned(),
            viewers: viewers.to_owned(),
            node: node.to_string().replace(':', "_"),
            at_end: patterns(&context.include_pattern, &context.exclude_pattern),
            rolled: patterns(
                &context.rolled_logs_include_pattern,
                &context.rolled_logs_exclude_pattern,
            ),
        }
    }

    pub(super) fn save(&self, folder: &Path, id: ApplicationId) -> io::Result<()> {
        make_folder(folder, 0o700)?;
        let unfinished = folder.join(format!("{id}.tmp"));
        fs::write(&unfinished, serde_json::to_vec(self)?)?;
        fs::rename(unfinished, folder.join(id.to_string()))
    }

    pub(super) fn remove(folder: &Path, id: ApplicationId) {
        let _ = fs::remove_file(folder.join(id.to_string()));
    }

    fn load(path: &Path) -> io::Result<Self> {
        let document: serde_json::Value = serde_json::from_slice(&fs::read(path)?)?;
        match document["version"].as_u64() {
            Some(version) if version > FORMAT_VERSION.into() => Err(io::Error::other(format!(
                "it has format version {version}, and this release reads up to {FORMAT_VERSION}"
            ))),
            _ => Ok(serde_json::from_value(document)?),
        }
    }

    pub(super) fn load_all(folder: &Path) -> Vec<(ApplicationId, Self)> {
        let load = |entry: fs::DirEntry| {
            let (id, path) = (entry.file_name().to_str()?.parse().ok()?, entry.path());
            let warn = |why: &io::Error| {
                tracing::warn!("the logs of {id} cannot be uploaded: {}: {why}", path.display())
            };
            Self::load(&path).inspect_err(warn).ok().map(|order| (id, order))
        };
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(load).collect()
    }
}
