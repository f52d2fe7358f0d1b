//! What each queue may have of one partition: a pure function of the tree and the partition's size.

use std::sync::Arc;

use creel_model::{Partition, Ratio, ResourceIndex, ResourceType, Resources};

use crate::rules::Load;
use crate::{Calculator, Claim, Queue, QueueId, QueueTree, Rules};

/// A queue's exact fractions of a partition, one for each resource type.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shares {
    pub guaranteed: Vec<Ratio>,
    pub maximum: Vec<Ratio>,
}

impl Shares {
    /// By queue. `total` matters only where capacities are fixed amounts, which are no share of a
    /// resource that the partition lacks.
    pub fn of_all(
        tree: &QueueTree,
        partition: &Partition,
        total: &Resources,
        rules: &Rules,
    ) -> Vec<Self> {
        let mut shares = vec![Self::default(); tree.iter().len()];
        for resource in rules.types.iter() {
            shares[0].guaranteed.push(Ratio::ONE);
            shares[0].maximum.push(Ratio::ONE);
            let split = Split { partition, resource, total: total.get(resource.index) };
            for parent in tree.iter().filter(|queue| !queue.is_leaf) {
                split.hand_down(tree, parent, &mut shares);
            }
        }
        shares
    }

    /// One figure for reports: the largest share of any resource that counts and exists.
    pub fn dominant(shares: &[Ratio], total: &Resources, rules: &Rules) -> Ratio {
        let counts = |index: ResourceIndex| {
            index == ResourceIndex::MEMORY
                || (rules.calculator == Calculator::Dominant && total.get(index) > 0)
        };
        let counted = rules.types.iter().zip(shares).filter(|(resource, _)| counts(resource.index));
        counted.map(|(_, share)| *share).max().unwrap_or_default()
    }
}

/// The division of one resource of one partition.
struct Split<'a> {
    partition: &'a Partition,
    resource: &'a ResourceType,
    total: u64,
}

impl Split<'_> {
    fn hand_down(&self, tree: &QueueTree, parent: &Queue, shares: &mut [Shares]) {
        let latest = |values: &[Ratio]| values.last().copied().unwrap_or_default();
        let own = &shares[parent.id.0];
        let (guaranteed, maximum) = (latest(&own.guaranteed), latest(&own.maximum));
        let children = || parent.children.iter().map(|child| &tree[*child]);
        let claims: Vec<Claim> = children()
            .map(|child| child.capacity(self.partition).claim(self.resource.index))
            .collect();
        for (child, share) in children().zip(self.divide(guaranteed, &claims)) {
            shares[child.id.0].guaranteed.push(share);
            let claim = child.maximum(self.partition).claim(self.resource.index);
            shares[child.id.0].maximum.push(ceiling(claim, self.total, maximum));
        }
    }

    /// Fixed amounts go first, fractions apply to what is left, and weights split the rest.
    /// Claims that exceed what there is shrink in proportion.
    fn divide(&self, whole: Ratio, claims: &[Claim]) -> Vec<Ratio> {
        let (mut fixed, mut fractions, mut weights) = (Ratio::ZERO, Ratio::ZERO, Ratio::ZERO);
        for claim in claims {
            match *claim {
                Claim::Amount(amount) => fixed = fixed + Ratio::new(amount, self.total),
                Claim::Fraction(fraction) => fractions = fractions + fraction,
                Claim::Weight(weight) => weights = weights + weight,
            }
        }
        let after_fixed = whole.saturating_sub(fixed);
        let per_amount = whole.part_of(fixed).min(Ratio::ONE);
        let per_fraction = after_fixed.part_of(fractions.max(Ratio::ONE));
        let per_weight = (after_fixed * Ratio::ONE.saturating_sub(fractions)).part_of(weights);
        let share = |claim: &Claim| match *claim {
            Claim::Amount(amount) => Ratio::new(amount, self.total) * per_amount,
            Claim::Fraction(fraction) => fraction * per_fraction,
            Claim::Weight(weight) => weight * per_weight,
        };
        claims.iter().map(share).collect()
    }
}

/// A maximum as a share of `total`. As in Hadoop, a maximum of zero is no maximum.
pub(crate) fn ceiling(maximum: Claim, total: u64, parents: Ratio) -> Ratio {
    let own = match maximum {
        Claim::Amount(0) | Claim::Weight(_) | Claim::Fraction(Ratio::ZERO | Ratio::ONE) => parents,
        Claim::Amount(amount) => Ratio::new(amount, total),
        Claim::Fraction(fraction) => fraction * parents,
    };
    own.min(parents)
}

/// One partition, divided among the queues. Copies are cheap.
#[derive(Clone, Debug, Default)]
pub(crate) struct Division {
    pub(crate) total: Resources,
    /// These two are by queue.
    pub(crate) shares: Arc<[Shares]>,
    pub(crate) entitlements: Arc<[Entitlement]>,
}

impl Division {
    pub(crate) fn guaranteed_share(&self, queue: QueueId, rules: &Rules) -> Ratio {
        Shares::dominant(&self.shares[queue.0].guaranteed, &self.total, rules)
    }

    pub(crate) fn maximum_share(&self, queue: QueueId, rules: &Rules) -> Ratio {
        Shares::dominant(&self.shares[queue.0].maximum, &self.total, rules)
    }
}

/// A queue's shares of a partition as amounts. This is the one place where they are rounded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entitlement {
    pub guaranteed: Resources,
    pub maximum: Resources,
    pub(crate) guaranteed_load: Load,
}

impl Entitlement {
    pub fn new(shares: &Shares, total: &Resources, rules: &Rules) -> Self {
        let amounts = |shares: &[Ratio]| -> Resources {
            let paired = rules.types.iter().zip(shares);
            paired
                .map(|(resource, share)| share.of_rounded_down(total.get(resource.index)))
                .collect()
        };
        let maximum = amounts(&shares.maximum);
        let guaranteed = amounts(&shares.guaranteed).at_most(&maximum);
        Self { guaranteed_load: rules.calculator.load(&guaranteed, total), guaranteed, maximum }
    }
}
