//! `/metrics`, for Prometheus.

use std::fmt;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::app::App;
use crate::counts::Summary;
use crate::error::Error;

pub async fn scrape(State(app): State<&'static App>) -> Result<Response, Error> {
    let summary = app.summary().await?;
    let mut body = String::new();
    prometheus_text::encode(&mut body, &registry(&summary, app))
        .map_err(|error| Error::Internal(error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], body).into_response())
}

fn registry(summary: &Summary, app: &App) -> Registry {
    let (options, listing) = (&app.options, summary.listing.as_ref().ok());
    let counter = |value: i64| ConstCounter::new(value.cast_unsigned());
    let gauge = |value: usize| ConstGauge::new(i64::try_from(value).unwrap_or(i64::MAX));

    // Not `view_counter`: promtool rejects a name that has a metric type in it.
    let mut all = Registry::with_prefix("hotcount");
    all.register("views", "Views counted, over all pages", counter(summary.views));
    all.register("refused_views", "Views refused at --max-pages", counter(summary.refused));
    if let Some(listing) = listing {
        all.register("pages", "Pages with a count", gauge(listing.pages));
    }
    all.register("max_pages", "The limit on pages", gauge(options.max_pages));
    all.register("sharded_pages", "Pages that are sharded now", gauge(summary.sharded.len()));
    if let Some(listing) = listing {
        let top = TopPages(listing.top.iter().take(options.max_series).cloned().collect());
        all.register("page_views", "Views of each of the top --max-series pages", top);
    }
    if let Some(store) = &app.counts.store {
        all.register("store_up", "Whether the store answered", gauge(listing.is_some().into()));
        store.register_metrics(&mut all);
    }
    if let Some(history) = app.counts.history.as_ref().filter(|history| history.dropped() > 0) {
        all.register(
            "history_drops",
            "Adds that a history had no room for",
            counter(history.dropped()),
        );
    }
    all
}

#[derive(Debug)]
struct TopPages(Vec<(String, i64)>);

impl EncodeMetric for TopPages {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(page, views)| {
            encoder
                .encode_family(&[("page", page.as_str())])?
                .encode_counter::<NoLabelSet, _, u64>(&views.cast_unsigned(), None)
        })
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Counter
    }
}
