//! One thread's hot keys of one table: four-way sets, found by a 16-bit tag.

use std::borrow::Borrow;
use std::sync::Arc;

use super::Hashed;
use super::entry::Shard;
use crate::keyed::clock::{Now, SECOND, Tick};
use crate::shards::sync::{MODEL, Relaxed};

const WAYS: usize = 4;

/// A cache starts small, since most maps have few hot keys, and grows by `GROWTH` when one of
/// its sets is full of busy keys.
pub(super) const MIN_SHARDS: usize = if MODEL { WAYS } else { 64 };
pub(super) const GROWTH: usize = 8;

/// Holds two thirds of Zipf traffic over 100,000 keys, and fits a core's second-level cache.
pub(super) const MAX_SHARDS: usize = if MODEL { WAYS } else { 4096 };

/// Calls between two readings of the clock, which then costs a fraction of a nanosecond a call.
const CALLS_PER_BEAT: u32 = 128;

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

/// What came of a call that found its key in the cache.
pub(super) enum Hit<R> {
    Done(R),
    /// Done, and it ended a beat.
    Beat(R),
    /// This count was stored while the shard was being recalled.
    Raced(i64, R),
    /// Nothing was done: the shard was recalled, or the key has expired.
    Closed,
    /// Nothing was done: the terms ran out.
    Spent,
}

pub(super) struct Way<K, T> {
    pub(super) key: K,
    pub(super) terms: T,
    calls: u32,
}

pub(super) struct Cache<K, T> {
    /// Four tags to a word; 0 marks a free way.
    tags: Box<[u64]>,
    ways: Box<[Option<Way<K, T>>]>,
    pub(super) slab: Arc<[Shard]>,
}

impl<K, T> Default for Cache<K, T> {
    fn default() -> Self {
        Self::new(0)
    }
}

fn tag(hash: u64) -> u64 {
    hash >> 25 & 0xFFFF | 0x8000
}

impl<K, T> Cache<K, T> {
    pub(super) fn new(shards: usize) -> Self {
        Self {
            tags: vec![0; shards / WAYS].into(),
            ways: (0..shards).map(|_| None).collect(),
            slab: (0..shards).map(|_| Shard::default()).collect(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.ways.len()
    }

    #[inline(always)]
    fn set_of(&self, hash: u64) -> usize {
        (hash >> 15) as usize & self.tags.len().wrapping_sub(1)
    }

    /// The first way with this hash's tag. A set never holds one tag twice.
    #[inline(always)]
    fn tagged(&self, hash: u64) -> Option<usize> {
        const LOW: u64 = 0x0001_0001_0001_0001;
        let set = self.set_of(hash);
        let differences = self.tags.get(set)? ^ (tag(hash) * LOW);
        // The lowest set bit marks the lowest lane that is zero.
        let zero_lanes = differences.wrapping_sub(LOW) & !differences & (LOW << 15);
        (zero_lanes != 0).then(|| set * WAYS + zero_lanes.trailing_zeros() as usize / 16)
    }

    /// Tries a call on this thread's shard of the key. Returns the way too, or `None` on a miss.
    #[inline(always)]
    pub(super) fn call<Q, R>(
        &mut self,
        key: Hashed<'_, Q>,
        mut now: Now<'_>,
        step: impl FnOnce(&T, i64, &mut Now<'_>) -> Step<R>,
    ) -> Option<(usize, Hit<R>)>
    where
        K: Borrow<Q>,
        Q: Eq + ?Sized,
    {
        let index = self.tagged(key.hash)?;
        let (way, shard) = (self.ways.get_mut(index)?.as_mut()?, self.slab.get(index)?);
        if way.key.borrow() != key.key {
            return None;
        }
        let Some(entered) = shard.gate.enter(&mut now) else {
            return Some((index, Hit::Closed));
        };
        // Relaxed: this thread is the only writer, and the gate orders the store.
        let result = match step(&way.terms, shard.count.load(Relaxed), &mut now) {
            Step::Write(count, result) => {
                shard.count.store(count, Relaxed);
                if !shard.gate.stayed_open(entered) {
                    return Some((index, Hit::Raced(count, result)));
                }
                result
            }
            Step::Answer(result) => result,
            Step::Lock => return Some((index, Hit::Spent)),
        };
        way.calls = way.calls.wrapping_add(1);
        let beat = way.calls.is_multiple_of(CALLS_PER_BEAT);
        Some((index, if beat { Hit::Beat(result) } else { Hit::Done(result) }))
    }

    /// False if the beat took so long that the key is cool.
    pub(super) fn note_beat(&self, index: usize, now: Tick) -> bool {
        let Some(shard) = self.slab.get(index) else { return true };
        let took = now.saturating_sub(shard.last_beat.load(Relaxed)).max(1);
        let smoothed = match shard.beat_nanos.load(Relaxed) {
            0 => took,
            usual => usual - usual / 8 + took / 8,
        };
        shard.beat_nanos.store(smoothed, Relaxed);
        shard.last_beat.store(now, Relaxed);
        took < COOL_AFTER
    }

    /// The way for a new key: one with its tag, a free one, or the one that beat longest ago.
    /// Also tells whether that pushes out a key that is still busy.
    pub(super) fn way_for(&self, hash: u64, now: Tick) -> (usize, bool) {
        if let Some(index) = self.tagged(hash) {
            return (index, false);
        }
        let worth = |index: &usize| {
            let shard = &self.slab[*index];
            let busy =
                self.ways[*index].is_some() && !shard.gate.is_closed() && !is_cool(shard, now);
            busy.then(|| shard.last_beat.load(Relaxed))
        };
        let first = self.set_of(hash) * WAYS;
        let index = (first..first + WAYS).min_by_key(worth).unwrap_or(first);
        (index, worth(&index).is_some())
    }

    fn set_tag(&mut self, index: usize, tag: u64) {
        let (tags, shift) = (&mut self.tags[index / WAYS], 16 * (index % WAYS));
        *tags = *tags & !(0xFFFF << shift) | tag << shift;
    }

    pub(super) fn fill(&mut self, index: usize, hash: u64, key: K, terms: T) {
        self.ways[index] = Some(Way { key, terms, calls: 0 });
        self.set_tag(index, tag(hash));
    }

    pub(super) fn key(&self, index: usize) -> Option<&K> {
        Some(&self.ways.get(index)?.as_ref()?.key)
    }

    pub(super) fn clear(&mut self, index: usize) {
        self.set_tag(index, 0);
        self.ways[index] = None;
    }
}
