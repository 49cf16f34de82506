//! The counters that services export: the `metrics` crate and OpenTelemetry's SDK.
//!
//! Both are fastest through a handle that the caller keeps, and neither can read one counter.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use opentelemetry::KeyValue;
use opentelemetry::metrics::{BoundCounter, MeterProvider};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, MetricData, ResourceMetrics};
use opentelemetry_sdk::metrics::reader::MetricReader;
use opentelemetry_sdk::metrics::{
    InstrumentKind, ManualReader, Pipeline, SdkMeterProvider, Stream, Temporality,
};

pub const METRICS: &str = "metrics";
pub const OPENTELEMETRY: &str = "OpenTelemetry";

/// What each report says of these two in its method.
pub const METHOD: &str = "metrics adds through a kept handle from metrics-util's in-memory recorder, \
    which is a bare atomic; the Prometheus exporter's handle does more. OpenTelemetry's SDK adds \
    through a bound counter, an experimental feature that skips the lookup of attributes.";

pub trait Library: Sync + 'static {
    type Handle: Send + Sync;

    /// With room for this many values of the one label.
    fn new(keys: usize) -> Self;
    fn handle(&self, key: &str) -> Self::Handle;
    fn inc(handle: &Self::Handle);
    /// Exports every key, and sums them.
    fn total(&self) -> u64;
}

pub struct Metrics {
    recorder: DebuggingRecorder,
    /// The sum of earlier snapshots, each of which reset the counters.
    exported: AtomicU64,
}

impl Library for Metrics {
    type Handle = metrics::Counter;

    fn new(_: usize) -> Self {
        Self { recorder: DebuggingRecorder::new(), exported: AtomicU64::new(0) }
    }

    fn handle(&self, key: &str) -> Self::Handle {
        let register = || metrics::counter!("views", "k" => key.to_owned());
        metrics::with_local_recorder(&self.recorder, register)
    }

    #[inline]
    fn inc(handle: &Self::Handle) {
        handle.increment(1);
    }

    fn total(&self) -> u64 {
        for (.., value) in self.recorder.snapshotter().snapshot().into_vec() {
            if let DebugValue::Counter(count) = value {
                self.exported.fetch_add(count, Relaxed);
            }
        }
        self.exported.load(Relaxed)
    }
}

pub struct OpenTelemetry {
    counter: opentelemetry::metrics::Counter<u64>,
    reader: SharedReader,
    /// Dropping the provider would shut the reader down.
    _provider: SdkMeterProvider,
}

impl Library for OpenTelemetry {
    type Handle = BoundCounter<u64>;

    fn new(keys: usize) -> Self {
        let reader = SharedReader::default();
        let provider = SdkMeterProvider::builder()
            .with_reader(reader.clone())
            // By default, keys after the first 2,000 would all share one count.
            .with_view(move |_| Stream::builder().with_cardinality_limit(keys).build().ok())
            .build();
        let counter = provider.meter("report").u64_counter("views").build();
        Self { counter, reader, _provider: provider }
    }

    fn handle(&self, key: &str) -> Self::Handle {
        self.counter.bind(&[KeyValue::new("k", key.to_owned())])
    }

    #[inline]
    fn inc(handle: &Self::Handle) {
        handle.add(1);
    }

    fn total(&self) -> u64 {
        let mut exported = ResourceMetrics::default();
        self.reader.collect(&mut exported).expect("a running provider");
        let metrics = exported.scope_metrics().flat_map(|scope| scope.metrics());
        let sums = metrics.map(|metric| match metric.data() {
            AggregatedMetrics::U64(MetricData::Sum(sum)) => {
                sum.data_points().map(|point| point.value()).sum::<u64>()
            }
            other => panic!("a counter exported {other:?}"),
        });
        sums.sum()
    }
}

/// A provider takes its reader by value, and this lets the benchmark keep using it.
#[derive(Clone, Debug, Default)]
struct SharedReader(Arc<ManualReader>);

impl MetricReader for SharedReader {
    fn register_pipeline(&self, pipeline: Weak<Pipeline>) {
        self.0.register_pipeline(pipeline);
    }

    fn collect(&self, into: &mut ResourceMetrics) -> OTelSdkResult {
        self.0.collect(into)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn temporality(&self, kind: InstrumentKind) -> Temporality {
        self.0.temporality(kind)
    }
}
