use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Mul};

/// An exact non-negative fraction, so that a share of a share is rounded once, when it is applied.
///
/// A result whose lowest terms pass 64 bits is rounded down to the nearest that fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ratio {
    numerator: u64,
    denominator: u64,
}

impl Ratio {
    pub const ZERO: Self = Self { numerator: 0, denominator: 1 };
    pub const ONE: Self = Self { numerator: 1, denominator: 1 };

    /// Anything over zero is zero: the share of a resource that does not exist.
    pub fn new(numerator: u64, denominator: u64) -> Self {
        Self::reduced(numerator.into(), denominator.into())
    }

    pub fn whole(number: u64) -> Self {
        Self { numerator: number, denominator: 1 }
    }

    pub fn percent(percent: u64) -> Self {
        Self::new(percent, 100)
    }

    fn reduced(numerator: u128, denominator: u128) -> Self {
        if numerator == 0 || denominator == 0 {
            return Self::ZERO;
        }
        let divisor = greatest_common_divisor(numerator, denominator);
        let (numerator, denominator) = (numerator / divisor, denominator / divisor);
        if let (Ok(numerator), Ok(denominator)) = (numerator.try_into(), denominator.try_into()) {
            return Self { numerator, denominator };
        }
        let excess_bits = u64::BITS - numerator.max(denominator).leading_zeros() + 1;
        Self::reduced(numerator >> excess_bits, denominator.div_ceil(1 << excess_bits))
    }

    /// Both numerators over their common denominator, which comes last.
    fn over_common_denominator(self, other: Self) -> (u128, u128, u128) {
        (
            wide_product(self.numerator, other.denominator),
            wide_product(other.numerator, self.denominator),
            wide_product(self.denominator, other.denominator),
        )
    }

    pub fn is_zero(self) -> bool {
        self.numerator == 0
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        let (left, right, denominator) = self.over_common_denominator(other);
        Self::reduced(left.saturating_sub(right), denominator)
    }

    /// `self / whole`, or zero if the whole is.
    pub fn part_of(self, whole: Self) -> Self {
        let (part, whole, _) = self.over_common_denominator(whole);
        Self::reduced(part, whole)
    }

    /// One over it, or zero if it is.
    pub fn inverse(self) -> Self {
        let Self { numerator, denominator } = self;
        if self.is_zero() { self } else { Self { numerator: denominator, denominator: numerator } }
    }

    #[inline]
    pub fn of_rounded_down(self, amount: u64) -> u64 {
        if self.denominator == 1 {
            return amount.saturating_mul(self.numerator);
        }
        let exact = wide_product(amount, self.numerator);
        u64::try_from(exact / u128::from(self.denominator)).unwrap_or(u64::MAX)
    }

    pub fn of_rounded_up(self, amount: u64) -> u64 {
        let exact = wide_product(amount, self.numerator);
        u64::try_from(exact.div_ceil(self.denominator.into())).unwrap_or(u64::MAX)
    }

    /// For reports only: no decision may rest on a float.
    #[expect(clippy::cast_precision_loss, clippy::cast_possible_truncation)]
    pub fn to_f32(self) -> f32 {
        (self.numerator as f64 / self.denominator as f64) as f32
    }

    pub fn to_percent(self) -> f32 {
        (self * Self::whole(100)).to_f32()
    }
}

fn wide_product(left: u64, right: u64) -> u128 {
    u128::from(left) * u128::from(right)
}

fn greatest_common_divisor(mut left: u128, mut right: u128) -> u128 {
    while right != 0 {
        (left, right) = (right, left % right);
    }
    left
}

impl Default for Ratio {
    fn default() -> Self {
        Self::ZERO
    }
}

impl Mul for Ratio {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self::reduced(
            wide_product(self.numerator, other.numerator),
            wide_product(self.denominator, other.denominator),
        )
    }
}

impl Add for Ratio {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (left, right, denominator) = self.over_common_denominator(other);
        match left.checked_add(right) {
            Some(sum) => Self::reduced(sum, denominator),
            None => Self::reduced(left / 2 + right / 2, denominator.div_ceil(2)),
        }
    }
}

impl std::iter::Sum for Ratio {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::ZERO, Add::add)
    }
}

impl Ord for Ratio {
    fn cmp(&self, other: &Self) -> Ordering {
        let (left, right, _) = self.over_common_denominator(*other);
        left.cmp(&right)
    }
}

impl PartialOrd for Ratio {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_f32().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_share_of_a_share_is_rounded_once() {
        let third_of_three_quarters = Ratio::new(1, 3) * Ratio::percent(75);
        assert_eq!(third_of_three_quarters.of_rounded_down(4), 1);
        assert_eq!(Ratio::new(1, 3) + Ratio::new(2, 3), Ratio::ONE);
    }

    proptest! {
        #[test]
        fn a_product_of_shares_never_exceeds_either(terms: [u64; 4]) {
            let share = |a: u64, b: u64| Ratio::new(a.min(b), a.max(b));
            let (left, right) = (share(terms[0], terms[1]), share(terms[2], terms[3]));
            prop_assert!(left * right <= left.min(right));
        }

        #[test]
        fn a_difference_never_exceeds_what_it_is_taken_from(terms: [u64; 4]) {
            let (left, right) = (Ratio::new(terms[0], terms[1]), Ratio::new(terms[2], terms[3]));
            prop_assert!(left.saturating_sub(right) <= left);
            prop_assert_eq!(left + right, right + left);
        }
    }
}
