//! The forms that a capacity is written in.

use std::collections::BTreeMap;

use creel_config::FromValue;
use creel_model::{Ratio, ResourceIndex, ResourceTypes};
use creel_scheduler::{Capacity, Claim};

use crate::parse_ratio;

fn parse_percent(text: &str) -> Result<Ratio, String> {
    let percent = parse_ratio(text).ok().filter(|percent| *percent <= Ratio::whole(100));
    percent
        .map(|percent| percent * Ratio::percent(1))
        .ok_or_else(|| "it must be a plain number from 0 to 100".to_owned())
}

/// `30`, `3w`, `[memory=4Gi, vcores=4]`, or with `is_mixed` also `[memory=50%, vcores=2w]`.
pub(super) fn parse_capacity(
    text: &str,
    types: &ResourceTypes,
    is_mixed: bool,
) -> Result<Capacity, String> {
    let text = text.trim();
    if text.starts_with('[') {
        return parse_vector(text, types, is_mixed);
    }
    let claim = match (text.strip_suffix('w'), text.strip_suffix('%').filter(|_| is_mixed)) {
        (Some(weight), _) => Claim::Weight(parse_ratio(weight)?),
        (_, Some(percent)) => Claim::Fraction(parse_percent(percent)?),
        _ => Claim::Fraction(parse_percent(text).map_err(|_| {
            "a capacity is a plain number from 0 to 100, a weight such as 3w, or amounts such as [memory=4096,vcores=4]"
        })?),
    };
    Ok(Capacity::Uniform(claim))
}

/// -1 is no maximum, and so is anything above 100.
pub(super) fn parse_maximum(
    text: &str,
    types: &ResourceTypes,
    is_mixed: bool,
) -> Result<Capacity, String> {
    match f64::from_value(text.trim()) {
        Ok(percent) if percent > 100.0 || (percent + 1.0).abs() < f64::EPSILON => Ok(Capacity::ALL),
        _ if text.trim().ends_with('w') => Err("a maximum cannot be a weight".to_owned()),
        _ if text.trim().starts_with('[') => parse_capacity(text, types, is_mixed),
        _ => parse_capacity(text, types, is_mixed).map_err(|_| {
            "a maximum is a plain number from 0 to 100, or amounts such as [memory=4096,vcores=4]".to_owned()
        }),
    }
}

fn parse_vector(text: &str, types: &ResourceTypes, is_mixed: bool) -> Result<Capacity, String> {
    let inside = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .ok_or("the closing ] is missing")?;
    let mut claims = BTreeMap::new();
    for (name, amount) in assignments(inside)? {
        let index = types.require(name).map_err(|why| why.to_string())?.index;
        let claim = match (amount.strip_suffix('%'), amount.strip_suffix('w')) {
            (Some(_), _) | (_, Some(_)) if !is_mixed => {
                return Err(format!(
                    "{name}={amount} needs yarn.scheduler.capacity.legacy-queue-mode.enabled set to false"
                ));
            }
            (Some(percent), _) => Claim::Fraction(parse_percent(percent)?),
            (_, Some(weight)) => Claim::Weight(parse_ratio(weight)?),
            _ => Claim::Amount(parse_amount(name, amount, types)?),
        };
        claims.insert(index, claim);
    }
    Ok(Capacity::PerResource(claims))
}

/// Hadoop itself writes whole amounts as `4096.0` when it saves a queue.
fn parse_amount(name: &str, amount: &str, types: &ResourceTypes) -> Result<u64, String> {
    let whole = amount.strip_suffix(".0").unwrap_or(amount);
    Ok(types.parse_amount(name, whole).map_err(|why| why.to_string())?.1)
}

/// `memory-mb=4096, vcores=4`.
pub(super) fn parse_amounts(
    text: &str,
    types: &ResourceTypes,
) -> Result<BTreeMap<ResourceIndex, u64>, String> {
    assignments(text)?
        .into_iter()
        .map(|(name, amount)| types.parse_amount(name, amount).map_err(|why| why.to_string()))
        .collect()
}

fn assignments(text: &str) -> Result<Vec<(&str, &str)>, String> {
    let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
    let split = items.map(|item| {
        item.split_once('=').ok_or_else(|| format!("{item:?} is not of the form name=amount"))
    });
    split.map(|pair| pair.map(|(name, amount)| (name.trim(), amount.trim()))).collect()
}
