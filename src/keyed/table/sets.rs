//! What one thread keeps for its hot keys: four-way sets, found by a 16-bit tag.

use std::borrow::Borrow;

use super::detector::Repeat;
use super::hashed::Hashed;
use crate::keyed::clock::Tick;
use crate::shards::random::MEAN_SAMPLE_GAP;
use crate::shards::sync::MODEL;
use crate::shards::{InlineKey, KeyMatcher, Masked};

const WAYS_PER_SET: usize = 4;

/// A cache starts small, since most maps have few hot keys, and grows by `GROWTH` when one of
/// its sets is full of busy keys.
const MIN_WAYS: usize = if MODEL { WAYS_PER_SET } else { 8 };
const GROWTH: usize = 8;

/// A cache of this size holds two thirds of Zipf traffic over 100,000 keys, and fits a core's
/// second-level cache.
const MAX_WAYS: usize = if MODEL { WAYS_PER_SET } else { 4096 };

/// Up to this size, a cache takes keys on slight evidence, since mistakes cost little.
const SMALL_WAYS: usize = 64;

/// A key loses its way if the thread makes more uncached calls than this for each call on it. Such
/// a key is not contended, and its rare hits cost more in mispredicted branches than they save.
const MAX_MISSES_PER_CALL: u32 = 16_384;

/// An interval is this many calls on one key by one thread. The clock is read once for each, and
/// then costs a fraction of a nanosecond a call.
pub(super) const CALLS_PER_INTERVAL: u32 = 128;

pub(super) struct Way<K, T> {
    key: K,
    inline_key: InlineKey,
    pub(super) held: T,
    calls: u32,
    samples_at_interval_start: u32,
}

impl<K, T> Way<K, T> {
    /// Counts a call, and tells whether it ends an interval.
    #[inline(always)]
    pub(super) fn ends_interval(&mut self) -> bool {
        self.calls = self.calls.wrapping_add(1);
        self.calls.is_multiple_of(CALLS_PER_INTERVAL)
    }

    pub(super) fn restart_interval(&mut self) {
        self.calls = 0;
    }
}

type Ways<K, T> = Masked<Box<[Option<Way<K, T>>]>>;

pub(super) struct Sets<K, T> {
    /// A free way has the tag 0, which only costs the rare key with that tag a look.
    tags: Masked<Box<[[u16; WAYS_PER_SET]]>>,
    ways: Ways<K, T>,
    /// Counts the sampled calls that found no way, and wraps.
    samples: u32,
}

impl<K, T> Default for Sets<K, T> {
    /// The default is too small to use, so that the first growth is counted against the table's
    /// limit.
    fn default() -> Self {
        Self::new(WAYS_PER_SET)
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

impl<K, T> Sets<K, T> {
    pub(super) fn new(ways: usize) -> Self {
        Self {
            tags: Masked::new(ways / WAYS_PER_SET, || [0; WAYS_PER_SET]),
            ways: Masked::new(ways, || None),
            samples: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.ways.len()
    }

    pub(super) fn is_usable(&self) -> bool {
        self.len() >= MIN_WAYS
    }

    /// The size to grow to, which at the limit is the present one.
    pub(super) fn next_len(&self) -> usize {
        if self.is_usable() { (self.len() * GROWTH).min(MAX_WAYS) } else { MIN_WAYS }
    }

    /// Whether to take a key, given whether it would push out a busy one.
    ///
    /// Among 100,000 equally busy keys, one sample in a hundred is a repeat by chance alone.
    pub(super) fn admits(&self, repeat: Repeat, is_crowded: bool) -> bool {
        let needed = if is_crowded { self.next_len() } else { self.len() };
        repeat == Repeat::Again || needed <= SMALL_WAYS
    }

    pub(super) fn note_sample(&mut self) {
        self.samples = self.samples.wrapping_add(1);
    }

    /// Called at the end of a way's interval. False if its key has become too rare among the calls.
    pub(super) fn keeps_its_share(&mut self, index: usize) -> bool {
        let Some(way) = &mut self.ways[index] else { return false };
        let before = std::mem::replace(&mut way.samples_at_interval_start, self.samples);
        self.samples.wrapping_sub(before)
            <= MAX_MISSES_PER_CALL * CALLS_PER_INTERVAL / MEAN_SAMPLE_GAP as u32
    }

    /// A way with this hash's tag.
    #[inline(always)]
    fn tagged(&self, hash: u64) -> Option<usize> {
        const LOW: u64 = 0x0001_0001_0001_0001;
        let (home, tag) = (home(hash), tag(hash));
        let (set, tags) = (home / WAYS_PER_SET, &self.tags[home / WAYS_PER_SET]);
        // The hottest keys come first and so are at home. A branch lets the processor go on to
        // their way without waiting for the search below.
        if tags[home % WAYS_PER_SET] == tag {
            return Some(home);
        }
        let lanes = tags.iter().rev().fold(0, |lanes, tag| lanes << 16 | u64::from(*tag));
        let differences = lanes ^ (u64::from(tag) * LOW);
        // The lowest set bit marks the lowest lane that is zero.
        let zero_lanes = differences.wrapping_sub(LOW) & !differences & (LOW << 15);
        (zero_lanes != 0).then(|| set * WAYS_PER_SET + zero_lanes.trailing_zeros() as usize / 16)
    }

    /// The key's way, with its index.
    #[inline(always)]
    pub(super) fn find<Q>(&mut self, key: Hashed<'_, Q>) -> Option<(usize, &mut Way<K, T>)>
    where
        K: Borrow<Q>,
        Q: Eq + ?Sized,
    {
        let index = self.tagged(key.hash)?;
        let way =
            self.ways[index].as_mut().filter(|way| way.inline_key.matches(&way.key, key.key))?;
        Some((index, way))
    }

    /// The way for a new key: one with its tag, an idle one, or the one whose last interval ended
    /// longest ago. Also tells whether that pushes out a key that is still busy.
    ///
    /// `busy_since` gives the start of the current interval of a way that is still busy.
    pub(super) fn way_for(
        &self,
        hash: u64,
        busy_since: impl Fn(usize, &T) -> Option<Tick>,
    ) -> (usize, bool) {
        if let Some(index) = self.tagged(hash) {
            return (index, false);
        }
        let worth = |index: &usize| busy_since(*index, &self.ways[*index].as_ref()?.held);
        let home = home(hash);
        let index = (0..WAYS_PER_SET).map(|lane| home ^ lane).min_by_key(worth).unwrap_or(home);
        (index, worth(&index).is_some())
    }

    fn set_tag(&mut self, index: usize, tag: u16) {
        self.tags[index / WAYS_PER_SET][index % WAYS_PER_SET] = tag;
    }

    pub(super) fn fill(&mut self, index: usize, hash: u64, key: K, held: T) {
        self.ways[index] = Some(Way {
            inline_key: InlineKey::of(&key),
            key,
            held,
            calls: 0,
            samples_at_interval_start: self.samples,
        });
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
