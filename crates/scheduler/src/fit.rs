//! The one function that decides whether an ask can be granted, and if not, why.

use creel_model::{Resources, Timestamp};

use crate::application::Application;
use crate::ask::OpenAsk;
use crate::limits::Limits;
use crate::partition::{Lane, PartitionState};
use crate::{NodeKey, QueueId, Scheduler};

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
    /// No node of the partition has that much free.
    NoRoom,
    /// Some have, but the ask is strict about its place, or has them on its blacklist.
    NoAcceptableNode,
    /// It waits until then for a host or rack that it prefers.
    Locality {
        until: Timestamp,
    },
}

/// The limits of queue and user that forbid an ask, narrowest first.
pub(crate) fn binding_limits<'a>(
    limits: Limits<'a>,
    lane: Lane,
    application: &'a Application,
    shape: &'a Resources,
) -> impl Iterator<Item = Reason> + 'a {
    // A maximum that is the whole partition says only what the nodes say, and they say it better.
    let capped = limits.tree.lineage(application.leaf).filter(move |queue| {
        limits.entitlements[queue.id.0].maximum != *limits.total
            && !shape.fits_in(&limits.below_maximum(queue.id))
    });
    let maximums = capped.map(move |queue| Reason::QueueMaximum {
        queue: queue.id,
        used: limits.usage[queue.id.0].used.amount.clone(),
        maximum: limits.entitlements[queue.id.0].maximum.clone(),
    });
    let user_limit = (lane == Lane::Own).then_some(()).into_iter().filter_map(move |()| {
        limits.user_excess(&limits.tree[application.leaf], &application.user)
    });
    maximums.chain(user_limit)
}

impl Scheduler {
    /// The node on which one container of the ask can be granted now.
    pub(crate) fn fit(
        &self,
        now: Timestamp,
        partition: &PartitionState,
        lane: Lane,
        application: &Application,
        ask: &OpenAsk,
    ) -> Result<NodeKey, Reason> {
        let limits = partition.limits(&self.tree, &self.rules);
        match binding_limits(limits, lane, application, &ask.shape).next() {
            Some(reason) => Err(reason),
            None => self.place(now, partition, application, ask),
        }
    }
}
