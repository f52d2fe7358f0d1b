//! Totals since the start.

use std::collections::BTreeMap;
use std::time::Duration;

use creel_model::{Partition, Resources};

/// The upper ends, in seconds, of the classes in which waits are counted.
pub const WAIT_SECONDS: [u64; 9] = [1, 5, 15, 60, 300, 900, 3600, 14_400, 86_400];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub submitted: u64,
    pub completed: u64,
    pub failed: u64,
    pub killed: u64,
    pub containers_granted: u64,
    pub containers_released: u64,
    pub preempted: BTreeMap<Partition, Preempted>,
    /// From submission to the first container.
    pub waits: Waits,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Preempted {
    /// Masters included.
    pub containers: u64,
    pub masters: u64,
    pub amount: Resources,
    /// Each container's size, times how long it had run.
    pub seconds: Resources,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Waits {
    pub all: Delays,
    /// How many were no longer than each of [`WAIT_SECONDS`].
    pub within: [u64; WAIT_SECONDS.len()],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delays {
    pub count: u64,
    pub total: Duration,
}

/// The steps of masters' starts, each from the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MasterDelays {
    pub grant: Delays,
    pub launch: Delays,
    pub registration: Delays,
}

impl Delays {
    pub fn record(&mut self, delay: Duration) {
        self.count += 1;
        self.total = self.total.saturating_add(delay);
    }
}

impl Waits {
    pub(crate) fn record(&mut self, wait: Duration) {
        self.all.record(wait);
        for (count, bound) in self.within.iter_mut().zip(WAIT_SECONDS) {
            *count += u64::from(wait <= Duration::from_secs(bound));
        }
    }

    fn add(&mut self, more: &Self) {
        self.all.count += more.all.count;
        self.all.total = self.all.total.saturating_add(more.all.total);
        for (count, more) in self.within.iter_mut().zip(more.within) {
            *count += more;
        }
    }
}

impl Preempted {
    pub fn add(&mut self, more: &Self) {
        self.containers += more.containers;
        self.masters += more.masters;
        self.amount = self.amount.plus(&more.amount);
        self.seconds = self.seconds.plus(&more.seconds);
    }
}

impl Counters {
    pub(crate) fn add(&mut self, more: &Self) {
        self.submitted += more.submitted;
        self.completed += more.completed;
        self.failed += more.failed;
        self.killed += more.killed;
        self.containers_granted += more.containers_granted;
        self.containers_released += more.containers_released;
        self.waits.add(&more.waits);
        for (partition, more) in &more.preempted {
            self.preempted.entry(partition.clone()).or_default().add(more);
        }
    }

    pub fn preempted_in(&self, partition: &Partition) -> Preempted {
        self.preempted.get(partition).cloned().unwrap_or_default()
    }

    /// In every partition.
    pub fn all_preempted(&self) -> Preempted {
        let mut total = Preempted::default();
        self.preempted.values().for_each(|own| total.add(own));
        total
    }
}
