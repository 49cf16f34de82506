//! A sum of shards, kept with its time so that readers who accept its age need not visit them.
//!
//! `store` and `clear` run under the lock that resets take, so each stored sum is newer than the
//! one before. A reader that pairs one store's time with a later store's sum therefore gets only a
//! fresher answer than it asked for, and needs no lock and no retry.

use super::sync::{Acquire, AtomicI64, AtomicU64, Relaxed, Release};

const EMPTY: u64 = 0;

#[derive(Default)]
pub(crate) struct CachedSum {
    /// When summing began, less the clock's lag, so that a reader need not allow for the lag.
    as_of: AtomicU64,
    sum: AtomicI64,
}

impl CachedSum {
    /// The sum, if it is at most `max_age` old. Both times are in nanoseconds.
    #[inline]
    pub(crate) fn get(&self, now: u64, max_age: u64) -> Option<i64> {
        // Acquire: pairs with `store`, so the sum is that store's or a later one's.
        let as_of = self.as_of.load(Acquire);
        let is_fresh = as_of != EMPTY && now <= as_of.saturating_add(max_age);
        is_fresh.then(|| self.sum.load(Relaxed))
    }

    /// Keeps and returns a sum that began after `now` was read, from a clock up to `lag` behind.
    pub(crate) fn store(&self, now: u64, lag: u64, sum: i64) -> i64 {
        self.sum.store(sum, Relaxed);
        // Release: pairs with `get`.
        self.as_of.store(now.saturating_sub(lag), Release);
        sum
    }

    /// A reset calls this before it changes the value, so whoever has seen the reset finds no sum.
    #[inline]
    pub(crate) fn clear(&self) {
        // Relaxed: coherence shows the store to any read that happens after the reset. The load
        // spares the cache line a write when nobody calls `get_recent`.
        if self.as_of.load(Relaxed) != EMPTY {
            self.as_of.store(EMPTY, Relaxed);
        }
    }
}

#[cfg(all(test, not(hotcount_loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_clocks_lag_counts_toward_a_sums_age() {
        let cached = CachedSum::default();
        assert_eq!(cached.get(0, u64::MAX), None);
        cached.store(100, 8, 7);
        assert_eq!([142, 143].map(|now| cached.get(now, 50)), [Some(7), None]);
        assert_eq!(cached.get(100, 7), None);
    }
}
