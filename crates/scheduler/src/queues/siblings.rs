//! Hadoop's rules for how the capacities of one parent's children go together.

use std::collections::BTreeSet;

use creel_model::{Partition, Ratio, ResourceIndex, Resources};

use super::{Capacity, Claim, Queue, QueueError, QueueTree, partition_property, queue_key};
use crate::Rules;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CapacityMode {
    Percentage,
    Weight,
    Absolute,
}

impl CapacityMode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Percentage => "percentage",
            Self::Weight => "weight",
            Self::Absolute => "absolute",
        }
    }
}

impl Queue {
    /// The kinds of capacity that it sets. Zero percent is the same as setting none.
    fn modes(&self) -> impl Iterator<Item = CapacityMode> {
        self.shares.keys().filter_map(|partition| match self.capacity(partition) {
            Capacity::Uniform(Claim::Fraction(share)) => {
                (!share.is_zero()).then_some(CapacityMode::Percentage)
            }
            Capacity::Uniform(Claim::Weight(_)) => Some(CapacityMode::Weight),
            Capacity::Uniform(Claim::Amount(_)) | Capacity::PerResource(_) => {
                Some(CapacityMode::Absolute)
            }
        })
    }

    pub fn mode(&self) -> CapacityMode {
        self.modes().max().unwrap_or(CapacityMode::Percentage)
    }
}

impl Capacity {
    /// The fixed amounts in it.
    pub fn amounts(&self) -> Resources {
        let Self::PerResource(claims) = self else { return Resources::zero() };
        let amount = |(index, claim): (&ResourceIndex, &Claim)| match claim {
            Claim::Amount(amount) => Some((*index, *amount)),
            _ => None,
        };
        claims
            .iter()
            .filter_map(amount)
            .fold(Resources::zero(), |sum, (index, amount)| sum.with(index, amount))
    }

    pub fn uniform_fraction(&self) -> Option<Ratio> {
        match self {
            Self::Uniform(Claim::Fraction(share)) => Some(*share),
            _ => None,
        }
    }

    fn fraction(&self) -> Ratio {
        self.uniform_fraction().unwrap_or_default()
    }
}

struct Family<'a> {
    parent: &'a Queue,
    children: Vec<&'a Queue>,
}

pub(super) fn check(tree: &QueueTree, parent: &Queue, rules: &Rules) -> Result<(), QueueError> {
    check_absolute_maximum(parent, rules)?;
    check_below_parent(tree, parent, rules)?;
    let family =
        Family { parent, children: parent.children.iter().map(|child| &tree[*child]).collect() };
    if family.children.is_empty() {
        return Ok(());
    }
    // Root holds all of every label that any key names. Below it, only a queue's own keys count.
    let naming: Vec<&Queue> =
        if parent.parent.is_none() { tree.iter().collect() } else { vec![parent] };
    let mut partitions: BTreeSet<&Partition> =
        naming.iter().flat_map(|queue| queue.shares.keys()).collect();
    partitions.insert(&Partition::DEFAULT);
    match family.mode()? {
        CapacityMode::Weight => Ok(()),
        CapacityMode::Percentage => {
            partitions.into_iter().try_for_each(|partition| family.check_sum(partition))
        }
        CapacityMode::Absolute => {
            partitions.into_iter().try_for_each(|partition| family.check_fit(partition, rules))
        }
    }
}

fn check_absolute_maximum(queue: &Queue, rules: &Rules) -> Result<(), QueueError> {
    for partition in queue.shares.keys() {
        let (minimum, maximum) =
            (queue.capacity(partition).amounts(), queue.maximum(partition).amounts());
        if maximum.iter().any(|(index, ceiling)| minimum.get(index) > ceiling) {
            let (minimum, maximum) =
                (rules.types.describe(&minimum), rules.types.describe(&maximum));
            let problem = format!("its capacity, {minimum}, is above its maximum, {maximum}");
            return Err(QueueError::new(
                &queue.path,
                &partition_property(partition, "capacity"),
                problem,
            ));
        }
    }
    Ok(())
}

