//! What every name of an engine uses: the store, with timeouts and retries, and the reject handler.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::Stats;
use super::builder::Options;
use super::health::Health;
use crate::shards::random;
use crate::store::contract::{Applied, Batch, Store};
use crate::store::{Error, ErrorKind, Key};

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

pub(super) type OnReject = Arc<dyn Fn(&Rejected) + Send + Sync>;

pub(super) struct Shared {
    pub(super) store: Arc<dyn Store>,
    pub(super) options: Options,
    pub(super) runtime: Handle,
    /// The figures that accumulate; the rest are filled in on request.
    pub(super) stats: Mutex<Stats>,
    /// Fails with any request that finds the store down, and recovers with any that succeeds.
    pub(super) reachability: Health,
    /// Fails with the upkeep's writes, and recovers with any write. Each lane has a `Health` of its
    /// own, so that neither reads nor other names' writes hide its failure.
    pub(super) upkeep_health: Health,
    pub(super) wake_upkeep: Notify,
    on_reject: Option<OnReject>,
}

pub(super) fn shut_down() -> Error {
    Error::new(ErrorKind::ShutDown, "the engine has been shut down")
}

impl Shared {
    pub(super) fn new(
        store: Arc<dyn Store>,
        options: Options,
        on_reject: Option<OnReject>,
        runtime: Handle,
    ) -> Self {
        let (stats, reachability, upkeep_health, wake_upkeep) = Default::default();
        Self { store, options, runtime, stats, reachability, upkeep_health, wake_upkeep, on_reject }
    }

    pub(super) fn timed_out(&self, kind: ErrorKind) -> Error {
        Error::new(kind, format!("the store did not answer within {:?}", self.options.timeout))
    }

    /// Awaits a request that is safe to abandon.
    pub(super) async fn ask<T>(
        &self,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.request(request, ErrorKind::Unavailable).await.map_err(Error::of_repeatable_call)
    }

    pub(super) async fn apply(&self, batch: &Batch) -> Result<Applied, Error> {
        self.request(self.store.apply(batch), ErrorKind::OutcomeUnknown).await
    }

    async fn request<T>(
        &self,
        request: impl Future<Output = Result<T, Error>>,
        on_timeout: ErrorKind,
    ) -> Result<T, Error> {
        let result = timeout(self.options.timeout, request).await;
        result
            .unwrap_or_else(|_| Err(self.timed_out(on_timeout)))
            .inspect(|_| self.reachability.recover())
            .inspect_err(|error| self.note_error(error))
    }

    pub(super) fn note_error(&self, error: &Error) {
        tracing::warn!(%error, kind = ?error.kind(), "a request to the store failed");
        if error.is_transient() {
            self.reachability.fail(error);
            self.wake_upkeep.notify_one();
        }
        let mut stats = self.stats.lock();
        stats.errors += 1;
        stats.last_error = Some(error.clone());
    }

    /// Records how a write ended, in the health of the lane or task that made it.
    pub(super) fn note_write<T>(&self, health: &Health, result: &Result<T, Error>) {
        match result {
            Ok(_) => {
                health.recover();
                self.upkeep_health.recover();
            }
            Err(error) => {
                health.fail(error);
                self.wake_upkeep.notify_one();
            }
        }
    }

    /// Reports that the store has lost commits of this name, and returns the error for callers.
    pub(super) fn note_lost_commits(&self, name: &str) -> Error {
        let message = format!(
            "the store went back in time: it has lost writes to {name:?} that it had acknowledged"
        );
        let error = Error::new(ErrorKind::WentBackInTime, message);
        tracing::error!("{error}");
        let mut stats = self.stats.lock();
        stats.went_back_in_time += 1;
        stats.errors += 1;
        stats.last_error = Some(error.clone());
        // The other names have probably lost commits too.
        self.wake_upkeep.notify_one();
        error
    }

    /// Call with no lock held.
    pub(super) fn reject(&self, rejected: &Rejected) {
        self.stats.lock().rejects += 1;
        // A handler that panics must not end the flushing, nor swallow the report.
        let handle =
            |handler: &OnReject| catch_unwind(AssertUnwindSafe(|| handler(rejected))).is_ok();
        if !self.on_reject.as_ref().is_some_and(handle) {
            tracing::error!("{rejected}");
        }
    }
}

/// Pauses that double, each cut by up to half at random so that replicas do not retry in step.
pub(super) struct Backoff {
    millis: usize,
}

impl Backoff {
    const FIRST_MILLIS: usize = 10;
    /// Short enough that a store that is back is noticed well within a call's timeout.
    const LONGEST_MILLIS: usize = 2000;

    pub(super) fn new() -> Self {
        Self { millis: Self::FIRST_MILLIS }
    }

    pub(super) async fn pause(&mut self) {
        let millis = self.millis - random::below(self.millis / 2);
        self.millis = (2 * self.millis).min(Self::LONGEST_MILLIS);
        tokio::time::sleep(Duration::from_millis(millis as u64)).await;
    }
}
