//! The settings that would lift the limits on an ask. Values are found by trying them on the
//! scheduler's own checks, so advice cannot disagree with a pass.

use std::borrow::Cow;
use std::collections::BTreeMap;

use creel_model::{ApplicationId, Name, Partition, Ratio, ResourceIndex, Resources};

use crate::application::Application;
use crate::entitlement::ceiling;
use crate::limits::Limits;
use crate::partition::PartitionState;
use crate::{
    Capacity, Claim, Entitlement, Obstacle, Origin, Queue, Reason, Scheduler, Shares,
    partition_property, queue_key,
};

/// Values are tried in hundredths, which is how people write them.
const STEPS_PER_ONE: u64 = 100;
const STEPS_PER_HUNDRED: u64 = 100 * STEPS_PER_ONE;
const LARGEST_FACTOR: u64 = 1_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remedy {
    pub key: String,
    pub value: String,
}

impl Remedy {
    fn for_queue(queue: &Queue, property: &str, value: String) -> Self {
        let key = match queue.path.rsplit_once('.').filter(|_| queue.origin == Origin::Legacy) {
            Some((parent, _)) => queue_key(parent, &format!("leaf-queue-template.{property}")),
            None => queue_key(&queue.path, property),
        };
        Self { key, value }
    }
}

impl Scheduler {
    /// The least changes that together lift every limit of an obstacle that a setting can lift.
    pub fn remedies(&self, id: ApplicationId, obstacle: &Obstacle) -> Vec<Remedy> {
        let (Some(application), Some(partition)) =
            (self.applications.get(&id), self.partitions.get(&obstacle.partition))
        else {
            return Vec::new();
        };
        let shape = self.rules.calculator.counted(&obstacle.whole());
        let reasons = obstacle.reasons.iter();
        let mut remedies: Vec<_> =
            reasons.filter_map(|reason| self.allow_one_more(&application.user, reason)).collect();

        // The limits of users and masters follow from the maximums, so those go first.
        let mut entitlements = Cow::Borrowed(&partition.division.entitlements[..]);
        if obstacle.reasons.iter().any(|reason| matches!(reason, Reason::QueueMaximum { .. })) {
            remedies.extend(self.raise_maximums(
                partition,
                application,
                &shape,
                entitlements.to_mut(),
            ));
        }
        let limits =
            Limits { entitlements: &entitlements, ..partition.limits(&self.tree, &self.rules) };
        let (original, user) = (&self.tree[application.leaf], &*application.user);
        let mut trial = Trial { leaf: original.clone(), partition: &partition.name };
        if !application.is_admitted() && obstacle.is_master {
            let is_enough =
                |leaf: &Queue| limits.master_excesses(leaf, user, &shape).next().is_none();
            trial.loosen(&Knob::USUAL, is_enough);
            trial.loosen(&[Knob::MasterShare { most: LARGEST_FACTOR }], is_enough);
        }
        if obstacle.reasons.iter().any(|reason| matches!(reason, Reason::UserLimit { .. })) {
            let (each, count) = (self.rules.calculator.counted(&obstacle.size), obstacle.members());
            trial.loosen(&Knob::USUAL, |leaf| {
                limits.user_excess_for(leaf, user, &each, count).is_none()
            });
        }
        remedies.extend(trial.changes_from(original));
        remedies
    }

    fn allow_one_more(&self, user: &Name, reason: &Reason) -> Option<Remedy> {
        let (owner, running) = match reason {
            Reason::QueueParallel { queue, running, .. } => {
                let value = (running + 1).to_string();
                return Some(Remedy::for_queue(&self.tree[*queue], "max-parallel-apps", value));
            }
            Reason::UserParallel { running, .. } => (format!("user.{user}"), running),
            _ => return None,
        };
        Some(Remedy {
            key: queue_key(&owner, "max-parallel-apps"),
            value: (running + 1).to_string(),
        })
    }

