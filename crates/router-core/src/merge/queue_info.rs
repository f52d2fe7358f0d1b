//! `getQueueInfo`: one tree of queues.

use std::collections::BTreeSet;

use creel_proto::{
    QueueConfigurations, QueueConfigurationsMap, QueueInfo, QueueState, QueueStatistics, Resource,
    to_i32,
};

use super::shares::{Basis, Namesakes, Queue};
use super::{agreed, sum};
use crate::Amounts;

fn partition<'a>(queue: &'a QueueInfo, label: &str) -> Option<&'a QueueConfigurations> {
    let mut all = queue.queue_configurations_map.iter();
    all.find(|own| own.partition_name == label)?.queue_configurations.as_ref()
}

impl Queue for QueueInfo {
    fn name(&self) -> String {
        self.queue_name().to_owned()
    }

    fn children(&self) -> &[Self] {
        &self.child_queues
    }

    fn memory(&self, label: &str) -> Option<(i64, i64)> {
        let own = partition(self, label)?;
        let (least, most) =
            own.effective_min_capacity.as_ref().zip(own.effective_max_capacity.as_ref())?;
        Some((least.memory(), most.memory()))
    }
}

/// From each member's whole tree. It has no applications.
pub fn queue_tree(roots: &[QueueInfo]) -> QueueInfo {
    describe(&Namesakes::roots(roots.iter()), "root", "root".to_owned())
}

/// By its path, or by its own name if no other queue has that. It keeps `depth` levels below it.
pub fn find_queue(root: &QueueInfo, name: &str, depth: usize) -> Option<QueueInfo> {
    let (mut unvisited, mut named) = (vec![root], Vec::new());
    while let Some(queue) = unvisited.pop() {
        if queue.queue_path() == name {
            return Some(pruned(queue.clone(), depth));
        }
        named.extend((queue.queue_name() == name).then_some(queue));
        unvisited.extend(&queue.child_queues);
    }
    match named[..] {
        [only] => Some(pruned(only.clone(), depth)),
        _ => None,
    }
}

fn pruned(mut queue: QueueInfo, depth: usize) -> QueueInfo {
    let children = std::mem::take(&mut queue.child_queues).into_iter();
    queue.child_queues =
        children.filter_map(|own| Some(pruned(own, depth.checked_sub(1)?))).collect();
    queue
}

fn describe(queue: &Namesakes<'_, QueueInfo>, name: &str, path: String) -> QueueInfo {
    let present = queue.present();
    let each = || present.iter();
    let share = |basis, read: fn(&QueueInfo) -> f32| {
        Some(queue.share("", basis, |own| Some(read(own).into())).to_f32())
    };
    let states = [QueueState::Running, QueueState::Draining, QueueState::Stopped];
    let state = states.into_iter().find(|state| each().any(|own| own.state() == *state));
    let labels: BTreeSet<_> = each().flat_map(|own| &own.accessible_node_labels).cloned().collect();
    let partitions: BTreeSet<_> = each()
        .flat_map(|own| &own.queue_configurations_map)
        .map(|own| &own.partition_name)
        .collect();
    let children = queue.children().into_iter();
    QueueInfo {
        queue_name: Some(name.to_owned()),
        capacity: share(Basis::ParentsGuarantee, QueueInfo::capacity),
        maximum_capacity: share(Basis::ParentsMaximum, QueueInfo::maximum_capacity),
        current_capacity: share(Basis::OwnGuarantee, QueueInfo::current_capacity),
        state: state.map(Into::into),
        child_queues: children
            .map(|(name, child)| describe(&child, &name, format!("{path}.{name}")))
            .collect(),
        applications: Vec::new(),
        accessible_node_labels: labels.into_iter().collect(),
        default_node_label_expression: agreed(each().map(|own| &own.default_node_label_expression))
            .and_then(Clone::clone),
        queue_statistics: Some(statistics(&present)),
        preemption_disabled: Some(each().all(|own| own.preemption_disabled())),
        intra_queue_preemption_disabled: Some(
            each().all(|own| own.intra_queue_preemption_disabled()),
        ),
        queue_configurations_map: partitions
            .into_iter()
            .map(|label| shares(queue, label))
            .collect(),
        // As in Hadoop, -1 stands for none.
        weight: Some(agreed(each().map(|own| own.weight)).flatten().unwrap_or(-1.0)),
        max_parallel_apps: Some(to_i32(sum(each().map(|own| own.max_parallel_apps().into())))),
        scheduler_type: agreed(each().map(|own| &own.scheduler_type)).and_then(Clone::clone),
        queue_path: Some(path),
    }
}

