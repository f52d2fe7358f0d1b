//! A sorted map for what most often has one entry, and never very many.

use std::borrow::Borrow;

use smallvec::SmallVec;

/// One entry lies in the map itself. Grants go round thousands of queues and applications, so each
/// pointer that a grant follows is a miss of the cache.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SmallMap<K, V>(SmallVec<[(K, V); 1]>);

impl<K, V> Default for SmallMap<K, V> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<K: Clone + Ord, V: Default> SmallMap<K, V> {
    fn find<Q: Ord + ?Sized>(&self, key: &Q) -> Result<usize, usize>
    where
        K: Borrow<Q>,
    {
        self.0.binary_search_by(|(own, _)| own.borrow().cmp(key))
    }

    pub(crate) fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.find(key).ok().map(|index| &self.0[index].1)
    }

    pub(crate) fn contains_key(&self, key: &K) -> bool {
        self.find(key).is_ok()
    }

    /// An absent value counts as the default, and one that is left so is not kept.
    pub(crate) fn update<T>(&mut self, key: &K, change: impl FnOnce(&mut V) -> T) -> T
    where
        V: PartialEq,
    {
        let index = self.find(key).unwrap_or_else(|index| {
            self.0.insert(index, (key.clone(), V::default()));
            index
        });
        let value = &mut self.0[index].1;
        let outcome = change(value);
        if *value == V::default() {
            self.0.remove(index);
        }
        outcome
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.0.iter()
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &K> {
        self.iter().map(|(key, _)| key)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_is_a_sorted_map_without_defaults(steps in prop::collection::vec((0..5_u8, 0..3_u8), 0..40)) {
            let (mut small, mut sorted) = (SmallMap::default(), BTreeMap::new());
            for (key, value) in steps {
                let old = small.update(&key, |own| std::mem::replace(own, value));
                prop_assert_eq!(old, sorted.insert(key, value).unwrap_or(0));
                sorted.retain(|_, value| *value > 0);
                prop_assert!(small.iter().copied().eq(sorted.clone()));
                prop_assert_eq!(small.get(&key), sorted.get(&key));
            }
        }
    }
}