    /// From the root down, since raising a parent's maximum raises its children's.
    fn raise_maximums(
        &self,
        partition: &PartitionState,
        application: &Application,
        shape: &Resources,
        entitlements: &mut [Entitlement],
    ) -> Vec<Remedy> {
        let (total, mut remedies) = (&partition.division.total, Vec::new());
        let lineage: Vec<&Queue> = self.tree.lineage(application.leaf).collect();
        let mut parents = vec![Ratio::ONE; self.rules.types.iter().count()];
        for queue in lineage.into_iter().rev() {
            let shares_with = |maximum: &Capacity| {
                let ceilings = self.rules.types.iter().zip(&parents).map(|(resource, parents)| {
                    ceiling(maximum.claim(resource.index), total.get(resource.index), *parents)
                });
                Shares {
                    maximum: ceilings.collect(),
                    ..partition.division.shares[queue.id.0].clone()
                }
            };
            let used = &partition.usage[queue.id.0].used.amount;
            let amounts_with = |maximum: &Capacity| {
                Entitlement::new(&shares_with(maximum), total, &self.rules).maximum
            };
            let is_enough = |maximum: &Capacity| {
                let amounts = amounts_with(maximum);
                amounts == *total || shape.fits_in(&amounts.minus(used))
            };
            let mut maximum = queue.maximum(&partition.name).clone();
            if !is_enough(&maximum) {
                let present = amounts_with(&maximum);
                let value;
                (maximum, value) = match maximum {
                    Capacity::Uniform(_) => least_percentage(is_enough),
                    Capacity::PerResource(mut claims) => {
                        raise_claims(&mut claims, &present, used, shape);
                        let value = self.written(&claims);
                        (Capacity::PerResource(claims), value)
                    }
                };
                let property = partition_property(&partition.name, "maximum-capacity");
                remedies.push(Remedy::for_queue(queue, &property, value));
            }
            let shares = shares_with(&maximum);
            entitlements[queue.id.0] = Entitlement::new(&shares, total, &self.rules);
            parents = shares.maximum;
        }
        remedies
    }

    fn written(&self, claims: &BTreeMap<ResourceIndex, Claim>) -> String {
        let items = claims.iter().map(|(index, claim)| {
            let name = if *index == ResourceIndex::MEMORY {
                "memory"
            } else {
                &self.rules.types.get(*index).name
            };
            match claim {
                Claim::Amount(amount) => format!("{name}={amount}"),
                Claim::Fraction(fraction) => format!("{name}={}%", fraction.to_percent()),
                Claim::Weight(weight) => format!("{name}={weight}w"),
            }
        });
        format!("[{}]", items.collect::<Vec<_>>().join(","))
    }
}

/// Raises the claims that leave no room for `shape`, and keeps the others as they were written.
fn raise_claims(
    claims: &mut BTreeMap<ResourceIndex, Claim>,
    maximum: &Resources,
    used: &Resources,
    shape: &Resources,
) {
    for (index, _) in shape.minus(&maximum.minus(used)).iter().filter(|(_, lack)| *lack > 0) {
        let needed = used.get(index).saturating_add(shape.get(index));
        match claims.get_mut(&index) {
            None | Some(Claim::Amount(0)) => {}
            Some(Claim::Amount(amount)) => *amount = needed.max(*amount),
            Some(claim) => *claim = Claim::Amount(needed),
        }
    }
}

fn least_percentage(is_enough: impl Fn(&Capacity) -> bool) -> (Capacity, String) {
    let capacity = |steps| Capacity::Uniform(Claim::Fraction(Ratio::new(steps, STEPS_PER_HUNDRED)));
    let steps = least(STEPS_PER_HUNDRED, |steps| is_enough(&capacity(steps)));
    (capacity(steps), decimal(steps))
}

