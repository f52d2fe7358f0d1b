//! A member's queues, labels and nodes at one time, and what they would make of a submission.

use std::collections::{BTreeMap, BTreeSet};

use creel_proto::NodeReport;
use serde_json::Value;

use crate::demand::DEFAULT_QUEUE;
use crate::{Amounts, Demand, json};

/// Why a member cannot run a submission, however long it waits.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misfit {
    #[error("its largest container is {0}")]
    Largest(Amounts),
    #[error("the largest container in its queue {0} is {1}")]
    LargestInQueue(String, Amounts),
    #[error("none of its nodes is that large; the most of each resource is {0}")]
    NoSuchNode(Amounts),
    #[error("it has no such queue")]
    NoQueue,
    #[error("several of its queues have that name; give the full path")]
    AmbiguousQueue,
    #[error("its queue {0} is a parent, and only a leaf takes applications")]
    ParentQueue(String),
    #[error("its queue {0} is stopped")]
    StoppedQueue(String),
    #[error("its queue {0} has as many applications as it may, in all or of this user")]
    FullQueue(String),
    #[error("it has no label {0:?}")]
    NoLabel(String),
    #[error("its queue {0} may not use the label {1:?}")]
    InaccessibleLabel(String, String),
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlook {
    StartsNow,
    Waits,
    /// It has no node of that label just now, or may turn out to have no such queue.
    Doubtful,
}

/// What a member that could take a submission offers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prospect {
    pub outlook: Outlook,
    /// On its nodes of the label.
    pub free_mb: u64,
    /// The applications that the queue holds back, and the containers that wait in it.
    pub backlog: u64,
    pub has_preferred_host: bool,
}

#[derive(Debug, Default)]
pub struct Survey {
    /// By path. `None` if its scheduler is not the Capacity Scheduler.
    queues: Option<BTreeMap<String, Queue>>,
    labels: BTreeSet<String>,
    nodes: Vec<Node>,
}

#[derive(Debug)]
struct Node {
    host: String,
    label: String,
    size: Amounts,
    free: Amounts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Leaf,
    Parent,
    /// A parent that makes queues on demand, down to this many levels unless its member says more.
    Maker(usize),
}

#[derive(Debug)]
struct Queue {
    role: Role,
    is_running: bool,
    labels: Vec<String>,
    default_label: String,
    largest: Option<Amounts>,
    backlog: u64,
    /// It runs as many applications at once as it may.
    is_crowded: bool,
    users_at_limit: BTreeSet<String>,
    /// Whose next application it would fail.
    refused: Refused,
    rooms: BTreeMap<String, Room>,
}

#[derive(Debug)]
enum Refused {
    Everyone,
    Users(BTreeSet<String>),
}

/// What a queue has left of one partition.
#[derive(Debug)]
struct Room {
    below_maximum: Amounts,
    /// `None` if it has no master, since the first is always let in.
    for_masters_mb: Option<u64>,
}

fn count(value: &Value) -> u64 {
    json::integer(value).and_then(|number| u64::try_from(number).ok()).unwrap_or(0)
}

impl Role {
    fn read(queue: &Value) -> Self {
        if queue["type"] == "capacitySchedulerLeafQueueInfo" {
            Self::Leaf
        } else if queue["autoCreationEligibility"] == "flexible" {
            Self::Maker(2)
        } else if json::flag(&queue["autoCreateChildQueueEnabled"]) {
            Self::Maker(1)
        } else {
            Self::Parent
        }
    }
}

impl Refused {
    fn read(queue: &Value) -> Self {
        // Hadoop does not hold the older kind of made queue to these limits.
        let limit = |name| {
            queue
                .get(name)
                .filter(|_| !json::flag(&queue["isAutoCreatedLeafQueue"]))
                .map_or(u64::MAX, count)
        };
        let per_user = limit("maxApplicationsPerUser");
        if per_user == 0 || count(&queue["numApplications"]) >= limit("maxApplications") {
            return Self::Everyone;
        }
        let is_at_limit = |user: &&Value| {
            count(&user["numActiveApplications"]) + count(&user["numPendingApplications"])
                >= per_user
        };
        let users = json::items(&queue["users"]["user"]).iter().filter(is_at_limit);
        Self::Users(users.map(|user| json::text(&user["username"])).collect())
    }
}

