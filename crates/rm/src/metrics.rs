//! What Prometheus reads from the ResourceManager.

use std::sync::atomic::Ordering::Relaxed;

use axum::extract::State;
use creel_model::{Partition, ResourceTypes};
use creel_rm_core::{Activity, ClusterView, NodeState, WAIT_SECONDS};
use creel_scheduler::{PartitionUsage, Queue};
use creel_web::WebResult;
use creel_web::metrics::{Labels, Metric, Metrics, counter, gauge, histogram};

use crate::Shared;
use crate::history::Figures;
use crate::owner::Effort;
use crate::post::Role;
use crate::queue_view::Queues;

const ACTIVE: Metric =
    gauge("creel_active", "1 for the active ResourceManager, and 0 for a standby");
const NODES: Metric = gauge("creel_nodes", "Nodes, by state");
const CAPACITY: Metric = gauge("creel_cluster_capacity", "What all partitions' nodes offer");
const RESOURCES: Metric =
    gauge("creel_cluster_resources", "Allocated, pending or reserved, in all partitions");
const CONTAINERS: Metric =
    gauge("creel_cluster_containers", "Allocated, pending or reserved, in all partitions");
const FAILED_WRITES: Metric =
    counter("creel_store_failed_writes", "Commits that the state store refused");
const BUSY: Metric =
    counter("creel_scheduler_busy_seconds", "The time that the scheduling thread has worked");

const OUTBOX_RECORDS: Metric =
    gauge("creel_history_outbox_records", "Records that the timeline server has not taken yet");
const OUTBOX_BYTES: Metric = gauge("creel_history_outbox_bytes", "The size of those records");
const HISTORY_RECORDS: Metric =
    counter("creel_history_records", "Records that have left the outbox: sent, refused or dropped");

const GUARANTEE: Metric =
    gauge("creel_queue_guarantee", "What a queue is sure to get of a partition");
const MAXIMUM: Metric =
    gauge("creel_queue_maximum", "The most that a queue may hold of a partition");
const QUEUE_RESOURCES: Metric = gauge("creel_queue_resources", "Allocated, pending or reserved");
const QUEUE_CONTAINERS: Metric = gauge("creel_queue_containers", "Allocated, pending or reserved");
const APPLICATIONS: Metric = gauge("creel_queue_applications", "Live applications, by state");
const SUBMITTED: Metric = counter("creel_queue_submitted_applications", "Applications submitted");
const ENDED: Metric = counter("creel_queue_ended_applications", "Applications ended, by state");
const GRANTED: Metric = counter("creel_queue_granted_containers", "Containers granted");
const WAITS: Metric =
    histogram("creel_queue_wait_seconds", "From submission to the first container");
const WAITING: Metric = gauge(
    "creel_queue_waiting_applications",
    "Applications that want room, by the first limit that they meet",
);
const PREEMPTED_CONTAINERS: Metric =
    counter("creel_queue_preempted_containers", "Containers lost to preemption");
const PREEMPTED: Metric =
    counter("creel_queue_preempted_resources", "The sizes of preempted containers");
const PREEMPTED_SECONDS: Metric = counter(
    "creel_queue_preempted_resource_seconds",
    "The sizes of preempted containers, times how long each had run",
);

pub(crate) fn report_role(metrics: &mut Metrics, role: Role) {
    metrics.count(ACTIVE, &[], (role == Role::Active).into());
}

pub(crate) async fn metrics(State(daemon): Shared) -> WebResult {
    let (waiting, effort) = (daemon.waiting().await?, daemon.owner.effort().await?);
    let cluster = daemon.owner.call(|core, _| core.cluster()).await?;
    let (started_at, ports) = (daemon.started_at, daemon.traffic.figures());
    let history = daemon.history.clone();
    let answer = daemon.with_queues(move |queues| {
        let mut metrics = Metrics::new("resourcemanager", started_at, &ports);
        report_role(&mut metrics, Role::Active);
        add_cluster(&mut metrics, &cluster, effort, queues.types());
        if let Some(figures) = &history {
            add_history(&mut metrics, figures);
        }
        for queue in queues.tree().iter() {
            add_queue(&mut metrics, queues, queue);
        }
        for ((queue, reason), count) in waiting {
            metrics.count(WAITING, &[("queue", &queue), ("reason", reason)], count);
        }
        metrics.answer()
    });
    answer.await?
}

