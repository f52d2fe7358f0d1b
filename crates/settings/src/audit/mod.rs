//! What becomes of keys that nothing reads. None is ignored silently: a key that guards security
//! or a quota stops the daemon, and any other that would have had an effect is reported.

mod catalog;

use creel_config::{Config, ConfigError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    ResourceManager,
    Node,
    Client,
}

/// `*` stands for any text.
fn matches(pattern: &str, key: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == key };
    let Some(after) = key.strip_prefix(start) else { return false };
    (0..=after.len()).filter_map(|skipped| after.get(skipped..)).any(|tail| matches(rest, tail))
}

pub(crate) fn refuse_unsupported(config: &Config, role: Role) -> Result<(), ConfigError> {
    for guard in catalog::GUARDS.iter().filter(|guard| guard.roles.contains(&role)) {
        let start = guard.key.split('*').next().unwrap_or_default();
        let keys = config.keys_under(start).map(|rest| format!("{start}{rest}"));
        for key in keys.filter(|key| matches(guard.key, key)) {
            let value: String = config.require(&key)?;
            let is_harmless =
                |harmless: &&str| matches(&harmless.to_lowercase(), &value.to_lowercase());
            if !value.is_empty() && !guard.harmless.iter().any(is_harmless) {
                return Err(config.error(
                    &key,
                    format!(
                        "Creel does not support {}, and will not run without it",
                        guard.feature
                    ),
                ));
            }
        }
    }
    Ok(())
}

/// Call it once the role's settings have been read.
pub fn warnings(config: &Config, role: Role) -> Vec<String> {
    for key in
        config.keys_under("").filter(|key| catalog::concerns(role, key) && !config.is_used(key))
    {
        let is_off =
            config.raw(key).is_some_and(|value| value.trim().eq_ignore_ascii_case("false"));
        let turns_something_off = is_off && (key.ends_with("enable") || key.ends_with("enabled"));
        if !turns_something_off && !catalog::IRRELEVANT.iter().any(|pattern| matches(pattern, key))
        {
            config.warn(
                key,
                "Creel does not support or does not know this setting, so it has no effect",
            );
        }
    }
    config.take_warnings()
}
