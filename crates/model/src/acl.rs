//! Who is calling, and lists of who may.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use crate::Name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    pub user: Name,
    /// The primary group comes first.
    pub groups: Arc<[Name]>,
}

impl Caller {
    pub fn without_groups(user: impl Into<Name>) -> Self {
        Self { user: user.into(), groups: Arc::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Acl {
    Everyone,
    Only { users: BTreeSet<Name>, groups: BTreeSet<Name> },
}

impl Acl {
    pub const NOBODY: Self = Self::Only { users: BTreeSet::new(), groups: BTreeSet::new() };

    /// Users, one space, then groups. So `ann, ops` is the user ann and the group ops.
    pub fn parse(text: &str) -> Self {
        let (users, groups) = text.split_once(' ').unwrap_or((text, ""));
        if users.trim() == "*" || groups.trim() == "*" {
            return Self::Everyone;
        }
        let names = |list: &str| {
            list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(Name::from).collect()
        };
        Self::Only { users: names(users), groups: names(groups) }
    }

    #[must_use]
    pub fn with_user(mut self, user: &str) -> Self {
        if let Self::Only { users, .. } = &mut self {
            users.insert(user.into());
        }
        self
    }

    pub fn admits(&self, caller: &Caller) -> bool {
        match self {
            Self::Everyone => true,
            Self::Only { users, groups } => {
                users.contains(&caller.user)
                    || caller.groups.iter().any(|group| groups.contains(group))
            }
        }
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |names: &BTreeSet<Name>| names.iter().cloned().collect::<Vec<_>>().join(",");
        match self {
            Self::Everyone => f.write_str("*"),
            Self::Only { users, groups } => write!(f, "{} {}", joined(users), joined(groups)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_space_parts_users_from_groups() {
        let ann = Caller { user: "ann".into(), groups: ["eng".into(), "ops".into()].into() };
        for text in ["*", " *", "bob *", "ann", "bob,ann ", "bob, ops", " x, eng "] {
            assert!(Acl::parse(text).admits(&ann), "{text:?}");
        }
        for text in ["", " ", "ops", " ann", "bob, ann", "bob,*", "Ann"] {
            assert!(!Acl::parse(text).admits(&ann), "{text:?}");
        }
    }
}
