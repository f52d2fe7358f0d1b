//! What goes on in each queue. Gauges are counted afresh from the applications.

use std::collections::BTreeMap;

use creel_model::{ApplicationId, Name, Partition, Timestamp};
use creel_scheduler::{Figures, PartitionUsage, QueueId};

use crate::application::Application;
use crate::{ApplicationState, Counters, ResourceManager};

/// Running applications are counted by age: from each of these minutes up to the next.
pub const AGE_MINUTES: [u64; 4] = [0, 60, 300, 1440];
/// Beyond that, new users' past counts only towards their queues.
const MAX_USER_TALLIES: usize = 100_000;

/// Of one queue, or of one user in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    pub counters: Counters,
    /// Applications, by whether the limits on masters and counts have let them start.
    pub admitted: u64,
    pub held_back: u64,
    /// Applications, by their state.
    pub accepted: u64,
    pub running: u64,
    pub running_by_age: [u64; AGE_MINUTES.len()],
    /// Applications that want containers.
    pub asking: u64,
    pub by_partition: BTreeMap<Partition, PartitionUsage>,
}

impl Activity {
    fn add(&mut self, more: &Self) {
        self.counters.add(&more.counters);
        self.admitted += more.admitted;
        self.held_back += more.held_back;
        self.accepted += more.accepted;
        self.running += more.running;
        self.asking += more.asking;
        for (count, more) in self.running_by_age.iter_mut().zip(more.running_by_age) {
            *count += more;
        }
        for (partition, usage) in &more.by_partition {
            self.by_partition.entry(partition.clone()).or_default().add(usage);
        }
    }

    pub fn applications(&self) -> u64 {
        self.admitted + self.held_back
    }

    pub fn within(&self, partition: &Partition) -> PartitionUsage {
        self.by_partition.get(partition).cloned().unwrap_or_default()
    }

    pub fn total(&self) -> PartitionUsage {
        self.by_partition.values().sum()
    }
}

/// With that of the queues below.
#[derive(Clone, Debug, Default)]
pub struct QueueActivity {
    pub all: Activity,
    pub users: BTreeMap<Name, Activity>,
}

/// The queues at one instant.
#[derive(Clone, Debug)]
pub struct QueueReport {
    pub figures: Figures,
    rows: BTreeMap<(QueueId, Option<Name>), Activity>,
}

impl QueueReport {
    /// By queue.
    pub fn rolled_up(&self) -> Vec<QueueActivity> {
        let tree = &self.figures.tree;
        let mut queues = vec![QueueActivity::default(); tree.iter().len()];
        for ((queue, user), activity) in &self.rows {
            for queue in tree.lineage(*queue) {
                let totals = &mut queues[queue.id.index()];
                totals.all.add(activity);
                if let Some(user) = user {
                    totals.users.entry(user.clone()).or_default().add(activity);
                }
            }
        }
        queues
    }
}

/// By the path of a queue that exists, and by user if users' metrics are kept.
pub(crate) type Tallies = BTreeMap<(Name, Option<Name>), Counters>;

impl ResourceManager {
    /// Counts towards the cluster, and the application's queue or the closest that exists.
    pub(crate) fn tally(&mut self, id: ApplicationId, more: &Counters) {
        let Some(Application { record, .. }) = self.applications.get(&id) else { return };
        let path = self.scheduler.tree().find_or_ancestor(&record.queue).path.clone();
        let mut key = (path, Some(record.submission.user.clone()));
        let has_room = self.tallies.len() < MAX_USER_TALLIES || self.tallies.contains_key(&key);
        key.1 = key.1.filter(|_| self.settings.keeps_user_metrics && has_room);
        self.tallies.entry(key).or_default().add(more);
        self.counters.add(more);
    }

    /// Call it before an application leaves its queue.
    pub(crate) fn tally_containers(&mut self, id: ApplicationId) {
        if let Some(application) = self.applications.get_mut(&id) {
            let counters = std::mem::take(&mut application.counters);
            self.tally(id, &counters);
        }
    }

    /// What a removed queue has counted stays in its ancestors' totals.
    pub(crate) fn fold_tallies(&mut self) {
        let tree = self.scheduler.tree();
        let orphans = self.tallies.extract_if(.., |(path, _), _| tree.find(path).is_none());
        for ((path, user), counters) in orphans.collect::<Vec<_>>() {
            let heir = tree.find_or_ancestor(&path).path.clone();
            self.tallies.entry((heir, user)).or_default().add(&counters);
        }
    }

    pub fn queue_report(&self, now: Timestamp) -> QueueReport {
        let mut rows = BTreeMap::<_, Activity>::new();
        for ((path, user), counters) in &self.tallies {
            let queue = self.scheduler.tree().find_or_ancestor(path).id;
            rows.entry((queue, user.clone())).or_default().counters.add(counters);
        }
        for (id, application) in &self.applications {
            if let Some(leaf) = self.scheduler.leaf_of(*id) {
                let user = Some(application.record.submission.user.clone());
                self.count(now, application, rows.entry((leaf, user)).or_default());
            }
        }
        QueueReport { figures: self.scheduler.figures(), rows }
    }

    fn count(&self, now: Timestamp, application: &Application, row: &mut Activity) {
        let pending = |row: &Activity| -> u64 {
            row.by_partition.values().map(|usage| usage.pending.containers).sum()
        };
        let pending_before = pending(row);
        match self.scheduler.add_usage(application.id(), &mut row.by_partition) {
            Some(true) => row.admitted += 1,
            _ => row.held_back += 1,
        }
        row.asking += u64::from(pending(row) > pending_before);
        row.counters.add(&application.counters);
        match application.state() {
            ApplicationState::Accepted => row.accepted += 1,
            ApplicationState::Running => {
                let age = now.since(application.record.submitted_at).as_secs() / 60;
                row.running += 1;
                row.running_by_age[AGE_MINUTES.partition_point(|from| *from <= age) - 1] += 1;
            }
            _ => {}
        }
    }
}
