//! A queue's shares of the whole federation: the mean of its shares in the members, each weighted by
//! the memory that it is a share of. A member that lacks the queue gives it none.

use super::grouped;
use crate::survey::last_name;

/// Sums are of whole billionths, since a sum of floats depends on its order.
const SCALE: f64 = 1e9;
/// Far above any percentage, and small enough that no sum overflows.
const MAX_VALUE: f64 = 1e6;
const MAX_WEIGHT: i64 = 1 << 50;

/// If nothing has any weight, all count alike.
#[derive(Debug, Default)]
pub(super) struct Mean {
    weighted: i128,
    weights: i128,
    plain: i128,
    count: i128,
}

#[expect(clippy::cast_possible_truncation, clippy::cast_precision_loss, reason = "all is bounded")]
impl Mean {
    fn add(mut self, (value, weight): (f64, i64)) -> Self {
        let value = (value.clamp(-MAX_VALUE, MAX_VALUE) * SCALE).round() as i128;
        let weight = i128::from(weight.clamp(0, MAX_WEIGHT));
        self.weighted += value * weight;
        self.weights += weight;
        self.plain += value;
        self.count += 1;
        self
    }

    pub(super) fn value(&self) -> f64 {
        let mean = self.weighted.checked_div(self.weights).or(self.plain.checked_div(self.count));
        mean.unwrap_or(0) as f64 / SCALE
    }

    pub(super) fn to_f32(&self) -> f32 {
        self.value() as f32
    }

    pub(super) fn rounded_down(&self) -> i64 {
        self.value() as i64
    }
}

impl FromIterator<(f64, i64)> for Mean {
    fn from_iter<I: IntoIterator<Item = (f64, i64)>>(weighed: I) -> Self {
        weighed.into_iter().fold(Self::default(), Self::add)
    }
}

/// One member's description of a queue.
pub(super) trait Queue: Sized {
    fn name(&self) -> String;
    fn children(&self) -> &[Self];
    /// Its guarantee and its maximum in MB, if it has a part in that partition.
    fn memory(&self, label: &str) -> Option<(i64, i64)>;
}

/// What a share is a share of.
#[derive(Clone, Copy, Debug)]
pub(super) enum Basis {
    OwnGuarantee,
    ParentsGuarantee,
    ParentsMaximum,
    Partition,
}

/// Where a queue is, or would be, in one member's tree.
struct Seat<'a, Q> {
    own: Option<&'a Q>,
    parent: Option<&'a Q>,
    root: &'a Q,
}

/// One path in every member's tree.
pub(super) struct Namesakes<'a, Q>(Vec<Seat<'a, Q>>);

impl<'a, Q: Queue> Namesakes<'a, Q> {
    pub(super) fn roots(roots: impl Iterator<Item = &'a Q>) -> Self {
        Self(roots.map(|root| Seat { own: Some(root), parent: Some(root), root }).collect())
    }

    pub(super) fn present(&self) -> Vec<&'a Q> {
        self.0.iter().filter_map(|seat| seat.own).collect()
    }

    /// With their names, in order.
    pub(super) fn children(&self) -> Vec<(String, Self)> {
        let below = self.0.iter().enumerate().flat_map(|(member, seat)| {
            let children = seat.own.map_or(&[][..], Q::children).iter();
            children.map(move |child| (last_name(&child.name()).to_owned(), (member, child)))
        });
        let seated = |found: Vec<(usize, &'a Q)>| {
            let seats = self.0.iter().enumerate().map(|(member, seat)| Seat {
                own: found.iter().find(|(owner, _)| *owner == member).map(|(_, child)| *child),
                parent: seat.own,
                root: seat.root,
            });
            Self(seats.collect())
        };
        grouped(below).into_iter().map(|(name, found)| (name, seated(found))).collect()
    }

    pub(super) fn share(
        &self,
        label: &str,
        basis: Basis,
        read: impl Fn(&Q) -> Option<f64>,
    ) -> Mean {
        let weighed = self.0.iter().filter_map(|seat| {
            let holder = match basis {
                Basis::OwnGuarantee => seat.own?,
                Basis::ParentsGuarantee | Basis::ParentsMaximum => seat.parent?,
                Basis::Partition => seat.root,
            };
            let (guarantee, maximum) =
                holder.memory(label).or(label.is_empty().then_some((0, 0)))?;
            let weight = match basis {
                Basis::OwnGuarantee | Basis::ParentsGuarantee => guarantee,
                Basis::ParentsMaximum | Basis::Partition => maximum,
            };
            Some((seat.own.and_then(&read).unwrap_or(0.0), weight))
        });
        weighed.collect()
    }
}
