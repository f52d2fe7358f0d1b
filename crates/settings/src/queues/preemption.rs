//! Hadoop's keys for preemption.

use creel_config::{Config, ConfigError};
use creel_model::Ratio;
use creel_scheduler::{KEY_PREFIX, PreemptionPolicy, WithinQueues};

use crate::parse_ratio;

const ENABLED: &str = "yarn.resourcemanager.scheduler.monitor.enable";
const POLICIES: &str = "yarn.resourcemanager.scheduler.monitor.policies";
const PREFIX: &str = "yarn.resourcemanager.monitor.capacity.preemption.";
const PREEMPTING_POLICY: &str = "ProportionalCapacityPreemptionPolicy";

struct Keys<'a>(&'a Config);

impl Keys<'_> {
    fn ratio(&self, name: &str, default: Ratio) -> Result<Ratio, ConfigError> {
        Ok(self.0.parse(&format!("{PREFIX}{name}"), parse_ratio)?.unwrap_or(default))
    }

    fn is_on(&self, name: &str) -> Result<bool, ConfigError> {
        Ok(self.0.flag(&format!("{PREFIX}{name}"))? == Some(true))
    }

    fn within_queues(&self) -> Result<Option<WithinQueues>, ConfigError> {
        let (usual, order) = (
            WithinQueues::default(),
            format!("{PREFIX}intra-queue-preemption.preemption-order-policy"),
        );
        let follows_priority =
            self.0.parse(&order, |text| match text.trim().to_ascii_lowercase().as_str() {
                "userlimit_first" => Ok(false),
                "priority_first" => Ok(true),
                _ => Err("it must be userlimit_first or priority_first"),
            })?;
        let policy = WithinQueues {
            threshold: self.ratio("intra-queue-preemption.minimum-threshold", usual.threshold)?,
            per_round: self.ratio("intra-queue-preemption.max-allowable-limit", usual.per_round)?,
            follows_priority: follows_priority.unwrap_or(usual.follows_priority),
        };
        Ok(self.is_on("intra-queue-preemption.enabled")?.then_some(policy))
    }
}

/// The keys are checked even while preemption is off.
pub(super) fn read(config: &Config) -> Result<Option<PreemptionPolicy>, ConfigError> {
    let (keys, usual) = (Keys(config), PreemptionPolicy::default());
    let interval_key = format!("{PREFIX}monitoring_interval");
    let by_priority = format!(
        "{KEY_PREFIX}ordering-policy.priority-utilization.underutilized-preemption.enabled"
    );
    let policy = PreemptionPolicy {
        interval: config.get(&interval_key)?.unwrap_or(usual.interval),
        grace: config.get(&format!("{PREFIX}max_wait_before_kill"))?.unwrap_or(usual.grace),
        per_round: keys.ratio("total_preemption_per_round", usual.per_round)?,
        pace: keys.ratio("natural_termination_factor", usual.pace)?,
        dead_zone: keys.ratio("max_ignored_over_capacity", usual.dead_zone)?,
        observes_only: keys.is_on("observe_only")?,
        balances: keys.is_on("preemption-to-balance-queue-after-satisfied.enabled")?,
        follows_queue_priority: config.flag(&by_priority)? == Some(true),
        within_queues: keys.within_queues()?,
    };
    if policy.interval.as_millis() == 0 {
        return Err(config.error(&interval_key, "it must be at least 1 ms"));
    }
    let is_enabled = config.flag(ENABLED)? == Some(true);
    if policy.within_queues.is_some() && !is_enabled {
        config.warn(
            &format!("{PREFIX}intra-queue-preemption.enabled"),
            format!("this needs {ENABLED} too"),
        );
    }
    Ok((is_listed(config)? && is_enabled).then_some(policy))
}

/// Hadoop's other monitors look after queues made on demand, which Creel always does.
fn is_listed(config: &Config) -> Result<bool, ConfigError> {
    let classes = config.list(POLICIES)?;
    let names = || classes.iter().map(|class| class.rsplit('.').next().unwrap_or(class));
    let known =
        [PREEMPTING_POLICY, "QueueManagementDynamicEditPolicy", "AutoCreatedQueueDeletionPolicy"];
    for name in names().filter(|name| !known.contains(name)) {
        config.warn(POLICIES, format!("Creel cannot run {name}"));
    }
    Ok(classes.is_empty() || names().any(|name| name == PREEMPTING_POLICY))
}
