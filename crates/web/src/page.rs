//! The frame round every page.

use axum::http::header::{CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, PreEscaped, html};

/// A page runs no script, loads nothing, and cannot be framed.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";
const STYLE: &str = "\
    :root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }\
    body { margin: 1rem 2rem } nav a { margin-right: 1rem } table { border-collapse: collapse }\
    th, td { text-align: left; vertical-align: top; padding: .2rem 1rem .2rem 0 }\
    tr { border-bottom: 1px solid #8884 } p { white-space: pre-wrap; max-width: 60rem }";

pub fn page(title: &str, content: &Markup) -> Response {
    let whole = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " - Creel" }
                style { (PreEscaped(STYLE)) }
            }
            body { h1 { (title) } (content) }
        }
    };
    let headers = [(CONTENT_SECURITY_POLICY, POLICY), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (headers, Html(whole.into_string())).into_response()
}
