//! The engine's figures.

use std::time::Duration;

use super::Core;
use crate::store::Error;

/// How an [`Engine`](super::Engine) is doing, over all its names.
///
/// ```
/// # fn example(engine: hotcount::Engine) {
/// if engine.stats().oldest_unflushed > Some(std::time::Duration::from_secs(60)) {
///     eprintln!("a crash would lose over a minute of counts");
/// }
/// # }
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// Keys with adds that the store has not acknowledged.
    pub pending_keys: usize,
    /// The age of the oldest such add. It may be too high by up to one flush interval.
    pub oldest_unflushed: Option<Duration>,
    /// How long the last flush that had keys took.
    pub last_flush: Option<Duration>,
    /// Stored values held for `get`.
    pub cached_keys: usize,
    /// Acknowledged calls that wait for a batch.
    pub queued_calls: usize,
    /// Batches that the store has acknowledged.
    pub batches: u64,
    /// Requests to the store that failed, each retry included.
    pub errors: u64,
    /// The latest of those errors, however long ago.
    pub last_error: Option<Error>,
    /// How long ago requests began to fail as `Unavailable` or `OutcomeUnknown`, if none has
    /// succeeded since. An idle engine asks the store about once a minute.
    pub unreachable_for: Option<Duration>,
    /// Reports of [`Rejected`](super::Rejected) adds.
    pub rejects: u64,
}

impl Core {
    pub(super) fn stats(&self) -> Stats {
        let mut stats = self.shared.stats.lock().clone();
        stats.unreachable_for = self.shared.unreachable_since.lock().map(|since| since.elapsed());
        self.series().iter().for_each(|series| series.add_to_stats(&mut stats));
        stats
    }
}
