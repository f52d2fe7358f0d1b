//! `/scheduler`: the queue tree with every figure. Shares are in percent.

use std::collections::BTreeSet;

use axum::extract::State;
use creel_model::{Acl, Name, Partition, Ratio, Resources};
use creel_proto::{to_i32, to_i64};
use creel_rm_core::Activity;
use creel_scheduler::{Capacity, CapacityMode, Claim, Ordering, Origin, Queue, QueueId};
use creel_web::{Format, Nested, ResourceInfo, WebResult, float, merged};
use serde_json::{Value, json};

use crate::Shared;
use crate::queue_view::{Queues, ShownState, label_names, weight};

const ABSOLUTE_SHARES: [&str; 3] =
    ["absoluteCapacity", "absoluteMaxCapacity", "absoluteUsedCapacity"];
const DEFAULT: &Partition = &Partition::DEFAULT;

pub(super) async fn scheduler(State(daemon): Shared, format: Format) -> WebResult {
    let answer = daemon.with_queues(move |queues| {
        let describe = |id: QueueId| Subject { queues, queue: &queues.tree()[id] }.describe(format);
        let children = |id: QueueId| queues.tree()[id].children.clone();
        let tree = Nested::new(QueueId::ROOT, ["queues", "queue"], &describe, &children);
        format.under_root("scheduler", &std::collections::BTreeMap::from([("schedulerInfo", tree)]))
    });
    Ok(answer.await?)
}

fn percent(share: Ratio) -> Value {
    float(share.to_percent())
}

struct Subject<'a> {
    queues: &'a Queues,
    queue: &'a Queue,
}

