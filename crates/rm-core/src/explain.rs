//! The scheduler's reasons, in words.

use creel_model::{ApplicationId, Resources, Timestamp};
use creel_scheduler::{Obstacle, QueueId, Reason};

use crate::ResourceManager;

impl ResourceManager {
    /// One line on the first thing that an application waits for, if it waits.
    pub(crate) fn waiting_line(&self, now: Timestamp, id: ApplicationId) -> Option<String> {
        let leaf = self.scheduler.leaf_of(id)?;
        let obstacle = self
            .scheduler
            .obstacles(now, id, 1)
            .into_iter()
            .find(|obstacle| !obstacle.reasons.is_empty())?;
        let causes: Vec<String> =
            obstacle.reasons.iter().map(|reason| self.in_words(leaf, &obstacle, reason)).collect();
        let wanted = if obstacle.is_master {
            "its master".to_owned()
        } else {
            format!("{} more containers", obstacle.count)
        };
        let size = self.settings.rules.types.describe(&obstacle.size);
        Some(format!("Waiting for {wanted} of {size}: {}.", causes.join("; ")))
    }

    fn in_words(&self, leaf: QueueId, obstacle: &Obstacle, reason: &Reason) -> String {
        let path = |queue: &QueueId| &self.scheduler.tree()[*queue].path;
        let amount = |amount: &Resources| self.settings.rules.types.describe(amount);
        let (leaf, partition) = (path(&leaf), &obstacle.partition);
        match reason {
            Reason::QueueParallel { queue, limit, .. } => {
                format!("{} may run {limit} applications at once", path(queue))
            }
            Reason::UserParallel { limit, .. } => {
                format!("the user may run {limit} applications at once")
            }
            Reason::MasterLimit { used, limit } => {
                format!("the masters in {leaf} use {} of {}", amount(used), amount(limit))
            }
            Reason::UserMasterLimit { used, limit } => {
                format!("the user's masters in {leaf} use {} of {}", amount(used), amount(limit))
            }
            Reason::QueueMaximum { queue, used, maximum } => {
                format!(
                    "{} uses {} of its maximum of {}",
                    path(queue),
                    amount(used),
                    amount(maximum)
                )
            }
            Reason::UserLimit { used, limit } => {
                format!(
                    "the user holds {} in {leaf}, above the limit of {}",
                    amount(used),
                    amount(limit)
                )
            }
            Reason::NoRoom => match self.scheduler.closest_node_size(partition, &obstacle.size) {
                None => format!("{partition} has no nodes"),
                Some(node)
                    if self.settings.rules.calculator.counted(&obstacle.size).fits_in(node) =>
                {
                    format!("no node of {partition} has that much free")
                }
                Some(node) => format!(
                    "no node of {partition} is that large; the closest has {}",
                    amount(node)
                ),
            },
            Reason::NoAcceptableNode => "the nodes that it accepts have no room".to_owned(),
            Reason::Locality { .. } => {
                "it waits briefly for a host or rack that it prefers".to_owned()
            }
        }
    }
}
