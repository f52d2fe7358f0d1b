//! Queue settings that are legal, and probably not what was meant.

use creel_config::Config;
use creel_model::{Acl, Partition, Ratio};
use creel_scheduler::{KEY_PREFIX, Queue, QueueTree, queue_key};

use crate::access::ACLS_ENABLED;

pub(crate) fn warn(config: &Config, tree: &QueueTree, enforces_acls: bool) {
    let root = tree.find_or_ancestor("root");
    let has_lists = |queue: &&Queue| matches!(&queue.access.submit, list @ Acl::Only { .. } if *list != Acl::NOBODY);
    if let Some(queue) = tree.iter().find(has_lists) {
        let key = queue_key(&queue.path, "acl_submit_applications");
        if !enforces_acls {
            config.warn(&key, format!("no queue's ACL has an effect until {ACLS_ENABLED} is true"));
        } else if root.access.submit == Acl::Everyone || root.access.administer == Acl::Everyone {
            let problem = "everyone may submit all the same, until root's acl_submit_applications \
                           and acl_administer_queue leave them out; one space is nobody";
            config.warn(&key, problem);
        }
    }
    if let Some(queue) = tree.iter().find(|queue| queue.policy.master_share > Ratio::ONE) {
        let own = Some(queue_key(&queue.path, "maximum-am-resource-percent"));
        let key = own.filter(|key| config.is_set(key));
        let key = key.unwrap_or_else(|| format!("{KEY_PREFIX}maximum-am-resource-percent"));
        config.warn(&key, "this is a fraction, so 0.1 is 10%, and above 1 it limits nothing");
    }
    for queue in tree.iter() {
        warn_of_queue(config, tree, queue);
    }
}

fn warn_of_queue(config: &Config, tree: &QueueTree, queue: &Queue) {
    let key = |property| queue_key(&queue.path, property);
    if let Some(child) = tree.child_without_weight(queue) {
        let problem =
            format!("no queue can be made while the capacity of {} is no weight", child.path);
        config.warn(&key("auto-queue-creation-v2.enabled"), problem);
    }
    let has_none = |partition: &Partition| {
        queue.capacity(partition).uniform_fraction().is_some_and(Ratio::is_zero)
    };
    if queue.is_leaf
        && queue.policy.max_applications.is_none()
        && queue.shares.keys().all(has_none)
        && tree.policy().max_applications_per_queue.is_none()
    {
        let problem = "with no capacity, the queue refuses every application until its \
                       maximum-applications is set";
        config.warn(&key("capacity"), problem);
    }
}
