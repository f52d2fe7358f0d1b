//! Room that is held on named nodes, for a gang or for a plan of preemption.
//!
//! Holds have one order of precedence across all nodes, and a hold waits only for containers and for
//! holds before it. So no two can wait for each other.

use std::collections::BTreeMap;

use creel_model::{ApplicationId, Resources, Timestamp};

use crate::ask::AskId;
use crate::cluster::Node;
use crate::fit::binding_limits;
use crate::partition::Lane;
use crate::{Container, Grant, NodeKey, Reason, Scheduler, Victim};

/// How many containers go on each node.
pub type Places = BTreeMap<NodeKey, u32>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HoldId {
    Plan(u64),
    Gang(u64),
}

#[derive(Clone, Debug)]
pub struct Hold {
    pub application: ApplicationId,
    pub(crate) ask: AskId,
    pub size: Resources,
    pub places: Places,
    pub victims: Vec<Victim>,
    /// When a plan's victims end, or when a gang tries other nodes.
    pub due: Timestamp,
}

impl Hold {
    pub fn members(&self) -> u32 {
        self.places.values().sum()
    }
}

impl Node {
    /// The part of a hold that is free, and that no hold before it wants.
    pub(crate) fn ready_for(&self, id: HoldId) -> Resources {
        let before = self.holds.range(..id).map(|(_, amount)| amount).sum();
        self.holds.get(&id).map(|own| self.vacant().minus(&before).at_most(own)).unwrap_or_default()
    }
}

impl Scheduler {
    pub fn hold(&self, id: HoldId) -> Option<&Hold> {
        self.holds.get(&id)
    }

    pub(crate) fn place_hold(&mut self, kind: fn(u64) -> HoldId, hold: Hold) -> HoldId {
        self.last_hold += 1;
        let (id, shape) = (kind(self.last_hold), self.rules.calculator.counted(&hold.size));
        for (key, members) in &hold.places {
            let (node, amount) = (&mut self.nodes[*key], shape.times((*members).into()));
            node.held = node.held.plus(&amount);
            node.holds.insert(id, amount);
            self.publish_room(*key);
            self.redeemable.insert(*key);
        }
        if let Some(application) = self.applications.get_mut(&hold.application) {
            application.edit_ask(hold.ask, |ask| ask.holds.extend([id]));
        }
        self.holds.insert(id, hold);
        self.gangs.may_fit = true;
        id
    }

    pub(crate) fn drop_hold(&mut self, id: HoldId) -> Option<Hold> {
        let hold = self.holds.remove(&id)?;
        if let Some(application) = self.applications.get_mut(&hold.application) {
            application.edit_ask(hold.ask, |ask| ask.holds.retain(|own| *own != id));
        }
        for key in hold.places.keys() {
            let node = &mut self.nodes[*key];
            node.held = node.held.minus(&node.holds.remove(&id).unwrap_or_default());
            self.redeemable.insert(*key);
            self.offer_room(*key);
        }
        self.gangs.may_need_holds = true;
        Some(hold)
    }

    pub(crate) fn drop_holds_on(&mut self, key: NodeKey) {
        while let Some(id) = self.nodes.get(key).and_then(|node| node.holds.keys().next().copied())
        {
            self.drop_hold(id);
        }
    }

    /// Drops the holds that an ask no longer wants.
    pub(crate) fn review_holds(&mut self, id: ApplicationId, ask: AskId) {
        let Some(application) = self.applications.get(&id) else { return };
        let Some(ask) = application.asks.get(&ask) else { return };
        let will_do = |key: &NodeKey| {
            let node = &self.nodes[*key].spec;
            node.partition == ask.partition && ask.accepts(node, &application.blacklist)
        };
        let is_unwanted = |id: &HoldId| {
            let hold = &self.holds[id];
            ask.count == 0 || hold.members() != ask.members() || !hold.places.keys().all(will_do)
        };
        for id in ask.holds.iter().copied().filter(is_unwanted).collect::<Vec<_>>() {
            self.drop_hold(id);
        }
    }

    fn limits_on(&self, hold: &Hold) -> impl Iterator<Item = Reason> {
        let application = &self.applications[&hold.application];
        let ask = &application.asks[&hold.ask];
        let limits = self.partitions[&ask.partition].limits(&self.tree, &self.rules);
        binding_limits(limits, Lane::Own, application, ask)
    }

    /// Grants the single containers whose room has come free early.
    pub(crate) fn redeem_holds(&mut self, now: Timestamp, key: NodeKey, grants: &mut Vec<Grant>) {
        let is_ripe = |scheduler: &Self, id: &HoldId| {
            let (node, hold) = (&scheduler.nodes[key], &scheduler.holds[id]);
            hold.members() == 1
                && node.ready_for(*id) == node.holds[id]
                && scheduler.limits_on(hold).next().is_none()
        };
        while let Some(id) = self
            .nodes
            .get(key)
            .and_then(|node| node.holds.keys().copied().find(|id| is_ripe(self, id)))
        {
            self.fulfil(now, id, grants);
        }
    }

    /// The hold, if its ask would fit once its victims were gone. It may be counting on room
    /// that a plan before it has yet to make.
    pub fn ripe_hold(&self, id: HoldId) -> Option<&Hold> {
        let hold = self.holds.get(&id)?;
        let freed = |counts: &dyn Fn(&Container) -> bool| -> Resources {
            let victims = hold.victims.iter().filter_map(|victim| self.container(victim.container));
            victims.filter(|victim| counts(victim)).map(|victim| &victim.size).sum()
        };
        let has_room = |key: &NodeKey| {
            let node = &self.nodes[*key];
            let left = node.used.minus(&freed(&|victim| victim.node == *key));
            node.holds[&id].fits_in(&node.spec.capacity.minus(&left))
        };
        let is_lifted = |limit| match limit {
            Reason::QueueMaximum { queue, used, maximum } => {
                let left = used.minus(&freed(&|victim| {
                    let leaf = self.applications[&victim.id.application()].leaf;
                    self.tree.lineage(leaf).any(|own| own.id == queue)
                }));
                self.applications[&hold.application].asks[&hold.ask]
                    .whole()
                    .fits_in(&maximum.minus(&left))
            }
            // The user's limit moves with every container, and was checked when the plan was made.
            limit => matches!(limit, Reason::UserLimit { .. }),
        };
        (hold.places.keys().all(has_room) && self.limits_on(hold).all(is_lifted)).then_some(hold)
    }

    /// Ends a hold, and grants what it was for if that fits. Call it once a plan's victims are gone.
    pub fn fulfil(&mut self, now: Timestamp, id: HoldId, grants: &mut Vec<Grant>) {
        // Victims that still live are no longer needed.
        let Some(hold) = self.holds.get_mut(&id) else { return };
        hold.victims.clear();
        let fits = self.ripe_hold(id).is_some();
        if let Some(hold) = self.drop_hold(id).filter(|_| fits) {
            self.grant_all(now, hold.application, hold.ask, &hold.places, grants);
        }
    }

    pub(crate) fn grant_all(
        &mut self,
        now: Timestamp,
        id: ApplicationId,
        ask: AskId,
        places: &Places,
        grants: &mut Vec<Grant>,
    ) {
        for (node, members) in places {
            for _ in 0..*members {
                grants.extend(self.grant(now, id, ask, *node));
            }
        }
    }
}
