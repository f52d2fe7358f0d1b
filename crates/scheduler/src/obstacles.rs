//! What an application waits for, whether waiting can help, and who is in its way.

use std::cmp::Reverse;

use creel_model::{ApplicationId, Name, Partition, Resources, Timestamp};

use crate::application::Application;
use crate::ask::OpenAsk;
use crate::fit::binding_limits;
use crate::partition::{Lane, PartitionState};
use crate::{HoldId, QueueId, Reason, Scheduler, Sharing};

const HELD_NODES_SEEN: usize = 32;

/// Something that an application wants and cannot have now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub size: Resources,
    pub count: u32,
    pub partition: Partition,
    pub is_master: bool,
    /// It is granted whole or not at all.
    pub is_gang: bool,
    /// The room that is held for it, and who must make way.
    pub holds: Vec<HoldId>,
    /// Every limit that binds. Empty if the next pass will serve it.
    pub reasons: Vec<Reason>,
    /// Those of them that would bind even if every other application ended.
    pub permanent: Vec<Reason>,
}

impl Obstacle {
    /// How many containers one grant would give.
    pub fn members(&self) -> u32 {
        if self.is_gang { self.count } else { 1 }
    }

    pub fn whole(&self) -> Resources {
        self.size.times(self.members().into())
    }
}

/// An application that holds some of what a limit counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub id: ApplicationId,
    pub user: Name,
    pub leaf: QueueId,
    pub amount: Resources,
}

impl Scheduler {
    /// Runs the checks of a pass afresh for the first `limit` things that an application waits
    /// for, and reports every one that fails.
    pub fn obstacles(&self, now: Timestamp, id: ApplicationId, limit: usize) -> Vec<Obstacle> {
        let Some(application) = self.applications.get(&id) else { return Vec::new() };
        let Some(attempt) = &application.attempt else { return Vec::new() };
        let open = application.asks.values().filter(|ask| ask.count > 0).take(limit);
        let mut obstacles: Vec<_> =
            open.map(|ask| self.ask_obstacle(now, application, ask)).collect();
        if !attempt.is_admitted {
            let mut reasons = self.admission_obstacles(application);
            let allows_none = |reason: &&Reason| {
                matches!(
                    reason,
                    Reason::QueueParallel { limit: 0, .. } | Reason::UserParallel { limit: 0, .. }
                )
            };
            let mut permanent: Vec<_> = reasons.iter().filter(allows_none).cloned().collect();
            if obstacles.first().is_some_and(|first| first.is_master) {
                let placing = obstacles.remove(0);
                reasons.extend(placing.reasons);
                permanent.extend(placing.permanent);
            }
            reasons.dedup();
            let (size, partition) = (attempt.master_size.clone(), attempt.master_partition.clone());
            obstacles.retain(|obstacle| !obstacle.reasons.is_empty());
            obstacles.insert(
                0,
                Obstacle {
                    size,
                    count: 1,
                    partition,
                    is_master: true,
                    is_gang: false,
                    holds: Vec::new(),
                    reasons,
                    permanent,
                },
            );
        }
        obstacles
    }

