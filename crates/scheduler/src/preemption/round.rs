//! One partition's plans: first those that there are, checked afresh, and then new ones.

use std::collections::{BTreeMap, BTreeSet};

use creel_model::{Ratio, Resources, Timestamp};

use super::draft::{Claimant, Draft, preempts_within};
use super::search::{Chosen, Search};
use super::{PreemptionPolicy, Victim};
use crate::application::Application;
use crate::ask::AskId;
use crate::hold::{Hold, Places};
use crate::partition::{Lane, PartitionState};
use crate::usage::Change;
use crate::{NodeKey, QueueId, Reason, Scheduler, Sharing};

/// How many containers one round looks at before it leaves the other asks to the next.
const MAX_EFFORT: usize = 100_000;

#[derive(Default)]
pub(super) struct Outcome {
    pub(super) plans: Vec<Hold>,
    pub(super) resume_at: Option<usize>,
}

/// Where a plan's nodes come from.
enum Source<'s, 'n> {
    /// An earlier plan's, with victims that have been warned already.
    Earlier(std::vec::IntoIter<NodeKey>),
    Search(&'s mut Search<'n>),
}

/// A plan in the making. It is booked in the draft as it grows.
#[derive(Default)]
struct Sketch<'a> {
    seats: Vec<NodeKey>,
    victims: Chosen<'a>,
}

impl Sketch<'_> {
    fn newly_warned(&self) -> Resources {
        let new = self.victims.iter().filter(|(victim, _)| !victim.is_warned);
        new.map(|(victim, _)| &victim.container.size).sum()
    }

    fn into_hold(self, claimant: &Claimant<'_>) -> Hold {
        let mut places = Places::new();
        for node in self.seats {
            *places.entry(node).or_default() += 1;
        }
        let victims = self.victims.iter();
        Hold {
            application: claimant.application.id,
            ask: claimant.id,
            size: claimant.ask.size.clone(),
            places,
            victims: victims
                .map(|(victim, cause)| Victim { container: victim.container.id, cause: *cause })
                .collect(),
            due: Timestamp::default(),
        }
    }
}

impl<'a> Claimant<'a> {
    fn new(application: &'a Application, id: AskId) -> Self {
        let ask = &application.asks[&id];
        Self { application, id, ask, need: ask.whole() }
    }
}

pub(super) fn plan(
    scheduler: &Scheduler,
    partition: &PartitionState,
    policy: &PreemptionPolicy,
    now: Timestamp,
    is_round: bool,
) -> Outcome {
    let claimant =
        |hold: &Hold| Claimant::new(&scheduler.applications[&hold.application], hold.ask);
    let earlier = scheduler.plans().map(|(_, hold)| (claimant(hold), &hold.places));
    let earlier: Vec<_> =
        earlier.filter(|(claimant, _)| claimant.ask.partition == partition.name).collect();
    let is_paused = policy.pace.is_zero() || policy.per_round.is_zero();
    let waiting = if is_round && !is_paused {
        claimants(scheduler, partition, policy, now)
    } else {
        Vec::new()
    };
    let all = earlier.iter().map(|(claimant, _)| claimant).chain(&waiting);
    let leaves: BTreeSet<_> = all.map(|claimant| claimant.application.leaf).collect();
    if leaves.is_empty() {
        return Outcome::default();
    }
    let draft = Draft::new(scheduler, partition, policy, &leaves, now);
    let mut round = Round {
        draft,
        plans: Vec::new(),
        warned: Resources::zero(),
        warned_within: BTreeMap::new(),
    };
    for (claimant, places) in &earlier {
        let nodes = places.iter().flat_map(|(node, members)| (0..*members).map(move |_| *node));
        let sketch =
            round.sketch(claimant, &mut Source::Earlier(nodes.collect::<Vec<_>>().into_iter()));
        round.plans.extend(sketch.map(|sketch| sketch.into_hold(claimant)));
    }
    let resume_at = round.plan_more(&waiting);
    Outcome { plans: round.plans, resume_at }
}

