//! `/appstatistics`.

use std::collections::BTreeMap;

use axum::extract::State;
use creel_rm_core::ApplicationState;
use creel_web::{Format, Query, WebError, WebResult};
use serde_json::json;

use super::applications::STATES_NEVER_SHOWN;
use super::pick;
use crate::Shared;

const ANY_TYPE: &str = "*";

pub(super) async fn statistics(State(daemon): Shared, format: Format, query: Query) -> WebResult {
    let all: Vec<_> = STATES_NEVER_SHOWN
        .into_iter()
        .chain(ApplicationState::ALL.map(ApplicationState::name))
        .collect();
    let asked =
        pick(&query.list("states"), &all, |name| name, &[]).map_err(WebError::bad_request)?;
    let mut counts: BTreeMap<_, u64> =
        if asked.is_empty() { all } else { asked }.into_iter().map(|state| (state, 0)).collect();
    let kind = match &query.list("applicationTypes")[..] {
        [] => ANY_TYPE.to_owned(),
        [kind] => kind.to_lowercase(),
        _ => return Err(WebError::bad_request("applicationTypes can name only one type")),
    };
    let known = daemon.gather(usize::MAX, |core, _, after| Ok(core.states(after))).await?;
    for (state, submission) in known.into_items() {
        if kind == ANY_TYPE || submission.kind.trim().eq_ignore_ascii_case(&kind) {
            counts.entry(state.name()).and_modify(|count| *count += 1);
        }
    }
    let items =
        counts.iter().map(|(state, count)| json!({"state": state, "type": kind, "count": count}));
    Ok(format.wrapped("appStatInfo", &json!({"statItem": items.collect::<Vec<_>>()})))
}
