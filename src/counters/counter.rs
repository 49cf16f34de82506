//! A number held as a base word plus shards.
//!
//! An owned shard has one writer, so a relaxed load and store is an exact add. Nobody else may
//! write it: a reset moves the base by the sum that it saw, and an add that it did not see stays
//! in its shard. Calls that return or compare the value take a lock, which plain adds ignore.
//!
//! The weakness is that a sum is no snapshot, and that shards are kept until the counter drops.

use std::fmt;
use std::time::Duration;

use super::write_rate::WriteRate;
use crate::error::{InvalidShardCount, Overflow};
use crate::shards::sync::{Acquire, AtomicI64, Mutex, Relaxed, Release, const_fn};
use crate::shards::{CachedSum, PerThread, Sharded, Shortcut, clock, random, slot};

/// How a counter with a fixed number of shards chooses one for an add.
///
/// ```
/// use hotcount::{Counter, Pick};
///
/// let hits = Counter::with_shards(32, Pick::Random)?;
/// hits.inc();
/// assert_eq!(hits.get(), 1);
/// # Ok::<(), hotcount::InvalidShardCount>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pick {
    /// Each thread keeps to one shard. Threads beyond the shard count share, with a locked add.
    #[default]
    PerThread,
    /// A thread draws a shard at random, and keeps it for its next 1,024 adds to counters of this
    /// kind, so that the shard stays in its core's cache. Always a locked add.
    Random,
}

/// An `i64` that many threads can add to at once without slowing each other.
///
/// No add is lost, and a read includes every add that happened before it. [`add_and_get`],
/// [`set`], [`swap`], [`take`] and [`compare_and_set`] are linearizable among themselves; a plain
/// add that races with one of them is kept, but may escape its comparison or overflow check.
///
/// A counter orders no other memory, and must not be written from a signal handler. A global
/// allocator may call `add`, `inc` and `dec`, which never wait for a lock.
///
/// ```
/// use hotcount::Counter;
///
/// static REQUESTS: Counter = Counter::new();
///
/// std::thread::scope(|threads| {
///     for _ in 0..4 {
///         threads.spawn(|| (0..1000).for_each(|_| REQUESTS.inc()));
///     }
/// });
/// assert_eq!(REQUESTS.take(), 4000);
/// assert_eq!(REQUESTS.get(), 0);
/// ```
///
/// [`add_and_get`]: Self::add_and_get
/// [`set`]: Self::set
/// [`swap`]: Self::swap
/// [`take`]: Self::take
/// [`compare_and_set`]: Self::compare_and_set
pub struct Counter {
    base: AtomicI64,
    shards: PerThread<Shard>,
    write_rate: WriteRate,
    reset_lock: Mutex<()>,
    /// `None` for a counter that shards itself.
    fixed: Option<Pick>,
}

#[derive(Default)]
pub(crate) struct Shard {
    owned: AtomicI64,
    /// The count of the threads that do not own this shard, because their locked adds cannot mix
    /// with plain stores.
    shared: AtomicI64,
}

impl Shard {
    #[inline(always)]
    fn add_as_owner(&self, delta: i64) {
        // Relaxed: there is no other writer, and coherence shows the store to any later read.
        let sum = self.owned.load(Relaxed).wrapping_add(delta);
        self.owned.store(sum, Relaxed);
    }
}

impl Counter {
    /// The most shards that [`with_shards`](Self::with_shards) gives.
    pub const MAX_SHARDS: usize = 1024;

    const_fn! {
        /// A counter at 0. It is 32 bytes and allocates nothing until it is written about a
        /// thousand times a second; then each busy thread gets a padded shard of its own.
        #[must_use]
        pub fn new() -> Self {
            Self::from_parts(PerThread::new(), None)
        }
    }

    const_fn! {
        fn from_parts(shards: PerThread<Shard>, fixed: Option<Pick>) -> Self {
            Self {
                base: AtomicI64::new(0),
                shards,
                write_rate: WriteRate::new(),
                reset_lock: Mutex::new(()),
                fixed,
            }
        }
    }

    /// A counter at 0 with exactly `count` shards, all allocated now.
    ///
    /// # Errors
    /// If `count` is 0 or over [`MAX_SHARDS`](Self::MAX_SHARDS).
    pub fn with_shards(count: usize, pick: Pick) -> Result<Self, InvalidShardCount> {
        if !(1..=Self::MAX_SHARDS).contains(&count) {
            return Err(InvalidShardCount { count });
        }
        let shards = PerThread::filled(count, pick == Pick::PerThread);
        Ok(Self::from_parts(shards, Some(pick)))
    }

    /// Adds 1.
    #[inline]
    pub fn inc(&self) {
        self.add(1);
    }

    /// Subtracts 1.
    #[inline]
    pub fn dec(&self) {
        self.add(-1);
    }

    /// Adds `delta`, wrapping on overflow as `AtomicI64` does.
    #[inline]
    pub fn add(&self, delta: i64) {
        match self.shards.own() {
            Some(shard) => shard.add_as_owner(delta),
            None => self.add_shared(delta),
        }
    }

    #[inline(always)]
    pub(crate) fn add_by_shortcut(counter: &Shortcut<Self>, delta: i64) -> bool {
        counter.own().map(|shard| shard.add_as_owner(delta)).is_some()
    }

    /// An add by a thread that owns no shard.
    ///
    /// A random pick is quick only while this function has no registers to save. So all else is out
    /// of line, and `inline` has this compiled in the caller's crate, where a thread-local needs no
    /// call.
    #[cold]
    #[inline]
    fn add_shared(&self, delta: i64) {
        if self.fixed == Some(Pick::Random)
            && let Some(draw) = random::continue_run()
            && let Some(shard) = self.shards.pick(draw)
        {
            // Relaxed: the add is atomic, and publishes nothing else.
            shard.shared.fetch_add(delta, Relaxed);
        } else {
            self.choose_and_add(delta);
        }
    }

