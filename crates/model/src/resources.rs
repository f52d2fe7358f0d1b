//! The one resource vector.

use std::fmt;

/// Hadoop's amounts are signed 64-bit numbers.
pub const MAX_AMOUNT: u64 = i64::MAX.unsigned_abs();

/// Memory, vcores and two more types need no allocation.
const INLINE: usize = 4;

/// A type's position in every vector, as [`crate::ResourceTypes`] assigned it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceIndex(pub(crate) usize);

impl ResourceIndex {
    pub const MEMORY: Self = Self(0);
    pub const VCORES: Self = Self(1);

    pub fn is_custom(self) -> bool {
        self > Self::VCORES
    }
}

/// An amount of every resource type. Arithmetic covers all of them or none.
///
/// The order is by memory first, and serves only to keep vectors in sorted collections.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resources {
    head: [u64; INLINE],
    /// Never ends in a zero, so equal amounts are equal values.
    tail: Box<[u64]>,
}

impl Resources {
    pub fn zero() -> Self {
        Self::default()
    }

    pub fn get(&self, index: ResourceIndex) -> u64 {
        match index.0.checked_sub(INLINE) {
            None => self.head[index.0],
            Some(offset) => self.tail.get(offset).copied().unwrap_or(0),
        }
    }

    pub fn with(mut self, index: ResourceIndex, amount: u64) -> Self {
        match index.0.checked_sub(INLINE) {
            None => self.head[index.0] = amount,
            Some(offset) => {
                let mut tail = self.tail.into_vec();
                tail.resize(tail.len().max(offset + 1), 0);
                tail[offset] = amount;
                self.tail = without_trailing_zeros(tail);
            }
        }
        self
    }

    pub fn memory_mb(&self) -> u64 {
        self.get(ResourceIndex::MEMORY)
    }

    pub fn vcores(&self) -> u64 {
        self.get(ResourceIndex::VCORES)
    }

    /// The amounts that are not zero.
    pub fn iter(&self) -> impl Iterator<Item = (ResourceIndex, u64)> {
        let amounts = self.head.iter().chain(&self.tail).copied().enumerate();
        amounts
            .filter(|(_, amount)| *amount > 0)
            .map(|(index, amount)| (ResourceIndex(index), amount))
    }

    pub fn is_zero(&self) -> bool {
        self.head == [0; INLINE] && self.tail.is_empty()
    }

    #[inline]
    pub fn fits_in(&self, room: &Self) -> bool {
        self.head.iter().zip(&room.head).all(|(wanted, free)| wanted <= free)
            && self.tail.len() <= room.tail.len()
            && self.tail.iter().zip(&room.tail).all(|(wanted, free)| wanted <= free)
    }

    /// Combines two vectors type by type. `combine(0, 0)` must be zero.
    #[inline]
    pub fn zip_with(&self, other: &Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        let head = std::array::from_fn(|index| combine(self.head[index], other.head[index]));
        if self.tail.is_empty() && other.tail.is_empty() {
            return Self { head, tail: Box::default() };
        }
        let indexes = (INLINE..INLINE + self.tail.len().max(other.tail.len())).map(ResourceIndex);
        let tail = indexes.map(|index| combine(self.get(index), other.get(index))).collect();
        Self { head, tail: without_trailing_zeros(tail) }
    }

    /// Changes every amount. `change(0)` must be zero.
    #[inline]
    pub fn map(&self, change: impl Fn(u64) -> u64) -> Self {
        self.zip_with(self, |amount, _| change(amount).min(MAX_AMOUNT))
    }

    /// The sum, unless an amount would pass [`MAX_AMOUNT`].
    pub fn checked_plus(&self, other: &Self) -> Option<Self> {
        let sum = self.zip_with(other, u64::saturating_add);
        let in_range = sum.iter().all(|(_, amount)| amount <= MAX_AMOUNT);
        in_range.then_some(sum)
    }

