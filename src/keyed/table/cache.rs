//! One thread's shards of one table.

use std::borrow::Borrow;

use super::Hashed;
use super::entry::{Shard, Slab};
use super::sets::{Sets, Way};
use crate::keyed::clock::{SECOND, Tick};
use crate::shards::Masked;
use crate::shards::sync::Relaxed;

/// A shard that finishes no beat in this time has under 64 calls a second.
pub(super) const COOL_AFTER: Tick = 2 * SECOND;

pub(super) fn is_cool(shard: &Shard, now: Tick) -> bool {
    now.saturating_sub(shard.last_beat.load(Relaxed)) >= COOL_AFTER
}

/// What a call makes of its shard's terms and count.
pub(crate) enum Step<R> {
    /// Store this count and return.
    Write(i64, R),
    /// Return; nothing changes.
    Answer(R),
    /// The terms do not cover this call.
    Lock,
}

/// Each way holds the terms of the shard with its index.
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

    /// False if the beat took so long that the key is cool.
    pub(super) fn note_beat(&self, index: usize, now: Tick) -> bool {
        let shard = &self.slab[index];
        let took = now.saturating_sub(shard.last_beat.load(Relaxed)).max(1);
        let smoothed = match shard.beat_nanos.load(Relaxed) {
            0 => took,
            usual => usual - usual / 8 + took / 8,
        };
        shard.beat_nanos.store(smoothed, Relaxed);
        shard.last_beat.store(now, Relaxed);
        took < COOL_AFTER
    }

    /// As `Sets::way_for`, where a way is busy until its shard is recalled or cools.
    pub(super) fn way_for(&self, hash: u64, now: Tick) -> (usize, bool) {
        self.sets.way_for(hash, |index, _| {
            let shard = &self.slab[index];
            (!shard.gate.is_closed() && !is_cool(shard, now)).then(|| shard.last_beat.load(Relaxed))
        })
    }
}
