//! The keys of one queue.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::time::Duration;

use creel_config::{Config, ConfigError, FromValue};
use creel_model::{Acl, Name, Partition, Ratio, ResourceIndex, ResourceTypes};
use creel_scheduler::{
    AccessSpec, Capacity, Claim, LabelAccess, Lifetimes, Ordering, Policy, PriorityGrant,
    QueueSpec, QueueState, ShareSpec, Shelter, partition_property,
};

use super::capacity::{parse_amounts, parse_capacity, parse_maximum};
use super::limit;
use crate::parse_ratio;

/// The keys under some prefixes, of which the earlier win.
pub(super) struct Keys<'a> {
    pub(super) config: &'a Config,
    pub(super) prefixes: Vec<String>,
}

/// What the reading of every queue depends on.
pub(super) struct Context<'a> {
    pub(super) types: &'a ResourceTypes,
    pub(super) is_mixed: bool,
}

impl Keys<'_> {
    /// The one that decides. Those that it hides count as read too.
    pub(super) fn key(&self, property: &str) -> String {
        let keys = self.prefixes.iter().map(|prefix| format!("{prefix}{property}"));
        let decide = |first: String, later: String| {
            let is_later_set = self.config.raw(&later).is_some();
            if is_later_set && !self.config.is_set(&first) { later } else { first }
        };
        keys.reduce(decide).unwrap_or_default()
    }

    fn parse<T, E: Display>(
        &self,
        property: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, ConfigError> {
        self.config.parse(&self.key(property), parse)
    }

    pub(super) fn get<T: FromValue>(&self, property: &str) -> Result<Option<T>, ConfigError> {
        self.config.get(&self.key(property))
    }

    pub(super) fn flag(&self, property: &str) -> Result<Option<bool>, ConfigError> {
        self.config.flag(&self.key(property))
    }

    /// The middle parts of the keys `<property>.<middle>.<one of the endings>`.
    fn names_under(&self, property: &str, endings: &[&str]) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for prefix in &self.prefixes {
            let prefix = format!("{prefix}{property}.");
            let split = self.config.keys_under(&prefix).filter_map(|rest| rest.rsplit_once('.'));
            let wanted = split.filter(|(_, ending)| endings.contains(ending));
            names.extend(wanted.map(|(name, _)| name.to_owned()));
        }
        names
    }

    /// Without its name and its children.
    pub(super) fn spec(
        &self,
        context: &Context<'_>,
        defaults: &Policy,
        is_root: bool,
    ) -> Result<QueueSpec, ConfigError> {
        let default_label = self.get::<String>("default-node-label-expression")?;
        Ok(QueueSpec {
            shares: self.shares(context, is_root)?,
            state: self.state()?,
            labels: self.labels()?,
            default_label: default_label.map(|label| Partition::named(&label)),
            largest_container: self.largest_container(context.types)?,
            ordering: self.ordering()?,
            user_weights: self.user_weights()?,
            allows_zero_sum: self.flag("allow-zero-capacity-sum")?.unwrap_or(false),
            policy: self.policy(defaults)?,
            access: self.access()?,
            lifetimes: Lifetimes {
                maximum: self.lifetime("maximum-application-lifetime")?,
                default: self.lifetime("default-application-lifetime")?,
            },
            shelter: Shelter {
                from_other_queues: self.flag("disable_preemption")?,
                from_own_queue: self.flag("intra-queue-preemption.disable_preemption")?,
            },
            ..Default::default()
        })
    }

    fn lifetime(&self, property: &str) -> Result<Option<Duration>, ConfigError> {
        let seconds = self.get::<i64>(property)?.and_then(|seconds| u64::try_from(seconds).ok());
        Ok(seconds.map(Duration::from_secs))
    }

    fn access(&self) -> Result<AccessSpec, ConfigError> {
        let acl = |property| self.parse(property, |text| Ok::<_, String>(Acl::parse(text)));
        Ok(AccessSpec {
            submit: acl("acl_submit_applications")?,
            administer: acl("acl_administer_queue")?,
            priorities: self
                .parse("acl_application_max_priority", parse_grants)?
                .unwrap_or_default(),
        })
    }

    /// The limits that can be set for one queue, or without a path for all.
    pub(super) fn limits(&self, defaults: &Policy) -> Result<Policy, ConfigError> {
        let user_factor =
            self.parse("user-limit-factor", |text| match f64::from_value(text.trim())? {
                factor if (factor + 1.0).abs() < f64::EPSILON => Ok(None),
                _ => parse_ratio(text)
                    .map(Some)
                    .map_err(|_| "it must be 0 or more, or -1 for no limit".to_owned()),
            })?;
        Ok(Policy {
            user_factor: user_factor.unwrap_or(defaults.user_factor),
            minimum_user_share: self
                .parse("minimum-user-limit-percent", |text| {
                    parse_ratio(text).map(|own| own * Ratio::percent(1))
                })?
                .unwrap_or(defaults.minimum_user_share),
            master_share: self
                .parse("maximum-am-resource-percent", parse_ratio)?
                .unwrap_or(defaults.master_share),
            max_parallel: limit(self.config, &self.key("max-parallel-apps"))?
                .or(defaults.max_parallel),
            ..defaults.clone()
        })
    }

    fn policy(&self, defaults: &Policy) -> Result<Policy, ConfigError> {
        Ok(Policy {
            max_applications: limit(self.config, &self.key("maximum-applications"))?,
            priority: self.config.get(&self.key("priority"))?.unwrap_or(0),
            default_application_priority: self
                .config
                .get(&self.key("default-application-priority"))?
                .unwrap_or(0),
            ..self.limits(defaults)?
        })
    }

    fn state(&self) -> Result<Option<QueueState>, ConfigError> {
        self.parse("state", |state| match state.trim().to_ascii_uppercase().as_str() {
            "RUNNING" => Ok(QueueState::Running),
            "STOPPED" => Ok(QueueState::Stopped),
            _ => Err("it must be RUNNING or STOPPED"),
        })
    }

    fn ordering(&self) -> Result<Option<Ordering>, ConfigError> {
        self.parse("ordering-policy", |policy| match policy.trim() {
            "fifo" => Ok(Ordering::Fifo),
            "fifo-for-pending-apps" | "fifo-with-partitions" => {
                self.config.warn(&self.key("ordering-policy"), "Creel orders this queue as fifo");
                Ok(Ordering::Fifo)
            }
            "fair" => Ok(Ordering::Fair),
            "utilization" => Ok(Ordering::Utilization),
            "priority-utilization" => Ok(Ordering::PriorityUtilization),
            _ => Err("the supported policies are fifo and fair for a leaf, and utilization and priority-utilization for a parent"),
        })
    }

    /// One space is no labels, and `*` swallows the rest.
    fn labels(&self) -> Result<Option<LabelAccess>, ConfigError> {
        let key = self.key("accessible-node-labels");
        let labels = self.config.list(&key)?;
        Ok(self.config.is_set(&key).then(|| {
            if labels.iter().any(|label| label == "*") {
                LabelAccess::All
            } else {
                LabelAccess::Only(labels.iter().map(|label| Partition::named(label)).collect())
            }
        }))
    }

    fn user_weights(&self) -> Result<BTreeMap<Name, Ratio>, ConfigError> {
        let mut weights = BTreeMap::new();
        for user in self.names_under("user-settings", &["weight"]) {
            let weight = self.parse(&format!("user-settings.{user}.weight"), parse_ratio)?;
            weights.extend(weight.map(|weight| (user.into(), weight)));
        }
        Ok(weights)
    }

    fn shares(
        &self,
        context: &Context<'_>,
        is_root: bool,
    ) -> Result<BTreeMap<Partition, ShareSpec>, ConfigError> {
        let labels = self.names_under(
            "accessible-node-labels",
            &["capacity", "maximum-capacity", "maximum-am-resource-percent"],
        );
        let mut shares = BTreeMap::new();
        for partition in
            labels.iter().map(|label| Partition::named(label)).chain([Partition::DEFAULT])
        {
            let property = |name| partition_property(&partition, name);
            let (types, mut share) = (context.types, ShareSpec::default());
            if is_root {
                // Root has all of everything, whatever is written. A weight is only shown.
                let written = self.config.raw(&self.key(&property("capacity"))).unwrap_or_default();
                share.capacity = parse_capacity(written, types, context.is_mixed)
                    .ok()
                    .filter(|own| matches!(own, Capacity::Uniform(Claim::Weight(_))));
                self.config.raw(&self.key(&property("maximum-capacity")));
            } else {
                share.capacity = self.parse(&property("capacity"), |text| {
                    parse_capacity(text, types, context.is_mixed)
                })?;
                share.maximum = self.parse(&property("maximum-capacity"), |text| {
                    parse_maximum(text, types, context.is_mixed)
                })?;
            }
            if !partition.is_default() {
                share.master_share =
                    self.parse(&property("maximum-am-resource-percent"), parse_ratio)?;
            }
            shares.insert(partition, share);
        }
        Ok(shares)
    }

    fn largest_container(
        &self,
        types: &ResourceTypes,
    ) -> Result<BTreeMap<ResourceIndex, u64>, ConfigError> {
        let mut amounts = BTreeMap::new();
        for (index, property) in [
            (ResourceIndex::MEMORY, "maximum-allocation-mb"),
            (ResourceIndex::VCORES, "maximum-allocation-vcores"),
        ] {
            amounts.extend(
                limit(self.config, &self.key(property))?.map(|amount| (index, u64::from(amount))),
            );
        }
        amounts.extend(
            self.parse("maximum-allocation", |text| parse_amounts(text, types))?
                .unwrap_or_default(),
        );
        Ok(amounts)
    }
}

/// `[user=ann,bob group=ops max_priority=4 default_priority=2]`, any number of times.
fn parse_grants(text: &str) -> Result<Vec<PriorityGrant>, String> {
    let brackets = text.split('[').skip(1).map(|rest| rest.split(']').next().unwrap_or(rest));
    brackets.filter(|inside| !inside.trim().is_empty()).map(parse_grant).collect()
}

fn parse_grant(text: &str) -> Result<PriorityGrant, String> {
    let (mut users, mut groups, mut highest, mut default) = ("", "", None, 0);
    for (name, value) in text.split_whitespace().filter_map(|pair| pair.split_once('=')) {
        match name.to_ascii_lowercase().as_str() {
            "user" => users = value,
            "group" => groups = value,
            "max_priority" => highest = Some(i32::from_value(value)?),
            "default_priority" => default = i32::from_value(value)?.max(0),
            _ => {
                return Err(format!("{name} is not user, group, max_priority or default_priority"));
            }
        }
    }
    let highest = highest.ok_or_else(|| format!("[{text}] has no max_priority"))?;
    Ok(PriorityGrant { holders: Acl::parse(&format!("{users} {groups}")), highest, default })
}
