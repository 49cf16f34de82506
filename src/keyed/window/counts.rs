//! A key's tally as its row holds it, which calls that share the key's lock can add to.

use super::rule::Tally;
use crate::keyed::clock::Nanos;
use crate::shards::sync::{AtomicU64, Relaxed};

/// The atomics are relaxed: under the shared lock they only grow, and the lock orders all other changes.
#[derive(Default)]
pub(super) struct Counts {
    start: Nanos,
    previous: u64,
    current: AtomicU64,
    last_add: AtomicU64,
}

impl Counts {
    #[inline(always)]
    pub(super) fn get(&self) -> Tally {
        let (current, last_add) = (self.current.load(Relaxed), self.last_add.load(Relaxed));
        Tally { start: self.start, previous: self.previous, current, last_add }
    }

    #[inline(always)]
    pub(super) fn set(&mut self, tally: Tally) {
        (self.start, self.previous) = (tally.start, tally.previous);
        self.current.store(tally.current, Relaxed);
        self.last_add.store(tally.last_add, Relaxed);
    }

    /// Adds to the tally that was `seen`, unless another call has counted since.
    ///
    /// The time of the add is stored after the count. A call that meanwhile finds the key idle for
    /// a period takes the lock exclusively, and so waits for this one.
    #[inline(always)]
    pub(super) fn try_add(&self, seen: Tally, amount: u64, time: Nanos) -> bool {
        let mut new = seen;
        new.add(amount, time);
        let counted =
            self.current.compare_exchange(seen.current, new.current, Relaxed, Relaxed).is_ok();
        if counted && new.last_add != seen.last_add {
            self.last_add.fetch_max(new.last_add, Relaxed);
        }
        counted
    }
}
