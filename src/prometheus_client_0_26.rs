//! Exports counters through your own `prometheus-client` 0.26 registry. Feature `prometheus`.
//!
//! Values are read at each scrape, so counting costs nothing extra. Any of the registry's encoders
//! works; `promtool check metrics` expects the `prometheus_text` one.
//!
//! ```
//! use std::sync::Arc;
//! use hotcount::prometheus_client_0_26::{CounterMetric, MapMetric};
//! use hotcount::{Counter, CounterMap};
//! use prometheus_client::{encoding::prometheus_text::encode, registry::Registry};
//!
//! static REQUESTS: Counter = Counter::new();
//! let views = Arc::new(CounterMap::<String>::new());
//!
//! let mut registry = Registry::default();
//! registry.register("requests", "Requests served", CounterMetric::counter(&REQUESTS));
//! registry.register("views", "Views by page", MapMetric::counter(views.clone(), "page", 100)?);
//!
//! views.inc("/home")?;
//! let mut text = String::new();
//! encode(&mut text, &registry)?;
//! assert!(text.contains("views_total{page=\"/home\"} 1"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::hash::{BuildHasher, Hash};
use std::ops::Deref;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

#[cfg(feature = "engine")]
pub use crate::engine::EngineMetrics;
use crate::{Counter, CounterMap};

/// A [`Counter`] as one series. `C` is whatever leads to it, such as `&'static` or an `Arc`.
///
/// ```
/// use hotcount::{Counter, prometheus_client_0_26::CounterMetric};
///
/// static OPEN: Counter = Counter::new();
///
/// let mut registry = prometheus_client::registry::Registry::default();
/// registry.register("connections", "Open connections", CounterMetric::gauge(&OPEN));
/// ```
#[derive(Clone, Debug)]
#[must_use = "it exports nothing until it is registered"]
pub struct CounterMetric<C> {
    counter: C,
    kind: MetricType,
}

impl<C: Deref<Target = Counter>> CounterMetric<C> {
    /// For a value that only grows. Prometheus takes a drop for a restart; below 0 shows as 0.
    pub fn counter(counter: C) -> Self {
        Self { counter, kind: MetricType::Counter }
    }

    /// For a value that goes up and down.
    pub fn gauge(counter: C) -> Self {
        Self { counter, kind: MetricType::Gauge }
    }
}

impl<C: Deref<Target = Counter>> EncodeMetric for CounterMetric<C> {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        encode_value(&mut encoder, self.kind, self.counter.get())
    }

    fn metric_type(&self) -> MetricType {
        self.kind
    }
}

/// A [`CounterMap`] as one series for each of its highest keys, with the key as a label.
///
/// Keys beyond `max_series` are left out of the scrape, and keep counting. Keys that display alike
/// are summed.
///
/// ```
/// use hotcount::{CounterMap, prometheus_client_0_26::MapMetric};
///
/// let jobs = std::sync::Arc::new(CounterMap::<String>::new());
///
/// let mut registry = prometheus_client::registry::Registry::default();
/// registry.register("jobs", "Waiting jobs", MapMetric::gauge(jobs.clone(), "queue", 100)?);
/// # Ok::<(), hotcount::prometheus_client_0_26::InvalidLabel>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "it exports nothing until it is registered"]
pub struct MapMetric<M> {
    map: M,
    kind: MetricType,
    label: String,
    max_series: usize,
}

/// Prometheus would not accept this name for a label.
///
/// ```
/// use hotcount::{CounterMap, prometheus_client_0_26::MapMetric};
///
/// let views = CounterMap::<String>::new();
/// assert!(MapMetric::counter(&views, "page-name", 100).is_err());
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is no label name: use ASCII letters, digits and `_`, and start with neither a digit nor `__`"
)]
pub struct InvalidLabel(String);

impl<M> MapMetric<M> {
    /// For values that only grow. Prometheus takes a drop for a restart; below 0 shows as 0.
    ///
    /// # Errors
    /// If `label` is no valid label name.
    pub fn counter(map: M, label: &str, max_series: usize) -> Result<Self, InvalidLabel> {
        Self::new(map, MetricType::Counter, label, max_series)
    }

    /// For values that go up and down.
    ///
    /// # Errors
    /// If `label` is no valid label name.
    pub fn gauge(map: M, label: &str, max_series: usize) -> Result<Self, InvalidLabel> {
        Self::new(map, MetricType::Gauge, label, max_series)
    }

    fn new(map: M, kind: MetricType, label: &str, max_series: usize) -> Result<Self, InvalidLabel> {
        let valid = label.starts_with(|c: char| !c.is_ascii_digit())
            && !label.starts_with("__")
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let label = label.to_owned();
        if valid { Ok(Self { map, kind, label, max_series }) } else { Err(InvalidLabel(label)) }
    }
}

impl<M, K, S> EncodeMetric for MapMetric<M>
where
    M: Deref<Target = CounterMap<K, S>>,
    K: Hash + Eq + Clone + Display,
    S: BuildHasher,
{
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        // A series that stands twice would fail the whole scrape.
        let mut series = BTreeMap::<String, i64>::new();
        for (key, value) in self.map.top(self.max_series) {
            let sum = series.entry(key.to_string()).or_default();
            *sum = sum.saturating_add(value);
        }
        for (key, value) in series {
            let labels = [(self.label.as_str(), key)];
            encode_value(&mut encoder.encode_family(&labels)?, self.kind, value)?;
        }
        Ok(())
    }

    fn metric_type(&self) -> MetricType {
        self.kind
    }
}

fn encode_value(encoder: &mut MetricEncoder<'_>, kind: MetricType, value: i64) -> fmt::Result {
    match kind {
        MetricType::Counter => {
            encoder.encode_counter::<NoLabelSet, _, u64>(&value.max(0).cast_unsigned(), None)
        }
        _ => encoder.encode_gauge(&value),
    }
}