/// The asks that could have a right to anything, those of the least served leaf first.
fn claimants<'a>(
    scheduler: &'a Scheduler,
    partition: &PartitionState,
    policy: &PreemptionPolicy,
    now: Timestamp,
) -> Vec<Claimant<'a>> {
    let (tree, rules) = (&*scheduler.tree, &scheduler.rules);
    let has_hope = |claimant: &Claimant<'_>| {
        let Claimant { application, ask, need, .. } = claimant;
        let (leaf, used) = (application.leaf, &partition.usage[application.leaf.0].used.amount);
        let may_claim = need
            .fits_in(&partition.division.entitlements[leaf.0].guaranteed.minus(used))
            || policy.balances
            || partition.sharing() == Sharing::Shared
            || preempts_within(scheduler, partition, leaf);
        let is_short_of_room = |reason| {
            matches!(
                reason,
                Reason::NoRoom | Reason::NoAcceptableNode | Reason::QueueMaximum { .. }
            )
        };
        may_claim
            && partition.node_sizes.keys().any(|size| ask.shape.fits_in(size))
            && scheduler
                .fit(now, partition, Lane::Own, application, ask)
                .is_err_and(is_short_of_room)
    };
    let admitted = scheduler.applications.values().filter(|application| application.is_admitted());
    let open = admitted.flat_map(|application| {
        let here = application
            .asks
            .iter()
            .filter(|(_, ask)| ask.count > 0 && ask.partition == partition.name);
        here.map(move |(id, _)| Claimant::new(application, *id))
    });
    let mut claimants: Vec<_> = open.filter(has_hope).collect();
    claimants.sort_by_cached_key(|Claimant { application, id, .. }| {
        let leaf = application.leaf;
        (partition.rank(tree, rules, &tree[leaf]), leaf, application.rank(tree), *id)
    });
    claimants
}

struct Round<'a> {
    draft: Draft<'a>,
    plans: Vec<Hold>,
    /// The victims that are new in this round: all, and those that lose to their own leaf.
    warned: Resources,
    warned_within: BTreeMap<QueueId, Resources>,
}

/// Why the planning for one ask ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    Served,
    NoVictims,
    LeafHasHadEnough,
    RoundHasHadEnough,
}

