//! Applications entering and leaving, and their asks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use creel_model::{ApplicationId, AttemptId, Name, Partition, Resources, Timestamp};

use crate::ask::{AskId, OpenAsk, partition_for};
use crate::backlog::{ApplicationRank, GroupKey, Turn};
use crate::containers::Containers;
use crate::gang::Vigil;
use crate::ledger::Meter;
use crate::partition::{Lane, PartitionState};
use crate::small_map::SmallMap;
use crate::usage::{Change, Holding};
use crate::{
    Ask, AskError, Container, Ordering, Place, Queue, QueueId, QueueTree, Scheduler, Sharing,
};

/// Ask lines or blacklist entries per application: several for every node of the largest cluster.
const MAX_LINES: usize = 200_000;

#[derive(Clone, Debug)]
pub struct ApplicationSpec {
    pub id: ApplicationId,
    pub user: Name,
    pub leaf: QueueId,
    pub priority: i32,
    /// Each of its asks is granted whole or not at all.
    pub is_gang: bool,
}

#[derive(Clone, Debug)]
pub struct AttemptSpec {
    pub id: AttemptId,
    /// The lines that ask for the master's container. An unmanaged master has none.
    pub master: Vec<Ask>,
    /// Hosts to keep the master off.
    pub avoid: BTreeSet<Name>,
}

#[derive(Clone, Debug)]
pub(crate) struct Attempt {
    pub(crate) id: AttemptId,
    /// What it counts as towards the limit on masters, and where.
    pub(crate) master_size: Resources,
    pub(crate) master_partition: Partition,
    /// Until it is admitted, none of its asks is looked at.
    pub(crate) is_admitted: bool,
    pub(crate) last_sequence: i64,
}

#[derive(Clone, Debug)]
pub(crate) struct Application {
    pub(crate) id: ApplicationId,
    pub(crate) user: Name,
    pub(crate) leaf: QueueId,
    pub(crate) priority: i32,
    pub(crate) is_gang: bool,
    pub(crate) attempt: Option<Attempt>,
    pub(crate) asks: BTreeMap<AskId, OpenAsk>,
    pub(crate) blacklist: BTreeSet<Name>,
    pub(crate) containers: Containers,
    pub(crate) used: SmallMap<Partition, Holding>,
    pub(crate) meter: Meter,
    /// The lines in `asks`, counted so that they can be bounded.
    lines: usize,
    last_serial: u64,
}

impl Application {
    pub(crate) fn master(&self) -> Option<&Container> {
        self.containers.master_of(self.attempt.as_ref()?.id)
    }

    pub(crate) fn is_admitted(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.is_admitted)
    }

    pub(crate) fn rank(&self, tree: &QueueTree) -> ApplicationRank {
        let (priority, memory_held) = match tree[self.leaf].ordering {
            Ordering::Fair => (0, self.used.values().map(|held| held.amount.memory_mb()).sum()),
            _ => (self.priority, 0),
        };
        ApplicationRank { priority: Reverse(priority), memory_held, id: self.id }
    }

    pub(crate) fn group(&self, ask: &OpenAsk) -> GroupKey {
        GroupKey {
            is_gang: ask.is_gang,
            leaf: self.leaf,
            user: self.user.clone(),
            shape: ask.shape.clone(),
        }
    }

    /// Changes one ask, and drops it if nothing is left of it.
    pub(crate) fn edit_ask(&mut self, id: AskId, edit: impl FnOnce(&mut OpenAsk)) {
        let Some(ask) = self.asks.get_mut(&id) else { return };
        self.lines -= ask.places();
        edit(ask);
        if ask.is_spent() && ask.reserved.is_empty() && ask.holds.is_empty() {
            self.asks.remove(&id);
        } else {
            self.lines += ask.places();
        }
    }

    fn find_ask(&self, line: &Ask) -> Option<AskId> {
        let with_serial =
            |serial| AskId { priority: line.priority, request_id: line.request_id, serial };
        let mut same_key = self.asks.range(with_serial(0)..=with_serial(u64::MAX));
        same_key.find(|(_, ask)| ask.asked == line.size).map(|(id, _)| *id)
    }
}

impl OpenAsk {
    /// How it waits in a partition, if it does. A master never borrows: it could be preempted.
    pub(crate) fn lane_in(&self, partition: &PartitionState) -> Option<Lane> {
        if partition.name == self.partition {
            Some(Lane::Own)
        } else {
            let may_borrow =
                self.partition.is_default() && !self.is_master && partition.borrowers.is_some();
            may_borrow.then_some(Lane::Borrowing)
        }
    }
}

