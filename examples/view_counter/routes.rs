//! The route table, and the JSON API.

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;

use crate::app::App;
use crate::error::Error;
use crate::{assets, input, live, metrics};

pub fn router(app: &'static App) -> Router {
    Router::new()
        // A wildcard does not match an empty rest, which is the page `/`.
        .route("/views/", get(read).post(record))
        .route("/views/{*page}", get(read).post(record))
        .route("/top", get(top))
        .route("/health", get(async || StatusCode::OK))
        .route("/metrics", get(metrics::scrape))
        .route("/live.json", get(live::feed))
        .route("/", get(assets::html))
        .route("/live.css", get(assets::style))
        .route("/live.js", get(assets::script))
        .fallback(async || Error::NoRoute)
        .method_not_allowed_fallback(async || Error::WrongMethod)
        .with_state(app)
}

#[derive(Serialize)]
struct PageViews<'a> {
    page: &'a str,
    views: Option<i64>,
}

async fn record(State(app): State<&'static App>, uri: Uri) -> Result<Response, Error> {
    let page = input::page(&uri)?;
    let views = app.counts.record(&page).await?;
    // Still a success, since a client that retried would count the view twice.
    let status = if views.is_some() { StatusCode::OK } else { StatusCode::ACCEPTED };
    Ok((status, Json(PageViews { page: &page, views })).into_response())
}

async fn read(State(app): State<&'static App>, uri: Uri) -> Result<Response, Error> {
    let page = input::page(&uri)?;
    let views = Some(app.counts.views(&page).await?);
    Ok(Json(PageViews { page: &page, views }).into_response())
}

async fn top(State(app): State<&'static App>, uri: Uri) -> Result<Response, Error> {
    let n = input::top_n(&uri)?;
    let summary = app.summary().await?;
    let listing = summary.listing.as_ref().map_err(Error::clone)?;
    let top =
        listing.top.iter().take(n).map(|(page, views)| PageViews { page, views: Some(*views) });
    Ok(Json(top.collect::<Vec<_>>()).into_response())
}
