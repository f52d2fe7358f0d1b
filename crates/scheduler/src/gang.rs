//! Asks that are granted whole or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::time::Duration;

use creel_model::{ApplicationId, Resources, Timestamp};

use crate::application::Application;
use crate::ask::{AskId, OpenAsk};
use crate::backlog::Turn;
use crate::fit::{Fit, binding_limits};
use crate::hold::{Hold, HoldId, Places};
use crate::partition::{Lane, PartitionState};
use crate::rules::Load;
use crate::{Grant, NodeKey, NodeSpec, Scheduler};

/// A gang waits this long for the nodes that it holds, or as long as it has waited in all if that
/// is more, and then tries others: their containers may never end.
const LEAST_PATIENCE: Duration = Duration::from_mins(1);

/// How long a gang that has got no closer lets others through: those who are in its way may be
/// waiting for more before they finish. It is long enough for a round of preemption.
pub(crate) const LAPSE: Duration = Duration::from_secs(5);

pub(crate) fn patience(now: Timestamp, ask: &OpenAsk) -> Duration {
    now.since(ask.waiting_since).max(LEAST_PATIENCE)
}

/// The gangs that wait.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gangs {
    pub(crate) waiting: BTreeSet<(ApplicationId, AskId)>,
    /// Something has changed since they were last tried.
    pub(crate) may_fit: bool,
    pub(crate) may_need_holds: bool,
}

/// How one gang's waiting for nodes has gone.
#[derive(Clone, Debug, Default)]
pub(crate) struct Vigil {
    /// How often each node has kept it waiting.
    disappointments: BTreeMap<NodeKey, u32>,
    /// Of its latest hold.
    lack_at_start: Resources,
    lapses_until: Timestamp,
}

/// A gang's members on their way to nodes.
struct Layout<'a> {
    application: &'a Application,
    /// What is still to be placed.
    rest: OpenAsk,
    places: Places,
}

impl<'a> Layout<'a> {
    fn new(application: &'a Application, ask: &OpenAsk) -> Self {
        Self { application, rest: ask.clone(), places: Places::new() }
    }

    /// Puts up to `most` more members in a node's room, and says how many.
    fn fill(&mut self, key: NodeKey, node: &NodeSpec, room: &Resources, most: u32) -> u32 {
        let fitting =
            self.rest.shape.iter().filter_map(|(index, each)| room.get(index).checked_div(each));
        let fitting = u32::try_from(fitting.min().unwrap_or(0)).unwrap_or(u32::MAX);
        let most = fitting.saturating_sub(self.places.get(&key).copied().unwrap_or(0)).min(most);
        let mut added = 0;
        while added < most
            && !self.is_whole()
            && self.rest.accepts(node, &self.application.blacklist)
        {
            self.rest.record_grant(node, self.rest.waiting_since);
            added += 1;
        }
        if added > 0 {
            *self.places.entry(key).or_default() += added;
        }
        added
    }

    fn is_whole(&self) -> bool {
        self.rest.count == 0
    }
}