impl Room {
    fn read_all(queue: &Value) -> BTreeMap<String, Self> {
        let usages = json::items(&queue["resources"]["resourceUsagesByPartition"]);
        let read = |shares: &Value| {
            let label = &shares["partitionName"];
            let usage = usages.iter().find(|usage| usage["partitionName"] == *label);
            let amounts = |name| usage.map(|usage| Amounts::from_document(&usage[name]));
            let memory = |name| amounts(name).map_or(0, |amounts| amounts.memory_mb());
            let maximum = Amounts::from_document(&shares["effectiveMaxResource"]);
            let room = Self {
                below_maximum: maximum.minus(&amounts("used").unwrap_or_default()),
                for_masters_mb: (memory("amUsed") > 0 && memory("amLimit") > 0)
                    .then(|| memory("amLimit").saturating_sub(memory("amUsed"))),
            };
            (json::text(label), room)
        };
        json::items(&queue["capacities"]["queueCapacitiesByPartition"]).iter().map(read).collect()
    }
}

impl Queue {
    fn read(queue: &Value, is_root: bool) -> Self {
        let is_at_limit = |user: &&Value| {
            let limit = count(&user["userResourceLimit"]["memory"]);
            limit > 0 && count(&user["resourcesUsed"]["memory"]) > limit
        };
        let users = json::items(&queue["users"]["user"]).iter().filter(is_at_limit);
        let most_at_once = json::integer(&queue["maxParallelApps"]);
        Self {
            role: Role::read(queue),
            refused: Refused::read(queue),
            is_running: queue["state"].as_str().is_none_or(|state| state == "RUNNING"),
            labels: if is_root {
                vec!["*".to_owned()]
            } else {
                json::items(&queue["nodeLabels"]).iter().map(json::text).collect()
            },
            default_label: json::text(&queue["defaultNodeLabelExpression"]),
            largest: queue.get("maximumAllocation").map(Amounts::from_document),
            backlog: count(&queue["numPendingApplications"]) + count(&queue["pendingContainers"]),
            is_crowded: most_at_once
                .is_some_and(|most| json::integer(&queue["numApplications"]) >= Some(most)),
            users_at_limit: users.map(|user| json::text(&user["username"])).collect(),
            rooms: Room::read_all(queue),
        }
    }

    fn check(&self, path: &str, demand: &Demand, label: &str, user: &str) -> Result<(), Misfit> {
        if !self.is_running {
            return Err(Misfit::StoppedQueue(path.to_owned()));
        }
        // One that is yet to be made has limits and labels of its own.
        if self.role != Role::Leaf {
            return Ok(());
        }
        if let Some(largest) = self.largest.as_ref().filter(|largest| !demand.fits_in(largest)) {
            return Err(Misfit::LargestInQueue(path.to_owned(), largest.clone()));
        }
        if !self.may_use(label) {
            return Err(Misfit::InaccessibleLabel(path.to_owned(), label.to_owned()));
        }
        match &self.refused {
            Refused::Users(users) if !users.contains(user) => Ok(()),
            _ => Err(Misfit::FullQueue(path.to_owned())),
        }
    }

    fn may_use(&self, label: &str) -> bool {
        label.is_empty() || self.labels.iter().any(|own| own == "*" || own == label)
    }

    fn has_room(&self, demand: &Demand, label: &str) -> bool {
        let is_enough = |room: &Room| {
            let for_masters = room.for_masters_mb.filter(|_| !demand.is_unmanaged);
            demand.size.fits_in(&room.below_maximum)
                && for_masters.is_none_or(|left| demand.size.memory_mb() <= left)
        };
        !self.is_crowded && self.rooms.get(label).is_none_or(is_enough)
    }
}

#[derive(Default)]
struct Lineage<'a> {
    /// The leaf, or the parent that would make it, and then its ancestors. With their paths.
    queues: Vec<(&'a str, &'a Queue)>,
    /// Whether the leaf depends on a setting that a survey does not show.
    is_doubtful: bool,
}

impl Survey {
    /// From its answer to `/scheduler`, the labels that it knows, and its running nodes.
    pub fn new(scheduler: &Value, labels: BTreeSet<String>, nodes: &[NodeReport]) -> Self {
        let root = &scheduler["scheduler"]["schedulerInfo"];
        let mut queues = BTreeMap::new();
        let mut unread = vec![("root".to_owned(), root)];
        while let Some((path, queue)) = unread.pop() {
            for child in json::items(&queue["queues"]["queue"]) {
                unread.push((
                    format!("{path}.{}", last_name(&json::text(&child["queueName"]))),
                    child,
                ));
            }
            let is_root = queues.is_empty();
            queues.insert(path, Queue::read(queue, is_root));
        }
        let read = |node: &NodeReport| {
            let [size, used] = [&node.capability, &node.used]
                .map(|amounts| amounts.as_ref().map(Amounts::from_message).unwrap_or_default());
            Node {
                host: node.node_id.as_ref().map_or("", |id| id.host()).to_owned(),
                label: node.node_labels.first().cloned().unwrap_or_default(),
                free: size.minus(&used),
                size,
            }
        };
        Self {
            queues: (root["type"] == "capacityScheduler").then_some(queues),
            labels,
            nodes: nodes.iter().map(read).collect(),
        }
    }

