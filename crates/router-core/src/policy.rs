//! Which of the members that could run a submission should have it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use creel_model::Name;
use fastrand::Rng;

use crate::survey::last_name;
use crate::{Outlook, Parameters, Prospect, Weights};

const MANAGERS: &str = "org.apache.hadoop.yarn.server.federation.policies.manager";
/// The policy of every queue that has none.
const ANY_QUEUE: &str = "*";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// One that can start the application now, or else the one with the shortest backlog.
    #[default]
    Ready,
    Uniform,
    Weighted,
    /// The one with a host that the master asks for, or else as `Weighted`.
    Locality,
    Hash,
    Priority,
    Load,
    Reject,
}

impl Kind {
    const ALL: [Self; 8] = [
        Self::Ready,
        Self::Uniform,
        Self::Weighted,
        Self::Locality,
        Self::Hash,
        Self::Priority,
        Self::Load,
        Self::Reject,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Uniform => "uniform",
            Self::Weighted => "weighted",
            Self::Locality => "locality",
            Self::Hash => "hash",
            Self::Priority => "priority",
            Self::Load => "load",
            Self::Reject => "reject",
        }
    }

    /// The classes that stand for it, without their packages. The first is the one that is written.
    fn classes(self) -> &'static [&'static str] {
        match self {
            Self::Ready => &["ReadyPolicyManager"],
            Self::Uniform => {
                &["UniformBroadcastPolicyManager", "HomePolicyManager", "UniformRandomRouterPolicy"]
            }
            Self::Weighted => &["WeightedHomePolicyManager", "WeightedRandomRouterPolicy"],
            Self::Locality => &["WeightedLocalityPolicyManager", "LocalityRouterPolicy"],
            Self::Hash => &["HashBroadcastPolicyManager", "HashBasedRouterPolicy"],
            Self::Priority => &["PriorityBroadcastPolicyManager", "PriorityRouterPolicy"],
            Self::Load => &["LoadBasedPolicyManager", "LoadBasedRouterPolicy"],
            Self::Reject => &["RejectAllPolicyManager", "RejectRouterPolicy"],
        }
    }

    pub fn class(self) -> String {
        let package = if matches!(self, Self::Ready | Self::Load) { "creel" } else { MANAGERS };
        format!("{package}.{}", self.classes()[0])
    }

    fn needs_weights(self) -> bool {
        matches!(self, Self::Weighted | Self::Locality | Self::Priority)
    }

    /// Before it is saved. Hadoop cannot list weights that do not come to 1.
    pub fn check(self, parameters: &Parameters) -> Result<(), String> {
        let name = self.name();
        if !self.reads_weights() && !parameters.router.is_empty() {
            Err(format!(
                "{name} takes no weights; set yarn.federation.policy-manager in the client's files \
                 to one that does, such as {}, or use `creel routeradmin --kind`",
                Self::Weighted.class()
            ))
        } else if self.needs_weights()
            && !(parameters.router.come_to_one() && parameters.proxy.come_to_one())
        {
            Err(format!("{name} needs weights that come to 1, such as a:0.7,b:0.3"))
        } else {
            Ok(())
        }
    }

    pub fn reads_weights(self) -> bool {
        self.needs_weights() || matches!(self, Self::Ready | Self::Load)
    }
}

/// By its name, or by a class.
impl FromStr for Kind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let is_meant =
            |kind: &Self| kind.name() == text || kind.classes().contains(&last_name(text));
        Self::ALL.into_iter().find(is_meant).ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            format!("{text:?} is not one of Hadoop's own policy managers, or one of {names}")
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub kind: Kind,
    weights: Weights,
}

/// Of the queues that have a policy, the one that counts. A queue cannot be rid of its policy by
/// going under its other name.
pub fn policy_name_for<'a>(queue: &str, names: &'a [String]) -> Option<&'a String> {
    let is_same_queue = |name: &&String| last_name(name) == queue || last_name(queue) == *name;
    let exactly = |wanted: &str| names.iter().find(|name| *name == wanted);
    exactly(queue)
        .or_else(|| exactly(&format!("root.{queue}")))
        .or_else(|| names.iter().find(is_same_queue))
        .or_else(|| exactly(ANY_QUEUE))
}

impl Policy {
    pub fn read(class: &str, parameters: &[u8]) -> Result<Self, String> {
        let kind: Kind = class.parse()?;
        let weights = if kind.reads_weights() {
            Parameters::decode(parameters)?.router
        } else {
            Weights::default()
        };
        if kind.needs_weights() && weights.is_empty() {
            return Err(format!("the policy {} needs weights, and has none", kind.name()));
        }
        Ok(Self { kind, weights })
    }

    pub fn admits(&self, member: &str) -> bool {
        self.kind != Kind::Reject && (self.weights.is_empty() || self.weights.of(member) > 0)
    }

    /// The order in which to try the members that have a prospect. `all` are those in use.
    pub fn order(
        &self,
        queue: &str,
        all: &BTreeSet<Name>,
        prospects: &BTreeMap<Name, Prospect>,
        random: &mut Rng,
    ) -> Vec<Name> {
        let mut order = match self.kind {
            Kind::Hash => by_hash(queue, all),
            Kind::Weighted | Kind::Locality => draw(prospects, random, |id, _| self.weights.of(id)),
            Kind::Ready => draw(prospects, random, |_, prospect| prospect.free_mb),
            Kind::Uniform | Kind::Priority | Kind::Load | Kind::Reject => {
                draw(prospects, random, |_, _| 1)
            }
        };
        order.retain(|id| self.admits(id) && prospects.contains_key(id));
        let is_sure = |id: &Name| prospects[id].outlook != Outlook::Doubtful;
        if order.iter().any(is_sure) {
            order.retain(is_sure);
        }
        match self.kind {
            Kind::Ready => order.sort_by_key(|id| (prospects[id].outlook, prospects[id].backlog)),
            Kind::Locality => order.sort_by_key(|id| !prospects[id].has_preferred_host),
            Kind::Priority => order.sort_by_key(|id| Reverse(self.weights.of(id))),
            Kind::Load => order.sort_by_key(|id| Reverse(prospects[id].free_mb)),
            Kind::Uniform | Kind::Weighted | Kind::Hash | Kind::Reject => {}
        }
        order
    }
}

/// Each place goes to one of those that are left, by chance in proportion to its weight.
fn draw(
    prospects: &BTreeMap<Name, Prospect>,
    random: &mut Rng,
    weight: impl Fn(&str, &Prospect) -> u64,
) -> Vec<Name> {
    let weighed = prospects.iter().map(|(id, own)| (id, u128::from(weight(id, own).max(1))));
    let (mut left, mut order): (Vec<_>, _) = (weighed.collect(), Vec::new());
    while !left.is_empty() {
        let mut ticket = random.u128(..left.iter().map(|(_, weight)| weight).sum::<u128>());
        let mut index = 0;
        while let Some(rest) = ticket.checked_sub(left[index].1) {
            (ticket, index) = (rest, index + 1);
        }
        order.push(left.remove(index).0.clone());
    }
    order
}

/// Java's hash of the name picks one of those that are left, so a queue keeps the member that
/// Hadoop's Router gave it.
fn by_hash(queue: &str, all: &BTreeSet<Name>) -> Vec<Name> {
    let hash = queue
        .encode_utf16()
        .fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    let mut left: Vec<_> = all.iter().cloned().collect();
    (1..=left.len()).rev().map(|count| left.remove(hash.unsigned_abs() as usize % count)).collect()
}
