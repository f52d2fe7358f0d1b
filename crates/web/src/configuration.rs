//! `/conf`.

use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use creel_config::ShownProperty;
use serde_json::{Value, json};

use crate::{Format, Query, WebError, WebResult};

/// Unlike Hadoop's other routes, this one answers in XML unless it is asked for JSON.
pub fn show_configuration(
    shown: &[ShownProperty],
    headers: &HeaderMap,
    query: &Query,
) -> WebResult {
    let accept = headers.get(ACCEPT).and_then(|accept| accept.to_str().ok()).unwrap_or_default();
    let wants_json = accept.contains("json") || query.text("format") == Some("json");
    let format = if wants_json { Format::Json } else { Format::Xml };
    let describe = |ShownProperty { key, value, is_final, source }: &ShownProperty| match format {
        Format::Json => {
            json!({"key": key, "value": value, "isFinal": is_final, "resource": source})
        }
        Format::Xml => json!({"name": key, "value": value, "final": is_final, "source": source}),
    };
    let Some(name) = query.text("name") else {
        let (list, all) = (if wants_json { "properties" } else { "property" }, shown.iter());
        return Ok(
            format.bare("configuration", &json!({list: all.map(describe).collect::<Value>()}))
        );
    };
    let written = shown.iter().find(|property| property.key == name).cloned();
    let property = written
        .or_else(|| ShownProperty::by_default(name))
        .ok_or_else(|| WebError::not_found(format!("the property {name} is not set")))?;
    Ok(format.wrapped("property", &describe(&property)))
}
