//! One opened name.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::cache::Cache;
use super::calls::Queue;
use super::lane::{Position, Track};
use super::shared::Shared;
use super::unflushed::Saved;
use super::{Stats, StoreKey};
use crate::RandomState;
use crate::keyed::pending::{Buffer, Lane};
use crate::store::Error;
use crate::store::contract::{Kind, Name, Writer};

/// Locks nest in this order: a track's state, the queue or the cache, a partition of the buffer.
pub(super) struct Series<K> {
    pub(super) shared: Arc<Shared>,
    pub(super) name: Arc<Name>,
    pub(super) buffer: Buffer<K>,
    /// Also held while an add moves from the buffer to the cache, so a read counts it once.
    pub(super) cache: RwLock<Cache<K>>,
    pub(super) tracks: [Track<K>; 2],
    pub(super) queue: Mutex<Queue<K>>,
    pub(super) wake_calls: Notify,
    pub(super) wake_flush: Notify,
    /// No unflushed add is older than this.
    pub(super) flushed_up_to: Mutex<Instant>,
    /// A loss of flushed adds that no call of `Engine::flush` has returned yet.
    pub(super) unreported_loss: Mutex<Option<Error>>,
}

impl<K: StoreKey> Series<K> {
    pub(super) async fn open(shared: Arc<Shared>, name: Name) -> Result<Arc<Self>, Error> {
        shared.ask(shared.store.open(&name)).await?;
        let series = Arc::new(Self {
            name: Arc::new(name),
            buffer: Buffer::new(shared.options.max_pending_keys, RandomState::default()),
            cache: RwLock::new(Cache::new(&shared.options)),
            tracks: [Track::new(), Track::new()],
            queue: Mutex::default(),
            wake_calls: Notify::new(),
            wake_flush: Notify::new(),
            flushed_up_to: Mutex::new(Instant::now()),
            unreported_loss: Mutex::default(),
            shared,
        });
        // Registered now, so that a shutdown during an outage can still number its batches.
        if series.name.kind == Kind::Counters {
            series.ensure_writer(Lane::Flush).await?;
        }
        Ok(series)
    }

    pub(super) fn spawn_tasks(self: &Arc<Self>) -> [AbortHandle; 2] {
        let runtime = &self.shared.runtime;
        [
            runtime.spawn(Arc::clone(self).flush_forever()),
            runtime.spawn(Arc::clone(self).answer_forever()),
        ]
        .map(|task| task.abort_handle())
    }
}

/// A series of any key type, as the engine sees it.
#[async_trait]
pub(super) trait AnySeries: Any + Send + Sync {
    fn name(&self) -> &Name;
    fn position(&self, lane: Lane) -> Position;
    /// Notes that the writer's ledger entry was there after a renewal that began at `asked`.
    fn note_renewal(&self, lane: Lane, writer: Writer, asked: Instant);
    /// Sends an empty batch, whose reply shows whether the store takes writes and has the lane's
    /// earlier batches. Either fault is reported as for any batch.
    async fn probe(&self, lane: Lane);
    /// Probes a lane whose last write failed, if it has nothing of its own to try again with.
    async fn retry_if_idle(&self, lane: Lane);
    fn add_to_stats(&self, stats: &mut Stats);
    /// For when the store has changed behind the series' back.
    fn forget_values(&self);
    async fn flush(self: Arc<Self>) -> Result<(), Error>;
    /// Refuses further adds and calls.
    fn close(&self);
    /// Runs until a closed series has nothing left to send.
    async fn finish(self: Arc<Self>);
    /// Stops a closed series for good, and hands over what it has not stored.
    fn save(&self) -> Vec<Saved>;
}

#[async_trait]
impl<K: StoreKey> AnySeries for Series<K> {
    fn name(&self) -> &Name {
        &self.name
    }

    fn position(&self, lane: Lane) -> Position {
        self.positions()[lane as usize]
    }

    fn note_renewal(&self, lane: Lane, writer: Writer, asked: Instant) {
        self.track(lane).note_renewal(writer, asked);
    }

    async fn probe(&self, lane: Lane) {
        // `deliver` has logged and counted any error.
        _ = self.send_empty_batch(lane).await;
    }

    async fn retry_if_idle(&self, lane: Lane) {
        let (shared, track) = (&self.shared, self.track(lane));
        let Some(error) = track.health.error() else { return };
        let has_work = match lane {
            Lane::Flush => self.buffer.dirty_keys() > 0,
            Lane::Calls => self.queue.lock().len() > 0,
        };
        if has_work || track.driver.try_lock().is_err() {
            return;
        }
        // An empty batch touches no column of the user's, but opening checks that column.
        if !error.is_transient() {
            let opened = shared.ask(shared.store.open(&self.name)).await;
            if opened.is_err() {
                return shared.note_write(&track.health, &opened);
            }
        }
        self.probe(lane).await;
    }

    fn add_to_stats(&self, stats: &mut Stats) {
        let dirty = self.buffer.dirty_keys();
        let age = (dirty > 0).then(|| self.flushed_up_to.lock().elapsed());
        stats.pending_keys += dirty;
        stats.oldest_unflushed = stats.oldest_unflushed.max(age);
        stats.cached_keys += self.cache.read().len();
        stats.queued_calls += self.queue.lock().len();
        for track in &self.tracks {
            stats.unreachable_for = stats.unreachable_for.max(track.health.failing_for());
        }
    }

    fn forget_values(&self) {
        self.cache.write().clear();
    }

    async fn flush(self: Arc<Self>) -> Result<(), Error> {
        let flushed = self.flush_within(Some(self.shared.options.timeout)).await;
        self.unreported_loss.lock().take().map_or(flushed, Err)
    }

    fn close(&self) {
        self.buffer.close();
        self.queue.lock().close();
    }

    async fn finish(self: Arc<Self>) {
        self.flush_to_the_end().await;
    }

    fn save(&self) -> Vec<Saved> {
        self.take_unstored()
    }
}
