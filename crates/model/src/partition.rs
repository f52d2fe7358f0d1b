use std::fmt;

use crate::Name;

/// A set of nodes that share a label. Nodes without one form the partition whose name is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition(Option<Name>);

impl Partition {
    pub const DEFAULT: Self = Self(None);

    pub fn named(label: &str) -> Self {
        Self((!label.is_empty()).then(|| label.into()))
    }

    pub fn label(&self) -> &str {
        self.0.as_deref().unwrap_or("")
    }

    pub fn is_default(&self) -> bool {
        self.0.is_none()
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(label) => write!(f, "partition {label}"),
            None => f.write_str("the default partition"),
        }
    }
}