fn add_history(metrics: &mut Metrics, figures: &Figures) {
    metrics.count(OUTBOX_RECORDS, &[], figures.waiting.load(Relaxed));
    metrics.count(OUTBOX_BYTES, &[], figures.bytes.load(Relaxed));
    for (outcome, count) in
        [("sent", &figures.sent), ("refused", &figures.refused), ("dropped", &figures.dropped)]
    {
        metrics.count(HISTORY_RECORDS, &[("outcome", outcome)], count.load(Relaxed));
    }
}

fn add_usage(
    metrics: &mut Metrics,
    [of_resources, of_containers]: [Metric; 2],
    labels: Labels<'_>,
    usage: &PartitionUsage,
    types: &ResourceTypes,
) {
    for (state, holding) in
        [("allocated", &usage.used), ("pending", &usage.pending), ("reserved", &usage.reserved)]
    {
        let labels = [labels, &[("state", state)]].concat();
        metrics.amounts(of_resources, &labels, &holding.amount, types);
        metrics.count(of_containers, &labels, holding.containers);
    }
}

fn add_cluster(
    metrics: &mut Metrics,
    cluster: &ClusterView,
    effort: Effort,
    types: &ResourceTypes,
) {
    for state in NodeState::ALL {
        metrics.count(
            NODES,
            &[("state", &state.name().to_lowercase())],
            cluster.nodes.of(state) as u64,
        );
    }
    metrics.amounts(CAPACITY, &[], &cluster.total, types);
    add_usage(metrics, [RESOURCES, CONTAINERS], &[], &cluster.usage, types);
    metrics.count(FAILED_WRITES, &[], cluster.failed_writes);
    metrics.time(BUSY, &[], effort.passes.total + effort.requests);
}

/// A parent's figures hold its children's, so a sum must pick `leaf="true"`.
fn add_queue(metrics: &mut Metrics, queues: &Queues, queue: &Queue) {
    let labels = [("queue", &*queue.path), ("leaf", if queue.is_leaf { "true" } else { "false" })];
    let (activity, types) = (&queues.of(queue).all, queues.types());
    add_applications(metrics, &labels, activity);
    for partition in queues.partitions_of(queue) {
        let labels = [&labels[..], &[("partition", Partition::label(partition))]].concat();
        let share = queues.figures.queue(queue.id, partition).entitlement;
        metrics.amounts(GUARANTEE, &labels, &share.guaranteed, types);
        metrics.amounts(MAXIMUM, &labels, &share.maximum, types);
        add_usage(
            metrics,
            [QUEUE_RESOURCES, QUEUE_CONTAINERS],
            &labels,
            &activity.within(partition),
            types,
        );
        let lost = activity.counters.preempted_in(partition);
        metrics.count(PREEMPTED_CONTAINERS, &labels, lost.containers);
        metrics.amounts(PREEMPTED, &labels, &lost.amount, types);
        metrics.amounts(PREEMPTED_SECONDS, &labels, &lost.seconds, types);
    }
}

fn add_applications(metrics: &mut Metrics, labels: Labels<'_>, activity: &Activity) {
    let counters = &activity.counters;
    let by_state = [
        (APPLICATIONS, "accepted", activity.accepted),
        (APPLICATIONS, "running", activity.running),
        (ENDED, "finished", counters.completed),
        (ENDED, "failed", counters.failed),
        (ENDED, "killed", counters.killed),
    ];
    for (metric, state, count) in by_state {
        metrics.count(metric, &[labels, &[("state", state)]].concat(), count);
    }
    metrics.count(SUBMITTED, labels, counters.submitted);
    metrics.count(GRANTED, labels, counters.containers_granted);
    let (all, within) = (counters.waits.all, WAIT_SECONDS.into_iter().zip(counters.waits.within));
    metrics.times(WAITS, labels, (all.count, all.total), within);
}