impl<'a> Round<'a> {
    /// Returns where to resume, if there was no time for all.
    fn plan_more(&mut self, waiting: &[Claimant<'a>]) -> Option<usize> {
        let skipped = self.draft.scheduler.preemption.resume_at.get(&self.draft.partition.name);
        let nodes = if waiting.is_empty() { Vec::new() } else { self.draft.nodes_in_order() };
        let (mut hopeless, mut last_search) = (BTreeSet::new(), None);
        self.draft.effort.set(0);
        for (index, claimant) in waiting.iter().enumerate().skip(skipped.copied().unwrap_or(0)) {
            let Claimant { application, ask, need, .. } = claimant;
            // Asks that take any node fare alike, and there may be thousands of them.
            let takes_any_node = ask.is_relaxed && ask.racks.values().all(|rack| rack.is_relaxed);
            let likeness =
                (application.leaf, &application.user, application.priority, &ask.shape, need);
            if self.draft.effort.get() > MAX_EFFORT {
                return Some(index);
            } else if hopeless.contains(&likeness) {
                continue;
            }
            let subject = (takes_any_node && !ask.is_gang).then_some((application.id, &ask.shape));
            let reused =
                last_search.take().filter(|(last, _)| subject.is_some() && *last == subject);
            let mut search = reused
                .map_or_else(|| Search::new(&self.draft, &ask.shape, &nodes), |(_, search)| search);
            match self.plan_for(claimant, &mut search) {
                Stop::RoundHasHadEnough => return None,
                Stop::Served => last_search = Some((subject, search)),
                _ if takes_any_node && application.blacklist.is_empty() => {
                    hopeless.extend([likeness])
                }
                _ => {}
            }
        }
        None
    }

    fn plan_for(&mut self, claimant: &Claimant<'a>, search: &mut Search<'_>) -> Stop {
        let (leaf, ask) = (claimant.application.leaf, claimant.ask);
        let mut wanted = u64::from(self.draft.rest(claimant).count / ask.members());
        let guarantee = &self.draft.partition.division.entitlements[leaf.0].guaranteed;
        let owed = guarantee.minus(&self.draft.usage[leaf.0].used.amount);
        let within = claimant
            .need
            .iter()
            .filter_map(|(index, each)| owed.get(index).checked_div(each))
            .min();
        wanted = within.filter(|count| *count > 0).map_or(wanted, |count| count.min(wanted));
        for _ in 0..self.draft.policy.pace.of_rounded_up(wanted).min(wanted) {
            let Some(sketch) = self.sketch(claimant, &mut Source::Search(search)) else {
                return Stop::NoVictims;
            };
            if let Err(stop) = self.spend(leaf, &sketch) {
                self.give_up(claimant, &sketch);
                return stop;
            }
            self.plans.push(sketch.into_hold(claimant));
            if self.draft.effort.get() > MAX_EFFORT {
                break;
            }
        }
        Stop::Served
    }

    fn spend(&mut self, leaf: QueueId, sketch: &Sketch<'_>) -> Result<(), Stop> {
        let (limits, policy, more) =
            (self.draft.limits(), self.draft.policy, sketch.newly_warned());
        let exceeds = |spent: &Resources, whole: &Resources, part: Ratio| {
            let allowance = whole.map(|amount| part.of_rounded_down(amount));
            !spent.is_zero()
                && !more.is_zero()
                && limits.load(&spent.plus(&more)) > limits.load(&allowance)
        };
        if exceeds(&self.warned, limits.total, policy.per_round) {
            return Err(Stop::RoundHasHadEnough);
        }
        let is_within = sketch.victims.iter().any(|(_, cause)| cause.is_within_queue());
        if let Some(within) = policy.within_queues.as_ref().filter(|_| is_within) {
            let spent = self.warned_within.entry(leaf).or_default();
            if within.per_round.is_zero()
                || exceeds(spent, &limits.entitlements[leaf.0].guaranteed, within.per_round)
            {
                return Err(Stop::LeafHasHadEnough);
            }
            *spent = spent.plus(&more);
        }
        self.warned = self.warned.plus(&more);
        Ok(())
    }

    /// A plan for one container, or for a whole gang. If there is none, the draft is as it was.
    fn sketch(
        &mut self,
        claimant: &Claimant<'a>,
        source: &mut Source<'_, '_>,
    ) -> Option<Sketch<'a>> {
        let (members, mut sketch) = (claimant.ask.members(), Sketch::default());
        let labels = &self.draft.scheduler.tree[claimant.application.leaf].labels;
        if self.draft.rest(claimant).count < members || !labels.admits(&claimant.ask.partition) {
            return None;
        }
        let is_entitled = self.draft.is_within_guarantee(claimant.application.leaf, &claimant.need);
        let is_whole = (1..=members).rev().all(|left| {
            let member =
                Claimant { need: claimant.ask.shape.times(left.into()), ..claimant.clone() };
            self.add_member(&member, source, &mut sketch).is_some()
        });
        // With no victims of its own, it takes what others leave over or hold without right.
        let follows_own_plan = |node: &NodeKey| {
            let last = self.plans.last().filter(|plan| plan.application == claimant.application.id);
            self.draft.has_plan_on(*node) && last.is_some_and(|plan| plan.places.contains_key(node))
        };
        if is_whole
            && (is_entitled
                || !sketch.victims.is_empty()
                || sketch.seats.iter().all(follows_own_plan))
        {
            return Some(sketch);
        }
        self.give_up(claimant, &sketch);
        None
    }

