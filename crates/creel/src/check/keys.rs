//! Sorts a site's keys by what becomes of them. Values are left out, since some are secrets.

use std::collections::BTreeMap;

use creel_settings::audit::{Auditor, Role, Standing};
use serde::Serialize;

use super::Reading;

#[derive(Debug, Default, Serialize)]
pub(super) struct Keys {
    pub(super) honoured: Vec<Key>,
    pub(super) irrelevant: Vec<Key>,
    pub(super) unsupported: Vec<Key>,
    pub(super) unknown: Vec<Key>,
    /// A daemon stopped reading before it came to them.
    pub(super) unchecked: Vec<Key>,
}

#[derive(Debug, Serialize)]
pub(super) struct Key {
    #[serde(rename = "key")]
    pub(super) name: String,
    pub(super) note: Option<String>,
}

/// Of two daemons' views of a key, the later in this order counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Finding {
    Irrelevant,
    Unknown(Option<String>),
    Unsupported,
    Unchecked,
    Honoured,
    Guarded,
}

pub(super) fn sort<'a>(findings: impl Iterator<Item = (&'a str, Finding)>) -> Keys {
    let mut strongest = BTreeMap::new();
    for (key, finding) in findings {
        let known = strongest.entry(key).or_insert(Finding::Irrelevant);
        *known = finding.max(known.clone());
    }
    let mut sorted = Keys::default();
    for (key, finding) in strongest {
        let (list, remark) = match finding {
            Finding::Irrelevant => (&mut sorted.irrelevant, None),
            Finding::Unknown(hint) => (&mut sorted.unknown, hint),
            Finding::Unsupported => (&mut sorted.unsupported, None),
            Finding::Unchecked => (&mut sorted.unchecked, None),
            Finding::Honoured => (&mut sorted.honoured, None),
            Finding::Guarded => (&mut sorted.unsupported, Some("it stops start-up".to_owned())),
        };
        list.push(Key { name: key.to_owned(), note: remark });
    }
    sorted
}

impl<T> Reading<T> {
    pub(super) fn findings(&self, role: Role) -> impl Iterator<Item = (&str, Finding)> {
        let find = move |standing| match standing {
            Standing::Unsupported | Standing::Unknown { suggestion: None }
                if self.settings.is_none() =>
            {
                Finding::Unchecked
            }
            Standing::Honoured => Finding::Honoured,
            Standing::Irrelevant => Finding::Irrelevant,
            Standing::Unsupported => Finding::Unsupported,
            Standing::Unknown { suggestion } => {
                Finding::Unknown(suggestion.map(|key| format!("did you mean {key}?")))
            }
            Standing::UnusedTemplate { .. } => Finding::Unknown(Some(standing.to_string())),
            Standing::UnlistedQueue { queue } => {
                Finding::Unknown(Some(format!("{queue} is not listed in its parent's queues")))
            }
        };
        let set = self.config.iter().flat_map(move |config| {
            let auditor = Auditor::new(config, role);
            config.keys_under("").map(move |key| (key, find(auditor.standing(key))))
        });
        set.chain(self.guarded_keys.iter().map(|key| (key.as_str(), Finding::Guarded)))
    }
}
