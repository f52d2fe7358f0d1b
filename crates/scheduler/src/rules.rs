//! How sizes are counted and rounded, across the cluster.

use std::sync::Arc;
use std::time::Duration;

use creel_model::{Ratio, ResourceIndex, ResourceTypes, Resources};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Calculator {
    /// Hadoop's `DefaultResourceCalculator`: only memory counts.
    #[default]
    Memory,
    /// Hadoop's `DominantResourceCalculator`: every resource counts, and the scarcest decides.
    Dominant,
}

/// The largest share that an amount takes of any resource of a whole, in fixed point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Load(u64);

impl Load {
    const FRACTION_BITS: u32 = 44;
    pub(crate) const FULL: Self = Self(1 << Self::FRACTION_BITS);

    /// Resources that the whole lacks are left out.
    pub(crate) fn of(amount: &Resources, whole: &Resources) -> Self {
        // Products find the largest, so that only one division is needed.
        let (mut largest_part, mut its_whole) = (0, 1);
        amount.for_each_pair(whole, |part, whole| {
            let (part, whole) = (u128::from(part), u128::from(whole));
            if part > 0 && whole > 0 && part * its_whole > largest_part * whole {
                (largest_part, its_whole) = (part, whole);
            }
        });
        Self(u64::try_from((largest_part << Self::FRACTION_BITS) / its_whole).unwrap_or(u64::MAX))
    }

    pub(crate) fn bits(self) -> u64 {
        self.0
    }

    pub(crate) fn is_zero(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn times(self, factor: u64) -> u128 {
        u128::from(self.0) * u128::from(factor)
    }

    pub(crate) fn in_twentieths(self) -> u64 {
        self.0 / (Self::FULL.0 / 20)
    }

    /// `self` as a share of `other`. A share of nothing is the largest there is.
    pub(crate) fn relative_to(self, other: Self) -> Self {
        let share = (u128::from(self.0) << Self::FRACTION_BITS).checked_div(other.0.into());
        Self(share.and_then(|share| u64::try_from(share).ok()).unwrap_or(u64::MAX))
    }
}

impl Calculator {
    /// The part of an amount that limits apply to.
    pub fn counted(self, amount: &Resources) -> Resources {
        match self {
            Self::Memory => Resources::zero().with(ResourceIndex::MEMORY, amount.memory_mb()),
            Self::Dominant => amount.clone(),
        }
    }

    /// The largest part that an amount is of any resource that counts. It is exact, for reports.
    pub(crate) fn share(self, amount: &Resources, whole: &Resources) -> Ratio {
        let counted = self.counted(amount);
        let parts = counted.iter().map(|(index, part)| Ratio::new(part, whole.get(index)));
        parts.max().unwrap_or_default()
    }

    pub(crate) fn load(self, amount: &Resources, whole: &Resources) -> Load {
        match self {
            Self::Memory => Load::of(&self.counted(amount), whole),
            Self::Dominant => Load::of(amount, whole),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rules {
    pub types: Arc<ResourceTypes>,
    pub calculator: Calculator,
    /// The smallest container, and the step by which sizes are rounded up.
    pub minimum: Resources,
    pub maximum: Resources,
    /// Hadoop counts the wait for locality in heartbeats; this turns that into time.
    pub heartbeat_interval: Duration,
}

impl Rules {
    /// The size that a valid ask is granted.
    pub(crate) fn round(&self, asked: &Resources, largest: &Resources) -> Resources {
        let size = asked.at_least(&self.minimum).rounded_up_to(&self.minimum).at_most(largest);
        match self.calculator {
            Calculator::Memory => self.calculator.counted(&size).with(ResourceIndex::VCORES, 1),
            Calculator::Dominant => size,
        }
    }
}
