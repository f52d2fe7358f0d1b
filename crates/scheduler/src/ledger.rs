//! The one record of which containers exist. Every total changes here, with it.

use creel_model::{ApplicationId, ContainerId, Partition, ResourceTypes, Resources, Timestamp};
use smallvec::SmallVec;

use crate::ask::AskId;
use crate::backlog::Turn;
use crate::usage::{Change, Holding};
use crate::{Grant, NodeKey, Scheduler};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    pub id: ContainerId,
    pub node: NodeKey,
    pub size: Resources,
    pub is_master: bool,
    pub granted_at: Timestamp,
    pub(crate) names_no_label: bool,
    pub(crate) is_delivered: bool,
    ask: AskId,
}

impl Container {
    pub fn priority(&self) -> i32 {
        self.ask.priority
    }

    pub fn request_id(&self) -> i64 {
        self.ask.request_id
    }
}

/// A running container of an earlier ResourceManager's, as its node tells of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Survivor {
    pub id: ContainerId,
    pub size: Resources,
    pub priority: i32,
    pub request_id: i64,
    pub granted_at: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Released {
    pub container: Container,
    /// If not, the master never heard of it, and its ask has been opened again.
    pub was_delivered: bool,
    /// The rest of a gang that has not been delivered. They are released too, lest it arrive in part.
    pub companions: Vec<Container>,
}

/// By resource type. Memory, vcores and GPUs need no allocation.
type Totals = SmallVec<[u128; 3]>;

/// Adds up what an application holds over time.
#[derive(Clone, Debug)]
pub(crate) struct Meter {
    held: Resources,
    since: Timestamp,
    milliseconds: Totals,
}

impl Meter {
    pub(crate) fn starting(now: Timestamp) -> Self {
        Self { held: Resources::zero(), since: now, milliseconds: Totals::new() }
    }

    fn advance(&mut self, now: Timestamp, types: &ResourceTypes) {
        if now > self.since {
            Self::add(&mut self.milliseconds, &self.held, now.millis_since(self.since), types);
            self.since = now;
        }
    }

    fn add(totals: &mut Totals, amount: &Resources, millis: u64, types: &ResourceTypes) {
        totals.resize(types.iter().count(), 0);
        for (total, resource) in totals.iter_mut().zip(types.iter()) {
            *total =
                total.saturating_add(u128::from(amount.get(resource.index)) * u128::from(millis));
        }
    }

    pub(crate) fn seconds(&self, now: Timestamp, types: &ResourceTypes) -> Resources {
        let mut meter = self.clone();
        meter.advance(now, types);
        meter
            .milliseconds
            .iter()
            .map(|total| u64::try_from(total / 1000).unwrap_or(u64::MAX))
            .collect()
    }
}

impl Scheduler {
    pub fn container(&self, id: ContainerId) -> Option<&Container> {
        self.applications.get(&id.application())?.containers.get(id)
    }

    pub fn containers(&self, id: ApplicationId) -> impl Iterator<Item = &Container> {
        self.applications.get(&id).into_iter().flat_map(|application| application.containers.iter())
    }

    pub(crate) fn grant(
        &mut self,
        now: Timestamp,
        id: ApplicationId,
        ask_id: AskId,
        key: NodeKey,
    ) -> Option<Grant> {
        let application = self.applications.get_mut(&id)?;
        let (attempt, ask) = (application.attempt.as_mut()?, application.asks.get(&ask_id)?);
        attempt.last_sequence += 1;
        let container = Container {
            id: ContainerId::new(attempt.id, self.epoch, attempt.last_sequence),
            node: key,
            size: ask.size.clone(),
            is_master: ask.is_master,
            granted_at: now,
            names_no_label: ask.partition.is_default(),
            is_delivered: false,
            ask: ask_id,
        };
        // A grant changes an ask's standing in the backlogs only if it is the last, or if it uses
        // up a place that the ask may be waiting for elsewhere.
        let (is_last, has_places) = (ask.count == 1, ask.places() > 1);
        let node = &self.nodes[key].spec;
        if is_last || has_places {
            let node = node.clone();
            self.update_ask(id, ask_id, |ask| ask.record_grant(&node, now));
        } else {
            application.edit_ask(ask_id, |ask| ask.record_grant(node, now));
        }
        self.account(now, &container, Change::Add);
        self.publish_room(key);

        let grant = Grant { container: container.id, node: key, is_master: container.is_master };
        self.applications.get_mut(&id)?.containers.insert(container);
        Some(grant)
    }

