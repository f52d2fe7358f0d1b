//! What the client protocol says about queues.

use std::collections::BTreeMap;
use std::sync::Arc;

use creel_ipc::User;
use creel_model::{Partition, Timestamp};
use creel_proto as proto;
use creel_rm_core::{ApplicationFilter, ApplicationState, ApplicationView, ResourceManager};
use creel_scheduler::{
    Capacity, Claim, LabelAccess, Queue, QueueFigures, QueueId, QueueState, QueueTree,
};

use super::Reply;
use super::reports::application_report;
use crate::Daemon;

struct Snapshot {
    tree: Arc<QueueTree>,
    top: QueueId,
    figures: BTreeMap<QueueId, QueueFigures>,
    applications: Vec<ApplicationView>,
}

fn snapshot(
    core: &ResourceManager,
    now: Timestamp,
    request: &proto::GetQueueInfoRequest,
) -> Option<Snapshot> {
    let tree = Arc::clone(core.scheduler().tree());
    let top = tree.find(request.queue_name())?;
    let depth = match (request.include_child_queues(), request.recursive()) {
        (false, _) => 0,
        (true, false) => 1,
        (true, true) => usize::MAX,
    };
    let mut figures = BTreeMap::new();
    let mut pending = vec![(top.id, depth)];
    while let Some((queue, depth)) = pending.pop() {
        figures.insert(queue, core.scheduler().queue_figures(queue, &Partition::DEFAULT)?);
        pending.extend(
            tree[queue].children.iter().filter_map(|child| Some((*child, depth.checked_sub(1)?))),
        );
    }
    let live = vec![ApplicationState::Accepted, ApplicationState::Running];
    let filter = ApplicationFilter {
        queues: vec![top.path.to_string()],
        states: Some(live),
        ..Default::default()
    };
    let applications = if request.include_applications() {
        core.applications(now, &filter).ok()?
    } else {
        Vec::new()
    };
    Some(Snapshot { top: top.id, tree, figures, applications })
}

impl Snapshot {
    fn describe(&self, queue: &Queue) -> Option<proto::QueueInfo> {
        let figures = self.figures.get(&queue.id)?;
        let state = match queue.state {
            QueueState::Running => proto::QueueState::Running,
            QueueState::Stopped => proto::QueueState::Stopped,
        };
        Some(proto::QueueInfo {
            queue_name: Some(queue.name().to_owned()),
            queue_path: Some(queue.path.to_string()),
            capacity: Some(figures.capacity.to_f32()),
            maximum_capacity: Some(figures.maximum.to_f32()),
            current_capacity: Some(figures.used_capacity.to_f32()),
            state: Some(state.into()),
            child_queues: queue
                .children
                .iter()
                .filter_map(|child| self.describe(&self.tree[*child]))
                .collect(),
            applications: Vec::new(),
            accessible_node_labels: match &queue.labels {
                LabelAccess::All => vec!["*".to_owned()],
                LabelAccess::Only(labels) => {
                    labels.iter().map(|label| label.label().to_owned()).collect()
                }
            },
            default_node_label_expression: queue
                .default_label
                .as_ref()
                .map(|label| label.label().to_owned()),
            preemption_disabled: Some(true),
            intra_queue_preemption_disabled: Some(true),
            weight: Some(match queue.capacity(&Partition::DEFAULT) {
                Capacity::Uniform(Claim::Weight(weight)) => weight.to_f32(),
                _ => -1.0,
            }),
            max_parallel_apps: Some(queue.policy.max_parallel.map_or(i32::MAX, proto::to_i32)),
            scheduler_type: Some("CapacityScheduler".to_owned()),
        })
    }
}

pub(super) async fn get_queue_info(
    daemon: Arc<Daemon>,
    user: User,
    request: proto::GetQueueInfoRequest,
) -> Reply<proto::GetQueueInfoResponse> {
    let snapshot = daemon.owner.call(move |core, now| snapshot(core, now, &request)).await?;
    let queue_info = snapshot.and_then(|snapshot| {
        let applications = snapshot
            .applications
            .iter()
            .map(|view| application_report(&daemon, view, &user.name))
            .collect();
        Some(proto::QueueInfo { applications, ..snapshot.describe(&snapshot.tree[snapshot.top])? })
    });
    Ok(proto::GetQueueInfoResponse { queue_info })
}

/// ACLs are off, so everyone may do everything.
pub(super) async fn get_queue_user_acls(
    daemon: Arc<Daemon>,
    _: User,
    _: proto::GetQueueUserAclsInfoRequest,
) -> Reply<proto::GetQueueUserAclsInfoResponse> {
    let tree = daemon.owner.call(|core, _| Arc::clone(core.scheduler().tree())).await?;
    let rights = |queue: &Queue| proto::QueueUserAclInfo {
        queue_name: Some(queue.path.to_string()),
        user_acls: vec![
            proto::QueueAcl::SubmitApplications.into(),
            proto::QueueAcl::AdministerQueue.into(),
        ],
    };
    Ok(proto::GetQueueUserAclsInfoResponse { queue_user_acls: tree.iter().map(rights).collect() })
}