    /// The kind of the first limit that an application meets, found at little cost.
    pub fn first_obstacle(&self, now: Timestamp, id: ApplicationId) -> Option<&'static str> {
        let application = self.applications.get(&id)?;
        if !application.is_admitted() {
            return self.admission_obstacles(application).first().map(Reason::kind);
        }
        let ask = application.asks.values().find(|ask| ask.count > 0)?;
        let reason = match self.partitions.get(&ask.partition) {
            Some(partition) => self.fit(now, partition, Lane::Own, application, ask).err()?,
            None => Reason::Label { exists: false },
        };
        Some(match reason {
            Reason::NoRoom if ask.is_gang => Reason::GangRoom { now: 0, at_best: 0 }.kind(),
            Reason::NoRoom if self.is_behind_a_hold(id, ask) => "room-held",
            other => other.kind(),
        })
    }

    /// Only the first few held nodes are looked at, since this is asked of every application.
    fn is_behind_a_hold(&self, id: ApplicationId, ask: &OpenAsk) -> bool {
        let others =
            self.holds.values().take(HELD_NODES_SEEN).filter(|hold| hold.application != id);
        others.flat_map(|hold| hold.places.keys()).take(HELD_NODES_SEEN).any(|key| {
            let node = &self.nodes[*key];
            node.spec.partition == ask.partition && ask.shape.fits_in(&node.vacant())
        })
    }

    fn ask_obstacle(&self, now: Timestamp, application: &Application, ask: &OpenAsk) -> Obstacle {
        let exists = ask.partition.is_default() || self.labels.contains_key(&ask.partition);
        let (reasons, permanent) = match self.partitions.get(&ask.partition).filter(|_| exists) {
            Some(partition) => self.judge(now, partition, application, ask),
            None => (vec![Reason::Label { exists }], vec![Reason::Label { exists }]),
        };
        let (size, partition) = (ask.size.clone(), ask.partition.clone());
        Obstacle {
            size,
            count: ask.count,
            partition,
            is_master: ask.is_master,
            is_gang: ask.is_gang,
            holds: ask.holds.iter().copied().collect(),
            reasons,
            permanent,
        }
    }

    /// The reasons that bind, and those of them that are permanent.
    fn judge(
        &self,
        now: Timestamp,
        partition: &PartitionState,
        application: &Application,
        ask: &OpenAsk,
    ) -> (Vec<Reason>, Vec<Reason>) {
        // An application's own master does not make way for it.
        let with_master = ask.whole().plus(&self.held_by_master(application, &partition.name));
        let limits = partition.limits(&self.tree, &self.rules);
        let mut reasons: Vec<_> = binding_limits(limits, Lane::Own, application, ask).collect();
        let is_too_low = |reason: &&Reason| match reason {
            Reason::QueueMaximum { maximum, .. } => !with_master.fits_in(maximum),
            Reason::UserLimit { .. } if ask.is_gang => {
                let highest =
                    limits.highest_user_limit(&self.tree[application.leaf], &application.user);
                !limits.is_within(&with_master.minus(&ask.shape), &highest)
            }
            other => matches!(other, Reason::Label { .. }),
        };
        let mut permanent: Vec<_> = reasons.iter().filter(is_too_low).cloned().collect();
        if reasons.is_empty() {
            reasons.extend(self.gang_ahead(partition, application, ask));
        }
        if ask.is_gang {
            let (now, at_best) = self.gang_room(partition, application, ask);
            reasons.extend((now < ask.count).then_some(Reason::GangRoom { now, at_best }));
            permanent.extend((at_best < ask.count).then_some(Reason::GangRoom { now, at_best }));
        } else if let Err(placing) = self.place(now, partition, application, ask) {
            let lack = self.lack_of_nodes(partition, application, ask);
            let lack = lack
                .or((!with_master.fits_in(&partition.division.total)).then_some(Reason::NoRoom));
            reasons.push(lack.clone().unwrap_or(placing));
            permanent.extend(lack);
        }
        let could_lend = |lender: &PartitionState| {
            lender.sharing() == Sharing::Shared
                && self.lack_of_nodes(lender, application, ask).is_none()
                && (!ask.is_gang || self.gang_room(lender, application, ask).1 == ask.count)
        };
        if ask.partition.is_default() && self.partitions.values().any(could_lend) {
            permanent.clear();
        }
        (reasons, permanent)
    }

    /// Other applications for which free room is held or reserved where one container would fit.
    pub fn holders_of_free_room(
        &self,
        id: ApplicationId,
        obstacle: &Obstacle,
    ) -> impl Iterator<Item = ApplicationId> {
        let shape = self.rules.calculator.counted(&obstacle.size);
        let reserved = self
            .partitions
            .get(&obstacle.partition)
            .into_iter()
            .flat_map(|own| &own.reserved_nodes);
        let reserved = reserved
            .filter_map(|key| Some((self.nodes[*key].reservation.as_ref()?.application, key)));
        let held = self
            .holds
            .values()
            .flat_map(|hold| hold.places.keys().map(|key| (hold.application, key)));
        held.chain(reserved).filter_map(move |(holder, key)| {
            let node = &self.nodes[*key];
            (holder != id
                && node.spec.partition == obstacle.partition
                && shape.fits_in(&node.vacant()))
            .then_some(holder)
        })
    }

    /// Why no node of a partition would do even if all were empty.
    fn lack_of_nodes(
        &self,
        partition: &PartitionState,
        application: &Application,
        ask: &OpenAsk,
    ) -> Option<Reason> {
        if !partition.node_sizes.keys().any(|size| ask.shape.fits_in(size)) {
            return Some(Reason::NoRoom);
        }
        let mut nodes = partition.hosts.values().flatten().map(|node| &self.nodes[*node].spec);
        let has_one = nodes.any(|node| {
            ask.shape.fits_in(&node.capacity) && ask.accepts(node, &application.blacklist)
        });
        (!has_one).then_some(Reason::NoAcceptableNode)
    }

    pub(crate) fn held_by_master(
        &self,
        application: &Application,
        partition: &Partition,
    ) -> Resources {
        let master = application.master();
        let is_here =
            application.attempt.as_ref().is_some_and(|own| own.master_partition == *partition);
        let size = master.filter(|_| is_here).map(|master| master.size.clone()).unwrap_or_default();
        self.rules.calculator.counted(&size)
    }

    /// The applications that a limit counts, those with the most first. It looks at all of them.
    pub fn holders(
        &self,
        id: ApplicationId,
        partition: &Partition,
        reason: &Reason,
    ) -> Vec<Holder> {
        let Some(waiter) = self.applications.get(&id) else { return Vec::new() };
        let holding = |other: &Application| {
            let is_under =
                |queue: &QueueId| self.tree.lineage(other.leaf).any(|own| own.id == *queue);
            let (same_leaf, same_user) = (other.leaf == waiter.leaf, other.user == waiter.user);
            let used = || other.used.get(partition).map(|held| held.amount.clone());
            let admitted = || other.attempt.as_ref().filter(|attempt| attempt.is_admitted);
            let everywhere =
                || admitted().map(|_| other.used.values().map(|held| &held.amount).sum());
            let master = || {
                let here = admitted().filter(|attempt| attempt.master_partition == *partition);
                here.map(|attempt| attempt.master_size.clone())
            };
            match reason {
                Reason::QueueParallel { queue, .. } if is_under(queue) => everywhere(),
                Reason::UserParallel { .. } if same_user => everywhere(),
                Reason::MasterLimit { .. } if same_leaf => master(),
                Reason::UserMasterLimit { .. } if same_leaf && same_user => master(),
                Reason::QueueMaximum { queue, .. } if is_under(queue) => used(),
                Reason::UserLimit { .. } if same_leaf && same_user => used(),
                Reason::NoRoom | Reason::GangRoom { .. } => used(),
                _ => None,
            }
        };
        let holder = |other: &Application| {
            let amount = holding(other)?;
            Some(Holder { id: other.id, user: other.user.clone(), leaf: other.leaf, amount })
        };
        let mut holders: Vec<_> = self.applications.values().filter_map(holder).collect();
        let total = self.partition_total(partition);
        holders.sort_by_cached_key(|holder| {
            Reverse(self.rules.calculator.load(&holder.amount, &total))
        });
        holders
    }
}
