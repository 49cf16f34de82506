//! Monotonic time for lifetimes and windows.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use crate::shards::FIRST_BOX;
use crate::shards::clock as system;
pub(crate) use crate::shards::clock::{SECOND, nanos};
use crate::shards::sync::Relaxed;

/// A monotonic clock. The default is the system's, as in `Instant`, which steps of the wall clock do not move.
///
/// ```
/// use std::time::{Duration, Instant};
///
/// struct TenTimesFaster(Instant);
///
/// impl hotcount::Clock for TenTimesFaster {
///     fn now(&self) -> Duration {
///         self.0.elapsed() * 10
///     }
/// }
/// ```
pub trait Clock: Send + Sync + 'static {
    /// The time since any fixed origin; it must not go back, and is read up to 292 years.
    ///
    /// A key may be locked meanwhile, so be quick and do not use the map that asks.
    fn now(&self) -> Duration;
}

/// A clock that moves only when told to, for tests. Its clones show the same time.
///
/// ```
/// use std::time::Duration;
/// use hotcount::{CounterMap, ManualClock};
///
/// let clock = ManualClock::new();
/// let minute = Duration::from_secs(60);
/// let tries = CounterMap::<String>::builder().ttl(minute).clock(clock.clone()).build();
/// tries.inc("ada")?;
/// clock.advance(minute);
/// assert_eq!(tries.get("ada"), 0);
/// # Ok::<(), hotcount::MapFull>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// A clock at 0.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves the time forward.
    pub fn advance(&self, by: Duration) {
        // Relaxed: the time publishes nothing else.
        let later = |now: u64| Some(now.saturating_add(nanos(by)));
        let _ = self.0.fetch_update(Relaxed, Relaxed, later);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }
}

/// Nanoseconds: a length of time, or a time since the clock's origin.
pub(crate) type Nanos = u64;

/// The deadline of a key with no lifetime.
pub(crate) const NEVER: Nanos = u64::MAX;

/// A time past every reading of a clock, and so the latest deadline that counts as a lifetime. A
/// row has no room for a later one.
pub(crate) const FAR: Nanos = FIRST_BOX - 1;

/// How far the rough time (the kernel's coarse clock) may be behind. It moves at each scheduler
/// tick, every 10 ms at the slowest; this allows for 25 of those.
pub(crate) const ROUGH_LAG: Nanos = SECOND / 4;

/// How far the rough time is behind at most while the kernel ticks: two of its slowest ticks.
const TICKING_LAG: Nanos = SECOND / 50;

pub(crate) fn after(now: Nanos, span: u64) -> Nanos {
    now.saturating_add(span).min(FAR)
}

#[derive(Clone)]
pub(crate) enum Time {
    System,
    Custom(Arc<dyn Clock>),
}

impl Time {
    /// The present time. It is never 0, because that marks a closed gate and a vacant key.
    #[inline]
    pub(crate) fn now(&self) -> Nanos {
        match self {
            Self::System => system::now() + 1,
            Self::Custom(clock) => nanos(clock.now()).min(NEVER / 2) + 1,
        }
    }

    pub(crate) fn coarse_lag(&self) -> u64 {
        match self {
            Self::System => system::coarse_lag(),
            Self::Custom(_) => 0,
        }
    }
}

/// The time of one call: read at most once, and only if asked for.
pub(crate) struct Now<'a> {
    time: &'a Time,
    exact: Option<Nanos>,
    rough: Option<Nanos>,
}

impl<'a> Now<'a> {
    #[inline(always)]
    pub(crate) fn new(time: &'a Time) -> Self {
        Self { time, exact: None, rough: None }
    }

    #[inline]
    pub(crate) fn get(&mut self) -> Nanos {
        *self.exact.get_or_insert_with(|| self.time.now())
    }

    /// A time that is at most `ROUGH_LAG` behind, if that is cheaper than `get`.
    #[inline(always)]
    pub(crate) fn rough(&mut self) -> Option<Nanos> {
        if !system::HAS_COARSE || self.exact.is_some() || !matches!(self.time, Time::System) {
            return None;
        }
        Some(*self.rough.get_or_insert_with(system::coarse))
    }

    /// The cheapest reading, which is at most `Time::coarse_lag` behind while the kernel ticks.
    #[inline(always)]
    pub(crate) fn coarse(&mut self) -> Nanos {
        self.rough().unwrap_or_else(|| self.get())
    }

    /// A time no earlier than the present and at most `TICKING_LAG` later, from the readings that
    /// this call has already made.
    #[inline(always)]
    pub(crate) fn at_latest(&mut self) -> Nanos {
        match (self.exact, self.rough) {
            (None, Some(rough)) => rough + TICKING_LAG,
            _ => self.get(),
        }
    }

    #[inline(always)]
    pub(crate) fn is_before(&mut self, deadline: Nanos) -> bool {
        deadline > FAR
            || self.rough().is_some_and(|rough| rough + ROUGH_LAG < deadline)
            || self.get() < deadline
    }
}