fn statistics(queues: &[&QueueInfo]) -> QueueStatistics {
    let total = |read: fn(&QueueStatistics) -> i64| {
        Some(sum(queues.iter().filter_map(|own| own.queue_statistics.as_ref()).map(read)))
    };
    QueueStatistics {
        num_apps_submitted: total(QueueStatistics::num_apps_submitted),
        num_apps_running: total(QueueStatistics::num_apps_running),
        num_apps_pending: total(QueueStatistics::num_apps_pending),
        num_apps_completed: total(QueueStatistics::num_apps_completed),
        num_apps_killed: total(QueueStatistics::num_apps_killed),
        num_apps_failed: total(QueueStatistics::num_apps_failed),
        num_active_users: total(QueueStatistics::num_active_users),
        available_memory_mb: total(QueueStatistics::available_memory_mb),
        allocated_memory_mb: total(QueueStatistics::allocated_memory_mb),
        pending_memory_mb: total(QueueStatistics::pending_memory_mb),
        reserved_memory_mb: total(QueueStatistics::reserved_memory_mb),
        available_v_cores: total(QueueStatistics::available_v_cores),
        allocated_v_cores: total(QueueStatistics::allocated_v_cores),
        pending_v_cores: total(QueueStatistics::pending_v_cores),
        reserved_v_cores: total(QueueStatistics::reserved_v_cores),
        allocated_containers: total(QueueStatistics::allocated_containers),
        pending_containers: total(QueueStatistics::pending_containers),
        reserved_containers: total(QueueStatistics::reserved_containers),
    }
}

fn shares(queue: &Namesakes<'_, QueueInfo>, label: &str) -> QueueConfigurationsMap {
    let share = |basis, read: fn(&QueueConfigurations) -> f32| {
        Some(queue.share(label, basis, |own| Some(read(partition(own, label)?).into())).to_f32())
    };
    let total = |read: fn(&QueueConfigurations) -> Option<&Resource>| {
        let parts = queue.present().into_iter().filter_map(|own| read(partition(own, label)?));
        Some(Amounts::sum(&parts.map(Amounts::from_message).collect::<Vec<_>>()).to_message())
    };
    let merged = QueueConfigurations {
        capacity: share(Basis::ParentsGuarantee, QueueConfigurations::capacity),
        absolute_capacity: share(Basis::Partition, QueueConfigurations::absolute_capacity),
        max_capacity: share(Basis::ParentsMaximum, QueueConfigurations::max_capacity),
        absolute_max_capacity: share(Basis::Partition, QueueConfigurations::absolute_max_capacity),
        max_am_percentage: share(Basis::OwnGuarantee, QueueConfigurations::max_am_percentage),
        effective_min_capacity: total(|own| own.effective_min_capacity.as_ref()),
        effective_max_capacity: total(|own| own.effective_max_capacity.as_ref()),
        configured_min_capacity: total(|own| own.configured_min_capacity.as_ref()),
        configured_max_capacity: total(|own| own.configured_max_capacity.as_ref()),
    };
    QueueConfigurationsMap { partition_name: label.to_owned(), queue_configurations: Some(merged) }
}