    /// Books it whatever the limits say. Its time is counted back to its grant, or to `metered_until`.
    pub fn take_over(
        &mut self,
        now: Timestamp,
        node: NodeKey,
        survivor: &Survivor,
        is_master: bool,
        metered_until: Timestamp,
    ) {
        let Survivor { id, size, priority, request_id, granted_at } = survivor.clone();
        let Some(application) = self.applications.get_mut(&id.application()) else { return };
        let millis = now.millis_since(granted_at.max(metered_until));
        Meter::add(&mut application.meter.milliseconds, &size, millis, &self.rules.types);
        // Its ask is gone. A queue without access to the label can only have borrowed the room.
        let partition = &self.nodes[node].spec.partition;
        let names_no_label =
            partition.is_default() || !self.tree[application.leaf].labels.admits(partition);
        let ask = AskId { priority, request_id, serial: 0 };
        let container = Container {
            id,
            node,
            size,
            is_master,
            granted_at: granted_at.min(now),
            names_no_label,
            is_delivered: true,
            ask,
        };
        application.containers.insert(container.clone());
        self.account(now, &container, Change::Add);
        self.publish_room(node);
    }

    /// Hands over the containers that were granted since the last call.
    pub fn deliver(&mut self, id: ApplicationId) -> Vec<Container> {
        let Some(application) = self.applications.get_mut(&id) else { return Vec::new() };
        let containers = application.containers.deliver();
        for of_one_ask in containers.chunk_by(|left, right| left.ask == right.ask) {
            application.edit_ask(of_one_ask[0].ask, |ask| ask.undelivered = 0);
        }
        // The hosts that the last master failed on are avoided only for the next master.
        if containers.iter().any(|container| container.is_master) {
            application.blacklist.clear();
            self.cancel_asks(id);
        }
        containers
    }

    /// Ends a container, for whatever reason, and frees its room.
    pub fn release(&mut self, now: Timestamp, id: ContainerId) -> Option<Released> {
        let mut released = self.release_one(now, id)?;
        if !released.was_delivered
            && let application = &self.applications[&id.application()]
            && application.is_gang
        {
            let undelivered = application.containers.undelivered();
            released.companions =
                undelivered.filter(|other| other.ask == released.container.ask).cloned().collect();
        }
        for companion in &released.companions {
            self.release_one(now, companion.id);
        }
        Some(released)
    }

    fn release_one(&mut self, now: Timestamp, id: ContainerId) -> Option<Released> {
        let application = self.applications.get_mut(&id.application())?;
        let container = application.containers.remove(id)?;
        let was_delivered = container.is_delivered;
        self.account(now, &container, Change::Remove);
        let node = &self.nodes[container.node];
        if node.reservation.is_some() || !node.holds.is_empty() {
            self.redeemable.insert(container.node);
        }
        if !was_delivered {
            let node = node.spec.clone();
            self.update_ask(id.application(), container.ask, |ask| ask.restore(&node));
        }
        self.offer_room(container.node);
        Some(Released { container, was_delivered, companions: Vec::new() })
    }

    /// The resource-seconds used since the application entered.
    pub fn resource_seconds(&self, now: Timestamp, id: ApplicationId) -> Resources {
        let application = self.applications.get(&id);
        application
            .map(|application| application.meter.seconds(now, &self.rules.types))
            .unwrap_or_default()
    }

    fn account(&mut self, now: Timestamp, container: &Container, change: Change) {
        let id = container.id.application();
        let node = &mut self.nodes[container.node];
        let before = node.overdrawn();
        change.apply(&mut node.used, &container.size);
        if let after = node.overdrawn()
            && after != before
            && let Some(partition) = self.partitions.get_mut(&node.spec.partition)
        {
            partition.overdrawn = partition.overdrawn.minus(&before).plus(&after);
        }
        if container.is_master {
            change.apply(&mut node.masters, &container.size);
        }
        let partition = node.spec.partition.clone();
        if let Some(application) = self.applications.get_mut(&id) {
            application.meter.advance(now, &self.rules.types);
            change.apply(&mut application.meter.held, &container.size);
        }
        self.charge(id, &partition, change, &Holding::one(&container.size));
    }

    /// Books containers to an application and its queues.
    pub(crate) fn charge(
        &mut self,
        id: ApplicationId,
        name: &Partition,
        change: Change,
        by: &Holding,
    ) {
        let Some(application) = self.applications.get_mut(&id) else { return };
        let tree = &*self.tree;
        // In a fair leaf, what an application holds decides its turn.
        let old_rank = application.rank(tree);
        self.gangs.may_fit = true;
        application.used.update(name, |held| held.change(change, by));
        if let Some(partition) = self.partitions.get_mut(name) {
            partition.charge(tree, &self.rules, application.leaf, &application.user, change, by);
        }

        let rank = application.rank(tree);
        if rank == old_rank || !application.is_admitted() {
            return;
        }
        for (id, ask) in application.asks.iter().filter(|(_, ask)| ask.count > 0) {
            let (old, new) =
                (Turn { application: old_rank, ask: *id }, Turn { application: rank, ask: *id });
            for partition in self.partitions.values_mut() {
                if let Some(backlog) =
                    ask.lane_in(partition).and_then(|lane| partition.backlog_mut(lane))
                {
                    backlog.reorder(tree, &application.group(ask), old, new);
                }
            }
        }
    }
}
