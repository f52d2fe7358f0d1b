//! How long a queue's applications may live.

use std::time::Duration;

/// Zero is no limit, which lets a queue undo its parent's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lifetimes {
    pub maximum: Option<Duration>,
    pub default: Option<Duration>,
}

fn limit(lifetime: Option<Duration>) -> Option<Duration> {
    lifetime.filter(|lifetime| !lifetime.is_zero())
}

impl Lifetimes {
    pub(super) fn inheriting(self, parents: Self) -> Result<Self, String> {
        let maximum = self.maximum.or(parents.maximum);
        match self.default.zip(limit(maximum)) {
            Some((default, maximum)) if default > maximum => Err(format!(
                "its default lifetime, {} seconds, is above its maximum, {}",
                default.as_secs(),
                maximum.as_secs()
            )),
            _ => Ok(Self { maximum, default: self.default.or(parents.default) }),
        }
    }

    /// What an application gets. `None` is for ever.
    pub fn allowed(self, asked: Option<Duration>) -> Option<Duration> {
        asked.or(limit(self.default)).into_iter().chain(limit(self.maximum)).min()
    }
}
