//! The system's monotonic clock, in nanoseconds, and a coarse form that is cheaper to read.

use std::time::Duration;

pub(crate) use os::{coarse, coarse_lag, now};

pub(crate) const SECOND: u64 = 1_000_000_000;

/// Whether `coarse` is any cheaper than `now`.
pub(crate) const HAS_COARSE: bool = cfg!(target_os = "linux");

#[inline]
pub(crate) fn nanos(span: Duration) -> u64 {
    u64::try_from(span.as_nanos()).unwrap_or(u64::MAX)
}

#[cfg(target_os = "linux")]
mod os {
    use std::sync::LazyLock;

    use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

    use super::SECOND;

    #[inline]
    fn nanos(time: Timespec) -> u64 {
        time.tv_sec as u64 * SECOND + time.tv_nsec as u64
    }

    #[inline]
    pub(crate) fn now() -> u64 {
        nanos(clock_gettime(ClockId::Monotonic))
    }

    /// The time as the kernel noted it at its last scheduler tick.
    #[inline]
    pub(crate) fn coarse() -> u64 {
        nanos(clock_gettime(ClockId::MonotonicCoarse))
    }

    /// How far `coarse` is behind `now` at most, while the kernel keeps ticking. That is two
    /// ticks: one since the last update, and one because an update counts only whole ticks.
    #[inline]
    pub(crate) fn coarse_lag() -> u64 {
        static TICK: LazyLock<u64> =
            LazyLock::new(|| nanos(clock_getres(ClockId::MonotonicCoarse)));
        2 * *TICK
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    use std::sync::LazyLock;
    use std::time::Instant;

    pub(crate) fn now() -> u64 {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        super::nanos(ORIGIN.elapsed())
    }

    pub(crate) fn coarse() -> u64 {
        now()
    }

    pub(crate) fn coarse_lag() -> u64 {
        0
    }
}
