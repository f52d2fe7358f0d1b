//! `QueueMetrics`, whose gauges are of the default partition, and `PartitionQueueMetrics`.

use creel_model::{Partition, ResourceTypes, Resources};
use creel_rm_core::{AGE_MINUTES, Activity, Preempted};
use creel_scheduler::{PartitionUsage, Queue, QueueId};
use creel_web::float;
use creel_web::jmx::{Attributes, Beans};
use serde_json::Value;

use crate::queue_view::Queues;

const OF_QUEUE: &str = "QueueMetrics";
const OF_PARTITION: &str = "PartitionQueueMetrics";
pub(super) const NAMES: [&str; 2] = [OF_QUEUE, OF_PARTITION];
const DEFAULT: &Partition = &Partition::DEFAULT;

struct Bean<'a> {
    attributes: &'a mut Attributes,
    types: &'a ResourceTypes,
}

impl Bean<'_> {
    fn set(&mut self, name: impl Into<String>, value: impl Into<Value>) {
        self.attributes.insert(name.into(), value.into());
    }

    fn set_basic(&mut self, start: &str, amounts: &Resources) {
        self.set(format!("{start}MB"), amounts.memory_mb());
        self.set(format!("{start}VCores"), amounts.vcores());
    }

    fn set_custom(&mut self, start: &str, amounts: &Resources) {
        for resource in self.types.custom() {
            self.set(format!("{start}.{}", resource.name), amounts.get(resource.index));
        }
    }

    fn set_usage(&mut self, usage: &PartitionUsage, available: &Resources) {
        let held = [
            ("Allocated", &usage.used),
            ("Pending", &usage.pending),
            ("Reserved", &usage.reserved),
        ];
        for (start, holding) in held {
            self.set_basic(start, &holding.amount);
            self.set_custom(&format!("{start}Resource"), &holding.amount);
            self.set(format!("{start}Containers"), holding.containers);
        }
        self.set_basic("Available", available);
        self.set_custom("AvailableResource", available);
    }

    fn set_preempted(&mut self, lost: &Preempted) {
        self.set("AggregateContainersPreempted", lost.containers);
        self.set("AggregateMemoryMBPreempted", lost.amount.memory_mb());
        self.set("AggregateVcoresPreempted", lost.amount.vcores());
        self.set_custom("AggregatePreempted", &lost.amount);
        self.set("AggregateMemoryMBSecondsPreempted", lost.seconds.memory_mb());
        self.set("AggregateVcoreSecondsPreempted", lost.seconds.vcores());
        self.set_custom("AggregatePreemptedSeconds", &lost.seconds);
    }

    fn set_activity(&mut self, activity: &Activity) {
        let counters = &activity.counters;
        for (minutes, count) in AGE_MINUTES.iter().zip(activity.running_by_age) {
            self.set(format!("running_{minutes}"), count);
        }
        self.set("AppsSubmitted", counters.submitted);
        self.set("AppsRunning", activity.running);
        self.set("AppsPending", activity.accepted);
        self.set("AppsCompleted", counters.completed);
        self.set("AppsKilled", counters.killed);
        self.set("AppsFailed", counters.failed);
        self.set("ActiveApplications", activity.asking);
        self.set("AggregateContainersAllocated", counters.containers_granted);
        self.set("AggregateContainersReleased", counters.containers_released);
        self.set_preempted(&counters.all_preempted());
    }

    fn set_shares(&mut self, queues: &Queues, queue: &Queue) {
        let figures = queues.figures.queue(queue.id, DEFAULT);
        let (guaranteed, maximum) = (&figures.entitlement.guaranteed, &figures.entitlement.maximum);
        self.set_basic("Guaranteed", guaranteed);
        self.set_custom("GuaranteedCapacity", guaranteed);
        self.set_basic("MaxCapacity", maximum);
        self.set_custom("MaxCapacity", maximum);
        self.set("GuaranteedCapacity", float(figures.capacity.to_f32()));
        self.set("GuaranteedAbsoluteCapacity", float(figures.absolute_capacity.to_f32()));
        self.set("MaxCapacity", float(figures.maximum.to_f32()));
        self.set("MaxAbsoluteCapacity", float(figures.absolute_maximum.to_f32()));
        self.set("UsedCapacity", float(figures.used_capacity.to_f32()));
        self.set("AbsoluteUsedCapacity", float(figures.absolute_used.to_f32()));
        self.set_basic("AMResourceLimit", &figures.master_limit);
        let masters = queues.of(queue).all.within(DEFAULT).masters;
        self.set_basic("UsedAMResource", &if queue.is_leaf { masters } else { Resources::zero() });
        self.set("ActiveUsers", queues.asking_users(queue));
    }
}

fn key(name: &str, value: &str) -> (String, String) {
    (name.to_owned(), value.to_owned())
}

fn keys_of(queue: &Queue) -> Vec<(String, String)> {
    queue.path.split('.').enumerate().map(|(depth, name)| key(&format!("q{depth}"), name)).collect()
}

pub(super) fn offer(beans: &mut Beans, queues: &Queues, with_users: bool) {
    let types = queues.types();
    for queue in queues.tree().iter() {
        let (keys, activity) = (keys_of(queue), queues.of(queue));
        beans.offer(OF_QUEUE, &keys, |attributes| {
            let mut bean = Bean { attributes, types };
            bean.set("tag.Queue", &*queue.path);
            bean.set_activity(&activity.all);
            bean.set_usage(&activity.all.within(DEFAULT), &queues.available(queue, DEFAULT));
            bean.set_shares(queues, queue);
        });
        for (user, activity) in activity.users.iter().filter(|_| with_users) {
            beans.offer(OF_QUEUE, &[&keys[..], &[key("user", user)]].concat(), |attributes| {
                let (mut bean, usage) = (Bean { attributes, types }, activity.within(DEFAULT));
                let limit = queues.figures.user(queue, DEFAULT, user).limit;
                bean.set("tag.Queue", &*queue.path);
                bean.set("tag.User", &**user);
                bean.set_activity(activity);
                bean.set_usage(&usage, &limit.minus(&usage.used.amount));
            });
        }
        for partition in queues.partitions_of(queue) {
            let describe = |attributes: &mut Attributes| {
                let mut bean = Bean { attributes, types };
                bean.set("tag.Partition", partition.label());
                bean.set_preempted(&activity.all.counters.preempted_in(partition));
                bean.set("tag.Queue", &*queue.path);
                bean.set_usage(
                    &activity.all.within(partition),
                    &queues.available(queue, partition),
                );
            };
            let whole = [key("partition", partition.label())];
            beans.offer(OF_PARTITION, &[&whole[..], &keys].concat(), describe);
            if queue.id == QueueId::ROOT {
                beans.offer(OF_PARTITION, &whole, describe);
            }
        }
    }
}