/// The least number from 1 that is enough, or else `most`.
fn least(most: u64, mut is_enough: impl FnMut(u64) -> bool) -> u64 {
    let (mut too_few, mut enough) = (0, most);
    while too_few + 1 < enough {
        let middle = too_few.midpoint(enough);
        if is_enough(middle) {
            enough = middle;
        } else {
            too_few = middle;
        }
    }
    enough
}

fn decimal(steps: u64) -> String {
    let text = format!("{}.{:02}", steps / STEPS_PER_ONE, steps % STEPS_PER_ONE);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// A setting of a leaf's that only loosens its limits as it rises.
#[derive(Clone, Copy)]
enum Knob {
    MinimumUserShare,
    UserFactor,
    /// It goes above one only where a tiny guarantee leaves no other way.
    MasterShare {
        most: u64,
    },
}

impl Knob {
    /// Those that change most for other users come first, and are the first to be spared.
    const USUAL: [Self; 3] =
        [Self::MinimumUserShare, Self::UserFactor, Self::MasterShare { most: 1 }];

    fn most_steps(self) -> u64 {
        match self {
            Self::MinimumUserShare => STEPS_PER_ONE,
            Self::UserFactor => LARGEST_FACTOR * STEPS_PER_ONE,
            Self::MasterShare { most } => most * STEPS_PER_ONE,
        }
    }
}

/// A copy of a leaf, on which values are tried.
struct Trial<'a> {
    leaf: Queue,
    partition: &'a Partition,
}

impl Trial<'_> {
    /// `None` is no limit already.
    fn get(&self, leaf: &Queue, knob: Knob) -> Option<Ratio> {
        match knob {
            Knob::MinimumUserShare => Some(leaf.policy.minimum_user_share),
            Knob::UserFactor => leaf.policy.user_factor,
            Knob::MasterShare { .. } => Some(leaf.master_share(self.partition)),
        }
    }

    fn set(&mut self, knob: Knob, value: Ratio) {
        match knob {
            Knob::MinimumUserShare => self.leaf.policy.minimum_user_share = value,
            Knob::UserFactor => self.leaf.policy.user_factor = Some(value),
            Knob::MasterShare { .. } => {
                self.leaf.shares.entry(self.partition.clone()).or_default().master_share =
                    Some(value);
            }
        }
    }

    /// Turns every knob fully up, and then each back as far as it will go. Changes nothing if
    /// fully up is not enough.
    fn loosen(&mut self, knobs: &[Knob], is_enough: impl Fn(&Queue) -> bool) {
        let stepped = |steps| Ratio::new(steps, STEPS_PER_ONE);
        let present = |knob| Some((knob, self.get(&self.leaf, knob)?));
        let knobs: Vec<_> = knobs.iter().copied().filter_map(present).collect();
        for (knob, value) in &knobs {
            self.set(*knob, stepped(knob.most_steps()).max(*value));
        }
        let can_help = is_enough(&self.leaf);
        for (knob, value) in knobs {
            self.set(knob, value);
            if can_help && !is_enough(&self.leaf) {
                let steps = least(knob.most_steps(), |steps| {
                    self.set(knob, stepped(steps));
                    is_enough(&self.leaf)
                });
                self.set(knob, stepped(steps));
            }
        }
    }

    fn changes_from(&self, original: &Queue) -> impl Iterator<Item = Remedy> {
        Knob::USUAL.into_iter().filter_map(move |knob| {
            let value = self.get(&self.leaf, knob)?;
            let steps = value.of_rounded_up(STEPS_PER_ONE);
            let (property, written) = match knob {
                Knob::MinimumUserShare => {
                    ("minimum-user-limit-percent".to_owned(), steps.to_string())
                }
                Knob::UserFactor => ("user-limit-factor".to_owned(), decimal(steps)),
                Knob::MasterShare { .. } => (
                    partition_property(self.partition, "maximum-am-resource-percent"),
                    decimal(steps),
                ),
            };
            (self.get(original, knob) != Some(value))
                .then(|| Remedy::for_queue(original, &property, written))
        })
    }
}
