//! Which period a limit is counting in, allowing for the error of the store's clock as we know it.
//!
//! Times are nanoseconds since 1970, by that clock.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Period;
use crate::engine::client::clock::{MILLISECOND, StoreClock};
use crate::engine::periods::Periods;
use crate::keyed::clock::ROUGH_LAG;

/// The most that is cut from each end of a period. A larger error would make callers wait too long.
const MAX_MARGIN: i64 = 1000 * MILLISECOND;

#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    /// The period's start in milliseconds, as the keys of its rows have it.
    pub(super) start: i64,
    /// Between `from` and `until`, the store's own clock is sure to be within the period.
    pub(super) from: i64,
    pub(super) until: i64,
    pub(super) end: i64,
}

impl Span {
    #[inline(always)]
    pub(super) fn holds(&self, time: i64) -> bool {
        (self.from..self.until).contains(&time)
    }

    #[inline(always)]
    pub(super) fn left_after(&self, time: i64) -> u64 {
        (self.end - time).max(0).cast_unsigned()
    }
}

pub(super) struct Calendar {
    period: Period,
    clock: Arc<StoreClock>,
    /// The period that was last found, in milliseconds. Finding a month or a day in a zone is slow.
    last: Mutex<Range<i64>>,
}

impl Calendar {
    pub(super) fn new(periods: &Periods) -> Self {
        let (period, clock) = (periods.period().clone(), Arc::clone(periods.clock()));
        Self { period, clock, last: Mutex::default() }
    }

    pub(super) fn now(&self) -> i64 {
        self.clock.now()
    }

    /// The time, or one a scheduler tick before it, if the present is within the span.
    #[inline(always)]
    pub(super) fn now_within(&self, span: &Span) -> Option<i64> {
        let is_sure = |rough: &i64| span.holds(*rough) && span.holds(rough + ROUGH_LAG as i64);
        (self.clock.rough().filter(is_sure))
            .or_else(|| Some(self.now()).filter(|now| span.holds(*now)))
    }

    /// The period of this time. If the time is too near the end of one to tell, it is the next, whose
    /// `from` then lies ahead.
    pub(super) fn span_at(&self, time: i64) -> Span {
        let most = (self.period.usual_millis() * MILLISECOND / 4).min(MAX_MARGIN);
        let margin = self.clock.error().min(most);
        let (millis, mut last) = (time.saturating_add(margin) / MILLISECOND, self.last.lock());
        if !last.contains(&millis) {
            *last = self.period.around(millis);
        }
        let [start, end] = [last.start, last.end].map(|time| time.saturating_mul(MILLISECOND));
        Span { start: last.start, from: start + margin, until: end - margin, end }
    }
}