    pub fn prospect(&self, demand: &Demand, user: &str) -> Result<Prospect, Misfit> {
        let Lineage { queues: lineage, is_doubtful } = match self.lineage(&demand.queue) {
            Err(Misfit::NoQueue) if demand.queue == DEFAULT_QUEUE => {
                Lineage { queues: Vec::new(), is_doubtful: true }
            }
            found => found?,
        };
        let leaf =
            lineage.first().map(|(_, queue)| *queue).filter(|queue| queue.role == Role::Leaf);
        let label = demand.label.as_deref().or(leaf.map(|leaf| &*leaf.default_label)).unwrap_or("");
        if !label.is_empty() && !self.labels.contains(label) {
            return Err(Misfit::NoLabel(label.to_owned()));
        }
        lineage.iter().try_for_each(|(path, queue)| queue.check(path, demand, label, user))?;

        let is_open = |node: &&Node| leaf.is_none_or(|leaf| leaf.may_use(&node.label));
        let open: Vec<_> = self.nodes.iter().filter(is_open).collect();
        let labelled: Vec<_> = self.nodes.iter().filter(|node| node.label == label).collect();
        let is_free =
            [has_free_node(&labelled, &demand.size)?, has_free_node(&open, &demand.needs)?];
        let backlog = leaf.map_or(0, |leaf| leaf.backlog);
        let is_unhindered = backlog == 0
            && lineage.iter().all(|(_, queue)| queue.has_room(demand, label))
            && leaf.is_none_or(|leaf| !leaf.users_at_limit.contains(user));
        let outlook = if labelled.is_empty() || is_doubtful {
            Outlook::Doubtful
        } else if is_unhindered && !is_free.contains(&false) {
            Outlook::StartsNow
        } else {
            Outlook::Waits
        };
        Ok(Prospect {
            outlook,
            free_mb: labelled.iter().map(|node| node.free.memory_mb()).fold(0, u64::saturating_add),
            backlog,
            has_preferred_host: labelled.iter().any(|node| demand.places.contains(&node.host)),
        })
    }

    fn lineage(&self, name: &str) -> Result<Lineage<'_>, Misfit> {
        let Some(queues) = &self.queues else { return Ok(Lineage::default()) };
        let mut names = ancestry(name).enumerate();
        let (levels_to_make, (path, queue)) = loop {
            let (levels, name) = names.next().ok_or(Misfit::NoQueue)?;
            if let Some(found) = find(queues, name)? {
                break (levels, found);
            }
        };
        let is_doubtful = match (levels_to_make, queue.role) {
            (0, Role::Leaf) => false,
            (0, _) => return Err(Misfit::ParentQueue(path.clone())),
            (levels, Role::Maker(usual)) => levels > usual,
            _ => return Err(Misfit::NoQueue),
        };
        let above = ancestry(path).filter_map(|path| queues.get_key_value(path));
        Ok(Lineage {
            queues: above.map(|(path, queue)| (path.as_str(), queue)).collect(),
            is_doubtful,
        })
    }
}

/// Fails if there are nodes, and none of them could ever hold the shape.
fn has_free_node(nodes: &[&Node], shape: &Amounts) -> Result<bool, Misfit> {
    if !nodes.is_empty() && !nodes.iter().any(|node| shape.fits_in(&node.size)) {
        let sizes: Vec<_> = nodes.iter().map(|node| node.size.clone()).collect();
        return Err(Misfit::NoSuchNode(Amounts::most(&sizes)));
    }
    Ok(nodes.iter().any(|node| shape.fits_in(&node.free)))
}

pub(crate) fn last_name(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}

/// The path itself, then each shorter one.
fn ancestry(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| Some(path.rsplit_once('.')?.0))
}

/// By its path, or by its own name if no other queue has that.
fn find<'a>(
    queues: &'a BTreeMap<String, Queue>,
    name: &str,
) -> Result<Option<(&'a String, &'a Queue)>, Misfit> {
    if name.contains('.') || queues.contains_key(name) {
        return Ok(queues.get_key_value(name));
    }
    let mut named = queues.iter().filter(|(path, _)| last_name(path) == name);
    match (named.next(), named.next()) {
        (only, None) => Ok(only),
        _ => Err(Misfit::AmbiguousQueue),
    }
}
