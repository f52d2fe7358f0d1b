//! Documents are built as JSON values, in which null means that a field is left out.

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;

/// Keeps a 32-bit float's short form: 55.555557, not 55.55555725097656.
pub fn float(number: f32) -> Value {
    number.to_string().parse::<f64>().map_or(Value::Null, Value::from)
}

/// The fields of two objects.
pub fn merged(mut first: Value, second: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut first, second) {
        fields.extend(more);
    }
    first
}

pub(crate) struct WithoutNulls<'a>(pub(crate) &'a Value);

impl Serialize for WithoutNulls<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(fields) => {
                let present = fields.iter().filter(|(_, value)| !value.is_null());
                serializer.collect_map(present.map(|(name, value)| (name, WithoutNulls(value))))
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(WithoutNulls)),
            plain => plain.serialize(serializer),
        }
    }
}

/// `{"name": [items]}`, or `{}` if there are none. Each item is described only as it is written,
/// so a long list is never in memory twice.
#[derive(Debug)]
pub struct Listing<'a, T, F> {
    name: &'static str,
    items: &'a [T],
    describe: F,
}

impl<'a, T, F: Fn(&T) -> Value> Listing<'a, T, F> {
    pub fn new(name: &'static str, items: &'a [T], describe: F) -> Self {
        Self { name, items, describe }
    }

    pub(crate) fn even_if_empty(&self) -> impl Serialize {
        std::collections::BTreeMap::from([(self.name, Items(self))])
    }
}

struct Items<'a, T, F>(&'a Listing<'a, T, F>);

struct Item(Value);

impl<T, F: Fn(&T) -> Value> Serialize for Listing<'_, T, F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if !self.items.is_empty() {
            map.serialize_entry(self.name, &Items(self))?;
        }
        map.end()
    }
}

impl<T, F: Fn(&T) -> Value> Serialize for Items<'_, T, F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.items.iter().map(|item| Item((self.0.describe)(item))))
    }
}

impl Serialize for Item {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        WithoutNulls(&self.0).serialize(serializer)
    }
}

/// A tree of documents, each with its children under `{outer: {inner: [...]}}`. As in a
/// [`Listing`], each is described only as it is written.
#[derive(Clone, Copy)]
pub struct Nested<'a, T> {
    top: T,
    names: [&'static str; 2],
    describe: &'a dyn Fn(T) -> Value,
    children: &'a dyn Fn(T) -> Vec<T>,
}

impl<'a, T> Nested<'a, T> {
    pub fn new(
        top: T,
        names: [&'static str; 2],
        describe: &'a dyn Fn(T) -> Value,
        children: &'a dyn Fn(T) -> Vec<T>,
    ) -> Self {
        Self { top, names, describe, children }
    }
}

impl<T: std::fmt::Debug> std::fmt::Debug for Nested<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Nested").field(&self.top).finish()
    }
}

impl<T: Copy> Serialize for Nested<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (own, [outer, inner]) = ((self.describe)(self.top), self.names);
        let mut map = serializer.serialize_map(None)?;
        for (name, value) in
            own.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
        {
            map.serialize_entry(name, &WithoutNulls(value))?;
        }
        let below: Vec<_> =
            (self.children)(self.top).into_iter().map(|top| Self { top, ..*self }).collect();
        if !below.is_empty() {
            map.serialize_entry(outer, &std::collections::BTreeMap::from([(inner, below)]))?;
        }
        map.end()
    }
}
