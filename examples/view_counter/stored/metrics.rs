//! The engine's figures, under the names that `EngineMetrics` gives them. With the `prometheus`
//! feature that type does this in one line; the example does not require the feature.

use std::time::Duration;

use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::Stored;

impl Stored {
    pub fn register_metrics(&self, all: &mut Registry) {
        let stats = self.engine.stats();
        let seconds = |span: Option<Duration>| span.unwrap_or_default().as_secs_f64();
        for (name, help, value) in [
            ("pending_keys", "Pages with views that are not stored yet", stats.pending_keys as f64),
            ("oldest_unflushed_seconds", "Age of the oldest", seconds(stats.oldest_unflushed)),
            ("last_flush_seconds", "Time that the last flush took", seconds(stats.last_flush)),
            ("journalled_keys", "Pages with views in the journal", stats.journalled_keys as f64),
            ("journal_bytes", "Size of the journal", stats.journal_bytes as f64),
            (
                "journal_failing",
                "1 if the journal has a fault",
                stats.journal_error.is_some().into(),
            ),
            ("cached_keys", "Stored totals held for reads", stats.cached_keys as f64),
        ] {
            all.register(name, help, ConstGauge::new(value));
        }
        for (name, help, value) in [
            ("batches", "Batches that the store acknowledged", stats.batches),
            ("store_errors", "Requests to the store that failed", stats.errors),
            ("restored_deltas", "Deltas sent again after a loss", stats.restored_deltas),
            ("replayed_deltas", "Deltas stored from journals", stats.replayed_deltas),
            ("failed_journals", "Journals that were not replayed whole", stats.failed_journals),
            ("rejects", "Buffered deltas that the store turned away", stats.rejects),
            ("went_back_in_time", "Times that the store had lost commits", stats.went_back_in_time),
        ] {
            all.register(name, help, ConstCounter::new(value));
        }
    }
}
