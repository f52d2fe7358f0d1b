//! Queue settings that are legal, and probably not what was meant.

use creel_config::Config;
use creel_model::{Acl, Partition, Ratio};
use creel_rm_core::{LabelSource, Settings};
use creel_scheduler::{KEY_PREFIX, Queue, QueueId, QueueTree, partition_property, queue_key};

use crate::access::ACLS_ENABLED;

const FOR_LEAVES: [&str; 6] = [
    "user-limit-factor",
    "minimum-user-limit-percent",
    "maximum-am-resource-percent",
    "maximum-applications",
    "default-application-priority",
    "acl_application_max_priority",
];
const LISTS: [&str; 2] = ["acl_submit_applications", "acl_administer_queue"];

pub(crate) fn warn(config: &Config, tree: &QueueTree, settings: &Settings) {
    warn_of_acls(config, tree, settings.access.is_enforced);
    if let Some(queue) = tree.iter().find(|queue| queue.policy.master_share > Ratio::ONE) {
        let own = Some(queue_key(&queue.path, "maximum-am-resource-percent"));
        let key = own.filter(|key| config.is_set(key));
        let key = key.unwrap_or_else(|| format!("{KEY_PREFIX}maximum-am-resource-percent"));
        config.warn(&key, "this is a fraction, so 0.1 is 10%, and above 1 it limits nothing");
    }
    let names_label =
        |queue: &&Queue| queue.default_label.as_ref().is_some_and(|own| !own.is_default());
    if let Some(queue) =
        tree.iter().find(names_label).filter(|_| settings.label_source == LabelSource::Nobody)
    {
        let key = queue_key(&queue.path, "default-node-label-expression");
        config.warn(
            &key,
            "asks that take this label are refused until yarn.node-labels.enabled is true",
        );
    }
    for queue in tree.iter() {
        let doubts = Doubts { config, tree, queue };
        if queue.is_leaf {
            doubts.of_leaf();
        } else {
            doubts.of_parent();
        }
        doubts.of_lists();
        queue.shares.keys().for_each(|partition| doubts.of_share(partition));
    }
}

fn warn_of_acls(config: &Config, tree: &QueueTree, are_enforced: bool) {
    let root = &tree[QueueId::ROOT].access;
    let has_lists = |queue: &&Queue| ![Acl::Everyone, Acl::NOBODY].contains(&queue.access.submit);
    let Some(queue) = tree.iter().find(has_lists) else { return };
    let key = queue_key(&queue.path, "acl_submit_applications");
    if !are_enforced {
        config.warn(&key, format!("no queue's ACL has an effect until {ACLS_ENABLED} is true"));
    } else if root.submit == Acl::Everyone || root.administer == Acl::Everyone {
        let problem = "everyone may submit all the same, until root's acl_submit_applications and \
                       acl_administer_queue leave them out; nobody is one space, not an empty value";
        config.warn(&key, problem);
    }
}

struct Doubts<'a> {
    config: &'a Config,
    tree: &'a QueueTree,
    queue: &'a Queue,
}

impl Doubts<'_> {
    fn written(&self, property: &str) -> Option<&str> {
        self.config.written(&queue_key(&self.queue.path, property))
    }

    fn warn(&self, property: &str, problem: impl std::fmt::Display) {
        self.config.warn(&queue_key(&self.queue.path, property), problem);
    }

    fn of_parent(&self) {
        for property in FOR_LEAVES.into_iter().filter(|property| self.written(property).is_some()) {
            self.warn(property, "this has no effect on a parent; set it on each leaf");
        }
        if let Some(child) = self.tree.child_without_weight(self.queue) {
            let problem =
                format!("no queue can be made while the capacity of {} is no weight", child.path);
            self.warn("auto-queue-creation-v2.enabled", problem);
        }
        let template =
            self.queue.creation.as_ref().filter(|own| own.is_legacy()).map(|own| &own.usual.leaf);
        if template.is_some_and(|leaf| leaf.shares.values().all(|share| share.capacity.is_none())) {
            let problem =
                "its leaves are guaranteed nothing, since leaf-queue-template.capacity is not set";
            self.warn("auto-create-child-queue.enabled", problem);
        }
        let is_limit = |text: &str| {
            text.trim().parse::<f64>().is_ok_and(|percent| (0.0..100.0).contains(&percent))
        };
        for property in ["capacity", "maximum-capacity"] {
            if self.queue.parent.is_none() && self.written(property).is_some_and(is_limit) {
                self.warn(property, "this has no effect, since root has all of everything");
            }
        }
    }

    fn of_leaf(&self) {
        let (leaf, policy) = (self.queue, &self.queue.policy);
        let has_none =
            |partition| leaf.capacity(partition).uniform_fraction().is_some_and(Ratio::is_zero);
        let per_user =
            policy.user_factor.map_or(Ratio::ONE, |factor| factor * policy.minimum_user_share);
        let limit = policy.max_applications.or(self.tree.policy().max_applications_per_queue);
        if limit.is_none() && leaf.shares.keys().all(has_none) {
            let problem = "with no capacity, the queue refuses every application until its \
                           maximum-applications is set";
            self.warn("capacity", problem);
        } else if per_user.is_zero()
            || limit.is_some_and(|all| all > 0 && per_user.of_rounded_down(all.into()) == 0)
        {
            let problem = "the queue refuses every application: one user may have its maximum-applications \
                           times minimum-user-limit-percent times user-limit-factor, which is below 1";
            self.warn("user-limit-factor", problem);
        }
        let grants = self.written("acl_application_max_priority").map(str::trim);
        if leaf.access.priorities.is_empty() && grants.is_some_and(|text| !matches!(text, "" | "*"))
        {
            self.warn(
                "acl_application_max_priority",
                "this limits nobody; write each grant in [brackets]",
            );
        }
    }

    fn of_lists(&self) {
        for property in LISTS {
            let halves = self.written(property).and_then(|list| list.split_once(' '));
            if halves
                .is_some_and(|(users, groups)| users.ends_with(',') && !groups.trim().is_empty())
            {
                self.warn(property, "the names after the first space are groups, not users");
            }
        }
    }

    fn of_share(&self, partition: &Partition) {
        let (capacity, maximum) = (self.queue.capacity(partition), self.queue.maximum(partition));
        let property = |name| partition_property(partition, name);
        if !self.queue.labels.admits(partition) && capacity.uniform_fraction() != Some(Ratio::ZERO)
        {
            self.warn(
                &property("capacity"),
                "this label is not among the queue's accessible-node-labels",
            );
        }
        let is_cut = |(own, most): (Ratio, Ratio)| !most.is_zero() && most < own;
        if capacity.uniform_fraction().zip(maximum.uniform_fraction()).is_some_and(is_cut) {
            self.warn(
                &property("maximum-capacity"),
                "this percentage is below the queue's capacity",
            );
        }
        let binds =
            maximum.uniform_fraction().is_none_or(|most| !most.is_zero() && most < Ratio::ONE);
        if self.tree.policy().is_strict && binds && capacity.is_absolute() != maximum.is_absolute()
        {
            let problem =
                "Creel honours this; Hadoop ignores a maximum that is not of the capacity's kind";
            self.warn(&property("maximum-capacity"), problem);
        }
    }
}
