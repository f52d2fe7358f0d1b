//! ACLs, and where users' groups come from.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use creel_config::{Config, ConfigError};
use creel_model::{Acl, Name};
use creel_rm_core::AccessPolicy;

pub(crate) const ACLS_ENABLED: &str = "yarn.acl.enable";
const FILTERED_LISTS: &str = "yarn.webapp.filter-entity-list-by-user";
const REST_SUBMISSION: &str = "yarn.webapp.enable-rest-app-submissions";
const REMOTE_SUBMISSION: &str = "creel.resourcemanager.remote-rest-submission.enabled";
const GROUP_SOURCE: &str = "hadoop.security.group.mapping";
/// Hadoop's classes that ask the operating system.
const SYSTEM_SOURCES: [&str; 3] = [
    "JniBasedUnixGroupsMappingWithFallback",
    "JniBasedUnixGroupsMapping",
    "ShellBasedUnixGroupsMapping",
];

#[derive(Clone, Debug)]
pub struct GroupSettings {
    /// Users for whom the operating system is not asked.
    pub fixed: BTreeMap<Name, Arc<[Name]>>,
    pub remembered_for: Duration,
    /// For a user who has none.
    pub none_remembered_for: Duration,
}

/// From where an application may be submitted over HTTP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RestSubmission {
    Nowhere,
    ThisHost,
    Anywhere,
}

impl RestSubmission {
    pub fn check(self, is_from_this_host: bool) -> Result<(), String> {
        match self {
            Self::Nowhere => {
                Err(format!("submission by REST is off, since {REST_SUBMISSION} is false"))
            }
            Self::ThisHost if !is_from_this_host => Err(format!(
                "a submission by REST from another host is refused, since without Kerberos it lets \
                 anyone who reaches this port run a command. To allow it, set {REMOTE_SUBMISSION} \
                 to true in yarn-site.xml"
            )),
            Self::ThisHost | Self::Anywhere => Ok(()),
        }
    }
}

pub(crate) fn read_rest_submission(config: &Config) -> Result<RestSubmission, ConfigError> {
    let is_on = |key, default| config.parse(key, parse_switch).map(|on| on.unwrap_or(default));
    Ok(match (is_on(REST_SUBMISSION, true)?, is_on(REMOTE_SUBMISSION, false)?) {
        (false, _) => RestSubmission::Nowhere,
        (true, false) => RestSubmission::ThisHost,
        (true, true) => RestSubmission::Anywhere,
    })
}

/// The daemon's own user is always an administrator.
pub(crate) fn read_access(config: &Config) -> Result<AccessPolicy, ConfigError> {
    let administrators =
        config.text("yarn.admin.acl")?.map_or(Acl::Everyone, |acl| Acl::parse(&acl));
    Ok(AccessPolicy {
        is_enforced: config.parse(ACLS_ENABLED, parse_switch)?.unwrap_or(false),
        administrators: administrators.with_user(config.environment().user()),
        filters_lists: config.parse(FILTERED_LISTS, parse_switch)?.unwrap_or(false),
    })
}

/// A slip must not leave a guard off.
fn parse_switch(text: &str) -> Result<bool, &'static str> {
    match text.trim() {
        "" => Ok(false),
        word => word.to_ascii_lowercase().parse().map_err(|_| "it must be true or false"),
    }
}

/// Who a request over HTTP is from when it names nobody.
pub(crate) fn read_anonymous_user(config: &Config) -> Result<Name, ConfigError> {
    Ok(config.require::<String>("hadoop.http.staticuser.user")?.into())
}

/// `are_decisive` says that groups decide who may do what, or where an application goes.
pub(crate) fn read_groups(
    config: &Config,
    are_decisive: bool,
) -> Result<GroupSettings, ConfigError> {
    let source = config.get::<String>(GROUP_SOURCE)?;
    let class = source.as_deref().and_then(|class| class.rsplit('.').next());
    if class.is_some_and(|class| !SYSTEM_SOURCES.contains(&class)) {
        let problem = "Creel takes groups only from the operating system, which can reach a \
                       directory through sssd, and from hadoop.user.group.static.mapping.overrides";
        if are_decisive {
            return Err(config.error(GROUP_SOURCE, problem));
        }
        config.warn(GROUP_SOURCE, problem);
    }
    let seconds = |key| {
        config.require::<i64>(key).map(|seconds| Duration::from_secs(seconds.max(0).unsigned_abs()))
    };
    Ok(GroupSettings {
        fixed: config
            .parse("hadoop.user.group.static.mapping.overrides", parse_fixed)?
            .unwrap_or_default(),
        remembered_for: seconds("hadoop.security.groups.cache.secs")?,
        none_remembered_for: seconds("hadoop.security.groups.negative-cache.secs")?,
    })
}

/// `ann=eng,ops;bob=`.
fn parse_fixed(text: &str) -> Result<BTreeMap<Name, Arc<[Name]>>, String> {
    let entries = text.split(';').map(str::trim).filter(|entry| !entry.is_empty());
    let parse = |entry: &str| {
        let (user, groups) = entry.split_once('=').unwrap_or((entry, ""));
        if groups.contains('=') {
            return Err(format!("{entry:?} is not of the form user=group,group"));
        }
        let groups = groups.split(',').map(str::trim).filter(|group| !group.is_empty());
        Ok((user.trim().into(), groups.map(Name::from).collect()))
    };
    entries.map(parse).collect()
}
