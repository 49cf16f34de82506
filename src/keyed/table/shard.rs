//! One thread's part of one hot key, and its loan.

use std::sync::Arc;

use super::gate::Gate;
use crate::keyed::clock::{Nanos, SECOND};
use crate::shards::Masked;
use crate::shards::sync::{AtomicI64, AtomicU64, Relaxed};

/// A shard is cool if it finishes no interval of `CALLS_PER_INTERVAL` calls in this time. It then
/// has under 64 calls a second.
pub(super) const COOL_AFTER: Nanos = 2 * SECOND;

/// Accesses are relaxed, since the key's lock or the gate's fences order them. The exception is
/// `count`, which views read with no lock.
#[derive(Default)]
pub(super) struct Shard {
    /// Only the thread that was lent the shard writes its count.
    pub(super) count: AtomicI64,
    pub(super) gate: Gate,
    /// The count that a recall saw, for an owner whose write raced with it.
    pub(super) recalled_at: AtomicI64,
    /// When the shard was lent, or last finished an interval of `CALLS_PER_INTERVAL` calls.
    pub(super) interval_start: AtomicU64,
    /// How long an interval takes, smoothed; 0 until the first one ends.
    pub(super) interval_nanos: AtomicU64,
}

impl Shard {
    pub(super) fn is_cool(&self, now: Nanos) -> bool {
        now.saturating_sub(self.interval_start.load(Relaxed)) >= COOL_AFTER
    }

    /// Notes the end of a shard's interval of calls. Returns false if it took so long that the key
    /// is cool.
    pub(super) fn note_interval(&self, now: Nanos) -> bool {
        let took = now.saturating_sub(self.interval_start.load(Relaxed)).max(1);
        let smoothed = match self.interval_nanos.load(Relaxed) {
            0 => took,
            usual => usual - usual / 8 + took / 8,
        };
        self.interval_nanos.store(smoothed, Relaxed);
        self.interval_start.store(now, Relaxed);
        took < COOL_AFTER
    }

    /// The intervals that the shard finishes in a nanosecond. It is `None` before the first has
    /// ended, since chance alone may have lent the shard.
    pub(super) fn rate(&self, now: Nanos) -> Option<f64> {
        let usual = self.interval_nanos.load(Relaxed);
        let since_last = now.saturating_sub(self.interval_start.load(Relaxed));
        (usual > 0).then(|| 1.0 / usual.max(since_last) as f64)
    }
}

/// One thread's shards, which lie together and apart from other threads'.
pub(super) type Slab = Masked<Arc<[Shard]>>;

pub(super) struct Loan<T> {
    pub(super) slab: Slab,
    pub(super) index: usize,
    /// The thread slot whose holder writes the shard.
    pub(super) owner: usize,
    pub(super) grant: T,
}

impl<T> Loan<T> {
    pub(super) fn shard(&self) -> &Shard {
        &self.slab[self.index]
    }
}
