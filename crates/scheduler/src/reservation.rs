//! Holding back part of a node for a large ask, so that small ones cannot take each piece of room
//! as it comes free.

use std::ops::ControlFlow;
use std::time::Duration;

use creel_model::{ApplicationId, Resources, Timestamp};

use crate::ask::AskId;
use crate::cluster::Node;
use crate::fit::binding_limits;
use crate::partition::{Lane, PartitionState};
use crate::rules::Load;
use crate::{Grant, NodeKey, Scheduler};

/// Held room is idle, so at most one node in this many is newly reserved.
const NODES_PER_RESERVATION: u64 = 10;
/// A node that has not emptied by then may hold containers that never end, so the ask tries another too.
const SLOW_AFTER: Duration = Duration::from_mins(1);
const MAX_PER_ASK: usize = 3;
/// Keeps the cost of a failed search flat as the cluster grows.
const MAX_CANDIDATES: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Reservation {
    pub(crate) application: ApplicationId,
    pub(crate) ask: AskId,
    pub(crate) shape: Resources,
    since: Timestamp,
    is_slow: bool,
}

impl PartitionState {
    pub(crate) fn has_reservations_to_spare(&self) -> bool {
        self.prompt_reservations < self.node_count().div_ceil(NODES_PER_RESERVATION)
    }
}

impl Scheduler {
    /// The node has part of what the shape lacks there, which a smaller ask could take, and the
    /// rest will come free without a master having to end.
    pub(crate) fn is_worth_reserving(&self, node: &Node, shape: &Resources) -> bool {
        let free = node.free();
        let is_partly_free = |(index, _)| free.get(index) >= self.rules.minimum.get(index).max(1);
        node.reservation.is_none()
            && shape.minus(&free).iter().any(is_partly_free)
            && shape.fits_in(&node.spec.capacity.minus(&node.masters))
    }

    /// Called for an ask that only lacks a node.
    pub(crate) fn reserve(&mut self, now: Timestamp, id: ApplicationId, ask_id: AskId) {
        let Some(key) = self.node_to_reserve(id, ask_id) else { return };
        let Some(ask) = self
            .applications
            .get_mut(&id)
            .and_then(|application| application.asks.get_mut(&ask_id))
        else {
            return;
        };
        ask.reserved.insert(key);
        let shape = ask.shape.clone();
        let node = &mut self.nodes[key];
        node.reservation =
            Some(Reservation { application: id, ask: ask_id, shape, since: now, is_slow: false });
        let name = node.spec.partition.clone();
        let partition = self.partition_mut(&name);
        partition.reserved_nodes.insert(key);
        partition.prompt_reservations += 1;
        self.publish_room(key);
    }

    fn node_to_reserve(&self, id: ApplicationId, ask: AskId) -> Option<NodeKey> {
        let application = &self.applications[&id];
        let ask = &application.asks[&ask];
        let partition = self.partitions.get(&ask.partition)?;
        let is_slow = |node: &NodeKey| {
            self.nodes[*node].reservation.as_ref().is_some_and(|held| held.is_slow)
        };
        if !partition.has_reservations_to_spare()
            || ask.reserved.len() >= MAX_PER_ASK
            || !ask.reserved.iter().all(is_slow)
        {
            return None;
        }
        let will_do = |key: &NodeKey| {
            self.nodes.get(*key).is_some_and(|node| {
                node.spec.partition == ask.partition
                    && self.is_worth_reserving(node, &ask.shape)
                    && ask.accepts(&node.spec, &application.blacklist)
            })
        };
        let named = ask.hosts.keys().filter_map(|host| partition.hosts.get(host)).flatten();
        let mut candidates: Vec<NodeKey> =
            named.take(MAX_CANDIDATES).copied().chain(partition.last_freed).collect();
        for (index, _) in ask.shape.iter() {
            let some_of_it = Resources::zero().with(index, self.rules.minimum.get(index).max(1));
            let enough = candidates.len() + MAX_CANDIDATES;
            partition.room.search(&some_of_it, |node| {
                candidates.push(node);
                if candidates.len() < enough {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            });
        }
        let lack = |key: &NodeKey| Load::of(&ask.shape.minus(&self.nodes[*key].free()), &ask.shape);
        candidates.into_iter().filter(will_do).min_by_key(lack)
    }

    pub(crate) fn cancel_reservation(&mut self, key: NodeKey) {
        if self.take_reservation(key).is_some() {
            self.offer_room(key);
        }
    }

    fn take_reservation(&mut self, key: NodeKey) -> Option<Reservation> {
        let node = self.nodes.get_mut(key)?;
        let reservation = node.reservation.take()?;
        let name = node.spec.partition.clone();
        let partition = self.partition_mut(&name);
        partition.reserved_nodes.remove(&key);
        partition.prompt_reservations -= u64::from(!reservation.is_slow);
        if let Some(application) = self.applications.get_mut(&reservation.application) {
            application.edit_ask(reservation.ask, |ask| {
                ask.reserved.remove(&key);
            });
        }
        Some(reservation)
    }

    /// Drops the reservations that an ask no longer wants.
    pub(crate) fn review_reservations(&mut self, id: ApplicationId, ask: AskId) {
        let Some(application) = self.applications.get(&id) else { return };
        let Some(ask) = application.asks.get(&ask) else { return };
        let is_unwanted = |key: &NodeKey| {
            let node = &self.nodes[*key].spec;
            ask.count == 0
                || node.partition != ask.partition
                || !ask.accepts(node, &application.blacklist)
        };
        for key in ask.reserved.iter().copied().filter(is_unwanted).collect::<Vec<_>>() {
            self.cancel_reservation(key);
        }
    }

    /// A reservation is no licence to pass a limit, nor to wait for a master to end.
    fn is_still_valid(&self, node: &Node, reservation: &Reservation) -> bool {
        let limits = self.partitions[&node.spec.partition].limits(&self.tree, &self.rules);
        let application = &self.applications[&reservation.application];
        reservation.shape.fits_in(&node.spec.capacity.minus(&node.masters))
            && binding_limits(limits, Lane::Own, application, &application.asks[&reservation.ask])
                .next()
                .is_none()
    }

    /// Grants a reserved node to its ask if there is room now.
    pub(crate) fn redeem(&mut self, now: Timestamp, key: NodeKey) -> Option<Grant> {
        let node = self.nodes.get(key)?;
        let reservation =
            node.reservation.as_ref().filter(|held| held.shape.fits_in(&node.free()))?;
        let is_valid = self.is_still_valid(node, reservation);
        let reservation = self.take_reservation(key)?;
        let grant = is_valid
            .then(|| self.grant(now, reservation.application, reservation.ask, key))
            .flatten();
        self.offer_room(key);
        grant
    }

    pub(crate) fn age_reservations(&mut self, now: Timestamp) {
        let reserved = self.partitions.values().flat_map(|partition| &partition.reserved_nodes);
        for key in reserved.copied().collect::<Vec<_>>() {
            let node = &self.nodes[key];
            let Some(reservation) = &node.reservation else { continue };
            if !self.is_still_valid(node, reservation) {
                self.cancel_reservation(key);
            } else if !reservation.is_slow && now.since(reservation.since) >= SLOW_AFTER {
                let name = node.spec.partition.clone();
                self.nodes[key].reservation =
                    Some(Reservation { is_slow: true, ..reservation.clone() });
                self.partition_mut(&name).prompt_reservations -= 1;
            }
        }
    }
}
