//! Checks the running totals and the parking against a recount and a naive scan.

use std::collections::{BTreeMap, BTreeSet};

use creel_model::{Partition, Resources, Timestamp};

use crate::application::Application;
use crate::ask::OpenAsk;
use crate::backlog::{Backlog, Turn};
use crate::partition::{Lane, PartitionState};
use crate::usage::{Change, Holding, QueueUsage};
use crate::{NodeKey, Scheduler};

fn ensure(holds: bool, complaint: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint()) }
}

impl Scheduler {
    /// Recounts everything from the containers and asks. It takes time in proportion to them.
    pub fn audit(&self) -> Result<(), String> {
        self.audit_nodes()?;
        self.applications
            .values()
            .try_for_each(|application| self.audit_application(application))?;
        self.partitions.values().try_for_each(|partition| self.audit_partition(partition))
    }

    /// After a pass that got to its end, tries every open ask. None may fit.
    pub fn audit_nothing_fits(&self, now: Timestamp) -> Result<(), String> {
        for partition in self.partitions.values() {
            for (application, _, ask, lane) in self.listed_asks(partition) {
                let outcome = self.fit(now, partition, lane, application, ask);
                ensure(outcome.is_err(), || {
                    format!("{} waits for {:?}, which fits", application.id, ask.size)
                })?;
            }
        }
        for (key, node) in &self.nodes {
            let is_ripe =
                node.reservation.as_ref().is_some_and(|held| held.shape.fits_in(&node.free()));
            ensure(!is_ripe, || format!("the reservation on {key:?} fits"))?;
        }
        Ok(())
    }

    fn listed_asks<'a>(
        &'a self,
        partition: &'a PartitionState,
    ) -> impl Iterator<Item = (&'a Application, Turn, &'a OpenAsk, Lane)> {
        let admitted = self.applications.values().filter(|application| application.is_admitted());
        admitted.flat_map(move |application| {
            application.asks.iter().filter(|(_, ask)| ask.count > 0).filter_map(move |(id, ask)| {
                let turn = Turn { application: application.rank(&self.tree), ask: *id };
                Some((application, turn, ask, ask.lane_in(partition)?))
            })
        })
    }

    fn audit_nodes(&self) -> Result<(), String> {
        let mut used = BTreeMap::<NodeKey, Resources>::new();
        for container in
            self.applications.values().flat_map(|application| application.containers.iter())
        {
            ensure(self.nodes.contains_key(container.node), || {
                format!("{} is on no node", container.id)
            })?;
            Change::Add.apply(used.entry(container.node).or_default(), &container.size);
        }
        for (key, node) in &self.nodes {
            let (host, recount) = (&node.spec.host, used.remove(&key).unwrap_or_default());
            ensure(node.used == recount, || {
                format!("{host} uses {:?}, not {recount:?}", node.used)
            })?;
            let indexed = self.partitions[&node.spec.partition].room.get(node.slot);
            ensure(*indexed == node.room(), || format!("the index is wrong about {host}"))?;
            let is_wanted = node.reservation.as_ref().is_none_or(|held| {
                let ask = self
                    .applications
                    .get(&held.application)
                    .and_then(|owner| owner.asks.get(&held.ask));
                ask.is_some_and(|ask| ask.count > 0 && ask.reserved.contains(&key))
            });
            ensure(is_wanted, || format!("{host} is reserved for nobody"))?;
            let is_wanted = |id| {
                let Some(hold) = self.holds.get(id).filter(|hold| hold.places.contains_key(&key))
                else {
                    return false;
                };
                let ask = self
                    .applications
                    .get(&hold.application)
                    .and_then(|owner| owner.asks.get(&hold.ask));
                ask.is_some_and(|ask| ask.count > 0 && ask.holds.contains(id))
            };
            let is_right =
                node.holds.keys().all(is_wanted) && node.held == node.holds.values().sum();
            ensure(is_right, || format!("{host} holds room for nobody"))?;
        }
        Ok(())
    }

    fn audit_application(&self, application: &Application) -> Result<(), String> {
        let mut recount = BTreeMap::<Partition, Holding>::new();
        for container in application.containers.iter() {
            let partition = self.nodes[container.node].spec.partition.clone();
            recount.entry(partition).or_default().add(&Holding::one(&container.size));
        }
        ensure(application.used.iter().cloned().eq(recount.clone()), || {
            format!("{} holds {:?}, not {recount:?}", application.id, application.used)
        })
    }

    fn audit_partition(&self, partition: &PartitionState) -> Result<(), String> {
        let name = &partition.name;
        let nodes = self.nodes.values().filter(|node| node.spec.partition == *name);
        let total: Resources = nodes.map(|node| &node.spec.capacity).sum();
        ensure(partition.division.total == total, || {
            format!("{name} has {:?}, not {total:?}", partition.division.total)
        })?;

        let nodes = self.nodes.values().filter(|node| node.spec.partition == *name);
        let overdrawn = nodes.fold(Resources::zero(), |sum, node| sum.plus(&node.overdrawn()));
        ensure(partition.overdrawn == overdrawn, || {
            format!("{name} is not overdrawn by {overdrawn:?}")
        })?;
        let mut usage = vec![QueueUsage::default(); self.tree.iter().len()];
        for application in self.applications.values() {
            let (leaf, user) = (application.leaf, &application.user);
            if let Some(held) = application.used.get(name) {
                usage[leaf.0].charge_user(user, Change::Add, &held.amount);
                self.tree.lineage(leaf).for_each(|queue| usage[queue.id.0].used.add(held));
            }
            let attempt = application.attempt.as_ref();
            if let Some(attempt) =
                attempt.filter(|attempt| attempt.is_admitted && attempt.master_partition == *name)
            {
                usage[leaf.0].charge_master(user, Change::Add, &attempt.master_size);
            }
        }
        for lane in [Lane::Own, Lane::Borrowing] {
            let mut turns = BTreeSet::new();
            for (application, turn, ..) in
                self.listed_asks(partition).filter(|(.., listed_in)| *listed_in == lane)
            {
                turns.insert(turn);
                if lane == Lane::Own {
                    let weight = self.tree[application.leaf].user_weight(&application.user);
                    usage[application.leaf.0].count_ask(&application.user, weight, Change::Add);
                }
            }
            let listed = partition.backlog(lane).map(Backlog::turns).unwrap_or_default();
            ensure(listed == turns, || format!("{name} lists {listed:?}, not {turns:?}"))?;
        }
        let wrong = self.tree.iter().find(|queue| partition.usage[queue.id.0] != usage[queue.id.0]);
        ensure(wrong.is_none(), || {
            format!(
                "{name}: the totals of {:?} differ from a recount",
                wrong.map(|queue| &queue.path)
            )
        })
    }
}
