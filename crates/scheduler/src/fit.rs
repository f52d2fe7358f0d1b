//! The one function that decides whether an ask can be granted, and if not, why.

use creel_model::{ApplicationId, Resources, Timestamp};

use crate::application::Application;
use crate::ask::OpenAsk;
use crate::limits::Limits;
use crate::partition::{Lane, PartitionState};
use crate::{NodeKey, Places, Queue, QueueId, Scheduler};

/// A limit that binds, with its figures.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The attempt may not start: too many applications run in this queue.
    QueueParallel {
        queue: QueueId,
        running: u64,
        limit: u32,
    },
    UserParallel {
        running: u64,
        limit: u32,
    },
    /// The attempt may not start: the leaf's masters hold too much.
    MasterLimit {
        used: Resources,
        limit: Resources,
    },
    UserMasterLimit {
        used: Resources,
        limit: Resources,
    },
    /// The ask would take the leaf, or this ancestor of it, past its maximum.
    QueueMaximum {
        queue: QueueId,
        used: Resources,
        maximum: Resources,
    },
    UserLimit {
        used: Resources,
        limit: Resources,
    },
    /// It would fit, but a gang has waited for the room below this queue's maximum or user limit.
    BehindGang {
        queue: QueueId,
        gang: ApplicationId,
    },
    /// The leaf has lost its access to the label, or the cluster has lost the label.
    Label {
        exists: bool,
    },
    /// No node of the partition has that much free.
    NoRoom,
    /// Some have, but the ask is strict about its place, or has them on its blacklist.
    NoAcceptableNode,
    /// The nodes have room for only so many of a gang, and when empty for `at_best`.
    GangRoom {
        now: u32,
        at_best: u32,
    },
    /// It waits until then for a host or rack that it prefers.
    Locality {
        until: Timestamp,
    },
}

impl Reason {
    /// Its name in reports and metrics.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::QueueParallel { .. } => "queue-parallel",
            Self::UserParallel { .. } => "user-parallel",
            Self::MasterLimit { .. } => "master-limit",
            Self::UserMasterLimit { .. } => "user-master-limit",
            Self::QueueMaximum { .. } => "queue-maximum",
            Self::UserLimit { .. } => "user-limit",
            Self::BehindGang { .. } => "behind-gang",
            Self::Label { .. } => "label",
            Self::NoRoom => "no-room",
            Self::NoAcceptableNode => "no-acceptable-node",
            Self::GangRoom { .. } => "gang-room",
            Self::Locality { .. } => "locality",
        }
    }
}

/// The limits of queue and user that forbid an ask, narrowest first.
pub(crate) fn binding_limits<'a>(
    limits: Limits<'a>,
    lane: Lane,
    application: &'a Application,
    ask: &'a OpenAsk,
) -> impl Iterator<Item = Reason> + 'a {
    let maximums = move |queue: &Queue| maximum_excess(&limits, queue.id, ask);
    let own = |reason: Option<Reason>| reason.filter(|_| lane == Lane::Own);
    own(missing_access(&limits, application))
        .into_iter()
        .chain(limits.tree.lineage(application.leaf).filter_map(maximums))
        .chain(own(user_excess(&limits, application, ask)))
}

/// The first of [`binding_limits`]. Every grant asks, and the iterator costs more than the checks.
pub(crate) fn first_binding_limit(
    limits: &Limits<'_>,
    lane: Lane,
    application: &Application,
    ask: &OpenAsk,
) -> Option<Reason> {
    let maximum = || {
        limits
            .tree
            .lineage(application.leaf)
            .find_map(|queue| maximum_excess(limits, queue.id, ask))
    };
    match lane {
        Lane::Borrowing => maximum(),
        Lane::Own => missing_access(limits, application)
            .or_else(maximum)
            .or_else(|| user_excess(limits, application, ask)),
    }
}

fn missing_access(limits: &Limits<'_>, application: &Application) -> Option<Reason> {
    let is_barred = !limits.tree[application.leaf].labels.admits(limits.partition);
    is_barred.then_some(Reason::Label { exists: true })
}

/// A maximum that is the whole partition says only what the nodes say, and they say it better.
fn maximum_excess(limits: &Limits<'_>, queue: QueueId, ask: &OpenAsk) -> Option<Reason> {
    let maximum = &limits.entitlements[queue.0].maximum;
    let binds = maximum != limits.total && !ask.whole().fits_in(&limits.below_maximum(queue));
    binds.then(|| Reason::QueueMaximum {
        queue,
        used: limits.usage[queue.0].used.amount.clone(),
        maximum: maximum.clone(),
    })
}

fn user_excess(limits: &Limits<'_>, application: &Application, ask: &OpenAsk) -> Option<Reason> {
    let leaf = &limits.tree[application.leaf];
    limits.user_excess_for(leaf, &application.user, &ask.size, ask.members())
}

pub(crate) enum Fit {
    One(NodeKey),
    Gang(Places),
}

impl Scheduler {
    /// Where one container of the ask, or the whole of a gang, can be granted now.
    pub(crate) fn fit(
        &self,
        now: Timestamp,
        partition: &PartitionState,
        lane: Lane,
        application: &Application,
        ask: &OpenAsk,
    ) -> Result<Fit, Reason> {
        let limits = partition.limits(&self.tree, &self.rules);
        let gang_ahead =
            || self.gang_ahead(partition, application, ask).filter(|_| lane == Lane::Own);
        match first_binding_limit(&limits, lane, application, ask).or_else(gang_ahead) {
            Some(reason) => Err(reason),
            None if ask.is_gang => {
                self.place_gang(partition, application, ask).map(Fit::Gang).ok_or(Reason::NoRoom)
            }
            None => self.place(now, partition, application, ask).map(Fit::One),
        }
    }
}
