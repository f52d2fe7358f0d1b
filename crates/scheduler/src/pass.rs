//! A scheduling pass: serve asks in queue order until nothing more fits.

use creel_model::{ContainerId, Partition, Timestamp};

use crate::backlog::{Backlog, GroupId, Turn, Wait};
use crate::fit::Fit;
use crate::partition::Lane;
use crate::{NodeKey, Reason, Scheduler};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant {
    pub container: ContainerId,
    pub node: NodeKey,
    pub is_master: bool,
}

impl Scheduler {
    /// Looks at no more than `budget` asks in each partition, so that a huge ask cannot stall the
    /// caller. Returns whether it got to the end.
    pub fn schedule(&mut self, now: Timestamp, budget: usize, grants: &mut Vec<Grant>) -> bool {
        self.settle();
        self.admit_due();
        self.end_locality_waits(now);
        // A grant can end a reservation or a wait anywhere, so go round until all is quiet.
        loop {
            self.serve_held_room(now, grants);
            let Some(lane) = [Lane::Own, Lane::Borrowing]
                .into_iter()
                .find(|lane| self.busy(*lane).next().is_some())
            else {
                return true;
            };
            let mut is_finished = true;
            for partition in self.busy(lane).cloned().collect::<Vec<_>>() {
                is_finished &= self.serve(now, &partition, lane, budget, grants);
            }
            if !is_finished {
                return false;
            }
        }
    }

    /// Those for whom room is held go before any queue's turn.
    fn serve_held_room(&mut self, now: Timestamp, grants: &mut Vec<Grant>) {
        loop {
            if let Some(node) = self.redeemable.pop_first() {
                self.redeem_holds(now, node, grants);
                grants.extend(self.redeem(now, node));
            } else if self.gangs.may_fit {
                self.retry_gangs(now, grants);
            } else if self.gangs.may_need_holds && self.busy(Lane::Own).next().is_none() {
                self.hold_for_gangs(now);
            } else {
                return;
            }
        }
    }

    /// Brings the entitlements into line with the nodes. Nodes often come in crowds, so this is
    /// put off until a pass or a reader needs it.
    pub fn settle(&mut self) {
        for partition in self.partitions.values_mut().filter(|partition| partition.is_stale) {
            partition.recompute(&self.tree, &self.rules);
            self.gangs.may_fit = true;
            self.admission.review_all();
        }
    }

    /// Call about once a second. The limit on masters moves with every container in the cluster,
    /// which is too often to follow.
    pub fn review(&mut self, now: Timestamp) {
        self.settle();
        self.admission.review_all();
        self.age_reservations(now);
        self.gangs.may_need_holds = true;
    }

    /// When a pass is due even if nothing else happens.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.locality_waits.first().map(|(until, ..)| *until)
    }

    fn busy(&self, lane: Lane) -> impl Iterator<Item = &Partition> {
        let busy = self
            .partitions
            .values()
            .filter(move |partition| partition.backlog(lane).is_some_and(Backlog::may_be_served));
        busy.map(|partition| &partition.name)
    }

    fn serve(
        &mut self,
        now: Timestamp,
        name: &Partition,
        lane: Lane,
        budget: usize,
        grants: &mut Vec<Grant>,
    ) -> bool {
        for _ in 0..budget {
            let partition = &self.partitions[name];
            let Some((group, turn)) = partition.backlog(lane).and_then(Backlog::next) else {
                return true;
            };
            let application = &self.applications[&turn.application.id];
            match self.fit(now, partition, lane, application, &application.asks[&turn.ask]) {
                Ok(Fit::One(node)) => {
                    grants.extend(self.grant(now, turn.application.id, turn.ask, node))
                }
                Ok(Fit::Gang(places)) => {
                    self.grant_all(now, turn.application.id, turn.ask, &places, grants)
                }
                Err(reason) => {
                    self.park(now, name, lane, group, turn, &reason);
                    if !self.partitions[name].backlog(lane).is_some_and(Backlog::may_be_served) {
                        return true;
                    }
                }
            }
        }
        false
    }

    fn park(
        &mut self,
        now: Timestamp,
        name: &Partition,
        lane: Lane,
        group: GroupId,
        turn: Turn,
        reason: &Reason,
    ) {
        let id = turn.application.id;
        let application = &self.applications[&id];
        let ask = &application.asks[&turn.ask];
        let (shape, is_gang) = (ask.shape.clone(), ask.is_gang);
        let wait = match reason {
            // What stops a gang may not stop the others of its shape.
            _ if is_gang => None,
            Reason::QueueMaximum { queue, .. } => Some(Wait::QueueMaximum(*queue, shape)),
            Reason::UserLimit { .. } => {
                Some(Wait::UserLimit(application.leaf, application.user.clone()))
            }
            Reason::BehindGang { queue, .. } => Some(Wait::Gang(*queue)),
            Reason::Label { .. } => Some(Wait::Access),
            Reason::NoRoom => Some(Wait::Room(shape)),
            _ => None,
        };
        if let Some(backlog) =
            self.partitions.get_mut(name).and_then(|partition| partition.backlog_mut(lane))
        {
            match wait {
                Some(wait) => backlog.park(&self.tree, group, wait),
                None => backlog.park_alone(&self.tree, group, turn),
            }
        }
        match reason {
            Reason::Locality { until } => drop(self.locality_waits.insert((*until, id, turn.ask))),
            Reason::NoRoom | Reason::NoAcceptableNode if lane == Lane::Own && !is_gang => {
                self.reserve(now, id, turn.ask)
            }
            _ => {}
        }
    }

    fn end_locality_waits(&mut self, now: Timestamp) {
        while let Some(&(until, id, ask)) = self.locality_waits.first()
            && until <= now
        {
            self.locality_waits.pop_first();
            self.update_ask(id, ask, |_| {});
        }
    }
}
