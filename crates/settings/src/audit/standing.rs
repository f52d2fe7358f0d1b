//! Where one key stands with Creel.

use std::collections::BTreeSet;
use std::fmt;

use creel_config::Config;

use creel_scheduler::KEY_PREFIX as PREFIX;

use super::{Role, catalog, is_queue_property, matches};

const KNOWN_KEYS: &str = include_str!("known-keys.txt");
/// The most slips that a suggestion corrects.
const MAX_EDITS: usize = 2;
/// How the keys of queues made on demand begin, and the switch that each needs.
const TEMPLATES: [(&str, &str); 4] = [
    ("leaf-queue-template.", "auto-create-child-queue.enabled"),
    ("auto-queue-creation-v2.template.", "auto-queue-creation-v2.enabled"),
    ("auto-queue-creation-v2.leaf-template.", "auto-queue-creation-v2.enabled"),
    ("auto-queue-creation-v2.parent-template.", "auto-queue-creation-v2.enabled"),
];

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
    /// It is for queues that its queue does not make.
    UnusedTemplate {
        switch: &'static str,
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
            Self::UnusedTemplate { switch } => {
                write!(f, "no queue is made from this template; see {switch}")
            }
            Self::UnlistedQueue { queue } => {
                write!(f, "{queue} is not listed in its parent's queues, so this has no effect")
            }
        }
    }
}

/// Judges keys for one daemon. Make it once that daemon has read its settings, or has failed to.
#[derive(Debug)]
pub struct Auditor<'a> {
    config: &'a Config,
    role: Role,
    /// From the lists alone, so that a tree which is refused still has its slips found.
    queues: BTreeSet<String>,
}

impl<'a> Auditor<'a> {
    pub fn new(config: &'a Config, role: Role) -> Self {
        let (mut queues, mut unvisited) = (BTreeSet::new(), vec!["root".to_owned()]);
        while let Some(path) = unvisited.pop() {
            if queues.insert(path.clone()) {
                let children = config.list(&format!("{PREFIX}{path}.queues")).unwrap_or_default();
                unvisited.extend(children.iter().map(|child| format!("{path}.{child}")));
            }
        }
        Self { config, role, queues }
    }

    pub fn standing(&self, key: &str) -> Standing {
        if self.config.is_used(key) {
            return Standing::Honoured;
        }
        if catalog::IRRELEVANT.iter().any(|pattern| matches(pattern, key)) {
            return Standing::Irrelevant;
        }
        let known = || KNOWN_KEYS.lines().filter(|line| !line.starts_with('#'));
        let is_known = || known().any(|pattern| matches(pattern, key));
        let suggestion = || {
            let whole = closest(key, known(), MAX_EDITS).map(str::to_owned);
            whole.or_else(|| self.with_mended_start(key))
        };
        if !catalog::concerns(self.role, key) {
            // A slip in its first word would make any key look like another program's.
            let is_nobodys = self.role == Role::ResourceManager
                && ![Role::Node, Role::History, Role::Router]
                    .into_iter()
                    .any(|other| catalog::concerns(other, key));
            return match is_nobodys.then(suggestion).flatten() {
                Some(meant) => Standing::Unknown { suggestion: Some(meant) },
                None => Standing::Irrelevant,
            };
        }
        match key.strip_prefix(PREFIX).and_then(|rest| self.of_queue_key(rest)) {
            None if !is_known() => Standing::Unknown { suggestion: suggestion() },
            None | Some(Standing::Unsupported) if self.turns_something_off(key) => {
                Standing::Irrelevant
            }
            None => Standing::Unsupported,
            Some(standing) => standing,
        }
    }

    fn turns_something_off(&self, key: &str) -> bool {
        let is_off = |value: &str| value.trim().eq_ignore_ascii_case("false");
        (key.ends_with("enable") || key.ends_with("enabled"))
            && self.config.written(key).is_some_and(is_off)
    }

    /// A queue's key, if the slip is in the scheduler's prefix or in `root`.
    fn with_mended_start(&self, key: &str) -> Option<String> {
        let (prefix, rest) = key.split_at(key.match_indices('.').nth(2)?.0 + 1);
        closest(prefix, [PREFIX].into_iter(), MAX_EDITS)?;
        let (first, below) = rest.split_once('.')?;
        let meant = match closest(first, ["root"].into_iter(), 1) {
            Some(root) => format!("{root}.{below}"),
            None => format!("root.{rest}"),
        };
        (self.of_queue_key(&meant)? == Standing::Unsupported).then(|| format!("{PREFIX}{meant}"))
    }

    /// `None` if the key does not begin with a queue's path.
    fn of_queue_key(&self, key: &str) -> Option<Standing> {
        let splits = || key.match_indices('.').map(|(dot, _)| (&key[..dot], &key[dot + 1..]));
        let (path, property) =
            splits().take_while(|(path, _)| self.queues.contains(*path)).last()?;
        let properties = || catalog::QUEUE_PROPERTIES.iter().copied();
        let in_template = TEMPLATES.iter().find_map(|(start, switch)| {
            Some((key.split_once(&format!(".{start}"))?, start, *switch))
        });
        if let Some(((owner, name), start, switch)) = in_template {
            if is_queue_property(name) {
                return Some(Standing::UnusedTemplate { switch });
            }
            let meant = closest(name, properties(), MAX_EDITS);
            let suggestion = meant.map(|meant| format!("{PREFIX}{owner}.{start}{meant}"));
            return Some(Standing::Unknown { suggestion });
        }
        if is_queue_property(property) {
            return Some(Standing::Unsupported);
        }
        // `b.capacity` is two edits from `capacity`, and is not a slip.
        let unlisted =
            splits().find(|(queue, rest)| queue.len() > path.len() && is_queue_property(rest));
        let meant = closest(property, properties(), if unlisted.is_some() { 1 } else { MAX_EDITS });
        Some(match (meant, unlisted) {
            (None, Some((queue, _))) => Standing::UnlistedQueue { queue: queue.to_owned() },
            _ => Standing::Unknown {
                suggestion: meant.map(|meant| format!("{PREFIX}{path}.{meant}")),
            },
        })
    }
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
