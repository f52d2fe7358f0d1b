//! Hadoop's formulas for what one user, and a queue's masters, may hold in one partition.

use creel_model::{Partition, Ratio, Resources};

use crate::rules::Load;
use crate::usage::QueueUsage;
use crate::{Entitlement, Queue, QueueId, QueueTree, Reason, Rules};

/// Everything that a limit depends on. Advice is found by trying other values in it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits<'a> {
    pub(crate) rules: &'a Rules,
    pub(crate) tree: &'a QueueTree,
    pub(crate) partition: &'a Partition,
    pub(crate) total: &'a Resources,
    pub(crate) entitlements: &'a [Entitlement],
    pub(crate) usage: &'a [QueueUsage],
}

impl Limits<'_> {
    pub(crate) fn load(&self, amount: &Resources) -> Load {
        self.rules.calculator.load(amount, self.total)
    }

    /// What a queue may still take before it reaches its own maximum.
    pub(crate) fn below_maximum(&self, queue: QueueId) -> Resources {
        self.entitlements[queue.0].maximum.minus(&self.usage[queue.0].used.amount)
    }

    /// What a leaf may still take before it, an ancestor or the partition is full.
    pub(crate) fn queue_headroom(&self, leaf: QueueId) -> Resources {
        let lineage = self.tree.lineage(leaf);
        lineage.fold(self.total.clone(), |room, queue| room.at_most(&self.below_maximum(queue.id)))
    }

    /// The limit of a user of weight one.
    pub(crate) fn base_user_limit(&self, leaf: &Queue) -> Resources {
        let usage = &self.usage[leaf.id.0];
        self.limit_among(leaf, &usage.used.amount, &usage.active.used, usage.active.weight)
    }

    /// The same if every user who holds anything were asking for more.
    pub(crate) fn limit_among_all_users(&self, leaf: &Queue) -> Resources {
        let usage = &self.usage[leaf.id.0];
        let weight = usage.users.keys().map(|user| leaf.user_weight(user)).sum();
        self.limit_among(leaf, &usage.used.amount, &usage.used.amount, weight)
    }

    /// The leaf uses `used`, of which users of this summed weight are to split `shared`.
    fn limit_among(
        &self,
        leaf: &Queue,
        used: &Resources,
        shared: &Resources,
        weight: Ratio,
    ) -> Resources {
        let minimum = &self.rules.minimum;
        let guarantee = self.entitlements[leaf.id.0].guaranteed.at_least(minimum);
        let current =
            if self.load(used) < self.load(&guarantee) { guarantee } else { used.plus(minimum) };

        let weight = if weight.is_zero() { Ratio::ONE } else { weight };
        let even_split = scale_up(&shared.plus(minimum), weight.inverse());
        let promised = scale_up(&current, leaf.policy.minimum_user_share);
        let cap = self.user_cap(leaf);
        let share = std::cmp::max_by_key(even_split, promised, |amount| self.load(amount));
        std::cmp::min_by_key(share, cap, |amount| self.load(amount)).rounded_up_to(minimum)
    }

    /// What the user limit factor allows a user of weight one.
    fn user_cap(&self, leaf: &Queue) -> Resources {
        let entitlement = &self.entitlements[leaf.id.0];
        match leaf.policy.user_factor {
            Some(factor) if !entitlement.guaranteed_load.is_zero() => {
                let guarantee = entitlement.guaranteed.at_least(&self.rules.minimum);
                guarantee.map(|amount| factor.of_rounded_down(amount))
            }
            _ => entitlement.maximum.clone(),
        }
    }

    /// Spares most grants the formula. By default a user is promised all that the leaf uses, and
    /// then only the cap can bind.
    fn is_plainly_within_limit(&self, leaf: &Queue, name: &str) -> bool {
        leaf.policy.minimum_user_share == Ratio::ONE
            && leaf.user_weights.is_empty()
            && self.used_by(leaf.id, name).fits_in(&self.user_cap(leaf))
    }

    /// The weight applies after the cap, so it lifts the cap too.
    pub(crate) fn weighted(&self, base_limit: &Resources, leaf: &Queue, user: &str) -> Resources {
        match leaf.user_weight(user) {
            Ratio::ONE => base_limit.clone(),
            weight => base_limit
                .map(|amount| weight.of_rounded_down(amount))
                .rounded_down_to(&self.rules.minimum),
        }
    }

    pub(crate) fn user_limit(&self, leaf: &Queue, user: &str) -> Resources {
        self.weighted(&self.base_user_limit(leaf), leaf, user)
    }

    pub(crate) fn used_by(&self, leaf: QueueId, user: &str) -> Resources {
        self.usage[leaf.0].users.get(user).map(|usage| usage.used.clone()).unwrap_or_default()
    }

    /// A user is served while at or under the limit, whatever the size of the ask.
    pub(crate) fn is_within(&self, used: &Resources, user_limit: &Resources) -> bool {
        used.fits_in(user_limit) || self.load(used) <= self.load(user_limit)
    }

    pub(crate) fn user_excess(&self, leaf: &Queue, name: &str) -> Option<Reason> {
        if self.is_plainly_within_limit(leaf, name) {
            debug_assert!(
                self.is_within(&self.used_by(leaf.id, name), &self.user_limit(leaf, name))
            );
            return None;
        }
        let (used, limit) = (self.used_by(leaf.id, name), self.user_limit(leaf, name));
        (!self.is_within(&used, &limit)).then_some(Reason::UserLimit { used, limit })
    }

    /// Several containers at once are allowed if the last of them would be, coming by itself.
    pub(crate) fn user_excess_for(
        &self,
        leaf: &Queue,
        name: &str,
        shape: &Resources,
        count: u32,
    ) -> Option<Reason> {
        let excess = self.user_excess(leaf, name);
        if count <= 1 {
            return excess;
        }
        self.user_excess_after(leaf, name, &shape.times((count - 1).into())).or(excess)
    }

    /// The limit rises with what the user holds.
    pub(crate) fn user_limit_after(&self, leaf: &Queue, name: &str, more: &Resources) -> Resources {
        let usage = &self.usage[leaf.id.0];
        let (in_leaf, shared) = (usage.used.amount.plus(more), usage.active.used.plus(more));
        self.weighted(&self.limit_among(leaf, &in_leaf, &shared, usage.active.weight), leaf, name)
    }

    pub(crate) fn user_excess_after(
        &self,
        leaf: &Queue,
        name: &str,
        more: &Resources,
    ) -> Option<Reason> {
        let (used, limit) =
            (self.used_by(leaf.id, name).plus(more), self.user_limit_after(leaf, name, more));
        (!self.is_within(&used, &limit)).then_some(Reason::UserLimit { used, limit })
    }

    /// The most that a user is allowed, with the leaf to themselves.
    pub(crate) fn highest_user_limit(&self, leaf: &Queue, name: &str) -> Resources {
        self.weighted(&self.limit_among(leaf, self.total, self.total, Ratio::ONE), leaf, name)
    }

    /// The limits that forbid one more master. A queue's first starts whatever its size.
    pub(crate) fn master_excesses(
        &self,
        leaf: &Queue,
        name: &str,
        shape: &Resources,
    ) -> impl Iterator<Item = Reason> + use<> {
        let usage = &self.usage[leaf.id.0];
        let exceeds = |used: &Resources, limit: &Resources| {
            !usage.masters.is_zero() && !shape.fits_in(&limit.minus(used))
        };
        let (used, limit) = (usage.masters.clone(), self.master_limit(leaf));
        let of_queue = exceeds(&used, &limit).then_some(Reason::MasterLimit { used, limit });
        let used = usage.users.get(name).map(|own| own.masters.clone()).unwrap_or_default();
        let limit = self.user_master_limit(leaf, leaf.user_weight(name));
        let of_user = exceeds(&used, &limit).then_some(Reason::UserMasterLimit { used, limit });
        of_queue.into_iter().chain(of_user)
    }

    pub(crate) fn master_limit(&self, leaf: &Queue) -> Resources {
        let guarantee = &self.entitlements[leaf.id.0].guaranteed;
        let basis = if self.partition.is_default() {
            let used = &self.usage[leaf.id.0].used.amount;
            // A first master starts whatever the limit, and for such a leaf Hadoop shows the highest.
            let is_idle = self.usage[leaf.id.0].masters.is_zero();
            let within_reach =
                if is_idle { self.total.clone() } else { self.queue_headroom(leaf.id).plus(used) };
            guarantee.at_least(&within_reach.at_most(&self.entitlements[leaf.id.0].maximum))
        } else {
            guarantee.clone()
        };
        scale_up(&basis, leaf.master_share(self.partition)).rounded_up_to(&self.rules.minimum)
    }

    pub(crate) fn user_master_limit(&self, leaf: &Queue, weight: Ratio) -> Resources {
        let even_split = Ratio::new(1, self.usage[leaf.id.0].active.count.max(1));
        let user_share = (even_split.max(leaf.policy.minimum_user_share) * weight).min(Ratio::ONE);
        let guarantees = leaf.policy.user_factor.map_or(Ratio::ONE, |factor| user_share * factor);
        let guarantee = &self.entitlements[leaf.id.0].guaranteed;
        let own = scale_up(guarantee, leaf.master_share(self.partition) * guarantees);
        own.rounded_up_to(&self.rules.minimum).at_most(&self.master_limit(leaf))
    }
}

fn scale_up(amount: &Resources, by: Ratio) -> Resources {
    if by == Ratio::ONE { amount.clone() } else { amount.map(|amount| by.of_rounded_up(amount)) }
}
