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
local! {
    static IS_SETTING_UP: Cell<bool> = Cell::new(false);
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

impl Lease {
    fn begin() -> Option<Self> {
        let slot = POOL.lock().take()?;
        let lease = Self { slot, pool: Arc::clone(&POOL) };
        SLOT.try_with(|current| current.set(slot)).ok()?;
        Some(lease)
    }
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
pub(crate) fn current() -> usize {
    SLOT.try_with(Cell::get).unwrap_or(NONE)
}

/// This thread's slot, leased now if need be. `None` in an exiting thread or past `MAX_SLOTS`.
#[inline]
pub(crate) fn lease() -> Option<usize> {
    match current() {
        NONE => with_lease(|slot| slot),
        slot => Some(slot),
    }
}

/// Leases a slot if need be, and runs `set_up` with it. `None` as for `lease`.
///
/// A call from within a call gets `None` too. Both steps allocate under locks, and a global
/// allocator that writes counters would otherwise wait for its own thread.
#[cold]
pub(super) fn with_lease<R>(set_up: impl FnOnce(usize) -> R) -> Option<R> {
    if IS_SETTING_UP.try_with(|flag| flag.replace(true)).unwrap_or(true) {
        return None;
    }
    let slot = match current() {
        NONE => lease_first(),
        slot => Some(slot),
    };
    let result = slot.map(set_up);
    let _ = IS_SETTING_UP.try_with(|flag| flag.set(false));
    result
}

fn lease_first() -> Option<usize> {
    LEASE.try_with(|lease| Some(lease.get_or_init(Lease::begin).as_ref()?.slot)).ok()?
}

/// A lease that a model ends by hand. loom destroys a thread's locals all at once, so it cannot
/// otherwise show a destructor that runs after the lease's.
#[cfg(all(test, hotcount_loom))]
pub(crate) fn lease_until_dropped() -> impl Sized {
    Lease::begin()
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

    #[test]
    fn a_set_up_within_a_set_up_is_turned_away() {
        assert_eq!(with_lease(|_| with_lease(|_| ())), Some(None));
        assert_eq!(with_lease(|slot| slot), Some(current()));
    }
}
