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
    tail: Option<Box<Tail>>,
}

/// The amounts of further types. It is never empty and never ends in a zero, so equal amounts are
/// equal values. Few sites have any, so it is kept out of the way of the arithmetic.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Tail(Vec<u64>);

impl Tail {
    fn of(mut amounts: Vec<u64>) -> Option<Box<Self>> {
        while amounts.last() == Some(&0) {
            amounts.pop();
        }
        (!amounts.is_empty()).then(|| Box::new(Self(amounts)))
    }

    #[cold]
    fn fits_in(&self, room: &[u64]) -> bool {
        self.0.len() <= room.len() && self.0.iter().zip(room).all(|(wanted, free)| wanted <= free)
    }

    #[cold]
    fn zip(left: &[u64], right: &[u64], combine: &dyn Fn(u64, u64) -> u64) -> Option<Box<Self>> {
        let at = |amounts: &[u64], index: usize| amounts.get(index).copied().unwrap_or(0);
        let indexes = 0..left.len().max(right.len());
        Self::of(indexes.map(|index| combine(at(left, index), at(right, index))).collect())
    }
}

impl Resources {
    pub fn zero() -> Self {
        Self::default()
    }

    #[inline]
    fn tail(&self) -> &[u64] {
        self.tail.as_ref().map_or(&[], |tail| &tail.0)
    }

    #[inline]
    pub fn get(&self, index: ResourceIndex) -> u64 {
        match index.0.checked_sub(INLINE) {
            None => self.head[index.0],
            Some(offset) => self.tail().get(offset).copied().unwrap_or(0),
        }
    }

    #[inline]
    pub fn with(mut self, index: ResourceIndex, amount: u64) -> Self {
        match index.0.checked_sub(INLINE) {
            None => self.head[index.0] = amount,
            Some(offset) => {
                let mut tail = self.tail().to_vec();
                tail.resize(tail.len().max(offset + 1), 0);
                tail[offset] = amount;
                self.tail = Tail::of(tail);
            }
        }
        self
    }

    #[inline]
    pub fn memory_mb(&self) -> u64 {
        self.get(ResourceIndex::MEMORY)
    }

    pub fn vcores(&self) -> u64 {
        self.get(ResourceIndex::VCORES)
    }

    /// The amounts that are not zero.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (ResourceIndex, u64)> {
        let amounts = self.head.iter().chain(self.tail()).copied().enumerate();
        amounts
            .filter(|(_, amount)| *amount > 0)
            .map(|(index, amount)| (ResourceIndex(index), amount))
    }

    /// Visits its amounts, each with that of `other` for the same type. Zeros may be left out.
    #[inline]
    pub fn for_each_pair(&self, other: &Self, mut visit: impl FnMut(u64, u64)) {
        for (own, others) in self.head.iter().zip(&other.head) {
            visit(*own, *others);
        }
        for (own, others) in self.tail().iter().zip(other.tail()) {
            visit(*own, *others);
        }
    }

    #[inline]
    pub fn is_zero(&self) -> bool {
        self.head == [0; INLINE] && self.tail.is_none()
    }

    #[inline]
    pub fn has_custom(&self) -> bool {
        self.head[ResourceIndex::VCORES.0 + 1..] != [0; INLINE - 2] || self.tail.is_some()
    }

    #[inline]
    pub fn fits_in(&self, room: &Self) -> bool {
        self.head.iter().zip(&room.head).all(|(wanted, free)| wanted <= free)
            && self.tail.as_ref().is_none_or(|tail| tail.fits_in(room.tail()))
    }

    /// Combines two vectors type by type. `combine(0, 0)` must be zero.
    #[inline]
    pub fn zip_with(&self, other: &Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        let head = std::array::from_fn(|index| combine(self.head[index], other.head[index]));
        if self.tail.is_none() && other.tail.is_none() {
            return Self { head, tail: None };
        }
        Self { head, tail: Tail::zip(self.tail(), other.tail(), &combine) }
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

    /// [`Self::plus`], in place.
    #[inline]
    pub fn add(&mut self, other: &Self) {
        self.merge(other, |left, right| left.saturating_add(right).min(MAX_AMOUNT));
    }

    /// [`Self::minus`], in place.
    #[inline]
    pub fn subtract(&mut self, other: &Self) {
        self.merge(other, u64::saturating_sub);
    }

    #[inline]
    fn merge(&mut self, other: &Self, combine: impl Fn(u64, u64) -> u64) {
        for (own, others) in self.head.iter_mut().zip(other.head) {
            *own = combine(*own, others);
        }
        if self.tail.is_some() || other.tail.is_some() {
            self.merge_tail(other, &combine);
        }
    }

    #[cold]
    fn merge_tail(&mut self, other: &Self, combine: &dyn Fn(u64, u64) -> u64) {
        self.tail = Tail::zip(self.tail(), other.tail(), combine);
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

    /// [`Self::at_least`] of two others, in place. Says whether that has changed it.
    #[inline]
    pub fn become_most_of(&mut self, first: &Self, second: &Self) -> bool {
        if self.tail.is_some() || first.tail.is_some() || second.tail.is_some() {
            let old = std::mem::replace(self, first.at_least(second));
            return old != *self;
        }
        let mut changed_bits = 0;
        for (own, (first, second)) in self.head.iter_mut().zip(first.head.iter().zip(&second.head))
        {
            let most = *first.max(second);
            changed_bits |= std::mem::replace(own, most) ^ most;
        }
        changed_bits != 0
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

/// Amounts in the order of their types: memory, vcores, then the declared ones.
impl FromIterator<u64> for Resources {
    fn from_iter<I: IntoIterator<Item = u64>>(amounts: I) -> Self {
        let mut amounts = amounts.into_iter().fuse().map(|amount| amount.min(MAX_AMOUNT));
        let head = std::array::from_fn(|_| amounts.next().unwrap_or(0));
        Self { head, tail: Tail::of(amounts.collect()) }
    }
}

impl<'a> std::iter::Sum<&'a Self> for Resources {
    fn sum<I: Iterator<Item = &'a Self>>(terms: I) -> Self {
        terms.fold(Self::zero(), |sum, term| sum.plus(term))
    }
}

impl fmt::Debug for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.head.iter().chain(self.tail())).finish()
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