impl Subject<'_> {
    fn amounts(&self, amounts: &Resources) -> ResourceInfo {
        ResourceInfo::new(amounts, self.queues.types())
    }

    fn activity(&self) -> &Activity {
        &self.queues.of(self.queue).all
    }

    fn describe(&self, format: Format) -> Value {
        let queue = self.queue;
        let kind = match queue.parent {
            None => Some("capacityScheduler"),
            Some(_) => queue.is_leaf.then_some("capacitySchedulerLeafQueueInfo"),
        };
        let mut document = merged(format.subtype(kind), self.shares(DEFAULT));
        document = merged(merged(document, self.settings()), self.usage());
        // Hadoop has none at the root, so a search for them finds the queues.
        for field in ABSOLUTE_SHARES.iter().filter(|_| queue.parent.is_none()) {
            document[field] = Value::Null;
        }
        if queue.is_leaf { merged(document, self.limits()) } else { document }
    }

    /// The fields that a queue has once for itself, and again for each partition.
    fn shares(&self, partition: &Partition) -> Value {
        let figures = self.queues.figures.queue(self.queue.id, partition);
        let own_weight = weight(self.queue, partition);
        let normalized =
            own_weight.map(|own| own.part_of(self.queues.siblings_weight(self.queue, partition)));
        json!({
            "capacity": percent(self.queues.shown_capacity(self.queue, partition)),
            "usedCapacity": percent(figures.used_capacity),
            "maxCapacity": percent(figures.maximum),
            "absoluteCapacity": percent(figures.absolute_capacity),
            "absoluteMaxCapacity": percent(figures.absolute_maximum),
            "absoluteUsedCapacity": percent(figures.absolute_used),
            "weight": float(own_weight.map_or(-1.0, Ratio::to_f32)),
            "normalizedWeight": float(normalized.unwrap_or_default().to_f32()),
        })
    }

    fn in_partition(&self, partition: &Partition) -> Value {
        let (queue, figures) = (self.queue, self.queues.figures.queue(self.queue.id, partition));
        let master_share = if queue.is_leaf { queue.master_share(partition) } else { Ratio::ZERO };
        let amounts = json!({
            "maxAMLimitPercentage": percent(master_share),
            "queueCapacityVectorInfo": self.vector(queue.capacity(partition)),
            "configuredMinResource": self.amounts(&queue.capacity(partition).amounts()),
            "configuredMaxResource": self.amounts(&queue.maximum(partition).amounts()),
            "effectiveMinResource": self.amounts(&figures.entitlement.guaranteed),
            "effectiveMaxResource": self.amounts(&figures.entitlement.maximum),
        });
        merged(merged(json!({"partitionName": partition.label()}), self.shares(partition)), amounts)
    }

    fn vector(&self, capacity: &Capacity) -> Value {
        let claims = self.queues.types().iter().map(|resource| {
            let claim = match capacity.claim(resource.index) {
                Claim::Fraction(share) => format!("{:?}%", share.to_percent()),
                Claim::Weight(weight) => format!("{:?}w", weight.to_f32()),
                Claim::Amount(amount) => format!("{amount}.0"),
            };
            (&resource.name, claim)
        });
        let (pairs, entries): (Vec<_>, Vec<_>) = claims
            .map(|(name, claim)| {
                (format!("{name}={claim}"), json!({"resourceName": name, "resourceValue": claim}))
            })
            .unzip();
        json!({"configuredCapacityVector": format!("[{}]", pairs.join(",")), "capacityVectorEntries": entries})
    }

    fn settings(&self) -> Value {
        let (queue, creation) = (self.queue, self.queue.creation.as_ref());
        let is_legacy_parent = creation.is_some_and(|creation| creation.is_legacy());
        json!({
            "queueName": queue.name(),
            "queuePath": queue.path,
            "state": match self.queues.state(queue) {
                ShownState::Running => "RUNNING",
                ShownState::Draining => "DRAINING",
                ShownState::Stopped => "STOPPED",
            },
            "mode": queue.mode().name(),
            "isAbsoluteResource": queue.mode() == CapacityMode::Absolute,
            "queueCapacityVectorInfo": self.vector(queue.capacity(DEFAULT)),
            "queueType": if queue.is_leaf { "leaf" } else { "parent" },
            "creationMethod": match queue.origin {
                Origin::Listed => "static",
                Origin::Legacy => "dynamicLegacy",
                Origin::Flexible { .. } => "dynamicFlexible",
            },
            "autoCreationEligibility": match creation {
                None => "off",
                Some(_) if is_legacy_parent => "legacy",
                Some(_) => "flexible",
            },
            "autoCreateChildQueueEnabled": is_legacy_parent,
            "nodeLabels": Some(label_names(queue)).filter(|names| !names.is_empty()),
            "defaultNodeLabelExpression": queue.default_label.as_ref().map(Partition::label),
            "maximumAllocation": self.amounts(&queue.largest_container),
            "maxParallelApps": queue.policy.max_parallel.map_or(i32::MAX, to_i32),
            "queuePriority": queue.policy.priority,
            "orderingPolicyInfo": match queue.ordering {
                Ordering::Fifo => "fifo",
                Ordering::Fair => "fair",
                Ordering::Utilization => "utilization",
                Ordering::PriorityUtilization => "priority-utilization",
            },
            "queueAcls": {"queueAcl": self.acls()},
        })
    }

    fn acls(&self) -> Value {
        let access = &self.queue.access;
        let grants = access.priorities.iter().map(|grant| {
            let joined =
                |names: &BTreeSet<Name>| names.iter().cloned().collect::<Vec<_>>().join(",");
            let (users, groups) = match &grant.holders {
                Acl::Everyone => ("*".to_owned(), String::new()),
                Acl::Only { users, groups } => (joined(users), joined(groups)),
            };
            let (highest, default) = (grant.highest, grant.default);
            format!(
                "[user={users} group={groups} max_priority={highest} default_priority={default}]"
            )
        });
        let priorities =
            if access.priorities.is_empty() { "*".to_owned() } else { grants.collect() };
        json!([
            {"accessType": "ADMINISTER_QUEUE", "accessControlList": access.administer.to_string()},
            {"accessType": "APPLICATION_MAX_PRIORITY", "accessControlList": priorities},
            {"accessType": "SUBMIT_APP", "accessControlList": access.submit.to_string()},
        ])
    }

    fn usage(&self) -> Value {
        let (activity, figures) = (self.activity(), &self.queues.figures);
        let (total, entitlement) =
            (activity.total(), figures.queue(self.queue.id, DEFAULT).entitlement);
        let partitions = || figures.partitions_of(self.queue);
        let shares: Vec<_> = partitions().map(|partition| self.in_partition(partition)).collect();
        let usages = partitions().map(|partition| {
            let limits = figures.queue(self.queue.id, partition);
            self.usage_in(partition, activity, &limits.master_limit)
        });
        json!({
            "numApplications": activity.applications(),
            "resourcesUsed": self.amounts(&activity.within(DEFAULT).used.amount),
            "allocatedContainers": total.used.containers,
            "reservedContainers": total.reserved.containers,
            "pendingContainers": total.pending.containers,
            "minEffectiveCapacity": self.amounts(&entitlement.guaranteed),
            "maxEffectiveCapacity": self.amounts(&entitlement.maximum),
            "capacities": {"queueCapacitiesByPartition": shares},
            "resources": {"resourceUsagesByPartition": usages.collect::<Vec<_>>()},
        })
    }

    fn usage_in(
        &self,
        partition: &Partition,
        activity: &Activity,
        master_limit: &Resources,
    ) -> Value {
        let (usage, is_leaf) = (activity.within(partition), self.queue.is_leaf);
        json!({
            "partitionName": partition.label(),
            "used": self.amounts(&usage.used.amount),
            "reserved": self.amounts(&usage.reserved.amount),
            "pending": self.amounts(&usage.pending.amount),
            "amUsed": is_leaf.then(|| self.amounts(&usage.masters)),
            "amLimit": is_leaf.then(|| self.amounts(master_limit)),
        })
    }

    fn limits(&self) -> Value {
        let (leaf, activity, figures) = (self.queue, self.activity(), &self.queues.figures);
        let (own, shelter) = (figures.queue(leaf.id, DEFAULT), self.queues.tree().shelter(leaf));
        let (most, most_per_user) = figures.max_applications(leaf);
        let users = self.queues.of(leaf).users.iter().filter(|(_, user)| user.applications() > 0);
        let users: Vec<_> = users.map(|(name, activity)| self.user(name, activity)).collect();
        let seconds = |lifetime: Option<std::time::Duration>| {
            lifetime.map_or(-1, |own| to_i64(own.as_secs()))
        };
        json!({
            "numActiveApplications": activity.admitted,
            "numPendingApplications": activity.held_back,
            "numContainers": activity.total().used.containers,
            "maxApplications": most,
            "maxApplicationsPerUser": most_per_user,
            "userLimit": percent(leaf.policy.minimum_user_share),
            "userLimitFactor": float(leaf.policy.user_factor.map_or(-1.0, Ratio::to_f32)),
            "users": {"user": (!users.is_empty()).then_some(users)},
            "configuredMaxAMResourceLimit": float(leaf.policy.master_share.to_f32()),
            "AMResourceLimit": self.amounts(&own.master_limit),
            "usedAMResource": self.amounts(&activity.within(DEFAULT).masters),
            "userAMResourceLimit": self.amounts(&own.user_master_limit),
            "preemptionDisabled": shelter.from_other_queues,
            "intraQueuePreemptionDisabled": shelter.from_own_queue,
            "defaultPriority": leaf.policy.default_application_priority,
            "isAutoCreatedLeafQueue": leaf.origin == Origin::Legacy,
            "maxApplicationLifetime": seconds(leaf.lifetimes.maximum),
            "defaultApplicationLifetime": seconds(leaf.lifetimes.allowed(None)),
        })
    }

    fn user(&self, name: &str, activity: &Activity) -> Value {
        let limits = |partition| self.queues.figures.user(self.queue, partition, name);
        let usages = activity.by_partition.keys();
        let usages = usages
            .map(|partition| self.usage_in(partition, activity, &limits(partition).master_limit));
        json!({
            "username": name,
            "resourcesUsed": self.amounts(&activity.within(DEFAULT).used.amount),
            "numPendingApplications": activity.held_back,
            "numActiveApplications": activity.admitted,
            "AMResourceUsed": self.amounts(&activity.within(DEFAULT).masters),
            "userResourceLimit": self.amounts(&limits(DEFAULT).limit),
            "resources": {"resourceUsagesByPartition": usages.collect::<Vec<_>>()},
            "userWeight": float(self.queue.user_weight(name).to_f32()),
            "isActive": activity.asking > 0,
        })
    }
}