impl Scheduler {
    /// As many members as have room now, with what is held for them. They are packed, since they
    /// talk to each other.
    fn lay_out<'a>(
        &self,
        partition: &PartitionState,
        application: &'a Application,
        ask: &OpenAsk,
    ) -> Layout<'a> {
        let mut layout = Layout::new(application, ask);
        let mut fill = |key: NodeKey, most: u32| {
            let node = &self.nodes[key];
            let room =
                ask.holds.iter().fold(node.room(), |room, id| room.plus(&node.ready_for(*id)));
            layout.fill(key, &node.spec, &room, most);
            if layout.is_whole() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let mut named = ask.hosts.iter().flat_map(|(host, count)| {
            partition.hosts.get(host).into_iter().flatten().map(|key| (*key, *count))
        });
        let held = ask.holds.iter().filter(|_| partition.name == ask.partition);
        let mut held = held.flat_map(|id| self.holds[id].places.keys());
        if named.try_for_each(|(key, count)| fill(key, count)).is_continue()
            && held.try_for_each(|key| fill(*key, u32::MAX)).is_continue()
        {
            let racks = ask.racks.keys().filter_map(|rack| partition.racks.get(rack));
            let mut indexes = racks.chain([&partition.room]);
            indexes.find_map(|index| index.search(&ask.shape, |key| fill(key, u32::MAX)));
        }
        layout
    }

    pub(crate) fn place_gang(
        &self,
        partition: &PartitionState,
        application: &Application,
        ask: &OpenAsk,
    ) -> Option<Places> {
        let free = partition.division.total.minus(&partition.usage[0].used.amount);
        // On a busy cluster, this spares nearly every search.
        let may_fit = ask.whole().fits_in(&free.plus(&partition.overdrawn));
        let layout = may_fit.then(|| self.lay_out(partition, application, ask));
        layout.filter(Layout::is_whole).map(|layout| layout.places)
    }

    /// How many members have room now, and how many would if only their own master were left.
    pub(crate) fn gang_room(
        &self,
        partition: &PartitionState,
        application: &Application,
        ask: &OpenAsk,
    ) -> (u32, u32) {
        let master = application.master();
        let mut at_best = Layout::new(application, ask);
        for key in partition.hosts.values().flatten() {
            let node = &self.nodes[*key].spec;
            let own = master.filter(|master| master.node == *key).map(|master| &master.size);
            at_best.fill(
                *key,
                node,
                &node.capacity.minus(own.unwrap_or(&Resources::zero())),
                u32::MAX,
            );
        }
        (
            ask.count - self.lay_out(partition, application, ask).rest.count,
            ask.count - at_best.rest.count,
        )
    }

    /// Grants the gangs whose held room is enough, and gives the others that now fit their turn.
    pub(crate) fn retry_gangs(&mut self, now: Timestamp, grants: &mut Vec<Grant>) {
        let mut fitting = Vec::new();
        for (id, ask_id) in &self.gangs.waiting {
            let application = &self.applications[id];
            let ask = &application.asks[ask_id];
            for partition in self.partitions.values() {
                let fits = |lane: &Lane| {
                    self.place_gang(partition, application, ask).is_some()
                        && self.fit(now, partition, *lane, application, ask).is_ok()
                };
                let lane = ask.lane_in(partition).filter(fits);
                fitting.extend(lane.map(|lane| (*id, *ask_id, partition.name.clone(), lane)));
            }
        }
        self.gangs.may_fit = false;
        for (id, ask_id, name, lane) in fitting {
            let application = &self.applications[&id];
            let Some(ask) = application.asks.get(&ask_id).filter(|ask| ask.count > 0) else {
                continue;
            };
            let turn = Turn { application: application.rank(&self.tree), ask: ask_id };
            if lane == Lane::Own
                && !ask.holds.is_empty()
                && let Ok(Fit::Gang(places)) =
                    self.fit(now, &self.partitions[&name], lane, application, ask)
            {
                self.grant_all(now, id, ask_id, &places, grants);
            } else if let Some(backlog) =
                self.partitions.get_mut(&name).and_then(|own| own.backlog_mut(lane))
            {
                backlog.wake_alone(&self.tree, turn);
            }
        }
    }

    /// Holds room for whole gangs, the longest waiting first, so that small asks cannot take each
    /// piece as it comes free.
    pub(crate) fn hold_for_gangs(&mut self, now: Timestamp) {
        let since =
            |(id, ask): &(ApplicationId, AskId)| self.applications[id].asks[ask].waiting_since;
        let mut waiting: Vec<_> = self.gangs.waiting.iter().copied().collect();
        waiting.sort_by_key(since);
        self.give_precedence(now, &waiting);
        let mut taken_up = BTreeSet::new();
        for (id, ask_id) in waiting {
            let application = &self.applications[&id];
            let ask = &application.asks[&ask_id];
            let Some(partition) = self.partitions.get(&ask.partition) else { continue };
            let limits = partition.limits(&self.tree, &self.rules);
            let is_allowed = binding_limits(limits, Lane::Own, application, ask).next().is_none()
                && self.gang_ahead(partition, application, ask).is_none();
            match ask.holds.first().copied() {
                Some(HoldId::Plan(_)) => {}
                Some(hold) if !is_allowed => drop(self.drop_hold(hold)),
                Some(hold) if self.holds[&hold].due > now => {}
                Some(hold) => {
                    let name = ask.partition.clone();
                    taken_up.extend((!self.move_hold(now, hold)).then_some(name));
                }
                None if !is_allowed || taken_up.contains(&ask.partition) => {}
                None if now < ask.vigil.lapses_until => taken_up.extend([ask.partition.clone()]),
                None => {
                    let name = ask.partition.clone();
                    // Those behind it wait, unless it is masters or the nodes' sizes that keep it out.
                    if !self.start_hold(now, id, ask_id) && self.fits_beside_masters(id, ask_id) {
                        taken_up.insert(name);
                    }
                }
            }
        }
        self.gangs.may_need_holds = false;
    }

    /// How much of a hold is not free yet.
    fn lack_of(&self, id: HoldId) -> Resources {
        let nodes = self.holds[&id].places.keys().map(|key| &self.nodes[*key]);
        nodes.fold(Resources::zero(), |lack, node| {
            lack.plus(&node.holds[&id].minus(&node.ready_for(id)))
        })
    }

    /// The nodes that kept it waiting are tried last from now on. Says whether it holds any now.
    fn move_hold(&mut self, now: Timestamp, id: HoldId) -> bool {
        let is_slow = |key: &NodeKey| self.nodes[*key].ready_for(id) != self.nodes[*key].holds[&id];
        let slow: Vec<_> = self.holds[&id].places.keys().copied().filter(is_slow).collect();
        let lack = self.lack_of(id);
        let Some(Hold { application, ask, .. }) = self.drop_hold(id) else { return false };
        let waiting = &self.applications[&application].asks[&ask];
        let is_stuck = waiting.vigil.lack_at_start.fits_in(&lack) && lack != waiting.whole();
        self.edit_vigil(application, ask, |vigil| {
            for key in slow {
                *vigil.disappointments.entry(key).or_default() += 1;
            }
            if is_stuck {
                vigil.lapses_until = now + LAPSE;
            }
        });
        !is_stuck && self.start_hold(now, application, ask)
    }

    fn edit_vigil(&mut self, id: ApplicationId, ask: AskId, edit: impl FnOnce(&mut Vigil)) {
        if let Some(application) = self.applications.get_mut(&id) {
            application.edit_ask(ask, |ask| edit(&mut ask.vigil));
        }
    }

    pub(crate) fn fits_beside_masters(&self, id: ApplicationId, ask: AskId) -> bool {
        let application = &self.applications[&id];
        let ask = &application.asks[&ask];
        let mut layout = Layout::new(application, ask);
        for key in self.partitions[&ask.partition].hosts.values().flatten() {
            let node = &self.nodes[*key];
            if node.takes_grants {
                layout.fill(*key, &node.spec, &node.spec.capacity.minus(&node.masters), u32::MAX);
            }
        }
        layout.is_whole()
    }

    /// Takes what is free, and spreads the rest, so that few containers have to end on any node.
    fn start_hold(&mut self, now: Timestamp, id: ApplicationId, ask_id: AskId) -> bool {
        let application = &self.applications[&id];
        let ask = &application.asks[&ask_id];
        let partition = &self.partitions[&ask.partition];
        if !ask.whole().fits_in(&partition.division.total) {
            return false;
        }
        let mut layout = self.lay_out(partition, application, ask);
        let mut tiers = BTreeMap::<u32, Vec<NodeKey>>::new();
        for key in partition.hosts.values().flatten().filter(|key| self.nodes[**key].takes_grants) {
            tiers
                .entry(ask.vigil.disappointments.get(key).copied().unwrap_or(0))
                .or_default()
                .push(*key);
        }
        for mut keys in tiers.into_values() {
            keys.sort_by_cached_key(|key| {
                Load::of(&ask.shape.minus(&self.nodes[*key].free()), &ask.shape)
            });
            while !keys.is_empty() {
                keys.retain(|key| {
                    let node = &self.nodes[*key];
                    let room = node.spec.capacity.minus(&node.masters).minus(&node.held);
                    layout.fill(*key, &node.spec, &room, 1) > 0
                });
            }
        }
        let is_whole = layout.is_whole();
        if is_whole {
            let due = now + patience(now, ask);
            let (size, places) = (ask.size.clone(), layout.places);
            let hold =
                Hold { application: id, ask: ask_id, size, places, victims: Vec::new(), due };
            let hold = self.place_hold(HoldId::Gang, hold);
            let lack = self.lack_of(hold);
            self.edit_vigil(id, ask_id, |vigil| vigil.lack_at_start = lack);
        }
        is_whole
    }
}
