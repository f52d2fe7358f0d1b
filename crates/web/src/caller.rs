//! Who a request is from. Without Kerberos, it is whoever it says.

use axum::extract::FromRequestParts;
use axum::http::header::{HOST, ORIGIN};
use axum::http::request::Parts;
use creel_model::Name;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{Query, WebError};

const PARAMETER: &str = "user.name";
const MAX_USER_BYTES: usize = 255;

/// The parameter by which a client names its user.
pub fn user_parameter(user: &str) -> String {
    format!("{PARAMETER}={}", utf8_percent_encode(user, NON_ALPHANUMERIC))
}

pub async fn named_user(parts: &mut Parts) -> Result<Option<Name>, WebError> {
    match Query::from_request_parts(parts, &()).await?.text(PARAMETER) {
        Some(user) if user.len() > MAX_USER_BYTES || user.contains(char::is_control) => {
            Err(WebError::bad_request(format!(
                "{PARAMETER} has at most {MAX_USER_BYTES} printable bytes"
            )))
        }
        user => Ok(user.map(Name::from)),
    }
}

/// Any page that an operator visits can have the browser send us a request.
pub fn refuse_other_origins(parts: &Parts) -> Result<(), WebError> {
    let header = |name: &str| parts.headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    let origin = header(ORIGIN.as_str()).map(|origin| origin.split_once("://").unzip().1);
    let is_foreign = match header("sec-fetch-site") {
        Some(site) => !matches!(site, "same-origin" | "none"),
        None => origin.is_some_and(|origin| origin != header(HOST.as_str())),
    };
    if is_foreign {
        return Err(WebError::forbidden("a web page from another origin may change nothing here"));
    }
    Ok(())
}
