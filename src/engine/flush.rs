//! Sends the buffer to the store, in sorted and bounded batches.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::StoreKey;
use super::lane::Load;
use super::series::Series;
use super::shared::{Backoff, shut_down};
use crate::keyed::pending::{Lane, Round};
use crate::store::{Error, ErrorKind};

/// About a tenth of a second of a database's time, which is how long the rows stay locked.
pub(super) const KEYS_PER_BATCH: usize = 10_000;

/// A flush under way.
struct Flush<K> {
    round: Round,
    /// Keys that may still hold adds from before the flush began; sorted, last first.
    keys: Vec<K>,
}

impl<K: StoreKey> Series<K> {
    pub(super) async fn flush_forever(self: Arc<Self>) {
        let (interval, mut backoff) = (self.shared.options.flush_every, Backoff::new());
        let mut began = Instant::now();
        loop {
            let _ =
                timeout(interval.saturating_sub(began.elapsed()), self.wake_flush.notified()).await;
            began = Instant::now();
            self.cache.write().evict();
            // Each try is a new flush, so that a locked row never holds up newer adds to others.
            while let Err(error) = self.flush_within(None).await {
                if error.kind() == ErrorKind::ShutDown {
                    return;
                }
                backoff.pause().await;
                self.cache.write().evict();
            }
            backoff = Backoff::new();
        }
    }

    /// Stores the adds made so far, retrying while `patience` lasts. Without any, it tries once,
    /// and leaves deferred keys to the next flush.
    pub(super) async fn flush_within(
        self: &Arc<Self>,
        patience: Option<Duration>,
    ) -> Result<(), Error> {
        let (began, mut backoff) = (Instant::now(), Backoff::new());
        let mut flush = self.begin_flush().await?;
        let had_keys = !flush.keys.is_empty();
        loop {
            let error = match self.send_keys(&mut flush).await {
                Ok(()) if flush.keys.is_empty() => break,
                Ok(()) if patience.is_none() => return Ok(()),
                Ok(()) => {
                    let message = format!(
                        "{} keys of {:?} are locked in the store",
                        flush.keys.len(),
                        self.name.name
                    );
                    Error::new(ErrorKind::Unavailable, message)
                }
                Err(error) => error,
            };
            if !error.is_transient() || patience.is_none_or(|patience| began.elapsed() >= patience)
            {
                return Err(error);
            }
            backoff.pause().await;
        }
        let mut flushed_up_to = self.flushed_up_to.lock();
        *flushed_up_to = began.max(*flushed_up_to);
        if had_keys {
            tracing::debug!(name = self.name.name, took = ?began.elapsed(), "flushed");
            self.shared.stats.lock().last_flush = Some(began.elapsed());
        }
        Ok(())
    }

    async fn begin_flush(self: &Arc<Self>) -> Result<Flush<K>, Error> {
        if self.track(Lane::Flush).state.lock().saved {
            return Err(shut_down());
        }
        let series = Arc::clone(self);
        let list = move || {
            let (round, mut keys) = series.buffer.begin_round();
            keys.sort_unstable_by(|a, b| b.cmp(a));
            Flush { round, keys }
        };
        if self.buffer.len() <= KEYS_PER_BATCH {
            return Ok(list());
        }
        // Copying and sorting this many would stall an async worker.
        tokio::task::spawn_blocking(list).await.map_err(|_| shut_down())
    }

    /// One pass over the flush's keys. Those that are not yet stored stay in it.
    async fn send_keys(&self, flush: &mut Flush<K>) -> Result<(), Error> {
        let mut later = Vec::new();
        let mut result = Ok(());
        while result.is_ok() && !flush.keys.is_empty() {
            let first = flush.keys.len().saturating_sub(KEYS_PER_BATCH);
            result = self.send_batch(&flush.keys[first..], flush.round).await.map(|unfinished| {
                flush.keys.truncate(first);
                later.extend(unfinished);
            });
        }
        later.sort_unstable_by(|a, b| b.cmp(a));
        later.dedup();
        flush.keys.extend(later);
        result
    }

    async fn send_batch(&self, keys: &[K], round: Round) -> Result<Vec<K>, Error> {
        let _driver = self.track(Lane::Flush).driver.lock().await;
        self.deliver(Lane::Flush).await?;
        self.ensure_writer(Lane::Flush).await?;
        let mut unfinished = Vec::new();
        self.board(Lane::Flush, || {
            let loads = keys.iter().rev().filter_map(|key| {
                let claim = self.buffer.claim_for_flush(key, round);
                unfinished.extend(claim.incomplete.then(|| key.clone()));
                (claim.delta != 0).then(|| Load {
                    key: key.clone(),
                    delta: claim.delta,
                    waiters: Vec::new(),
                })
            });
            loads.collect()
        })?;
        unfinished.extend(self.deliver(Lane::Flush).await?);
        Ok(unfinished)
    }

    /// For a closed series, whose own tasks have stopped.
    pub(super) async fn flush_to_the_end(self: &Arc<Self>) {
        let mut backoff = Backoff::new();
        loop {
            let calls = async {
                let _driver = self.track(Lane::Calls).driver.lock().await;
                self.deliver(Lane::Calls).await
            };
            let (calls, adds) = (calls.await, self.flush_within(None).await);
            if calls.is_ok() && adds.is_ok() && self.buffer.dirty_keys() == 0 {
                return;
            }
            backoff.pause().await;
        }
    }
}