    /// The sum, held at [`MAX_AMOUNT`]. Running totals never get there, because the cluster's
    /// own total is checked when a node joins.
    #[inline]
    pub fn plus(&self, other: &Self) -> Self {
        self.zip_with(other, |left, right| left.saturating_add(right).min(MAX_AMOUNT))
    }

    /// The difference, held at zero.
    #[inline]
    pub fn minus(&self, other: &Self) -> Self {
        self.zip_with(other, u64::saturating_sub)
    }

    /// In resource-seconds, rounded down.
    pub fn for_time(&self, time: std::time::Duration) -> Self {
        self.map(|amount| {
            (u128::from(amount) * time.as_millis() / 1000).try_into().unwrap_or(u64::MAX)
        })
    }

    pub fn times(&self, count: u64) -> Self {
        self.map(|amount| amount.saturating_mul(count))
    }

    #[inline]
    pub fn at_least(&self, floor: &Self) -> Self {
        self.zip_with(floor, u64::max)
    }

    #[inline]
    pub fn at_most(&self, ceiling: &Self) -> Self {
        self.zip_with(ceiling, u64::min)
    }

    /// Rounds each amount up to a multiple of its step. A step of zero leaves it alone.
    pub fn rounded_up_to(&self, steps: &Self) -> Self {
        self.zip_with(steps, |amount, step| {
            amount.checked_next_multiple_of(step).unwrap_or(amount).min(MAX_AMOUNT)
        })
    }

    pub fn rounded_down_to(&self, steps: &Self) -> Self {
        self.zip_with(steps, |amount, step| amount - amount.checked_rem(step).unwrap_or(0))
    }
}

fn without_trailing_zeros(mut amounts: Vec<u64>) -> Box<[u64]> {
    while amounts.last() == Some(&0) {
        amounts.pop();
    }
    amounts.into()
}

/// Amounts in the order of their types: memory, vcores, then the declared ones.
impl FromIterator<u64> for Resources {
    fn from_iter<I: IntoIterator<Item = u64>>(amounts: I) -> Self {
        let mut amounts = amounts.into_iter().fuse().map(|amount| amount.min(MAX_AMOUNT));
        let head = std::array::from_fn(|_| amounts.next().unwrap_or(0));
        Self { head, tail: without_trailing_zeros(amounts.collect()) }
    }
}

impl<'a> std::iter::Sum<&'a Self> for Resources {
    fn sum<I: Iterator<Item = &'a Self>>(terms: I) -> Self {
        terms.fold(Self::zero(), |sum, term| sum.plus(term))
    }
}

impl fmt::Debug for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.head.iter().chain(&self.tail)).finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn vector() -> impl Strategy<Value = Resources> {
        prop::collection::vec(prop_oneof![Just(0), 0..1000_u64], 0..9)
            .prop_map(Resources::from_iter)
    }

    #[test]
    fn a_sum_past_64_signed_bits_is_refused() {
        let huge = Resources::from_iter([0, 0, 0, 0, 0, MAX_AMOUNT]);
        assert_eq!(huge.checked_plus(&huge), None);
        assert_eq!(huge.plus(&huge), huge);
    }

    proptest! {
        #[test]
        fn what_is_added_can_be_taken_away(left in vector(), right in vector()) {
            prop_assert_eq!(left.plus(&right).minus(&right), left);
        }

        #[test]
        fn fitting_means_that_nothing_is_left_over(size in vector(), room in vector()) {
            prop_assert_eq!(size.fits_in(&room), size.minus(&room).is_zero());
        }

        #[test]
        fn rounding_brackets_the_amount(size in vector(), steps in vector()) {
            prop_assert!(size.rounded_down_to(&steps).fits_in(&size));
            prop_assert!(size.fits_in(&size.rounded_up_to(&steps)));
            prop_assert!(size.rounded_up_to(&steps).fits_in(&size.plus(&steps)));
        }
    }
}
