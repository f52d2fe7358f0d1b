//! Keeps the room below a queue's maximum, and below a user's limit, for the gang that has waited
//! longest for it. Held nodes are not enough: small asks would keep the limit reached on others.

use std::collections::BTreeMap;

use creel_model::{ApplicationId, Name, Partition, Resources, Timestamp};

use crate::application::Application;
use crate::ask::{AskId, OpenAsk};
use crate::backlog::Wait;
use crate::gang::{LAPSE, patience};
use crate::limits::Limits;
use crate::partition::PartitionState;
use crate::rules::Load;
use crate::{QueueId, Reason, Scheduler};

/// A queue's maximum, or a user's limit in a leaf.
pub(crate) type Scope = (QueueId, Option<Name>);

/// What masters hold in each scope of one partition.
type Masters = BTreeMap<Scope, Resources>;

/// One partition's precedence, while it is worked out afresh.
struct Allotment {
    masters: Masters,
    given: BTreeMap<Scope, Precedence>,
}

#[derive(Clone, Debug)]
pub(crate) struct Precedence {
    /// Gangs go in this order everywhere, so no two can wait for each other.
    seniority: (Timestamp, ApplicationId, AskId),
    leaf: QueueId,
    shape: Resources,
    members: u32,
    /// The least that the scope has held. If that stops falling, those who hold it may be waiting
    /// for more before they finish, so at `due` they are let through for a moment.
    least_held: Load,
    due: Timestamp,
    has_lapsed: bool,
}

impl Precedence {
    fn whole(&self) -> Resources {
        self.shape.times(self.members.into())
    }

    /// A user's limit lets the last container go past it.
    fn all_but_one(&self) -> Resources {
        self.shape.times((self.members - 1).into())
    }

    /// Whether granting `more` would take the gang further from its limit's leave.
    fn is_harmed(&self, limits: Limits<'_>, (queue, user): &Scope, more: &Resources) -> bool {
        let Some(user) = user else {
            let lack = self.whole().plus(more).minus(&limits.below_maximum(*queue));
            return !lack.at_most(more).at_most(&self.shape).is_zero();
        };
        let before = limits.used_by(*queue, user).plus(&self.all_but_one());
        limits.load(&before.plus(more)) > limits.load(&before)
            && limits
                .user_excess_after(&limits.tree[*queue], user, &self.all_but_one().plus(more))
                .is_some()
    }

    /// Masters stay while their applications wait, so it must fit beside them.
    fn is_within_reach(&self, limits: Limits<'_>, scope: &Scope, masters: &Masters) -> bool {
        let masters = masters.get(scope).cloned().unwrap_or_default();
        let (queue, Some(user)) = scope else {
            return self.whole().plus(&masters).fits_in(&limits.entitlements[scope.0.0].maximum);
        };
        let limit = limits.user_limit_after(&limits.tree[*queue], user, &self.all_but_one());
        limits.is_within(&masters.plus(&self.all_but_one()), &limit)
    }

    /// Carries on from how it stood at the last look.
    fn follow(&mut self, earlier: Option<&Self>, now: Timestamp) {
        let Some(earlier) = earlier.filter(|earlier| earlier.seniority == self.seniority) else {
            return;
        };
        if now < earlier.due && (earlier.has_lapsed || self.least_held >= earlier.least_held) {
            (self.least_held, self.due, self.has_lapsed) =
                (earlier.least_held, earlier.due, earlier.has_lapsed);
        } else if !earlier.has_lapsed && self.least_held >= earlier.least_held {
            (self.due, self.has_lapsed) = (now + LAPSE, true);
        }
    }
}

fn scopes<'a>(
    limits: Limits<'a>,
    application: &Application,
) -> impl Iterator<Item = Scope> + use<'a> {
    let capped = limits
        .tree
        .lineage(application.leaf)
        .filter(move |queue| limits.entitlements[queue.id.0].maximum != *limits.total);
    capped.map(|queue| (queue.id, None)).chain([(application.leaf, Some(application.user.clone()))])
}

