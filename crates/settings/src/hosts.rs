//! The include and exclude files, and the sizes in `dynamic-resources.xml`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use creel_config::{Config, ConfigError, FromValue};
use creel_model::{Name, NodeId, ResourceIndex};
use creel_rm_core::{HostLists, NodeSizes, Patience, Resize, check_sizes};

use crate::files::{local_path, words_by_line};
use crate::node::{DEFAULT_MEMORY_MB, DEFAULT_VCORES};

const INCLUDED: &str = "yarn.resourcemanager.nodes.include-path";
const EXCLUDED: &str = "yarn.resourcemanager.nodes.exclude-path";

type Entries = BTreeMap<Name, Option<Patience>>;

/// Sites often name an exclude file before there is one, which Hadoop tolerates at the start.
pub(crate) fn read_lists(config: &Config, is_start: bool) -> Result<HostLists, ConfigError> {
    let excluded = match local_path(config, EXCLUDED)? {
        Some(file) if is_start && !file.exists() => {
            config.warn(EXCLUDED, "there is no such file, so no host is excluded");
            Entries::new()
        }
        _ => read_list(config, EXCLUDED)?,
    };
    Ok(HostLists { included: read_list(config, INCLUDED)?.into_keys().collect(), excluded })
}

pub(crate) fn read_patience(config: &Config) -> Result<Patience, ConfigError> {
    let key = "yarn.resourcemanager.nodemanager-graceful-decommission-timeout-secs";
    config.require(key).map(Patience::from_seconds)
}

fn read_list(config: &Config, key: &str) -> Result<Entries, ConfigError> {
    let Some(file) = local_path(config, key)? else { return Ok(Entries::new()) };
    let text = creel_config::read_text(&file).map_err(|why| config.error(key, why))?;
    let entries = if is_xml(&file) {
        parse_xml(&text).map_err(|why| config.error(key, format!("{}: {why}", file.display())))?
    } else {
        words_by_line(&text).flatten().map(|host| (name(host), None)).collect()
    };
    let is_odd = |host: &&Name| {
        !host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c))
            || host.matches(':').count() == 1
    };
    if let Some(odd) = entries.keys().find(is_odd) {
        config.warn(key, format!("{odd:?} is no host's name or address, so it matches no node"));
    }
    Ok(entries)
}

fn is_xml(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml"))
}

fn name(host: &str) -> Name {
    host.to_ascii_lowercase().into()
}

/// `<host><name>a, b</name><timeout>60</timeout></host>`, any number of times.
fn parse_xml(text: &str) -> Result<Entries, String> {
    let mut entries = Entries::new();
    if text.trim().is_empty() {
        return Ok(entries);
    }
    let document = creel_config::parse_plain_xml(text)?;
    for host in document.descendants().filter(|node| node.has_tag_name("host")) {
        let line = || document.text_pos_at(host.range().start).row;
        let field =
            |tag| host.children().find(|node| node.has_tag_name(tag))?.text().map(str::trim);
        let names =
            field("name").ok_or_else(|| format!("line {}: the host has no name", line()))?;
        let seconds = field("timeout").map(i32::from_value).transpose();
        let seconds = seconds.map_err(|why| format!("line {}: timeout: {why}", line()))?;
        let names = names.split([',', '\n']).map(str::trim).filter(|host| !host.is_empty());
        entries.extend(names.map(|host| (name(host), seconds.map(Patience::from_seconds))));
    }
    Ok(entries)
}

pub(crate) fn read_sizes(site: &Config) -> Result<NodeSizes, ConfigError> {
    const NODES: &str = "yarn.resource.dynamic.nodes";
    let config =
        Config::load(site.folder(), &["dynamic-resources.xml"], site.environment().clone())?;
    let mut sizes = NodeSizes::new();
    for node in config.list(NODES)? {
        let id: NodeId = node.parse().map_err(|why| config.error(NODES, why))?;
        let key = |name| format!("yarn.resource.dynamic.{node}.{name}");
        let amounts = [
            (ResourceIndex::MEMORY, config.get(&key("memory"))?.unwrap_or(DEFAULT_MEMORY_MB)),
            (ResourceIndex::VCORES, config.get(&key("vcores"))?.unwrap_or(DEFAULT_VCORES)),
        ];
        let grace = config.get::<i32>(&key("overcommittimeout"))?;
        let grace = grace.and_then(|millis| u64::try_from(millis).ok()).map(Duration::from_millis);
        sizes.insert(id, Resize { amounts: amounts.into(), grace });
    }
    check_sizes(&sizes).map_err(|why| config.error(NODES, why))?;
    for key in config.keys_under("").filter(|key| !config.is_used(key)) {
        site.warn_of(
            config.error(key, format!("it is for no node of {NODES}, so it has no effect")),
        );
    }
    Ok(sizes)
}
