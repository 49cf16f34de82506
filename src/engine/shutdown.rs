//! Ends an engine, and hands over whatever the store did not take.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::builder::LONGEST;
use super::flush::KEYS_PER_BATCH;
use super::series::Series;
use super::unflushed::Saved;
use super::{Core, Engine, Owner, StoreKey, Unflushed};
use crate::keyed::pending::Lane;
use crate::store::{Error, ErrorKind, Key};

/// A shutdown ran out of time. It holds every add that the store has not acknowledged.
///
/// [`Unflushed`] shows how to save and replay them.
///
/// ```
/// # async fn example(engine: hotcount::Engine) {
/// if let Err(error) = engine.shutdown(std::time::Duration::from_secs(10)).await {
///     for (name, key, delta) in error.unflushed().adds() {
///         eprintln!("{name} may lack {delta} on {key}: {}", error.cause());
///     }
/// }
/// # }
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error("the engine shut down with {} of its deltas not stored: {cause}", unflushed.adds().count())]
pub struct ShutdownError {
    cause: Error,
    unflushed: Arc<Unflushed>,
}

impl ShutdownError {
    /// The adds, to save and replay.
    #[must_use]
    pub fn unflushed(&self) -> &Unflushed {
        &self.unflushed
    }

    /// The store's last error.
    #[must_use]
    pub fn cause(&self) -> &Error {
        &self.cause
    }
}

impl Engine {
    /// Refuses further adds and calls, through every clone, and flushes for up to `patience`.
    ///
    /// Acknowledged calls that were not sent yet fail as `ShutDown`. Calling it again gives the
    /// same result. If the store is on your own pool, close that afterwards.
    ///
    /// # Errors
    /// If adds remain. The error holds them, and the engine will not send them any more.
    pub async fn shutdown(&self, patience: Duration) -> Result<(), ShutdownError> {
        self.0.0.shutdown(patience).await
    }
}

impl Core {
    /// True the first time.
    fn close(&self) -> bool {
        let mut opened = self.opened.lock();
        opened.series.iter().for_each(|series| series.close());
        opened.tasks.drain(..).for_each(|task| task.abort());
        !std::mem::replace(&mut opened.closed, true)
    }

    async fn shutdown(&self, patience: Duration) -> Result<(), ShutdownError> {
        self.close();
        let mut ending = self.ending.lock().await;
        if let Some(result) = &*ending {
            return result.clone();
        }
        let errors_before = self.shared.stats.lock().errors;
        let mut flushes: JoinSet<()> =
            self.series().into_iter().map(|series| series.finish()).collect();
        let all_done = async { while flushes.join_next().await.is_some() {} };
        let _ = tokio::time::timeout(patience.min(LONGEST), all_done).await;
        flushes.abort_all();

        let unflushed = Unflushed(self.series().iter().flat_map(|series| series.save()).collect());
        let stats = self.shared.stats.lock();
        let cause =
            stats.last_error.clone().filter(|_| stats.errors > errors_before).unwrap_or_else(
                || {
                    Error::new(
                        ErrorKind::Unavailable,
                        format!("the store did not take them within {patience:?}"),
                    )
                },
            );
        let result = match unflushed.0.is_empty() {
            true => Ok(()),
            false => Err(ShutdownError { cause, unflushed: Arc::new(unflushed) }),
        };
        ending.insert(result).clone()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let core = Arc::clone(&self.0);
        core.close();
        let pending_keys = core.stats().pending_keys;
        if pending_keys > 0 {
            tracing::warn!(
                pending_keys,
                "the engine was dropped with unflushed counts; call `shutdown` to be sure of them"
            );
            // Worth a try, though the runtime may be about to end.
            self.0.shared.runtime.spawn(async move {
                if let Err(error) = core.shutdown(core.shared.options.timeout).await {
                    tracing::error!(%error, "counts are lost");
                }
            });
        }
    }
}

impl<K: StoreKey> Series<K> {
    pub(super) fn take_unstored(&self) -> Vec<Saved> {
        let mut states = self.tracks.each_ref().map(|track| track.state.lock());
        let mut cache = self.cache.write();
        cache.clear();
        let mut saved = Vec::new();
        for lane in [Lane::Flush, Lane::Calls] {
            let state = &mut states[lane as usize];
            state.saved = true;
            // Only the buffered adds are kept of a batch of calls; its callers learn no outcome.
            let loads = state.flight.take().into_iter().flat_map(|flight| flight.loads);
            let in_flight =
                loads.filter(|load| load.delta != 0).map(|load| (load.key.into_key(), load.delta));
            let mut batches = vec![in_flight.collect::<Vec<_>>()];
            if lane == Lane::Flush {
                batches.extend(in_batches(self.buffer.take_unsent()));
            }
            if batches.iter().any(|batch| !batch.is_empty()) {
                saved.push(Saved::new(
                    &self.name,
                    self.positions()[lane as usize],
                    batches,
                    self.shared.options.keep_ledger,
                ));
            }
        }
        saved
    }
}

/// Sorted and bounded batches, none of which has a key twice.
fn in_batches<K: StoreKey>(mut adds: Vec<(K, i64)>) -> Vec<Vec<(Key, i64)>> {
    adds.sort_by(|a, b| a.0.cmp(&b.0));
    let runs = adds.chunk_by(|a, b| a.0 != b.0).flat_map(|run| run.chunks(KEYS_PER_BATCH));
    runs.map(|batch| batch.iter().map(|(key, delta)| (key.clone().into_key(), *delta)).collect())
        .collect()
}