fn check_below_parent(tree: &QueueTree, queue: &Queue, rules: &Rules) -> Result<(), QueueError> {
    let Some(parent) = queue.parent.map(|parent| &tree[parent]) else { return Ok(()) };
    for partition in queue.shares.keys() {
        let [own, parents] = [queue, parent].map(|queue| queue.maximum(partition).amounts());
        if !parents.is_zero() && own.memory_mb() > parents.memory_mb() {
            let (own, parents) = (rules.types.describe(&own), rules.types.describe(&parents));
            let problem =
                format!("its maximum, {own}, is above that of {}, {parents}", parent.path);
            return Err(QueueError::new(
                &queue.path,
                &partition_property(partition, "maximum-capacity"),
                problem,
            ));
        }
    }
    Ok(())
}

impl Family<'_> {
    fn mode(&self) -> Result<CapacityMode, QueueError> {
        let mut modes =
            self.children.iter().flat_map(|child| child.modes().map(move |mode| (*child, mode)));
        let (first_child, mode) =
            modes.next().unwrap_or((self.children[0], CapacityMode::Percentage));
        let mismatch = |child: &Queue, own: CapacityMode, other: &Queue, others: CapacityMode| {
            let problem = format!(
                "its capacity is of the {} kind, and that of {} is of the {} kind; \
                 to mix them, set yarn.scheduler.capacity.legacy-queue-mode.enabled to false",
                own.name(),
                other.path,
                others.name()
            );
            Err(QueueError::new(&child.path, "capacity", problem))
        };
        if let Some((child, other)) = modes.find(|(_, other)| *other != mode) {
            return mismatch(child, other, first_child, mode);
        }
        let parents = self.parent.mode();
        if self.parent.parent.is_some()
            && (mode == CapacityMode::Absolute) != (parents == CapacityMode::Absolute)
        {
            return mismatch(first_child, mode, self.parent, parents);
        }
        Ok(mode)
    }

    fn check_sum(&self, partition: &Partition) -> Result<(), QueueError> {
        let tolerance = Ratio::new(5, 10_000);
        let sum: Ratio =
            self.children.iter().map(|child| child.capacity(partition).fraction()).sum();
        let is_whole = sum + tolerance >= Ratio::ONE && sum <= Ratio::ONE + tolerance;
        let is_zero = sum <= tolerance;
        let own = self.parent.capacity(partition).fraction();
        let may_be_either =
            self.parent.allows_zero_sum || self.parent.mode() != CapacityMode::Percentage;
        let wanted = match (is_whole, is_zero) {
            (true, _) if may_be_either || !own.is_zero() => return Ok(()),
            (_, true) if may_be_either || own <= tolerance => return Ok(()),
            (true, _) => "0, since it has no capacity there itself",
            _ => "100",
        };
        let property = partition_property(partition, "capacity");
        let terms = self.children.iter().take(20).map(|child| {
            format!("{} {}", child.name(), child.capacity(partition).fraction().to_percent())
        });
        let terms = terms.collect::<Vec<_>>().join(", ");
        let problem = format!(
            "the values of {property} for its children add up to {} ({terms}), and must add up to {wanted}",
            sum.to_percent()
        );
        let key = queue_key(&self.children[0].path, &property);
        Err(QueueError { queue: self.parent.path.clone(), key, problem })
    }

    fn check_fit(&self, partition: &Partition, rules: &Rules) -> Result<(), QueueError> {
        let own = self.parent.capacity(partition).amounts();
        let sum = self
            .children
            .iter()
            .fold(Resources::zero(), |sum, child| sum.plus(&child.capacity(partition).amounts()));
        if own.is_zero() || rules.calculator.counted(&sum).fits_in(&own) {
            return Ok(());
        }
        let (sum, own) = (rules.types.describe(&sum), rules.types.describe(&own));
        let problem =
            format!("its children's capacities add up to {sum}, which is above its own, {own}");
        Err(QueueError::new(&self.parent.path, &partition_property(partition, "capacity"), problem))
    }
}
