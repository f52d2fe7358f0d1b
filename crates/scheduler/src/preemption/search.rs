//! Finding the node, and the victims, at which one container costs least.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::ControlFlow;

use creel_model::Resources;

use super::Cause;
use super::draft::{Candidate, Claimant, Draft};
use crate::NodeKey;

/// How many nodes that would do are compared. Those with the least work to lose are tried first.
const NODES_COMPARED: usize = 64;

/// Victims of a lower rank go first. Of equal ones, those that lose the least work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(clippy::struct_excessive_bools, reason = "they are digits of one key")]
struct Rank {
    is_master: bool,
    is_in_gang: bool,
    is_unwarned: bool,
    is_within_queue: bool,
    is_own_label: bool,
    /// In coarse steps, so that one victim seldom changes the rank of all the others.
    utilization: Reverse<u64>,
    priority: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    /// That of the dearest victim.
    rank: Option<Rank>,
    work: u128,
}

pub(super) type Chosen<'a> = Vec<(Candidate<'a>, Cause)>;

impl<'a> Draft<'a> {
    fn rank(&self, victim: &Candidate<'_>, cause: Cause) -> Rank {
        let leaf = victim.owner.leaf;
        Rank {
            is_master: victim.container.is_master,
            is_in_gang: victim.owner.is_gang,
            is_unwarned: !victim.is_warned,
            is_within_queue: cause.is_within_queue(),
            is_own_label: !victim.is_borrowed,
            utilization: Reverse(
                self.utilization(leaf, &self.usage[leaf.0].used.amount).in_twentieths(),
            ),
            priority: victim.owner.priority,
        }
    }

    fn cost(&self, victims: &Chosen<'_>) -> Cost {
        let ranks = victims.iter().map(|(victim, cause)| self.rank(victim, *cause));
        let work = victims.iter().fold(0, |sum: u128, (victim, _)| sum.saturating_add(victim.work));
        Cost { rank: ranks.max(), work }
    }

    /// The cheapest of some candidates that make up a lack, and none that is not needed.
    pub(super) fn cover<'b>(
        &self,
        claimant: &Claimant<'_>,
        lack: &Resources,
        candidates: impl Iterator<Item = &'b Candidate<'a>>,
    ) -> Option<Chosen<'a>>
    where
        'a: 'b,
    {
        let left =
            candidates.take_while(|_| !lack.is_zero()).filter(|victim| !self.is_taken(victim));
        let left = left.inspect(|_| self.effort.set(self.effort.get() + 1));
        let mut allowed: Chosen<'a> = left
            .filter_map(|victim| {
                Some((*victim, self.cause(claimant, victim, lack, &victim.container.size)?))
            })
            .collect();
        allowed.sort_by_cached_key(|(victim, cause)| {
            (self.rank(victim, *cause), victim.work, Reverse(victim.container.id))
        });
        let mut freed = Resources::zero();
        allowed.retain(|(victim, _)| {
            let helps = !lack.minus(&freed).at_most(&victim.container.size).is_zero();
            if helps {
                freed = freed.plus(&victim.container.size);
            }
            helps
        });
        if !lack.fits_in(&freed) {
            return None;
        }
        allowed.reverse();
        allowed.retain(|(victim, _)| {
            let without = freed.minus(&victim.container.size);
            let is_needed = !lack.fits_in(&without);
            if !is_needed {
                freed = without;
            }
            is_needed
        });
        let is_still_allowed = |(victim, _): &(Candidate<'_>, Cause)| {
            self.cause(claimant, victim, lack, &freed).is_some()
        };
        (allowed.len() < 2 || allowed.iter().all(is_still_allowed)).then_some(allowed)
    }

    pub(super) fn victims_on(
        &self,
        claimant: &Claimant<'_>,
        node: NodeKey,
        only_warned: bool,
    ) -> Option<Chosen<'a>> {
        self.effort.set(self.effort.get() + 1);
        let candidates = self.candidates.get(&node).into_iter().flatten();
        let candidates = candidates.filter(|victim| victim.is_warned || !only_warned);
        self.cover(claimant, &self.lack_on(claimant, node)?, candidates)
    }

    /// Every node, those with the least work to lose first.
    pub(super) fn nodes_in_order(&self) -> Vec<NodeKey> {
        let mut nodes: Vec<_> = self.partition.hosts.values().flatten().copied().collect();
        nodes.sort_by_cached_key(|node| {
            let candidates = self.candidates.get(node).into_iter().flatten();
            candidates.map(|victim| (!victim.is_warned, victim.work)).min()
        });
        nodes
    }
}

/// A search for one application's containers of one shape. It goes on from one to the next.
pub(super) struct Search<'a> {
    /// Nodes with room that is really free.
    free: Vec<NodeKey>,
    unseen: std::slice::Iter<'a, NodeKey>,
    /// Costs only rise as plans are made, so one that is out of date is found when it comes first.
    known: BinaryHeap<Reverse<(Cost, NodeKey)>>,
}

impl<'a> Search<'a> {
    pub(super) fn new(draft: &Draft<'_>, shape: &Resources, nodes: &'a [NodeKey]) -> Self {
        let mut free = Vec::new();
        draft.partition.room.search(shape, |node| {
            free.push(node);
            ControlFlow::<()>::Continue(())
        });
        free.reverse();
        Self { free, unseen: nodes.iter(), known: BinaryHeap::new() }
    }

    /// For a node that has just gained room.
    pub(super) fn reconsider(&mut self, node: NodeKey) {
        self.known.push(Reverse((Cost::default(), node)));
    }

    pub(super) fn next<'d>(
        &mut self,
        draft: &Draft<'d>,
        claimant: &Claimant<'_>,
    ) -> Option<(NodeKey, Chosen<'d>)> {
        while let Some(node) = self.free.last().copied() {
            if draft.lack_on(claimant, node).is_some_and(|lack| lack.is_zero()) {
                return Some((node, Vec::new()));
            }
            self.free.pop();
        }
        loop {
            self.look_further(draft, claimant);
            let Reverse((old_cost, node)) = self.known.pop()?;
            let Some(victims) = draft.victims_on(claimant, node, false) else { continue };
            let cost = draft.cost(&victims);
            self.known.push(Reverse((cost, node)));
            if cost <= old_cost {
                return Some((node, victims));
            }
        }
    }

    /// No master is taken while any node could do without.
    fn look_further(&mut self, draft: &Draft<'_>, claimant: &Claimant<'_>) {
        loop {
            let best = self.known.peek().and_then(|Reverse((cost, _))| cost.rank);
            if self.known.len() >= NODES_COMPARED && !best.is_some_and(|rank| rank.is_master) {
                return;
            }
            let Some(node) = self.unseen.next() else { return };
            let victims = draft.victims_on(claimant, *node, false);
            self.known.extend(victims.map(|victims| Reverse((draft.cost(&victims), *node))));
        }
    }
}
