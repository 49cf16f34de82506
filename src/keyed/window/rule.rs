//! The arithmetic of a window, apart from any locking.

use crate::keyed::clock::{Tick, after};

#[derive(Clone, Copy)]
pub(super) struct Rule {
    /// In nanoseconds; at least 1.
    pub(super) period: u64,
    pub(super) sliding: bool,
}

/// A key's counts in the period that began at `start`, and in the one before.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) start: Tick,
    pub(super) previous: u64,
    pub(super) current: u64,
}

impl Rule {
    #[inline]
    pub(super) fn is_current(self, tally: &Tally, now: Tick) -> bool {
        now.saturating_sub(tally.start) < self.period
    }

    /// When the counts of the period that began at `start` stop mattering.
    pub(super) fn deadline(self, start: Tick) -> Tick {
        after(after(start, self.period), if self.sliding { self.period } else { 0 })
    }

    /// The tally as of `now`, which is before its deadline.
    #[inline]
    pub(super) fn rolled(self, tally: Tally, now: Tick) -> Tally {
        if self.is_current(&tally, now) {
            return tally;
        }
        Tally { start: tally.start + self.period, previous: tally.current, current: 0 }
    }

    /// The current count plus the part of the previous one still in view, rounded up.
    #[inline]
    pub(super) fn used(self, tally: &Tally, now: Tick) -> u64 {
        if tally.previous == 0 {
            return tally.current;
        }
        let in_view = self.period - now.saturating_sub(tally.start);
        let part = (u128::from(tally.previous) * u128::from(in_view)).div_ceil(self.period.into());
        tally.current + part as u64
    }

    /// `None` if `amount` more fits under `limit` now; else the nanoseconds until it does.
    ///
    /// The tally is current, and `amount` is at most `limit`.
    #[inline]
    pub(super) fn wait(self, tally: &Tally, now: Tick, amount: u64, limit: u64) -> Option<u64> {
        let to_end = self.period - now.saturating_sub(tally.start);
        // The longest view of `count` that leaves no more than `room` of it.
        let view = |count: u64, room: u64| match room.checked_mul(self.period) {
            Some(product) => product / count,
            None => (u128::from(room) * u128::from(self.period) / u128::from(count)) as u64,
        };
        let most = limit - amount;
        match most.checked_sub(tally.current) {
            Some(room) => {
                let in_view = u128::from(tally.previous) * u128::from(to_end);
                let over = in_view > u128::from(room) * u128::from(self.period);
                over.then(|| to_end - view(tally.previous, room))
            }
            None if self.sliding => {
                Some(to_end.saturating_add(self.period - view(tally.current, most)))
            }
            None => Some(to_end),
        }
    }
}