    #[cold]
    #[inline(never)]
    fn choose_and_add(&self, delta: i64) {
        let shard = match self.fixed {
            None => {
                if self.write_rate.note_write() {
                    self.shards.own_or_try_insert(Shard::default);
                }
                None
            }
            Some(Pick::PerThread) => {
                let mut shards = self.shards.iter();
                shards.nth(slot::occupy().unwrap_or(0) % shards.len())
            }
            Some(Pick::Random) => self.shards.pick(random::start_run()),
        };
        // Relaxed: as in `add_shared`.
        shard.map_or(&self.base, |shard| &shard.shared).fetch_add(delta, Relaxed);
    }

    /// The sum of the shards, with every add that happened before this call.
    ///
    /// It is no snapshot: while adds of both signs race with it, it may return a value that the
    /// counter never held. With positive adds only, it is never negative, and one thread's reads
    /// never go down between resets.
    #[inline]
    #[must_use]
    pub fn get(&self) -> i64 {
        // The base is read first, with Acquire, which pairs with `replace`. A base that a reset has
        // lowered is then summed with shards at least as new as those that the reset saw.
        let base = self.base.load(Acquire);
        self.shards.iter().fold(base, |sum, shard| {
            sum.wrapping_add(shard.owned.load(Relaxed)).wrapping_add(shard.shared.load(Relaxed))
        })
    }

    /// A sum with every add that happened more than `max_age` before this call, for code that
    /// reads about as often as it adds. It may lack later adds, even this thread's own.
    ///
    /// Callers share one cached sum, so most calls visit no shard and write nothing. The sum is
    /// never from before a [`set`], [`swap`], [`take`], [`compare_and_set`] or [`add_and_get`]
    /// that happened before this call. Unlike [`get`], it may be lower than an earlier read.
    ///
    /// With `Duration::ZERO` it is [`get`]. On Linux that goes for any `max_age` under two scheduler
    /// ticks, or 2 to 20 ms, since the age is read from the kernel's coarse clock. The age is real
    /// time, which tokio's paused clock does not move.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let bytes = hotcount::Counter::new();
    /// bytes.add(1500);
    /// let over_quota = bytes.get_recent(Duration::from_millis(50)) > 1_000_000;
    /// assert!(!over_quota);
    /// ```
    ///
    /// [`add_and_get`]: Self::add_and_get
    /// [`compare_and_set`]: Self::compare_and_set
    /// [`get`]: Self::get
    /// [`set`]: Self::set
    /// [`swap`]: Self::swap
    /// [`take`]: Self::take
    #[inline]
    #[must_use]
    pub fn get_recent(&self, max_age: Duration) -> i64 {
        match self.shards.cached_sum() {
            Some(cached) if !max_age.is_zero() => {
                let (now, max_age) = (clock::coarse(), clock::nanos(max_age));
                cached.get(now, max_age).unwrap_or_else(|| self.refresh(cached, now, max_age))
            }
            _ => self.get(),
        }
    }

    #[cold]
    #[inline(never)]
    fn refresh(&self, cached: &CachedSum, now: u64, max_age: u64) -> i64 {
        let lag = clock::coarse_lag();
        // A reader does not wait for the lock, whose holder may have lost its core.
        if max_age > lag
            && let Some(_reset_lock) = self.reset_lock.try_lock()
        {
            return cached.store(now, lag, self.get());
        }
        self.get()
    }

    /// Adds `delta` and returns the new value, like `INCRBY`. Takes the counter's lock.
    ///
    /// # Errors
    /// If the result would not fit an `i64`. Nothing is added.
    pub fn add_and_get(&self, delta: i64) -> Result<i64, Overflow> {
        let old = self.replace(|old| old.checked_add(delta));
        old.map(|old| old + delta).map_err(|_| Overflow)
    }

    /// Returns the value and leaves 0. A racing add is in the result or stays in the counter.
    #[must_use = "the count is gone from the counter; `set(0)` discards it"]
    pub fn take(&self) -> i64 {
        self.swap(0)
    }

    /// Stores `value` and returns the old one.
    pub fn swap(&self, value: i64) -> i64 {
        self.replace(|_| Some(value)).unwrap_or_else(|old| old)
    }

    /// Stores `value`.
    pub fn set(&self, value: i64) {
        self.swap(value);
    }

    /// Stores `new` if the value is `old`.
    ///
    /// # Errors
    /// The value found, if it was not `old`.
    pub fn compare_and_set(&self, old: i64, new: i64) -> Result<(), i64> {
        self.replace(|found| (found == old).then_some(new)).map(drop)
    }

    /// Replaces the value by what `decide` makes of it. Returns the old one, as `Err` if it stays.
    fn replace(&self, decide: impl FnOnce(i64) -> Option<i64>) -> Result<i64, i64> {
        let _reset_lock = self.reset_lock.lock();
        // Even a refusal clears the cached sum, or a retry from `get_recent` would meet it again.
        if let Some(cached) = self.shards.cached_sum() {
            cached.clear();
        }
        let old = self.get();
        let new = decide(old).ok_or(old)?;
        // Release: pairs with `get`. The base is added to and not overwritten, since plain adds
        // also land on the base.
        self.base.fetch_add(new.wrapping_sub(old), Release);
        Ok(old)
    }
}

impl Sharded for Counter {
    type Shard = Shard;

    #[inline(always)]
    fn shards(&self) -> &PerThread<Shard> {
        &self.shards
    }
}

impl Default for Counter {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counter")
            .field("value", &self.get())
            .field("shards", &self.shards.iter().len())
            .finish()
    }
}
