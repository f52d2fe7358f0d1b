//! Amounts by the resource's name. Members may declare different types, in different units, so no
//! one list of types could number them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use creel_model::{MAX_AMOUNT, MEMORY, Name, Quantity, ResourceTypes, Unit, VCORES};
use creel_proto::{self as proto, to_i32, to_i64};
use serde_json::{Value, json};

use crate::json;

/// A resource that is not named counts as none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Amounts(BTreeMap<Name, Quantity>);

fn is_custom(name: &str) -> bool {
    ![MEMORY, VCORES].contains(&name)
}

fn symbol(amount: Quantity) -> &'static str {
    amount.unit.map_or("", Unit::symbol)
}

/// An amount too large to say in the unit is as good as the largest.
fn in_unit_of(amount: Quantity, other: Quantity) -> u64 {
    other.unit.map_or(Ok(amount.value), |unit| amount.in_unit(unit)).unwrap_or(MAX_AMOUNT)
}

impl FromIterator<(Name, Quantity)> for Amounts {
    fn from_iter<I: IntoIterator<Item = (Name, Quantity)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl Amounts {
    /// Hadoop shows an amount below zero where a node or a queue is overbooked.
    fn read<'a>(
        memory: i64,
        vcores: i64,
        listed: impl Iterator<Item = (&'a str, i64, Option<&'a str>)>,
    ) -> Self {
        let custom = listed.filter(|(name, ..)| is_custom(name));
        let all = custom.chain([(MEMORY, memory, Some("Mi")), (VCORES, vcores, Some(""))]);
        all.map(|(name, value, unit)| {
            let unit = unit.and_then(|symbol| symbol.parse().ok());
            (name.into(), Quantity { value: u64::try_from(value).unwrap_or(0), unit })
        })
        .collect()
    }

    pub fn from_message(message: &proto::Resource) -> Self {
        let listed = message.resource_value_map.iter();
        let listed = listed.map(|entry| (&*entry.key, entry.value(), entry.units.as_deref()));
        Self::read(message.memory(), message.virtual_cores().into(), listed)
    }

    pub fn from_document(document: &Value) -> Self {
        let number = |field: &Value| json::integer(field).unwrap_or(0);
        let listed = json::items(&document["resourceInformations"]["resourceInformation"]);
        let listed = listed.iter().filter_map(|entry| {
            Some((entry["name"].as_str()?, number(&entry["value"]), entry["units"].as_str()))
        });
        Self::read(number(&document["memory"]), number(&document["vCores"]), listed)
    }

    pub fn to_message(&self) -> proto::Resource {
        let custom = self.custom().map(|(name, amount)| proto::ResourceInformation {
            key: name.to_string(),
            value: Some(to_i64(amount.value)),
            units: Some(symbol(*amount).to_owned()),
        });
        proto::Resource {
            memory: Some(to_i64(self.memory_mb())),
            virtual_cores: Some(to_i32(self.value(VCORES))),
            resource_value_map: custom.collect(),
        }
    }

    pub fn to_document(&self) -> Value {
        let built_in = [MEMORY, VCORES].into_iter().filter_map(|name| self.0.get_key_value(name));
        let each = built_in.chain(self.custom()).map(|(name, amount)| {
            json!({
                "maximumAllocation": MAX_AMOUNT,
                "minimumAllocation": 0,
                "name": **name,
                "resourceType": "COUNTABLE",
                "units": symbol(*amount),
                "value": amount.value,
            })
        });
        json!({
            "memory": self.memory_mb(),
            "vCores": self.value(VCORES),
            "resourceInformations": {"resourceInformation": each.collect::<Value>()},
        })
    }

    /// The types that it names. One that Creel could not declare is left out.
    pub fn types(&self) -> ResourceTypes {
        let mut types = ResourceTypes::default();
        for (name, amount) in self.custom() {
            let _ = types.declare(name, amount.unit.unwrap_or(Unit::NONE));
        }
        types
    }

    fn custom(&self) -> impl Iterator<Item = (&Name, &Quantity)> {
        self.0.iter().filter(|(name, _)| is_custom(name))
    }

    fn value(&self, name: &str) -> u64 {
        self.0.get(name).map_or(0, |amount| amount.value)
    }

    pub fn memory_mb(&self) -> u64 {
        self.value(MEMORY)
    }

    pub fn sum(parts: &[Self]) -> Self {
        Self::combine(parts, |total, part| total.saturating_add(part).min(MAX_AMOUNT))
    }

    /// The most of each resource that any has.
    pub fn most(parts: &[Self]) -> Self {
        Self::combine(parts, u64::max)
    }

    /// Each amount is converted once, to the finest unit that any part uses, so order cannot matter.
    fn combine(parts: &[Self], fold: fn(u64, u64) -> u64) -> Self {
        let names: BTreeSet<_> = parts.iter().flat_map(|part| part.0.keys()).collect();
        let combined = |name: &Name| {
            let amounts = || parts.iter().filter_map(|part| part.0.get(name));
            let none = Quantity { value: 0, unit: amounts().filter_map(|own| own.unit).min() };
            let value = amounts().map(|amount| in_unit_of(*amount, none)).fold(0, fold);
            (name.clone(), Quantity { value, ..none })
        };
        names.into_iter().map(combined).collect()
    }

    /// Changes each amount that `other` names too.
    fn adjusted(&self, other: &Self, adjust: fn(u64, u64) -> u64) -> Self {
        let adjusted = self.0.iter().map(|(name, own)| {
            let theirs = other.0.get(name).map(|theirs| in_unit_of(*theirs, *own));
            let value = theirs.map_or(own.value, |theirs| adjust(own.value, theirs));
            (name.clone(), Quantity { value, ..*own })
        });
        adjusted.collect()
    }

    /// A resource that the cap does not name stays as it is.
    pub fn capped_by(&self, cap: &Self) -> Self {
        self.adjusted(cap, u64::min)
    }

    pub fn minus(&self, other: &Self) -> Self {
        self.adjusted(other, u64::saturating_sub)
    }

    pub fn fits_in(&self, room: &Self) -> bool {
        self.0.iter().all(|(name, wanted)| match room.0.get(name) {
            Some(there) => in_unit_of(*wanted, *there) <= there.value,
            None => wanted.value == 0,
        })
    }
}

impl fmt::Display for Amounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let built_in = [(MEMORY, "memory"), (VCORES, "vCores")].into_iter();
        let built_in = built_in
            .filter_map(|(name, title)| Some(format!("{title}:{}", self.0.get(name)?.value)));
        let custom = self.custom().map(|(name, amount)| format!("{name}:{amount}"));
        write!(f, "<{}>", built_in.chain(custom).collect::<Vec<_>>().join(", "))
    }
}
