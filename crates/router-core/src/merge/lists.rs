//! Lists of applications and of nodes: sorted by id, each id once, and only then cut to a limit.
//! An item stays as its member wrote it.

use std::cmp::Reverse;

use creel_model::ApplicationId;
use creel_proto::{ApplicationReport, NodeReport, required};
use prost::Message;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json;

/// One application or node, as JSON.
pub type Item<'a> = &'a RawValue;

/// Of the items with one id, that with the least rank stays. Their bytes settle a tie.
fn distinct<T, K: Ord, R: Ord, E>(
    items: Vec<T>,
    limit: usize,
    bytes: fn(&T) -> &[u8],
    identify: impl Fn(&T) -> Result<(K, R), E>,
) -> Result<Vec<T>, E> {
    let identified = items.into_iter().map(|item| Ok((identify(&item)?, item)));
    let mut all = identified.collect::<Result<Vec<_>, E>>()?;
    all.sort_by(|(left, a), (right, b)| (left, bytes(a)).cmp(&(right, bytes(b))));
    all.dedup_by(|((later, _), _), ((earlier, _), _)| later == earlier);
    Ok(all.into_iter().take(limit).map(|(_, item)| item).collect())
}

/// Hadoop's `AMRMProxy` leaves unmanaged copies of an application away from its home.
pub fn application_reports(items: Vec<Vec<u8>>, limit: usize) -> Result<Vec<Vec<u8>>, String> {
    distinct(items, limit, Vec::as_slice, |item| {
        let report = ApplicationReport::decode(&item[..]).map_err(|why| why.to_string())?;
        let id: ApplicationId =
            required(report.application_id, "application_id").map_err(|why| why.to_string())?;
        Ok((id, report.unmanaged_application()))
    })
}

/// A node that has moved is listed by two members, and the later news counts.
pub fn node_reports(items: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>, String> {
    distinct(items, usize::MAX, Vec::as_slice, |item| {
        let report = NodeReport::decode(&item[..]).map_err(|why| why.to_string())?;
        let (checked_at, id) =
            (report.last_health_report_time(), report.node_id.unwrap_or_default());
        Ok(((id.host, id.port), Reverse(checked_at)))
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Heading {
    id: String,
    #[serde(default)]
    unmanaged_application: serde_json::Value,
    #[serde(default)]
    last_health_update: serde_json::Value,
}

fn heading(item: Item<'_>) -> Result<Heading, String> {
    serde_json::from_str(item.get()).map_err(|why| why.to_string())
}

pub fn applications(items: Vec<Item<'_>>, limit: usize) -> Result<Vec<Item<'_>>, String> {
    distinct(
        items,
        limit,
        |item| item.get().as_bytes(),
        |item| {
            let heading = heading(item)?;
            let id = heading.id.parse::<ApplicationId>().map_err(|why| why.to_string())?;
            Ok((id, json::flag(&heading.unmanaged_application)))
        },
    )
}

pub fn nodes(items: Vec<Item<'_>>) -> Result<Vec<Item<'_>>, String> {
    distinct(
        items,
        usize::MAX,
        |item| item.get().as_bytes(),
        |item| heading(item).map(|own| (own.id, Reverse(json::integer(&own.last_health_update)))),
    )
}
