//! Tells when a word is written often enough to deserve shards.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::time::Instant;

use crate::shards::sync::{MODEL, Relaxed};

/// The low bits count writes, and the clock is read once per 256 of them.
const WRITE_BITS: u32 = 8;
const WRITE_MASK: u32 = (1 << WRITE_BITS) - 1;

/// The high 24 bits hold the time in these units, and wrap after three days.
const TICK_MILLIS: u128 = 16;

/// 256 writes within a quarter of a second: a thousand a second, far below real contention.
const HOT_WITHIN_TICKS: u32 = 16;

/// A lossy tally. Racing writers may overwrite each other, which only delays sharding, so it
/// needs neither ordering nor a locked instruction.
pub(super) struct Heat(AtomicU32);

impl Heat {
    pub(super) const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Notes one write. True if it ends a fast run, so busy threads are the likeliest to be told.
    #[inline]
    pub(super) fn note_write(&self) -> bool {
        if MODEL {
            return true;
        }
        let word = self.0.load(Relaxed);
        if word & WRITE_MASK != WRITE_MASK {
            self.0.store(word + 1, Relaxed);
            return false;
        }
        self.end_run(word & !WRITE_MASK)
    }

    #[cold]
    fn end_run(&self, began: u32) -> bool {
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
        // Starts past the hot span, so that a first run, which has no start time, is not hot.
        let ticks = EPOCH.elapsed().as_millis() / TICK_MILLIS + 2 * u128::from(HOT_WITHIN_TICKS);
        let now = (ticks as u32) << WRITE_BITS;
        self.0.store(now, Relaxed);
        now.wrapping_sub(began) >> WRITE_BITS <= HOT_WITHIN_TICKS
    }
}
