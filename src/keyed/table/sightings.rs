//! Decides which sampled keys deserve a shard.

use std::sync::atomic::AtomicU64;

use crate::keyed::clock::Tick;
use crate::shards::sync::{MODEL, Relaxed};

/// A sighting lasts about this many samples, so evenly spread traffic rarely sees a key twice.
const REMEMBERED: usize = if MODEL { 2 } else { 1024 };

/// Time is kept in units of 2^28 ns. Two samples within a unit or two mean over a hundred calls
/// a second, which is above the rate at which a shard cools.
const TIME_SHIFT: u32 = 28;

/// The last sample that fell in each bin: half its hash, and its time. It is only a guess, so
/// accesses are relaxed and may overwrite each other.
pub(super) struct Sightings(Box<[AtomicU64]>);

impl Sightings {
    pub(super) fn new() -> Self {
        Self((0..REMEMBERED).map(|_| AtomicU64::new(0)).collect())
    }

    /// Notes a sampled call, and tells whether the key was also sampled a moment ago.
    pub(super) fn is_repeat(&self, hash: u64, now: Tick) -> bool {
        let sighting = hash & !u64::from(u32::MAX) | u64::from((now >> TIME_SHIFT) as u32);
        let bin = &self.0[hash as usize % REMEMBERED];
        let repeat = sighting.wrapping_sub(bin.load(Relaxed)) <= 1;
        bin.store(sighting, Relaxed);
        MODEL || repeat
    }
}
