//! One thread's hot keys of one table: four-way sets, found by a 16-bit tag.

use std::borrow::Borrow;

use super::Hashed;
use super::entry::{Shard, Slab};
use crate::keyed::clock::{SECOND, Tick};
use crate::shards::sync::{MODEL, Relaxed};
use crate::shards::{Ends, Mark, Masked};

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

pub(super) struct Way<K, T> {
    key: K,
    ends: Ends,
    pub(super) terms: T,
    calls: u32,
}

impl<K, T> Way<K, T> {
    /// Counts a call, and tells whether it ends a beat.
    #[inline(always)]
    pub(super) fn ends_beat(&mut self) -> bool {
        self.calls = self.calls.wrapping_add(1);
        self.calls.is_multiple_of(CALLS_PER_BEAT)
    }
}

type Ways<K, T> = Masked<Box<[Option<Way<K, T>>]>>;

pub(super) struct Cache<K, T> {
    /// A free way has the tag 0, which only costs the rare key with that tag a look.
    tags: Masked<Box<[[u16; WAYS]]>>,
    ways: Ways<K, T>,
    pub(super) slab: Slab,
}

impl<K, T> Default for Cache<K, T> {
    /// Too small to lend from, so that the first growth is counted against the table's limit.
    fn default() -> Self {
        Self::new(WAYS)
    }
}

#[inline(always)]
fn tag(hash: u64) -> u16 {
    (hash >> 25) as u16
}

/// The way that a key takes if it can. Wraps at the cache's size, like every index here.
#[inline(always)]
fn home(hash: u64) -> usize {
    (hash >> 13) as usize
}

impl<K, T> Cache<K, T> {
    pub(super) fn new(shards: usize) -> Self {
        Self {
            tags: Masked::new(shards / WAYS, || [0; WAYS]),
            ways: Masked::new(shards, || None),
            slab: Masked::new(shards, Shard::default),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.ways.len()
    }

    /// A way with this hash's tag.
    #[inline(always)]
    fn tagged(&self, hash: u64) -> Option<usize> {
        const LOW: u64 = 0x0001_0001_0001_0001;
        let (home, tag) = (home(hash), tag(hash));
        let tags = &self.tags[home / WAYS];
        // The hottest keys come first and so are at home. A branch lets the processor go on to
        // their way without waiting for the search below.
        if tags[home % WAYS] == tag {
            return Some(home);
        }
        let lanes = tags.iter().rev().fold(0, |lanes, tag| lanes << 16 | u64::from(*tag));
        let differences = lanes ^ (u64::from(tag) * LOW);
        // The lowest set bit marks the lowest lane that is zero.
        let zero_lanes = differences.wrapping_sub(LOW) & !differences & (LOW << 15);
        (zero_lanes != 0).then(|| home / WAYS * WAYS + zero_lanes.trailing_zeros() as usize / 16)
    }

    /// This thread's shard of the key, with its index and its way.
    #[inline(always)]
    pub(super) fn find<Q>(&mut self, key: Hashed<'_, Q>) -> Option<(usize, &mut Way<K, T>, &Shard)>
    where
        K: Borrow<Q>,
        Q: Eq + ?Sized,
    {
        let index = self.tagged(key.hash)?;
        let way = self.ways[index].as_mut().filter(|way| way.ends.matches(&way.key, key.key))?;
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
        let home = home(hash);
        let index = (0..WAYS).map(|lane| home ^ lane).min_by_key(worth).unwrap_or(home);
        (index, worth(&index).is_some())
    }

    fn set_tag(&mut self, index: usize, tag: u16) {
        self.tags[index / WAYS][index % WAYS] = tag;
    }

    pub(super) fn fill(&mut self, index: usize, hash: u64, key: K, terms: T) {
        self.ways[index] = Some(Way { ends: Ends::of(&key), key, terms, calls: 0 });
        self.set_tag(index, tag(hash));
    }

    pub(super) fn key(&self, index: usize) -> Option<&K> {
        Some(&self.ways[index].as_ref()?.key)
    }

    pub(super) fn clear(&mut self, index: usize) {
        self.set_tag(index, 0);
        self.ways[index] = None;
    }
}