impl Scheduler {
    /// Takes an application into a leaf. It gets nothing until it has an attempt.
    pub fn add_application(&mut self, now: Timestamp, spec: ApplicationSpec) {
        let ApplicationSpec { id, user, leaf, priority, is_gang } = spec;
        let application = Application {
            id,
            user,
            leaf,
            priority,
            is_gang,
            attempt: None,
            asks: BTreeMap::new(),
            blacklist: BTreeSet::new(),
            containers: Containers::default(),
            used: SmallMap::default(),
            meter: Meter::starting(now),
            lines: 0,
            last_serial: 0,
        };
        self.applications.insert(id, application);
        self.book(id, Change::Add);
    }

    /// Its containers must have been released.
    pub fn remove_application(&mut self, id: ApplicationId) {
        self.end_attempt(id);
        self.book(id, Change::Remove);
        self.applications.remove(&id);
    }

    pub fn leaf_of(&self, id: ApplicationId) -> Option<QueueId> {
        self.applications.get(&id).map(|application| application.leaf)
    }

    /// Whether a leaf can access every label that an application holds or wants.
    pub fn check_move(&self, id: ApplicationId, leaf: &Queue) -> Result<(), AskError> {
        let Some(application) = self.applications.get(&id) else { return Ok(()) };
        let wanted =
            application.asks.values().filter(|ask| ask.count > 0).map(|ask| &ask.partition);
        // Any queue may borrow on a shared partition.
        let is_exclusive = |name: &&Partition| self.labels.get(name) == Some(&Sharing::Exclusive);
        let held = application.used.keys().filter(is_exclusive);
        wanted.chain(held).try_for_each(|partition| self.check_label(leaf, partition))
    }

    /// Moves an application, with all that it holds and wants, or changes its priority.
    pub fn reassign(&mut self, id: ApplicationId, leaf: QueueId, priority: i32) {
        self.book(id, Change::Remove);
        if let Some(application) = self.applications.get_mut(&id) {
            (application.leaf, application.priority) = (leaf, priority);
        }
        self.book(id, Change::Add);
    }

    pub fn start_attempt(&mut self, now: Timestamp, spec: AttemptSpec) {
        let id = spec.id.application;
        self.end_attempt(id);
        for line in &spec.master {
            self.apply_line(now, id, line, true);
        }
        let Some(application) = self.applications.get_mut(&id) else { return };
        let (master_size, master_partition) = match application.asks.values().next() {
            Some(ask) => (ask.size.clone(), ask.partition.clone()),
            None => (self.rules.minimum.clone(), Partition::DEFAULT),
        };
        application.blacklist = spec.avoid;
        application.attempt = Some(Attempt {
            id: spec.id,
            master_size,
            master_partition,
            is_admitted: false,
            last_sequence: 0,
        });
        self.book_attempt(id, Change::Add);
    }

    /// For an attempt whose master runs already, whatever the limits on masters say now.
    pub fn resume_attempt(&mut self, now: Timestamp, spec: AttemptSpec) {
        let id = spec.id.application;
        self.start_attempt(now, spec);
        self.cancel_asks(id);
        self.admit(id);
    }

    /// Drops its asks and its claim on the limit for masters. Its containers stay.
    pub fn end_attempt(&mut self, id: ApplicationId) {
        self.cancel_asks(id);
        self.book_attempt(id, Change::Remove);
        if let Some(application) = self.applications.get_mut(&id) {
            application.attempt = None;
            application.blacklist.clear();
        }
    }

    pub fn cancel_asks(&mut self, id: ApplicationId) {
        for ask in self.ask_ids(id) {
            self.update_ask(id, ask, |ask| {
                (ask.count, ask.undelivered) = (0, 0);
                ask.hosts.clear();
                ask.racks.clear();
            });
        }
    }

    /// Takes all of the lines, or none of them.
    pub fn ask(
        &mut self,
        now: Timestamp,
        id: ApplicationId,
        lines: &[Ask],
        cap_by_nodes: bool,
    ) -> Result<(), AskError> {
        let Some(application) = self.applications.get(&id) else { return Ok(()) };
        self.check_asks(&self.tree[application.leaf], lines, cap_by_nodes)?;
        let additions = lines.iter().filter(|line| line.count > 0).count();
        if additions > 0 && application.lines + additions > MAX_LINES {
            return Err(AskError::TooMany { what: "open requests", limit: MAX_LINES });
        }
        for line in lines {
            self.apply_line(now, id, line, false);
        }
        Ok(())
    }

    pub fn check_blacklist(&self, id: ApplicationId, additions: &[Name]) -> Result<(), AskError> {
        let listed =
            self.applications.get(&id).map_or(0, |application| application.blacklist.len());
        if listed + additions.len() > MAX_LINES {
            return Err(AskError::TooMany { what: "places on its blacklist", limit: MAX_LINES });
        }
        Ok(())
    }

    pub fn update_blacklist(&mut self, id: ApplicationId, additions: &[Name], removals: &[Name]) {
        let Some(application) = self.applications.get_mut(&id) else { return };
        if additions.is_empty() && removals.is_empty() {
            return;
        }
        application.blacklist.extend(additions.iter().cloned());
        for place in removals {
            application.blacklist.remove(place);
        }
        for ask in self.ask_ids(id) {
            self.update_ask(id, ask, |_| {});
        }
    }

