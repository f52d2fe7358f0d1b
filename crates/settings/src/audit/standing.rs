//! Where one key stands with Creel.

use std::fmt;

use creel_config::Config;
use creel_scheduler::QueueTree;

use super::{Role, catalog, matches};
use crate::queues::PREFIX;

const KNOWN_KEYS: &str = include_str!("known-keys.txt");
/// The most slips that a suggestion corrects.
const MAX_EDITS: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Honoured,
    /// It is for another program, or it turns off what Creel lacks.
    Irrelevant,
    /// Hadoop would act on it.
    Unsupported,
    Unknown {
        suggestion: Option<String>,
    },
    /// It is for a queue that its parent does not list.
    UnlistedQueue {
        queue: String,
    },
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Honoured => write!(f, "this setting is honoured"),
            Self::Irrelevant => write!(f, "this setting is not needed"),
            Self::Unsupported => {
                write!(f, "Creel does not support this setting, so it has no effect")
            }
            Self::Unknown { suggestion: None } => {
                write!(f, "this setting is unknown, so it has no effect")
            }
            Self::Unknown { suggestion: Some(key) } => {
                write!(f, "this setting is unknown, so it has no effect; did you mean {key}?")
            }
            Self::UnlistedQueue { queue } => {
                write!(f, "{queue} is not listed in its parent's queues, so this has no effect")
            }
        }
    }
}

impl Standing {
    /// Ask once the role's settings have been read from `config`.
    pub fn of(key: &str, config: &Config, role: Role, queues: Option<&QueueTree>) -> Self {
        if config.is_used(key) {
            return Self::Honoured;
        }
        let is_irrelevant = catalog::IRRELEVANT.iter().any(|pattern| matches(pattern, key));
        if is_irrelevant || !catalog::concerns(role, key) {
            return Self::Irrelevant;
        }
        let of_queue =
            key.strip_prefix(PREFIX).zip(queues).and_then(|(rest, tree)| of_queue_key(rest, tree));
        let standing = of_queue.unwrap_or_else(|| {
            let known = || KNOWN_KEYS.lines().filter(|line| !line.starts_with('#'));
            if known().any(|pattern| matches(pattern, key)) {
                return Self::Unsupported;
            }
            Self::Unknown { suggestion: closest(key, known(), MAX_EDITS).map(str::to_owned) }
        });
        let is_off =
            config.written(key).is_some_and(|value| value.trim().eq_ignore_ascii_case("false"));
        let turns_something_off = is_off && (key.ends_with("enable") || key.ends_with("enabled"));
        if standing == Self::Unsupported && turns_something_off {
            Self::Irrelevant
        } else {
            standing
        }
    }
}

/// `None` if the key does not begin with a queue's path.
fn of_queue_key(key: &str, tree: &QueueTree) -> Option<Standing> {
    let splits = || key.match_indices('.').map(|(dot, _)| (&key[..dot], &key[dot + 1..]));
    let is_listed = |path: &str| tree.find(path).is_some_and(|queue| *queue.path == *path);
    let (path, property) = splits().take_while(|(path, _)| is_listed(path)).last()?;
    let properties = || catalog::QUEUE_PROPERTIES.iter().copied();
    let is_property = |name: &str| properties().any(|pattern| matches(pattern, name));
    if is_property(property) {
        return Some(Standing::Unsupported);
    }
    // `b.capacity` is two edits from `capacity`, and is not a slip.
    let unlisted = splits().find(|(queue, rest)| queue.len() > path.len() && is_property(rest));
    let meant = closest(property, properties(), if unlisted.is_some() { 1 } else { MAX_EDITS });
    Some(match (meant, unlisted) {
        (None, Some((queue, _))) => Standing::UnlistedQueue { queue: queue.to_owned() },
        _ => Standing::Unknown { suggestion: meant.map(|meant| format!("{PREFIX}{path}.{meant}")) },
    })
}

fn closest<'a>(
    text: &str,
    candidates: impl Iterator<Item = &'a str>,
    max_edits: usize,
) -> Option<&'a str> {
    let is_plausible = |candidate: &&str| {
        !candidate.contains('*') && candidate.len().abs_diff(text.len()) <= max_edits
    };
    let scored = candidates
        .filter(is_plausible)
        .map(|candidate| (strsim::osa_distance(text, candidate), candidate));
    scored.min().filter(|(edits, _)| *edits <= max_edits).map(|(_, candidate)| candidate)
}
