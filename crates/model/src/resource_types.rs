//! The resource types that a cluster declares, and the one parser for their names.

use std::fmt::Write as _;

use crate::{Name, Quantity, ResourceIndex, Resources, Unit};

pub const MEMORY: &str = "memory-mb";
pub const VCORES: &str = "vcores";
pub const GPU: &str = "yarn.io/gpu";
const FPGA: &str = "yarn.io/fpga";

const MAX_TYPES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResourceError {
    #[error(
        "resource type {name:?} is not declared; add it to yarn.resource-types in \
         resource-types.xml (declared now: {declared})"
    )]
    Undeclared { name: String, declared: String },
    #[error(
        "{0:?} is not a resource name: it must start with a letter, hold only letters, digits, \
         '.', '_' and '-', and may follow one domain and a slash, as in yarn.io/gpu"
    )]
    BadName(String),
    #[error("resource type {0:?} is built in, and must not be declared")]
    BuiltIn(String),
    #[error("resource type {0:?} is given twice")]
    Duplicate(String),
    #[error("resource type {0:?} counts devices, and cannot have a unit")]
    DeviceWithUnit(String),
    #[error("more than {MAX_TYPES} resource types are declared")]
    TooManyTypes,
    #[error("unknown unit {0:?}; the units are p, n, u, m, k, M, G, T, P, Ki, Mi, Gi, Ti and Pi")]
    UnknownUnit(String),
    #[error(
        "{0:?} is not an amount: write a whole number and an optional unit, such as 4 or 512Mi"
    )]
    NotAnAmount(String),
    #[error("the amount {0} does not fit in 64 bits")]
    TooLarge(String),
    #[error("the amount of {name} is negative: {amount}")]
    Negative { name: String, amount: i64 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceType {
    pub name: Name,
    pub unit: Unit,
    pub index: ResourceIndex,
}

/// Gives each declared type its place in a [`Resources`] vector.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceTypes(Vec<ResourceType>);

impl Default for ResourceTypes {
    fn default() -> Self {
        Self(vec![
            ResourceType { name: MEMORY.into(), unit: Unit::MEBI, index: ResourceIndex::MEMORY },
            ResourceType { name: VCORES.into(), unit: Unit::NONE, index: ResourceIndex::VCORES },
        ])
    }
}

impl ResourceTypes {
    pub fn declare(&mut self, name: &str, unit: Unit) -> Result<ResourceIndex, ResourceError> {
        match self.find(name) {
            Some(known) if known.index.is_custom() => Err(ResourceError::Duplicate(name.into())),
            Some(_) => Err(ResourceError::BuiltIn(name.into())),
            None if !is_resource_name(name) => Err(ResourceError::BadName(name.into())),
            None if [GPU, FPGA].contains(&name) && unit != Unit::NONE => {
                Err(ResourceError::DeviceWithUnit(name.into()))
            }
            None if self.0.len() >= MAX_TYPES => Err(ResourceError::TooManyTypes),
            None => {
                let index = ResourceIndex(self.0.len());
                self.0.push(ResourceType { name: name.into(), unit, index });
                Ok(index)
            }
        }
    }

    /// Memory, vcores, then the declared types.
    pub fn iter(&self) -> impl Iterator<Item = &ResourceType> {
        self.0.iter()
    }

    pub fn custom(&self) -> &[ResourceType] {
        &self.0[2..]
    }

    pub fn get(&self, index: ResourceIndex) -> &ResourceType {
        &self.0[index.0]
    }

    /// `memory` is accepted for `memory-mb`, as in Hadoop's queue settings.
    pub fn find(&self, name: &str) -> Option<&ResourceType> {
        let name = if name == "memory" { MEMORY } else { name };
        self.0.iter().find(|known| &*known.name == name)
    }

    pub fn require(&self, name: &str) -> Result<&ResourceType, ResourceError> {
        self.find(name).ok_or_else(|| ResourceError::Undeclared {
            name: name.to_owned(),
            declared: self.iter().map(|known| &*known.name).collect::<Vec<_>>().join(", "),
        })
    }

    /// Reads an amount such as `4Gi` of a named type, in that type's unit.
    pub fn parse_amount(
        &self,
        name: &str,
        text: &str,
    ) -> Result<(ResourceIndex, u64), ResourceError> {
        let resource = self.require(name.trim())?;
        Ok((resource.index, text.parse::<Quantity>()?.in_unit(resource.unit)?))
    }

    /// `<memory:2048, vCores:1, yarn.io/gpu:1>`, the form that Hadoop's messages use.
    pub fn describe(&self, amounts: &Resources) -> String {
        let mut text = format!("<memory:{}, vCores:{}", amounts.memory_mb(), amounts.vcores());
        for (index, amount) in amounts.iter().filter(|(index, _)| index.is_custom()) {
            let ResourceType { name, unit, .. } = self.get(index);
            let _ = write!(text, ", {name}:{amount}{}", unit.symbol());
        }
        text + ">"
    }
}

fn is_resource_name(name: &str) -> bool {
    let is_domain_part = |part: &str| {
        let is_trimmed = !part.is_empty() && !part.starts_with('-') && !part.ends_with('-');
        is_trimmed && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let own = match name.split_once('/') {
        Some((domain, own)) if domain.split('.').all(is_domain_part) => own,
        Some(_) => return false,
        None => name,
    };
    own.starts_with(|c: char| c.is_ascii_alphabetic())
        && own.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_may_hold_dots_and_one_slash() {
        let mut types = ResourceTypes::default();
        for name in ["yarn.io/gpu", "nvidia.com/mig-1g.5gb", "license.matlab", "a_b"] {
            let index = types.declare(name, Unit::NONE).unwrap();
            assert_eq!(types.parse_amount(name, "2"), Ok((index, 2)));
        }
        for name in ["", "1gpu", "a/b/c", "a./b", "-a/b", "a/", "g p u"] {
            assert_eq!(types.declare(name, Unit::NONE), Err(ResourceError::BadName(name.into())));
        }
    }

    #[test]
    fn built_in_and_repeated_names_are_refused() {
        let mut types = ResourceTypes::default();
        for name in ["memory", "memory-mb", "vcores"] {
            assert_eq!(types.declare(name, Unit::NONE), Err(ResourceError::BuiltIn(name.into())));
        }
        types.declare(GPU, Unit::NONE).unwrap();
        assert_eq!(types.declare(GPU, Unit::NONE), Err(ResourceError::Duplicate(GPU.into())));
    }

    #[test]
    fn an_undeclared_name_says_where_to_declare_it() {
        let error = ResourceTypes::default().parse_amount("nvidia.com/gpu", "1").unwrap_err();
        assert!(error.to_string().contains("yarn.resource-types in resource-types.xml"));
    }
}