    fn apply_line(&mut self, now: Timestamp, id: ApplicationId, line: &Ask, is_master: bool) {
        let Some(application) = self.applications.get_mut(&id) else { return };
        let queue = &self.tree[application.leaf];
        let partition = partition_for(queue, line.partition.as_ref());
        let ask = application.find_ask(line).unwrap_or_else(|| {
            let size = self.rules.round(&line.size, &queue.largest_container);
            let ask = OpenAsk {
                asked: line.size.clone(),
                shape: self.rules.calculator.counted(&size),
                size,
                partition: partition.clone(),
                is_master,
                count: 0,
                undelivered: 0,
                is_relaxed: true,
                hosts: BTreeMap::new(),
                racks: BTreeMap::new(),
                waiting_since: now,
                reserved: BTreeSet::new(),
                is_gang: application.is_gang && !is_master,
                holds: BTreeSet::new(),
                vigil: Vigil::default(),
            };
            application.last_serial += 1;
            application.lines += 1;
            let id = AskId {
                priority: line.priority,
                request_id: line.request_id,
                serial: application.last_serial,
            };
            application.asks.insert(id, ask);
            id
        });
        self.update_ask(id, ask, |ask| {
            ask.apply(line, now);
            if line.place == Place::Anywhere && line.count > 0 {
                ask.partition = partition;
            }
        });
    }

    pub(crate) fn ask_ids(&self, id: ApplicationId) -> Vec<AskId> {
        self.applications
            .get(&id)
            .map(|application| application.asks.keys().copied().collect())
            .unwrap_or_default()
    }

    /// Changes an ask, which is then looked at afresh.
    pub(crate) fn update_ask(
        &mut self,
        id: ApplicationId,
        ask: AskId,
        edit: impl FnOnce(&mut OpenAsk),
    ) {
        self.list_ask(id, ask, Change::Remove);
        if let Some(application) = self.applications.get_mut(&id) {
            application.edit_ask(ask, edit);
        }
        self.list_ask(id, ask, Change::Add);
        self.review_reservations(id, ask);
        self.review_holds(id, ask);
    }

    /// An ask is in the backlogs exactly while it wants something and its attempt is admitted.
    pub(crate) fn list_ask(&mut self, id: ApplicationId, ask_id: AskId, change: Change) {
        let Some(application) =
            self.applications.get(&id).filter(|application| application.is_admitted())
        else {
            return;
        };
        let Some(ask) = application.asks.get(&ask_id).filter(|ask| ask.count > 0) else { return };
        let (tree, leaf) = (&*self.tree, application.leaf);
        let turn = Turn { application: application.rank(tree), ask: ask_id };
        self.gangs.may_fit = true;
        if ask.is_gang {
            match change {
                Change::Add => self.gangs.waiting.insert((id, ask_id)),
                Change::Remove => self.gangs.waiting.remove(&(id, ask_id)),
            };
            self.gangs.may_need_holds = true;
        }
        for partition in self.partitions.values_mut() {
            let Some(lane) = ask.lane_in(partition) else { continue };
            match (partition.backlog_mut(lane), change) {
                (Some(backlog), Change::Add) => backlog.insert(tree, application.group(ask), turn),
                (Some(backlog), Change::Remove) => {
                    backlog.remove(tree, &application.group(ask), turn)
                }
                (None, _) => {}
            }
            if lane == Lane::Own {
                let weight = tree[leaf].user_weight(&application.user);
                partition.usage[leaf.0].count_ask(&application.user, weight, change);
                partition.wake_users(tree, &self.rules, leaf);
            }
        }
    }

    /// Enters an application into every total and index that is kept by queue, or takes it out.
    pub(crate) fn book(&mut self, id: ApplicationId, change: Change) {
        let Some(application) = self.applications.get(&id) else { return };
        self.admission.count_application(&self.tree, application, change);
        for (name, held) in application.used.iter() {
            if let Some(partition) = self.partitions.get_mut(name) {
                partition.charge(
                    &self.tree,
                    &self.rules,
                    application.leaf,
                    &application.user,
                    change,
                    held,
                );
            }
        }
        self.book_attempt(id, change);
    }

    pub(crate) fn book_attempt(&mut self, id: ApplicationId, change: Change) {
        let Some(application) = self.applications.get(&id) else { return };
        let Some(attempt) = &application.attempt else { return };
        self.admission.count_attempt(&self.tree, application, change);
        if attempt.is_admitted {
            if let Some(partition) = self.partitions.get_mut(&attempt.master_partition) {
                partition.usage[application.leaf.0].charge_master(
                    &application.user,
                    change,
                    &attempt.master_size,
                );
            }
            for ask in self.ask_ids(id) {
                self.list_ask(id, ask, change);
            }
        }
    }
}
