//! What an operator does to a running cluster, at the worst of times.

use std::sync::Arc;
use std::time::Duration;

use creel_model::{Caller, Partition};
use creel_rm_core::{Departure, HostLists, Patience};

use crate::queues::{self, LABELS};
use crate::{Check, Event, FAULTS_END, World};

impl World {
    pub(crate) fn operate(&mut self) -> Check {
        if self.now >= FAULTS_END {
            self.manager.labels = self.plan.labels.clone();
            self.manager.core.set_labels(self.plan.labels.clone());
            self.set_hosts(HostLists::default(), Departure::AtOnce);
            return Ok(());
        }
        self.after(500..5000, Event::Operator);
        let node = self.nodes[self.rng.usize(..self.nodes.len())].id.clone();
        let job = self.jobs[self.rng.usize(..self.jobs.len())].submission.id;
        let (manager, operator) = (&mut self.manager, Caller::without_groups("operator"));
        let deed = match self.rng.u8(..7) {
            0 | 1 => {
                let tree = queues::tree(self.plan.shape, &mut self.rng, &manager.settings.rules);
                manager.core.refresh_queues(&tree).map_err(|why| why.to_string())?;
                manager.tree = Arc::new(tree);
                Some("refreshes")
            }
            2 => {
                let label = Partition::named(LABELS[self.rng.usize(..LABELS.len())]);
                manager.labels.nodes.insert(node, label);
                manager.core.set_labels(manager.labels.clone());
                Some("relabelled nodes")
            }
            3 => {
                let excluded = self.rng.bool().then_some((node.host, None)).into_iter().collect();
                let patience = Patience::For(Duration::from_secs(self.rng.u64(..20)));
                self.set_hosts(
                    HostLists { excluded, ..Default::default() },
                    Departure::Draining(patience),
                );
                Some("drains")
            }
            4 => manager
                .core
                .set_priority(&operator, job, self.rng.i32(0..3))
                .ok()
                .map(|_| "new priorities"),
            _ => {
                let queue = &self.plan.leaves[self.rng.usize(..self.plan.leaves.len())];
                manager.core.move_application(self.now, &operator, job, queue).ok().map(|_| "moves")
            }
        };
        if let Some(deed) = deed {
            self.count(deed);
        }
        Ok(())
    }

    fn set_hosts(&mut self, lists: HostLists, departure: Departure) {
        self.manager.settings.hosts = lists.clone();
        self.manager.core.refresh_nodes(self.now, lists, departure);
    }
}