    fn add_member(
        &mut self,
        claimant: &Claimant<'a>,
        source: &mut Source<'_, '_>,
        sketch: &mut Sketch<'a>,
    ) -> Option<()> {
        let first_new = sketch.victims.len();
        self.make_room_below_maximums(claimant, source, sketch)?;
        let for_maximums = first_new..sketch.victims.len();
        let (node, victims) = match source {
            Source::Earlier(nodes) => nodes
                .next()
                .and_then(|node| Some((node, self.draft.victims_on(claimant, node, true)?)))?,
            Source::Search(search) => search.next(&self.draft, claimant)?,
        };
        self.take(victims, sketch);
        // The node's victims may have made some of the others needless.
        for index in for_maximums.rev() {
            let (victim, _) = sketch.victims[index];
            self.draft.take(&victim, Change::Remove);
            let has_room = self.draft.lack_on(claimant, node).is_some_and(|lack| lack.is_zero());
            if has_room && self.full_queue(claimant).is_none() {
                sketch.victims.remove(index);
            } else {
                self.draft.take(&victim, Change::Add);
            }
        }
        let Application { leaf, user, .. } = claimant.application;
        self.draft.limits().user_excess(&self.draft.scheduler.tree[*leaf], user).is_none().then(
            || {
                self.draft.seat(claimant, node);
                sketch.seats.push(node);
            },
        )
    }

    /// The lowest queue whose maximum is in the way, and by how much.
    fn full_queue(&self, claimant: &Claimant<'_>) -> Option<(QueueId, Resources)> {
        let (limits, shape) = (self.draft.limits(), &claimant.ask.shape);
        let lineage = limits.tree.lineage(claimant.application.leaf);
        lineage.filter(|queue| limits.entitlements[queue.id.0].maximum != *limits.total).find_map(
            |queue| {
                let wanted = limits.usage[queue.id.0].used.amount.plus(shape);
                let lack = wanted.minus(&limits.entitlements[queue.id.0].maximum);
                let lack = lack.zip_with(shape, |lack, wanted| if wanted > 0 { lack } else { 0 });
                (!lack.is_zero()).then_some((queue.id, lack))
            },
        )
    }

    /// A parent at its maximum keeps a child from its guarantee even where nodes are idle.
    fn make_room_below_maximums(
        &mut self,
        claimant: &Claimant<'a>,
        source: &mut Source<'_, '_>,
        sketch: &mut Sketch<'a>,
    ) -> Option<()> {
        while let Some((full, lack)) = self.full_queue(claimant) {
            let (tree, only_warned) =
                (&self.draft.scheduler.tree, matches!(source, Source::Earlier(_)));
            let below = self.draft.candidates.values().flatten().filter(|victim| {
                self.draft.effort.set(self.draft.effort.get() + 1);
                (victim.is_warned || !only_warned)
                    && tree.lineage(victim.owner.leaf).any(|queue| queue.id == full)
            });
            let victims = self.draft.cover(claimant, &lack, below)?;
            if let Source::Search(search) = source {
                for (victim, _) in &victims {
                    search.reconsider(victim.container.node);
                }
            }
            self.take(victims, sketch);
        }
        Some(())
    }

    fn take(&mut self, victims: Chosen<'a>, sketch: &mut Sketch<'a>) {
        for (victim, _) in &victims {
            self.draft.take(victim, Change::Add);
        }
        sketch.victims.extend(victims);
    }

    fn give_up(&mut self, claimant: &Claimant<'_>, sketch: &Sketch<'_>) {
        for node in &sketch.seats {
            self.draft.unseat(claimant, *node);
        }
        for (victim, _) in &sketch.victims {
            self.draft.take(victim, Change::Remove);
        }
    }
}
