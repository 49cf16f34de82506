//! Small numbers that live threads occupy, lowest free first, and return when they exit.
//!
//! Whoever holds slot `n` is the only writer of every owned shard numbered `n`. A thread takes
//! one only once it writes something hot, so idle threads do not crowd the low numbers.

use std::cell::{Cell, OnceCell};
use std::num::NonZeroUsize;

use super::sync::{Acquire, AtomicU64, Global, MODEL, Release, atomic_zeros, global, local};

/// Bounds each counter's shard table to 128 KiB. Further threads share one word.
const MAX_SLOTS: usize = if MODEL { WORD_BITS } else { 4096 };

const WORD_BITS: usize = u64::BITS as usize;

/// The position of a thread that has no slot. It is larger than any table, so the bounds check also
/// covers that case.
const NO_POSITION: NonZeroUsize = NonZeroUsize::MAX;

const NONE: usize = NO_POSITION.get() - 1;

local! {
    /// The position is kept apart from `OCCUPANCY` because a thread-local with no destructor needs no
    /// liveness check.
    static POSITION: Cell<NonZeroUsize> = Cell::new(NO_POSITION);
}
local! {
    static OCCUPANCY: OnceCell<Option<Occupancy>> = OnceCell::new();
}
local! {
    static IS_SETTING_UP: Cell<bool> = Cell::new(false);
}
global! {
    static SLOTS: Slots = Slots(atomic_zeros!());
}

/// A bit for each slot, set while it is occupied. This has no lock and allocates nothing, since
/// a global allocator may occupy a slot by writing a counter.
struct Slots([AtomicU64; MAX_SLOTS / WORD_BITS]);

impl Slots {
    fn take(&self) -> Option<usize> {
        for (index, word) in self.0.iter().enumerate() {
            let mut occupied = 0_u64;
            while occupied != u64::MAX {
                let bit = occupied.trailing_ones() as usize;
                // Acquire: pairs with `give_back`, so the new holder sees the old one's last write.
                occupied = word.fetch_or(1 << bit, Acquire);
                if occupied & (1 << bit) == 0 {
                    return Some(index * WORD_BITS + bit);
                }
            }
        }
        None
    }

    fn give_back(&self, slot: usize) {
        // Release: pairs with `take`.
        self.0[slot / WORD_BITS].fetch_and(!(1 << (slot % WORD_BITS)), Release);
    }
}

struct Occupancy {
    slot: usize,
    slots: Global<Slots>,
}

impl Occupancy {
    fn begin() -> Option<Self> {
        let slot = SLOTS.take()?;
        let occupancy = Self { slot, slots: Clone::clone(&SLOTS) };
        POSITION.try_with(|position| position.set(NonZeroUsize::MIN.saturating_add(slot))).ok()?;
        Some(occupancy)
    }
}

impl Drop for Occupancy {
    fn drop(&mut self) {
        // Destructors that run after this one must find no slot: it may have a new holder.
        let _ = POSITION.try_with(|position| position.set(NO_POSITION));
        self.slots.give_back(self.slot);
    }
}

/// This thread's slot plus one, which is how a `Directory` looks it up.
#[inline(always)]
pub(super) fn position() -> NonZeroUsize {
    POSITION.try_with(Cell::get).unwrap_or(NO_POSITION)
}

/// This thread's slot, or a number past every table if it has none.
#[inline(always)]
pub(crate) fn current() -> usize {
    position().get() - 1
}

/// This thread's slot, occupied now if need be. `None` in an exiting thread or past `MAX_SLOTS`.
#[inline]
pub(crate) fn occupy() -> Option<usize> {
    match current() {
        NONE => with_slot(|slot| slot),
        slot => Some(slot),
    }
}

/// Occupies a slot if need be, and runs `set_up` with it. `None` as for `occupy`.
///
/// A call from within a call gets `None` too. Setting up allocates, and a global allocator that
/// writes counters would otherwise recurse, or wait for a lock that its own thread holds.
#[cold]
pub(super) fn with_slot<R>(set_up: impl FnOnce(usize) -> R) -> Option<R> {
    if IS_SETTING_UP.try_with(|flag| flag.replace(true)).unwrap_or(true) {
        return None;
    }
    let slot = match current() {
        NONE => occupy_first(),
        slot => Some(slot),
    };
    let result = slot.map(set_up);
    let _ = IS_SETTING_UP.try_with(|flag| flag.set(false));
    result
}

fn occupy_first() -> Option<usize> {
    OCCUPANCY
        .try_with(|occupancy| Some(occupancy.get_or_init(Occupancy::begin).as_ref()?.slot))
        .ok()?
}

/// An occupancy that a model ends by hand. loom destroys a thread's locals all at once, so it cannot
/// otherwise show a destructor that runs after the occupancy's.
#[cfg(all(test, hotcount_loom))]
pub(crate) fn occupy_until_dropped() -> impl Sized {
    Occupancy::begin()
}

#[cfg(all(test, not(hotcount_loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_free_slot_goes_first_and_the_slots_are_bounded() {
        let slots = Slots(atomic_zeros!());
        assert!((0..MAX_SLOTS).all(|slot| slots.take() == Some(slot)));
        assert_eq!(slots.take(), None);
        [700, 7, 3].into_iter().for_each(|slot| slots.give_back(slot));
        assert_eq!([(); 4].map(|()| slots.take()), [Some(3), Some(7), Some(700), None]);
    }

    #[test]
    fn a_set_up_within_a_set_up_is_turned_away() {
        assert_eq!(with_slot(|_| with_slot(|_| ())), Some(None));
        assert_eq!(with_slot(|slot| slot), Some(current()));
    }
}
