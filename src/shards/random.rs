//! Cheap per-thread randomness that never allocates and still works in an exiting thread.

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, RandomState};

use rand::rngs::{SmallRng, SysRng};
use rand::{Rng, SeedableRng, TryRng};

use super::sync::MODEL;

/// Rare enough that a sample's clock read costs under a nanosecond a call.
pub(crate) const MEAN_SAMPLE_GAP: usize = 64;

thread_local! {
    static GENERATOR: RefCell<Option<SmallRng>> = const { RefCell::new(None) };
    static UNTIL_SAMPLE: Cell<usize> = const { Cell::new(MEAN_SAMPLE_GAP) };
}

/// Sixty-four bits from the operating system.
#[cold]
pub(crate) fn seed() -> u64 {
    let from_std = |_| RandomState::new().hash_one(());
    SysRng.try_next_u64().unwrap_or_else(from_std)
}

/// A number in `0..bound`, for a `bound` that fits 32 bits. A model must repeat, so it gets 0.
#[inline]
pub(crate) fn below(bound: usize) -> usize {
    if MODEL {
        return 0;
    }
    let bits = GENERATOR.try_with(|generator| {
        let mut generator = generator.borrow_mut();
        let fresh = || SmallRng::seed_from_u64(seed());
        generator.get_or_insert_with(fresh).next_u32()
    });
    ((u64::from(bits.unwrap_or(0)) * bound as u64) >> 32) as usize
}

/// True about once in 64 calls, at uneven gaps so that no pattern of keys can hide from it.
#[inline(always)]
pub(crate) fn sample() -> bool {
    let count_down = |left: &Cell<usize>| match left.get() {
        0 => {
            left.set(below(2 * MEAN_SAMPLE_GAP - 1));
            true
        }
        calls => {
            left.set(calls - 1);
            false
        }
    };
    MODEL || UNTIL_SAMPLE.try_with(count_down).unwrap_or(false)
}
