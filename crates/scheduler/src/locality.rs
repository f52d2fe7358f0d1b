//! Choosing a node: a host that the ask names, then one of its racks, then any.

use std::time::Duration;

use creel_model::Timestamp;

use crate::application::Application;
use crate::ask::OpenAsk;
use crate::partition::PartitionState;
use crate::{NodeKey, Reason, Scheduler};

impl Scheduler {
    pub(crate) fn place(
        &self,
        now: Timestamp,
        partition: &PartitionState,
        application: &Application,
        ask: &OpenAsk,
    ) -> Result<NodeKey, Reason> {
        let accepts = |node: NodeKey| ask.accepts(&self.nodes[node].spec, &application.blacklist);
        let best = partition.room.find(&ask.shape, |_| true).ok_or(Reason::NoRoom)?;
        if ask.places() == 1 && accepts(best) {
            return Ok(best);
        }

        let on_hosts =
            || ask.hosts.keys().filter_map(|host| partition.hosts.get(host)).flatten().copied();
        let has_room =
            |node: &NodeKey| ask.shape.fits_in(partition.room.get(self.nodes[*node].slot));
        if let Some(node) = on_hosts().filter(has_room).find(|node| accepts(*node)) {
            return Ok(node);
        }

        // Waiting makes sense only for a place that exists.
        let racks = || {
            ask.racks
                .iter()
                .filter(|(_, wish)| wish.is_relaxed)
                .filter_map(|(rack, _)| partition.racks.get(rack))
        };
        let wants_host = on_hosts().any(accepts);
        let (for_host, for_rack) = self.patience(partition, ask);
        let once = |wait: Duration, is_worth_waiting: bool, node: NodeKey| {
            let until = ask.waiting_since + wait;
            if is_worth_waiting && now < until { Err(Reason::Locality { until }) } else { Ok(node) }
        };
        if let Some(node) = racks().find_map(|rack| rack.find(&ask.shape, accepts)) {
            return once(for_host, wants_host, node);
        }
        let elsewhere = ask.is_relaxed.then(|| partition.room.find(&ask.shape, accepts)).flatten();
        once(
            for_rack,
            wants_host || racks().next().is_some(),
            elsewhere.ok_or(Reason::NoAcceptableNode)?,
        )
    }

    /// How long an ask waits before it takes a rack, and before it takes any node. Hadoop counts
    /// missed offers, of which each node makes one per heartbeat, and waits for at most one round.
    fn patience(&self, partition: &PartitionState, ask: &OpenAsk) -> (Duration, Duration) {
        let delay = self.tree.policy().locality_delay;
        let Some(for_host) = delay.host.map(u64::from) else { return Default::default() };
        let nodes = partition.node_count().max(1);
        let for_rack = match delay.rack {
            Some(more) => for_host + u64::from(more),
            None => u64::from(ask.count) * (ask.places() as u64 - 1).min(nodes) / nodes,
        };
        let as_time = |offers: u64| {
            let round =
                u64::try_from(self.rules.heartbeat_interval.as_millis()).unwrap_or(u64::MAX);
            Duration::from_millis(round.saturating_mul(offers.min(nodes)) / nodes)
        };
        (as_time(for_host), as_time(for_rack.max(for_host)))
    }
}
