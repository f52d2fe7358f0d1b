//! Resource types, and the sizes that containers may have.

use std::sync::Arc;

use creel_config::{Config, ConfigError, FromValue};
use creel_model::{
    MAX_AMOUNT, Quantity, ResourceIndex, ResourceType, ResourceTypes, Resources, Unit,
};
use creel_scheduler::{Calculator, Rules};

use crate::positive;

const TYPES: &str = "yarn.resource-types";
const CALCULATOR: &str = "yarn.scheduler.capacity.resource-calculator";
const DOMINANT: &str = "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator";

pub(crate) fn read_types(config: &Config) -> Result<Arc<ResourceTypes>, ConfigError> {
    let mut types = ResourceTypes::default();
    for name in config.list(TYPES)? {
        let unit = config.parse(&format!("{TYPES}.{name}.units"), |unit| unit.trim().parse())?;
        config.parse(&format!("{TYPES}.{name}.type"), |kind| match kind.trim() {
            "COUNTABLE" => Ok(()),
            _ => Err("the only type is COUNTABLE"),
        })?;
        types.declare(&name, unit.unwrap_or(Unit::NONE)).map_err(|why| config.error(TYPES, why))?;
    }
    Ok(Arc::new(types))
}

pub(crate) fn read_rules(config: &Config) -> Result<Rules, ConfigError> {
    let types = read_types(config)?;
    check_limits_are_of_declared_types(config, &types)?;
    let (mut minimum, mut maximum) = (Resources::zero(), Resources::zero());
    for resource in types.iter() {
        let (least_key, least) = bound(config, resource, "minimum")?;
        let (most_key, most) = bound(config, resource, "maximum")?;
        let (least, most) = (least.unwrap_or(0), most.unwrap_or(MAX_AMOUNT));
        if least == 0 && !resource.index.is_custom() {
            return Err(config.error(&least_key, "it must be above zero"));
        }
        if most < least {
            let (key, other) = if config.is_set(&most_key) {
                (&most_key, &least_key)
            } else {
                (&least_key, &most_key)
            };
            return Err(config.error(
                key,
                format!("the maximum, {most}, is below the minimum, {least}; see also {other}"),
            ));
        }
        (minimum, maximum) =
            (minimum.with(resource.index, least), maximum.with(resource.index, most));
    }
    Ok(Rules {
        calculator: read_calculator(config, &types)?,
        types,
        minimum,
        maximum,
        heartbeat_interval: positive(
            config,
            "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms",
        )?,
    })
}

/// Returns the key that decides, and its value. The type's own key beats the scheduler's.
fn bound(
    config: &Config,
    resource: &ResourceType,
    which: &str,
) -> Result<(String, Option<u64>), ConfigError> {
    let own = format!("{TYPES}.{}.{which}-allocation", resource.name);
    let general = match resource.index {
        ResourceIndex::MEMORY => Some(format!("yarn.scheduler.{which}-allocation-mb")),
        ResourceIndex::VCORES => Some(format!("yarn.scheduler.{which}-allocation-vcores")),
        _ => None,
    };
    let general_value = general.as_ref().map(|key| config.require(key)).transpose()?;
    let own_value = config.parse(&own, |text| match i64::from_value(text.trim()) {
        Ok(number) => Ok(u64::try_from(number).ok()),
        Err(_) => {
            text.parse::<Quantity>().and_then(|quantity| quantity.in_unit(resource.unit)).map(Some)
        }
    })?;
    Ok(match (own_value.flatten(), general) {
        (None, Some(general)) => (general, general_value),
        (value, _) => (own, value),
    })
}

fn check_limits_are_of_declared_types(
    config: &Config,
    types: &ResourceTypes,
) -> Result<(), ConfigError> {
    let prefix = format!("{TYPES}.");
    for rest in config.keys_under(&prefix) {
        let name = [".minimum-allocation", ".maximum-allocation"]
            .iter()
            .find_map(|suffix| rest.strip_suffix(suffix));
        if let Some(Err(why)) = name.map(|name| types.require(name)) {
            return Err(config.error(&format!("{prefix}{rest}"), why));
        }
    }
    Ok(())
}

fn read_calculator(config: &Config, types: &ResourceTypes) -> Result<Calculator, ConfigError> {
    let calculator = config.parse(CALCULATOR, |class| match class.trim() {
        DOMINANT => Ok(Calculator::Dominant),
        "org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator" => Ok(Calculator::Memory),
        _ => Err("only Hadoop's DefaultResourceCalculator and DominantResourceCalculator are supported, by their full names"),
    })?;
    match (calculator.unwrap_or_default(), types.custom().first()) {
        (Calculator::Memory, Some(custom)) => {
            let problem = format!(
                "DefaultResourceCalculator counts only memory, not {}; set {CALCULATOR} to {DOMINANT}",
                custom.name
            );
            Err(config.error(TYPES, problem))
        }
        (calculator, _) => Ok(calculator),
    }
}
