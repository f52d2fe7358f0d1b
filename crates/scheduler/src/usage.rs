//! Running totals for one queue in one partition. They are views of the ledger; `audit` recounts them.

use creel_model::{Name, Ratio, Resources};

use crate::small_map::SmallMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Add,
    Remove,
}

impl Change {
    #[inline]
    pub(crate) fn apply(self, total: &mut Resources, amount: &Resources) {
        match self {
            Self::Add => total.add(amount),
            Self::Remove => total.subtract(amount),
        }
    }

    pub(crate) fn count(self, total: &mut u64, number: u64) {
        match self {
            Self::Add => *total += number,
            Self::Remove => *total -= number,
        }
    }
}

/// Some containers, and their summed size.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holding {
    pub amount: Resources,
    pub containers: u64,
}

impl Holding {
    pub(crate) fn one(size: &Resources) -> Self {
        Self { amount: size.clone(), containers: 1 }
    }

    pub(crate) fn change(&mut self, change: Change, by: &Self) {
        change.apply(&mut self.amount, &by.amount);
        change.count(&mut self.containers, by.containers);
    }

    pub fn add(&mut self, other: &Self) {
        self.change(Change::Add, other);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct UserUsage {
    pub(crate) used: Resources,
    pub(crate) masters: Resources,
    /// Asks that wait here. A user with any is active, and shares in the user limit.
    pub(crate) asks: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ActiveUsers {
    pub(crate) count: u64,
    pub(crate) weight: Ratio,
    pub(crate) used: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct QueueUsage {
    pub(crate) used: Holding,
    /// The rest is kept for leaves only.
    pub(crate) masters: Resources,
    /// A user who holds and wants nothing is not remembered.
    pub(crate) users: SmallMap<Name, UserUsage>,
    pub(crate) active: ActiveUsers,
}

impl QueueUsage {
    pub(crate) fn charge_user(&mut self, user: &Name, change: Change, amount: &Resources) {
        let is_active = self.users.update(user, |usage| {
            change.apply(&mut usage.used, amount);
            usage.asks > 0
        });
        if is_active {
            change.apply(&mut self.active.used, amount);
        }
    }

    pub(crate) fn charge_master(&mut self, user: &Name, change: Change, size: &Resources) {
        change.apply(&mut self.masters, size);
        self.users.update(user, |usage| change.apply(&mut usage.masters, size));
    }

    pub(crate) fn count_ask(&mut self, user: &Name, weight: Ratio, change: Change) {
        let used_if_flipped = self.users.update(user, |usage| {
            let was_active = usage.asks > 0;
            change.count(&mut usage.asks, 1);
            (was_active != (usage.asks > 0)).then(|| usage.used.clone())
        });
        if let Some(used) = used_if_flipped {
            change.count(&mut self.active.count, 1);
            change.apply(&mut self.active.used, &used);
            self.active.weight = match change {
                Change::Add => self.active.weight + weight,
                Change::Remove if self.active.count == 0 => Ratio::ZERO,
                Change::Remove => self.active.weight.saturating_sub(weight),
            };
        }
    }
}
