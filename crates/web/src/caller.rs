//! Who a request is from. Without Kerberos, it is whoever it says.

use std::net::IpAddr;

use axum::extract::FromRequestParts;
use axum::http::Method;
use axum::http::header::{HOST, ORIGIN, REFERER, USER_AGENT};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use creel_model::Name;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::net::TcpStream;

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

/// The other end of a connection.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Peer {
    is_this_host: bool,
}

impl Peer {
    pub(crate) fn of(stream: &TcpStream) -> Self {
        let ends = stream.peer_addr().ok().zip(stream.local_addr().ok());
        let is_this_host = ends.is_some_and(|(theirs, ours)| {
            theirs.ip().to_canonical().is_loopback() || theirs.ip() == ours.ip()
        });
        Self { is_this_host }
    }
}

/// A gateway on this host may be passing on anybody's request.
pub fn is_from_this_host(parts: &Parts) -> bool {
    let marks = ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];
    parts.extensions.get::<Peer>().is_some_and(|peer| peer.is_this_host)
        && !marks.iter().any(|mark| parts.headers.contains_key(*mark))
}

/// A page's owner can point its name at us, and the browser then takes us for the same origin.
fn is_our_name(authority: &str, configured: &str) -> bool {
    let Ok(authority) = authority.parse::<Authority>() else { return false };
    let (host, machine) = (authority.host(), rustix::system::uname());
    let names = [configured, "localhost", &machine.nodename().to_string_lossy()];
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || names.iter().any(|name| name.eq_ignore_ascii_case(host))
}

/// Any page that an operator visits can have the browser send us a request.
pub fn refuse_other_origins(parts: &Parts, configured_host: &str) -> Result<(), WebError> {
    let header = |name: &str| parts.headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    let origin = header(ORIGIN.as_str()).map(|origin| origin.split_once("://").unzip().1);
    let (host, site) = (header(HOST.as_str()), header("sec-fetch-site"));
    if site.is_some_and(|site| !matches!(site, "same-origin" | "none"))
        || origin.is_some_and(|origin| origin != host)
    {
        return Err(WebError::forbidden("a web page from another origin may change nothing here"));
    }
    // To an address that is not secure, a browser's GET says nothing of its origin.
    let referrer = header(REFERER.as_str()).map(|url| url.split('/').nth(2));
    if referrer.is_some_and(|referrer| referrer != host) {
        return Err(WebError::forbidden("a link on another site may change nothing here"));
    }
    let is_silent_link =
        parts.method == Method::GET && site.is_none() && origin.is_none() && referrer.is_none();
    if is_silent_link
        && header(USER_AGENT.as_str()).is_some_and(|agent| agent.starts_with("Mozilla/"))
    {
        return Err(WebError::forbidden(
            "a browser that does not say which page sent it may change nothing here; use curl",
        ));
    }
    let is_of_browser = site.is_some() || origin.is_some() || referrer.is_some();
    if is_of_browser && !host.is_some_and(|host| is_our_name(host, configured_host)) {
        return Err(WebError::forbidden(format!(
            "a web page may change things here only under the name {configured_host}, or an address"
        )));
    }
    Ok(())
}