impl Scheduler {
    /// The gang, if any, that an ask must let go first.
    pub(crate) fn gang_ahead(
        &self,
        partition: &PartitionState,
        application: &Application,
        ask: &OpenAsk,
    ) -> Option<Reason> {
        if partition.precedence.is_empty() {
            return None;
        }
        let (limits, whole, leaf) =
            (partition.limits(&self.tree, &self.rules), ask.whole(), application.leaf);
        let is_owed = whole.fits_in(
            &limits.entitlements[leaf.0].guaranteed.minus(&limits.usage[leaf.0].used.amount),
        );
        scopes(limits, application).find_map(|scope| {
            let first = partition.precedence.get(&scope).filter(|first| !first.has_lapsed)?;
            let (since, gang, _) = first.seniority;
            let is_behind = !ask.is_gang || (ask.waiting_since, application.id) > (since, gang);
            // Another queue's gang keeps nobody from a guarantee.
            let is_bound = is_behind && (first.leaf == leaf || !is_owed);
            (is_bound && first.is_harmed(limits, &scope, &whole))
                .then_some(Reason::BehindGang { queue: scope.0, gang })
        })
    }

    /// `waiting` has the longest waiting first.
    pub(crate) fn give_precedence(&mut self, now: Timestamp, waiting: &[(ApplicationId, AskId)]) {
        let mut allotments = BTreeMap::<Partition, Allotment>::new();
        for (id, ask_id) in waiting {
            let ask = &self.applications[id].asks[ask_id];
            if let Some(partition) = self.partitions.get(&ask.partition).filter(|_| ask.count > 1) {
                let new =
                    || Allotment { masters: self.masters_in(partition), given: BTreeMap::new() };
                self.add_precedence(
                    now,
                    *id,
                    *ask_id,
                    allotments.entry(ask.partition.clone()).or_insert_with(new),
                );
            }
        }
        for (name, partition) in &mut self.partitions {
            let given = allotments.remove(name).map(|allotment| allotment.given);
            let earlier = std::mem::replace(&mut partition.precedence, given.unwrap_or_default());
            for (scope, old) in &earlier {
                let terms = |first: &Precedence| (first.seniority, first.members, first.has_lapsed);
                if partition.precedence.get(scope).map(terms) != Some(terms(old)) {
                    partition.own.wake(&self.tree, &Wait::Gang(scope.0));
                    self.gangs.may_fit = true;
                }
            }
        }
    }

    fn masters_in(&self, partition: &PartitionState) -> Masters {
        let (limits, mut masters) = (partition.limits(&self.tree, &self.rules), Masters::new());
        for application in self.applications.values() {
            let held = self.held_by_master(application, &partition.name);
            for scope in scopes(limits, application).take_while(|_| !held.is_zero()) {
                let sum = masters.entry(scope).or_default();
                *sum = sum.plus(&held);
            }
        }
        masters
    }

    fn add_precedence(
        &self,
        now: Timestamp,
        id: ApplicationId,
        ask_id: AskId,
        Allotment { masters, given }: &mut Allotment,
    ) {
        let application = &self.applications[&id];
        let ask = &application.asks[&ask_id];
        let partition = &self.partitions[&ask.partition];
        let limits = partition.limits(&self.tree, &self.rules);
        let own = Precedence {
            seniority: (ask.waiting_since, id, ask_id),
            leaf: application.leaf,
            shape: ask.shape.clone(),
            members: ask.count,
            least_held: Load::default(),
            due: now + patience(now, ask),
            has_lapsed: false,
        };
        let has_hope = scopes(limits, application).any(|scope| !given.contains_key(&scope))
            && self.tree[application.leaf].labels.admits(&ask.partition)
            && scopes(limits, application)
                .all(|scope| own.is_within_reach(limits, &scope, masters))
            && (!ask.holds.is_empty() || self.fits_beside_masters(id, ask_id));
        for scope in scopes(limits, application).filter(|_| has_hope) {
            let held = match &scope {
                (leaf, Some(user)) => limits.used_by(*leaf, user),
                (queue, None) => limits.usage[queue.0].used.amount.clone(),
            };
            let mut first = Precedence { least_held: limits.load(&held), ..own.clone() };
            first.follow(partition.precedence.get(&scope), now);
            given.entry(scope).or_insert(first);
        }
    }
}
