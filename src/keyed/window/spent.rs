//! What a thread has spent of its allowance, and when it last did, in the one word of its shard.
//!
//! One store then records both, so a recall never sees an admitted call without its time.

use crate::keyed::clock::{Nanos, SECOND};

const UNIT_BITS: u32 = 28;

/// The largest allowance whose units fit.
pub(super) const MAX_ALLOWANCE: u64 = (1 << UNIT_BITS) - 1;

/// The longest that an allowance may last, so that a time before its end fits the other 36 bits.
pub(super) const MAX_ALLOWANCE_SPAN: Nanos = 64 * SECOND;

pub(super) struct Spent {
    pub(super) units: u64,
    /// Nanoseconds from the last admitted call to the allowance's end. Meaningless with no units.
    pub(super) before_end: u64,
}

impl Spent {
    #[inline(always)]
    pub(super) fn from_count(count: i64) -> Self {
        let word = count.cast_unsigned();
        Self { units: word & MAX_ALLOWANCE, before_end: word >> UNIT_BITS }
    }

    #[inline(always)]
    pub(super) fn to_count(&self) -> i64 {
        (self.before_end.min(MAX_ALLOWANCE_SPAN) << UNIT_BITS | self.units).cast_signed()
    }
}
