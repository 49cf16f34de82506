//! One thread's shards of one table.

use std::borrow::Borrow;

use super::Hashed;
use super::entry::{Shard, Slab};
use super::sets::{Sets, Way};
use crate::keyed::clock::{SECOND, Tick};
use crate::shards::Masked;
use crate::shards::sync::Relaxed;

/// A shard is cool if it finishes no interval of `CALLS_PER_INTERVAL` calls in this time. It then
/// has under 64 calls a second.
pub(super) const COOL_AFTER: Tick = 2 * SECOND;

pub(super) fn is_cool(shard: &Shard, now: Tick) -> bool {
    now.saturating_sub(shard.interval_start.load(Relaxed)) >= COOL_AFTER
}

/// What a call makes of its shard's grant and count.
pub(crate) enum Step<R> {
    /// Store this count and return.
    Write(i64, R),
    /// Return; nothing changes.
    Answer(R),
    /// The grant does not cover this call, so it must take the lock.
    Lock,
}

/// A thread's shards and their keys. Each way holds the grant of the shard with its index.
pub(super) struct Cache<K, T> {
    pub(super) sets: Sets<K, T>,
    pub(super) slab: Slab,
}

impl<K, T> Default for Cache<K, T> {
    fn default() -> Self {
        Self::new(Sets::default())
    }
}

impl<K, T> Cache<K, T> {
    pub(super) fn new(sets: Sets<K, T>) -> Self {
        Self { slab: Masked::new(sets.len(), Shard::default), sets }
    }

    /// This thread's shard of the key, with its index and its way.
    #[inline(always)]
    pub(super) fn find<Q>(&mut self, key: Hashed<'_, Q>) -> Option<(usize, &mut Way<K, T>, &Shard)>
    where
        K: Borrow<Q>,
        Q: Eq + ?Sized,
    {
        let (index, way) = self.sets.find(key)?;
        Some((index, way, &self.slab[index]))
    }

    /// Notes the end of a shard's interval of calls. Returns false if it took so long that the key
    /// is cool.
    pub(super) fn note_interval(&self, index: usize, now: Tick) -> bool {
        let shard = &self.slab[index];
        let took = now.saturating_sub(shard.interval_start.load(Relaxed)).max(1);
        let smoothed = match shard.interval_nanos.load(Relaxed) {
            0 => took,
            usual => usual - usual / 8 + took / 8,
        };
        shard.interval_nanos.store(smoothed, Relaxed);
        shard.interval_start.store(now, Relaxed);
        took < COOL_AFTER
    }

    /// As `Sets::way_for`, where a way is busy until its shard is recalled or cools.
    pub(super) fn way_for(&self, hash: u64, now: Tick) -> (usize, bool) {
        self.sets.way_for(hash, |index, _| {
            let shard = &self.slab[index];
            (!shard.gate.is_closed() && !is_cool(shard, now))
                .then(|| shard.interval_start.load(Relaxed))
        })
    }
}
