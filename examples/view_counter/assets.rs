//! The live page's files, compiled in.

use axum::http::header;
use axum::response::{IntoResponse, Response};

/// Page names come from strangers, so the browser is told to run and load only these files.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
                      connect-src 'self'; img-src data:; base-uri 'none'";

const JAVASCRIPT: &str = "text/javascript; charset=utf-8";

pub async fn html() -> Response {
    file("text/html; charset=utf-8", include_str!("page/index.html"))
}

pub async fn style() -> Response {
    file("text/css; charset=utf-8", include_str!("page/live.css"))
}

pub async fn live_script() -> Response {
    file(JAVASCRIPT, include_str!("page/live.js"))
}

pub async fn chart_script() -> Response {
    file(JAVASCRIPT, include_str!("page/chart.js"))
}

pub async fn dom_script() -> Response {
    file(JAVASCRIPT, include_str!("page/dom.js"))
}

fn file(content_type: &'static str, body: &'static str) -> Response {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, body).into_response()
}
