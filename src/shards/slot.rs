//! Small numbers that live threads lease, lowest free first, and return when they exit.
//!
//! Whoever holds slot `n` is the only writer of every owned shard numbered `n`. A thread leases
//! only once it writes something hot, so idle threads do not crowd the low numbers.

use std::cell::{Cell, OnceCell};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::sync::{Mutex, global, local};

/// Bounds each counter's shard table to 64 KiB. Further threads share one word.
const MAX_SLOTS: usize = 4096;

/// Larger than any table, so one bounds check also covers a thread that has no slot.
const NONE: usize = usize::MAX;

local! {
    /// Apart from `LEASE` because a thread-local with no destructor needs no liveness check.
    static SLOT: Cell<usize> = Cell::new(NONE);
}
local! {
    static LEASE: OnceCell<Option<Lease>> = OnceCell::new();
}
global! {
    /// Its lock orders a slot's last write by the old holder before the first by the new one.
    static POOL: Arc<Mutex<Pool>> = Arc::default();
}

#[derive(Default)]
struct Pool {
    returned: BinaryHeap<Reverse<usize>>,
    issued: usize,
}

impl Pool {
    fn take(&mut self) -> Option<usize> {
        if let Some(Reverse(slot)) = self.returned.pop() {
            return Some(slot);
        }
        (self.issued < MAX_SLOTS).then(|| {
            self.issued += 1;
            self.issued - 1
        })
    }
}

struct Lease {
    slot: usize,
    pool: Arc<Mutex<Pool>>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        // Destructors that run after this one must find no slot: it may have a new holder.
        let _ = SLOT.try_with(|slot| slot.set(NONE));
        self.pool.lock().returned.push(Reverse(self.slot));
    }
}

/// This thread's slot, or a number past every table if it has none.
#[inline(always)]
pub(super) fn current() -> usize {
    SLOT.try_with(Cell::get).unwrap_or(NONE)
}

/// This thread's slot, leased now if need be. `None` in an exiting thread or past `MAX_SLOTS`.
#[inline]
pub(crate) fn lease() -> Option<usize> {
    match current() {
        NONE => lease_first(),
        slot => Some(slot),
    }
}

#[cold]
fn lease_first() -> Option<usize> {
    let leased = LEASE.try_with(|lease| {
        let lease = lease.get_or_init(|| {
            let slot = POOL.lock().take()?;
            let pool = Arc::clone(&POOL);
            Some(Lease { slot, pool })
        });
        lease.as_ref().map(|lease| lease.slot)
    });
    let slot = leased.ok()??;
    SLOT.try_with(|current| current.set(slot)).ok()?;
    Some(slot)
}

#[cfg(all(test, not(hotcount_loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_free_slot_goes_first_and_the_pool_is_bounded() {
        let mut pool = Pool::default();
        assert!((0..MAX_SLOTS).all(|slot| pool.take() == Some(slot)));
        assert_eq!(pool.take(), None);
        pool.returned.extend([Reverse(7), Reverse(3)]);
        assert_eq!([pool.take(), pool.take()], [Some(3), Some(7)]);
    }
}
