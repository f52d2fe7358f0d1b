//! The least of a fixed number of entries, any of which may change or be absent.

/// A binary tree in an array: the children of `i` are `2i` and `2i + 1`, the entries are its second
/// half, and every other place repeats the lesser of its children.
#[derive(Clone, Debug)]
pub(crate) struct Tournament<T>(Vec<Option<T>>);

impl<T: Copy + Ord> Tournament<T> {
    pub(crate) fn of_size(entries: usize) -> Self {
        Self(vec![None; 2 * entries])
    }

    pub(crate) fn least(&self) -> Option<&T> {
        self.0.get(1)?.as_ref()
    }

    pub(crate) fn set(&mut self, position: usize, entry: Option<T>) {
        let (mut index, mut winner) = (self.0.len() / 2 + position, entry);
        while index > 0 && self.0[index] != winner {
            self.0[index] = winner;
            if let Some(rival) = &self.0[index ^ 1]
                && winner.as_ref().is_none_or(|winner| rival < winner)
            {
                winner = Some(*rival);
            }
            index /= 2;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_agrees_with_a_scan(size in 1..20_usize, steps: Vec<(usize, Option<u8>)>) {
            let (mut tournament, mut entries) = (Tournament::of_size(size), vec![None; size]);
            for (position, entry) in steps {
                tournament.set(position % size, entry);
                entries[position % size] = entry;
                prop_assert_eq!(tournament.least(), entries.iter().flatten().min());
            }
        }
    }
}
