//! `capacity-scheduler.xml`.

mod capacity;
mod reader;

use creel_config::{Config, ConfigError};
use creel_scheduler::{LocalityDelay, QueueTree, Rules, TreePolicy, TreeSpec};

pub(crate) const PREFIX: &str = "yarn.scheduler.capacity.";

pub(crate) fn read_tree(config: &Config, rules: &Rules) -> Result<QueueTree, ConfigError> {
    let spec = TreeSpec { root: reader::read_root(config, rules)?, policy: read_policy(config)? };
    QueueTree::build(&spec, rules)
        .map_err(|error| config.error(&format!("{PREFIX}{}", error.key), &error))
}

/// Hadoop writes "no limit" as a negative number.
fn limit(config: &Config, key: &str) -> Result<Option<u32>, ConfigError> {
    Ok(config.get::<i32>(key)?.and_then(|limit| u32::try_from(limit).ok()))
}

fn read_policy(config: &Config) -> Result<TreePolicy, ConfigError> {
    let key = |name: &str| format!("{PREFIX}{name}");
    let mut policy = TreePolicy::default();
    policy.is_strict = config.flag(&key("legacy-queue-mode.enabled"))?.unwrap_or(policy.is_strict);
    policy.max_applications =
        config.get(&key("maximum-applications"))?.unwrap_or(policy.max_applications);
    policy.max_applications_per_queue =
        limit(config, &key("global-queue-max-application"))?.filter(|limit| *limit > 0);
    policy.max_parallel_per_user = limit(config, &key("user.max-parallel-apps"))?;
    for user in
        config.keys_under(&key("user.")).filter_map(|rest| rest.strip_suffix(".max-parallel-apps"))
    {
        let own = limit(config, &key(&format!("user.{user}.max-parallel-apps")))?;
        policy.max_parallel_by_user.insert(user.into(), own.unwrap_or(u32::MAX));
    }
    let host = config.get::<i32>(&key("node-locality-delay"))?;
    policy.locality_delay = LocalityDelay {
        host: host.map_or(policy.locality_delay.host, |offers| u32::try_from(offers).ok()),
        rack: limit(config, &key("rack-locality-additional-delay"))?,
    };
    Ok(policy)
}
