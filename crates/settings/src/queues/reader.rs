//! The keys of one queue, and so of the queues below it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use creel_config::{Config, ConfigError, FromValue};
use creel_model::{Name, Partition, Ratio, ResourceIndex};
use creel_scheduler::{
    LabelAccess, Ordering, Policy, QueueSpec, QueueState, Rules, ShareSpec, partition_property,
};

use super::capacity::{parse_amounts, parse_capacity, parse_maximum, parse_percent};
use super::{PREFIX, limit};
use crate::parse_ratio;

const MAX_QUEUES: usize = 100_000;
const MAX_DEPTH: usize = 64;

pub(super) fn read_root(config: &Config, rules: &Rules) -> Result<QueueSpec, ConfigError> {
    let is_mixed = config.flag(&format!("{PREFIX}legacy-queue-mode.enabled"))? == Some(false);
    let global = Keys { config, prefix: PREFIX.to_owned() };
    let defaults = global.limits(&Policy::default())?;
    Reader { config, rules, is_mixed, defaults, queues_read: 0 }.queue("root", "root", 0)
}

/// The keys under one prefix.
struct Keys<'a> {
    config: &'a Config,
    prefix: String,
}

impl Keys<'_> {
    fn key(&self, property: &str) -> String {
        format!("{}{property}", self.prefix)
    }

    fn parse<T, E: Display>(
        &self,
        property: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, ConfigError> {
        self.config.parse(&self.key(property), parse)
    }

    /// The middle parts of the keys `<property>.<middle>.<one of the endings>`.
    fn names_under(&self, property: &str, endings: &[&str]) -> BTreeSet<String> {
        let prefix = self.key(&format!("{property}."));
        let split = self.config.keys_under(&prefix).filter_map(|rest| rest.rsplit_once('.'));
        split
            .filter(|(_, ending)| endings.contains(ending))
            .map(|(name, _)| name.to_owned())
            .collect()
    }

    /// The limits that can be set for one queue, or without a path for all.
    fn limits(&self, defaults: &Policy) -> Result<Policy, ConfigError> {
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
                .parse("minimum-user-limit-percent", parse_percent)?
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
}

struct Reader<'a> {
    config: &'a Config,
    rules: &'a Rules,
    is_mixed: bool,
    defaults: Policy,
    queues_read: usize,
}

impl Reader<'_> {
    fn queue(&mut self, path: &str, name: &str, depth: usize) -> Result<QueueSpec, ConfigError> {
        let keys = Keys { config: self.config, prefix: format!("{PREFIX}{path}.") };
        let mut spec = self.own_settings(&keys, depth == 0)?;
        name.clone_into(&mut spec.name);
        let list = keys.key("queues");
        for child in self.config.list(&list)? {
            self.queues_read += 1;
            if self.queues_read > MAX_QUEUES || depth >= MAX_DEPTH {
                return Err(self
                    .config
                    .error(&list, format!("the limit is {MAX_QUEUES} queues, {MAX_DEPTH} deep")));
            }
            if child.contains('.') {
                return Err(self.config.error(
                    &list,
                    format!("the name {child:?} has a dot; list a queue under its own parent"),
                ));
            }
            spec.children.push(self.queue(&format!("{path}.{child}"), &child, depth + 1)?);
        }
        Ok(spec)
    }

    fn own_settings(&self, keys: &Keys<'_>, is_root: bool) -> Result<QueueSpec, ConfigError> {
        let default_label =
            self.config.get::<String>(&keys.key("default-node-label-expression"))?;
        Ok(QueueSpec {
            shares: self.shares(keys, is_root)?,
            state: keys.state()?,
            labels: keys.labels()?,
            default_label: default_label.map(|label| Partition::named(&label)),
            largest_container: self.largest_container(keys)?,
            ordering: keys.ordering()?,
            user_weights: keys.user_weights()?,
            allows_zero_sum: self
                .config
                .flag(&keys.key("allow-zero-capacity-sum"))?
                .unwrap_or(false),
            policy: keys.policy(&self.defaults)?,
            ..Default::default()
        })
    }

    fn shares(
        &self,
        keys: &Keys<'_>,
        is_root: bool,
    ) -> Result<BTreeMap<Partition, ShareSpec>, ConfigError> {
        let labels = keys.names_under(
            "accessible-node-labels",
            &["capacity", "maximum-capacity", "maximum-am-resource-percent"],
        );
        let mut shares = BTreeMap::new();
        for partition in
            labels.iter().map(|label| Partition::named(label)).chain([Partition::DEFAULT])
        {
            let property = |name| partition_property(&partition, name);
            let (types, mut share) = (&self.rules.types, ShareSpec::default());
            if is_root {
                // Root has all of everything, whatever is written.
                self.config.raw(&keys.key(&property("capacity")));
                self.config.raw(&keys.key(&property("maximum-capacity")));
            } else {
                share.capacity = keys.parse(&property("capacity"), |text| {
                    parse_capacity(text, types, self.is_mixed)
                })?;
                share.maximum = keys.parse(&property("maximum-capacity"), |text| {
                    parse_maximum(text, types, self.is_mixed)
                })?;
            }
            if !partition.is_default() {
                share.master_share =
                    keys.parse(&property("maximum-am-resource-percent"), parse_ratio)?;
            }
            shares.insert(partition, share);
        }
        Ok(shares)
    }

    fn largest_container(
        &self,
        keys: &Keys<'_>,
    ) -> Result<BTreeMap<ResourceIndex, u64>, ConfigError> {
        let mut amounts = BTreeMap::new();
        for (index, property) in [
            (ResourceIndex::MEMORY, "maximum-allocation-mb"),
            (ResourceIndex::VCORES, "maximum-allocation-vcores"),
        ] {
            amounts.extend(
                limit(self.config, &keys.key(property))?.map(|amount| (index, u64::from(amount))),
            );
        }
        amounts.extend(
            keys.parse("maximum-allocation", |text| parse_amounts(text, &self.rules.types))?
                .unwrap_or_default(),
        );
        Ok(amounts)
    }
}
