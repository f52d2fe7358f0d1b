//! The merge of each field of a REST document. One that is not declared here is left out.

use std::collections::BTreeSet;

use creel_proto::to_i32;
use serde_json::Value;

use super::shares::Mean;
use super::{agreed, grouped, sum};
use crate::{Amounts, json};

#[derive(Clone, Copy, Debug)]
enum Merge {
    Sum,
    /// The largest 32-bit number stands for no limit.
    SumOfLimits,
    Most,
    Any,
    All,
    /// Weighted by another field.
    MeanBy(&'static str),
    SumOfResources,
    MostOfResources,
    /// Of a list of names.
    Union,
    /// The first of these that any member says.
    FirstOf(&'static [&'static str]),
    /// Left out if the members differ.
    Agreed,
    /// Field by field, or as `Agreed` if it is not an object.
    Within,
    /// Of a list, whose items are the same one if they have the same in this field.
    Keyed(&'static str),
}

fn declared(field: &str) -> Option<Merge> {
    of_metrics(field).or_else(|| of_queues(field)).or_else(|| of_labels_and_counts(field))
}

fn of_metrics(field: &str) -> Option<Merge> {
    Some(match field {
        "clusterMetrics" => Merge::Within,
        "appsSubmitted"
        | "appsCompleted"
        | "appsPending"
        | "appsRunning"
        | "appsFailed"
        | "appsKilled"
        | "reservedMB"
        | "availableMB"
        | "allocatedMB"
        | "pendingMB"
        | "totalMB"
        | "utilizedMB"
        | "reservedVirtualCores"
        | "availableVirtualCores"
        | "allocatedVirtualCores"
        | "pendingVirtualCores"
        | "totalVirtualCores"
        | "utilizedVirtualCores"
        | "containersAllocated"
        | "containersReserved"
        | "containersPending"
        | "containerAssignedPerSecond"
        | "totalNodes"
        | "activeNodes"
        | "unhealthyNodes"
        | "lostNodes"
        | "shutdownNodes"
        | "decommissioningNodes"
        | "decommissionedNodes"
        | "rebootedNodes"
        | "totalAllocatedContainersAcrossPartition"
        | "rmEventQueueSize"
        | "schedulerEventQueueSize" => Merge::Sum,
        "utilizedMBPercent" => Merge::MeanBy("totalMB"),
        "utilizedVirtualCoresPercent" => Merge::MeanBy("totalVirtualCores"),
        "rmSchedulerBusyPercent" => Merge::Most,
        "totalUsedResourcesAcrossPartition"
        | "totalClusterResourcesAcrossPartition"
        | "totalReservedResourcesAcrossPartition" => Merge::SumOfResources,
        "crossPartitionMetricsAvailable" => Merge::All,
        _ => return None,
    })
}

/// A queue's shares and children depend on other queues, and are merged with the tree.
fn of_queues(field: &str) -> Option<Merge> {
    Some(match field {
        "numApplications"
        | "numActiveApplications"
        | "numPendingApplications"
        | "numContainers"
        | "allocatedContainers"
        | "reservedContainers"
        | "pendingContainers" => Merge::Sum,
        "maxApplications" | "maxApplicationsPerUser" | "maxParallelApps" => Merge::SumOfLimits,
        "resourcesUsed"
        | "minEffectiveCapacity"
        | "maxEffectiveCapacity"
        | "configuredMinResource"
        | "configuredMaxResource"
        | "effectiveMinResource"
        | "effectiveMaxResource"
        | "used"
        | "reserved"
        | "pending"
        | "amUsed"
        | "amLimit"
        | "userAmLimit"
        | "AMResourceLimit"
        | "usedAMResource"
        | "userAMResourceLimit"
        | "AMResourceUsed"
        | "userResourceLimit" => Merge::SumOfResources,
        "maximumAllocation" => Merge::MostOfResources,
        "nodeLabels" => Merge::Union,
        "state" => Merge::FirstOf(&["RUNNING", "DRAINING"]),
        "queueType" => Merge::FirstOf(&["leaf"]),
        "isActive" | "autoCreateChildQueueEnabled" => Merge::Any,
        "preemptionDisabled"
        | "intraQueuePreemptionDisabled"
        | "isAbsoluteResource"
        | "isAutoCreatedLeafQueue"
        | "hideReservationQueues" => Merge::All,
        "type"
        | "queueName"
        | "queuePath"
        | "partitionName"
        | "username"
        | "accessType"
        | "accessControlList"
        | "weight"
        | "normalizedWeight"
        | "queueCapacityVectorInfo"
        | "mode"
        | "creationMethod"
        | "autoCreationEligibility"
        | "defaultNodeLabelExpression"
        | "queuePriority"
        | "orderingPolicyInfo"
        | "userLimit"
        | "userLimitFactor"
        | "userWeight"
        | "configuredMaxAMResourceLimit"
        | "maxAMLimitPercentage"
        | "defaultPriority"
        | "maxApplicationLifetime"
        | "defaultApplicationLifetime" => Merge::Agreed,
        "resources" | "users" | "queueAcls" => Merge::Within,
        "resourceUsagesByPartition" => Merge::Keyed("partitionName"),
        "user" => Merge::Keyed("username"),
        "queueAcl" => Merge::Keyed("accessType"),
        _ => return None,
    })
}

fn of_labels_and_counts(field: &str) -> Option<Merge> {
    Some(match field {
        "appStatInfo" | "nodeToLabels" | "labelsToNodes" | "partitionInfo" | "key" | "value" => {
            Merge::Within
        }
        "statItem" => Merge::Keyed("state"),
        "nodeLabelInfo" => Merge::Keyed("name"),
        "entry" => Merge::Keyed("key"),
        "name" => Merge::Agreed,
        "count" | "activeNMs" => Merge::Sum,
        "exclusivity" => Merge::Any,
        "resourceAvailable" => Merge::SumOfResources,
        "nodes" => Merge::Union,
        _ => return None,
    })
}

/// An object with the merge of each field that any part has, in the order of their names.
pub fn documents(parts: &[&Value]) -> Value {
    let objects = parts.iter().filter_map(|part| part.as_object());
    let names: BTreeSet<_> = objects.flat_map(serde_json::Map::keys).collect();
    let fields = names.into_iter().filter_map(|name| {
        let merged = declared(name)?.apply(parts, name);
        (!merged.is_null()).then(|| (name.clone(), merged))
    });
    Value::Object(fields.collect())
}

impl Merge {
    fn apply(self, parts: &[&Value], field: &str) -> Value {
        let values: Vec<_> =
            parts.iter().map(|part| &part[field]).filter(|value| !value.is_null()).collect();
        let integers = || values.iter().filter_map(|value| json::integer(value));
        let amounts = || values.iter().map(|own| Amounts::from_document(own)).collect::<Vec<_>>();
        let items = || values.iter().flat_map(|value| json::items(value));
        match self {
            _ if values.is_empty() => Value::Null,
            Self::Sum => sum(integers()).into(),
            Self::SumOfLimits => to_i32(sum(integers())).into(),
            Self::Most => integers().max().into(),
            Self::Any => values.iter().any(|value| json::flag(value)).into(),
            Self::All => values.iter().all(|value| json::flag(value)).into(),
            Self::MeanBy(weight) => {
                let weighed = parts.iter().filter_map(|part| {
                    Some((json::real(&part[field])?, json::integer(&part[weight])?))
                });
                weighed.collect::<Mean>().rounded_down().into()
            }
            Self::SumOfResources => Amounts::sum(&amounts()).to_document(),
            Self::MostOfResources => Amounts::most(&amounts()).to_document(),
            Self::Union => items().map(json::text).collect::<BTreeSet<_>>().into_iter().collect(),
            Self::FirstOf(preferred) => {
                let said: BTreeSet<_> = values.iter().map(|value| json::text(value)).collect();
                let best = preferred.iter().find_map(|name| said.get(*name));
                best.or(said.first()).cloned().into()
            }
            Self::Within if values.iter().all(|value| value.is_object()) => documents(&values),
            Self::Agreed | Self::Within => {
                // By their text, since equal objects may have their fields in different orders.
                let least = values.iter().min_by_key(ToString::to_string);
                agreed(&values).and(least).map_or(Value::Null, |value| (*value).clone())
            }
            Self::Keyed(key) => {
                let identity =
                    |item: &Value| json::text(item[key].get("name").unwrap_or(&item[key]));
                let groups = grouped(items().map(|item| (identity(item), item)));
                groups.values().map(|same| documents(same)).collect()
            }
        }
    }
}
