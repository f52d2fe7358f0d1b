//! The large faults. Small ones, such as a lost message, happen where they apply.

use std::time::Duration;

use creel_model::Caller;

use crate::{Event, FAULTS_END, World};

impl World {
    pub(crate) fn inject_fault(&mut self) {
        if self.now >= FAULTS_END {
            return;
        }
        self.after(500..6000, Event::Fault);
        let index = self.rng.usize(..self.nodes.len());
        let until = (self.now + Duration::from_millis(self.rng.u64(..15_000))).min(FAULTS_END);
        let node = &mut self.nodes[index];
        let fault = match self.rng.u8(..13) {
            10 => {
                self.fail_over();
                "failovers"
            }
            11 | 12 => {
                node.restart();
                "restarts of nodes"
            }
            0 => {
                self.restart_manager();
                "restarts of the ResourceManager"
            }
            1 => {
                node.crash();
                node.cut_off_until = until;
                "crashed nodes"
            }
            2 => {
                self.manager.core.unregister_node(self.now, &node.id);
                node.crash();
                "nodes shut down"
            }
            3 | 4 => {
                node.cut_off_until = until;
                "nodes cut off"
            }
            5 => {
                node.unhealthy_until = until;
                "unhealthy nodes"
            }
            6 => {
                let victim = self.jobs[self.rng.usize(..self.jobs.len())].submission.id;
                let _ = self.manager.core.kill(
                    self.now,
                    victim,
                    &Caller::without_groups("operator"),
                    None,
                );
                "kills"
            }
            _ => {
                let masters = self.masters.values().filter_map(|master| master.container);
                for container in
                    masters.filter(|id| node.processes.contains_key(id)).collect::<Vec<_>>()
                {
                    self.exit(index, container, 137);
                }
                "crashed masters"
            }
        };
        self.count(fault);
    }
}
