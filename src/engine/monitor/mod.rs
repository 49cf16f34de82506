//! What the engine tells its operator: figures, health, log lines and rejected adds.

pub(crate) mod health;
pub(crate) mod stats;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::stores::{Error, ErrorKind, Key};
use health::Health;
use stats::Stats;

/// Buffered adds to one key that left the engine without being stored.
///
/// With the cause `OutcomeUnknown` they may have been: their batch was in doubt for longer than
/// the ledger is kept.
///
/// ```
/// # fn example(builder: hotcount::EngineBuilder) {
/// use hotcount::store::ErrorKind;
///
/// let builder = builder.on_reject(|add: &hotcount::Rejected| match add.cause.kind() {
///     ErrorKind::MissingRow => {} // a view of a post that has been deleted
///     _ => eprintln!("{} lost {} on {}: {}", add.name, add.delta, add.key, add.cause),
/// });
/// # }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rejected {
    /// The name that was opened.
    pub name: String,
    /// The key.
    pub key: Key,
    /// The sum of the adds.
    pub delta: i64,
    /// Why.
    pub cause: Error,
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, key, delta, cause } = self;
        write!(f, "{delta:+} on key {:?} of {name:?} was rejected: {cause}", key.to_string())
    }
}

pub(crate) type OnReject = Arc<dyn Fn(&Rejected) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Monitor {
    /// The figures that accumulate; the rest are filled in on request.
    totals: Mutex<Stats>,
    /// Fails with any request that finds the store down, and recovers with any that succeeds.
    reachability: Health,
    /// Fails with the heartbeat's writes, and recovers with any write. Each lane has a `Health` of its
    /// own, so that neither reads nor other names' writes hide its failure.
    heartbeat_health: Health,
    failed: Notify,
    on_reject: Option<OnReject>,
}

impl Monitor {
    pub(crate) fn new(on_reject: Option<OnReject>) -> Self {
        Self { on_reject, ..Self::default() }
    }

    /// The figures that belong to no one name.
    pub(crate) fn stats(&self) -> Stats {
        let unreachable_for =
            self.reachability.failing_for().max(self.heartbeat_health.failing_for());
        Stats { unreachable_for, ..self.totals.lock().clone() }
    }

    /// The latest error that found the store down, unless a request has succeeded since.
    pub(crate) fn outage(&self) -> Option<Error> {
        self.reachability.error()
    }

    /// Returns once a request has failed, or a loss has been found, since it last returned.
    pub(crate) async fn next_failure(&self) {
        self.failed.notified().await;
    }

    pub(crate) fn batches(&self) -> u64 {
        self.totals.lock().batches
    }

    pub(crate) fn note_batch(&self) {
        self.totals.lock().batches += 1;
    }

    pub(crate) fn note_flush(&self, took: Duration) {
        self.totals.lock().last_flush = Some(took);
    }

    pub(crate) fn note_heartbeat(&self, result: &Result<(), Error>) {
        self.note_write(&self.heartbeat_health, result);
    }

    pub(crate) fn note_request<T>(&self, result: &Result<T, Error>) {
        match result {
            Ok(_) => self.reachability.recover(),
            Err(error) => self.note_error(error),
        }
    }

    pub(crate) fn note_error(&self, error: &Error) {
        tracing::warn!(error = %format_args!("{error:#}"), kind = ?error.kind(), "a request to the store failed");
        if error.is_transient() {
            self.reachability.fail(error);
            self.failed.notify_one();
        }
        let mut stats = self.totals.lock();
        stats.errors += 1;
        stats.last_error = Some(error.clone());
    }

    /// Records how a write ended, in the health of the lane or task that made it.
    pub(crate) fn note_write<T>(&self, health: &Health, result: &Result<T, Error>) {
        match result {
            Ok(_) => {
                health.recover();
                self.heartbeat_health.recover();
            }
            Err(error) => {
                health.fail(error);
                self.failed.notify_one();
            }
        }
    }

    /// Reports that the store has lost commits of this name, and returns the error for callers.
    pub(crate) fn note_lost_commits(&self, name: &str) -> Error {
        let message = format!(
            "the store went back in time: it has lost writes to {name:?} that it had acknowledged"
        );
        let error = Error::new(ErrorKind::WentBackInTime, message);
        tracing::error!("{error}");
        let mut stats = self.totals.lock();
        stats.went_back_in_time += 1;
        stats.errors += 1;
        stats.last_error = Some(error.clone());
        // The other names have probably lost commits too.
        self.failed.notify_one();
        error
    }

    /// Reports a rejected add. Call it with no lock held, because it runs the user's handler.
    pub(crate) fn reject(&self, rejected: &Rejected) {
        self.totals.lock().rejects += 1;
        // A handler that panics must not end the flushing, nor swallow the report.
        let handle =
            |handler: &OnReject| catch_unwind(AssertUnwindSafe(|| handler(rejected))).is_ok();
        if !self.on_reject.as_ref().is_some_and(handle) {
            tracing::error!("{rejected}");
        }
    }
}
