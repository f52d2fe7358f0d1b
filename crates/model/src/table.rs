//! A map for the lookups that every container and heartbeat makes.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::ops::Index;

/// Below this, giving memory back costs more than it saves.
const LEAST_CAPACITY: usize = 16;

/// A hash map whose hash order cannot be seen, so it can decide nothing. Going through it sorts it:
/// use a `BTreeMap` where that is frequent.
#[derive(Clone)]
pub struct Table<K, V>(HashMap<K, V, foldhash::fast::RandomState>);

impl<K: Hash + Ord, V> Table<K, V> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key)
    }

    #[inline]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.0.get_mut(key)
    }

    #[inline]
    pub fn contains_key(&self, key: &K) -> bool {
        self.0.contains_key(key)
    }

    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        self.0.insert(key, value)
    }

    #[inline]
    pub fn get_or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        self.0.entry(key).or_default()
    }

    #[inline]
    pub fn remove(&mut self, key: &K) -> Option<V> {
        let value = self.0.remove(key)?;
        self.give_memory_back();
        Some(value)
    }

    pub fn retain(&mut self, is_kept: impl Fn(&K, &V) -> bool) {
        self.0.retain(|key, value| is_kept(key, value));
        self.give_memory_back();
    }

    /// A burst must not be paid for ever after.
    fn give_memory_back(&mut self) {
        if self.0.capacity() > 8 * self.len().max(LEAST_CAPACITY) {
            self.0.shrink_to(2 * self.len());
        }
    }

    /// In the order of their keys. Only those that are wanted are sorted.
    pub fn select<F: Fn(&K, &V) -> bool>(
        &self,
        is_wanted: F,
    ) -> impl Iterator<Item = (&K, &V)> + use<'_, K, V, F> {
        let mut entries: Vec<_> =
            self.0.iter().filter(|(key, value)| is_wanted(key, value)).collect();
        entries.sort_unstable_by_key(|(key, _)| *key);
        entries.into_iter()
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.select(|_, _| true).map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.select(|_, _| true).map(|(_, value)| value)
    }
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Hash + Ord, V> Index<&K> for Table<K, V> {
    type Output = V;

    #[inline]
    fn index(&self, key: &K) -> &V {
        &self.0[key]
    }
}

impl<K: Hash + Ord + fmt::Debug, V: fmt::Debug> fmt::Debug for Table<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.select(|_, _| true)).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_burst_leaves_no_room_behind() {
        let mut table = Table::default();
        (0..100_000).for_each(|key| _ = table.insert(key, ()));
        (10..100_000).for_each(|key| _ = table.remove(&key));
        assert!(table.0.capacity() <= 8 * LEAST_CAPACITY);
    }

    proptest! {
        #[test]
        fn it_cannot_be_told_from_a_sorted_map(steps: Vec<(u8, Option<u8>)>) {
            let (mut table, mut sorted) = (Table::default(), BTreeMap::new());
            for (key, value) in steps {
                let (own, expected) = match value {
                    Some(value) => (table.insert(key, value), sorted.insert(key, value)),
                    None => (table.remove(&key), sorted.remove(&key)),
                };
                prop_assert_eq!(own, expected);
            }
            prop_assert_eq!(format!("{table:?}"), format!("{sorted:?}"));
        }
    }
}
