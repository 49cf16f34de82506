//! Reader-writer locks whose readers write no shared memory while writers are rare.
//!
//! An ordinary read lock changes the lock's word, so readers pass its cache line from core to core.
//! While a lock is *biased*, a registered reader writes the lock's address to a line of its own
//! instead, fences, and checks the bias. A writer ends the bias, fences, and waits for the readers
//! that it finds. One of the two always sees the other. Dice and Kogan call this BRAVO.
//!
//! The weakness is that ending a bias visits every registered reader, so it is restored only after
//! a run of reads with no writer.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{self, AtomicU16, AtomicU32};
use std::time::Duration;

use crossbeam_utils::{Backoff, CachePadded};

use super::sync::{
    Acquire, AtomicBool, AtomicUsize, MODEL, Relaxed, Release, RwLock, RwLockReadGuard,
    RwLockWriteGuard, UnsafeCell,
};
use super::{Masked, PerThread, fence};

const OUTSIDE: usize = 0;

/// How many calls to `favour_readers`, with no writer between them, bias a lock. Callers sample one
/// read in 64, so a lock that is written once in ten calls is seldom biased in vain.
const QUIET_SAMPLES: usize = if MODEL { 1 } else { 3 };

/// Each group of this many registered readers adds one to `QUIET_SAMPLES`, which keeps the writers'
/// visits to them well under one for each read.
const READERS_PER_SAMPLE: usize = 16;

/// Locks that share one list of readers. Each guards a `T`, and has an unguarded `X` beside it.
pub(super) struct BiasedLocks<T, X> {
    locks: Locks<T, X>,
    /// For each registered thread, the address of the lock that it is reading by its bias.
    readers: PerThread<AtomicUsize>,
}

type Locks<T, X> = Masked<Box<[CachePadded<Lock<T, X>>]>>;

/// The fields are in this order so that the lock's word shares its cache line with the start of the
/// value, and not with the flags. A look at a flag on that line would fetch it once to read and
/// again to lock.
///
/// The fields after `biased` only tune the speed, so they are relaxed, and hidden from loom.
#[repr(C)]
struct Lock<T, X> {
    word: RwLock<()>,
    value: UnsafeCell<T>,
    /// The bias is set under the read lock, and cleared under the write lock.
    biased: AtomicBool,
    has_long_reader: atomic::AtomicBool,
    /// Calls to `favour_readers` since the last writer.
    quiet_samples: AtomicU16,
    /// The writers that wait for the lock. They are counted only while there is a long reader.
    waiting_writers: AtomicU32,
    unguarded: X,
}

// SAFETY: the guards give out `&T` to many threads or `&mut T` to one, as any `RwLock` does.
unsafe impl<T: Send + Sync, X: Sync> Sync for Lock<T, X> {}

impl<T, X> Lock<T, X> {
    #[inline(always)]
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

impl<T: Default, X: Default> BiasedLocks<T, X> {
    /// `count` is a power of two, and indices wrap at it.
    pub(super) fn new(count: usize) -> Self {
        let lock = || Lock {
            word: RwLock::new(()),
            biased: AtomicBool::new(false),
            has_long_reader: false.into(),
            quiet_samples: AtomicU16::new(0),
            waiting_writers: AtomicU32::new(0),
            value: UnsafeCell::new(T::default()),
            unguarded: X::default(),
        };
        Self { locks: Masked::new(count, || lock().into()), readers: PerThread::new() }
    }
}

impl<T, X> BiasedLocks<T, X> {
    pub(super) fn len(&self) -> usize {
        self.locks.len()
    }

    #[inline(always)]
    pub(super) fn unguarded(&self, index: usize) -> &X {
        &self.locks[index].unguarded
    }

    /// Locks for reading, by the bias if there is one. Use it only for short reads, since a writer
    /// has to poll for their end.
    #[inline(always)]
    pub(super) fn read(&self, index: usize) -> ReadGuard<'_, T> {
        let lock = &*self.locks[index];
        // Relaxed: only this thread writes its announcement, and the bias is checked again below.
        if lock.biased.load(Relaxed)
            && let Some(reader) = self.readers.own()
            && reader.load(Relaxed) == OUTSIDE
        {
            // Release: a writer that waits for our previous read may see this store and not `OUTSIDE`.
            reader.store(lock.address(), Release);
            // Pairs with the fence in `end_bias`.
            fence::full();
            // Acquire: pairs with `favour_readers`, and shows what earlier writers did.
            if lock.biased.load(Acquire) {
                return ReadGuard { value: &lock.value, access: Access::Announced(reader) };
            }
            reader.store(OUTSIDE, Release);
        }
        self.read_locked(index)
    }

    /// Reads under the lock's word, whatever the bias.
    #[inline(always)]
    pub(super) fn read_locked(&self, index: usize) -> ReadGuard<'_, T> {
        let lock = &*self.locks[index];
        ReadGuard { value: &lock.value, access: Access::Locked { _word: lock.word.read() } }
    }

    #[inline(always)]
    pub(super) fn write(&self, index: usize) -> WriteGuard<'_, T> {
        let lock = &*self.locks[index];
        let word = match lock.has_long_reader.load(Relaxed) {
            true => Self::wait_to_write(lock),
            false => lock.word.write(),
        };
        if lock.quiet_samples.load(Relaxed) != 0 {
            lock.quiet_samples.store(0, Relaxed);
        }
        // Relaxed: the word orders this after the store that set it.
        if lock.biased.load(Relaxed) {
            self.end_bias(lock);
        }
        WriteGuard { value: &lock.value, _word: word }
    }

    #[cold]
    fn wait_to_write(lock: &Lock<T, X>) -> RwLockWriteGuard<'_, ()> {
        lock.waiting_writers.fetch_add(1, Relaxed);
        let word = lock.word.write();
        lock.waiting_writers.fetch_sub(1, Relaxed);
        word
    }

    #[cold]
    fn end_bias(&self, lock: &Lock<T, X>) {
        lock.biased.store(false, Relaxed);
        // Pairs with the fence in `read`. A reader registers before that fence, so one that is
        // missing from the list below finds the bias gone.
        fence::full();
        for reader in self.readers.iter() {
            let backoff = Backoff::new();
            // Acquire: pairs with the reader's stores, and orders its reads before our writes.
            while reader.load(Acquire) == lock.address() {
                pause(&backoff);
            }
        }
    }

    /// Marks the start or end of a long read. During one, writers that arrive show in
    /// `has_waiting_writer`.
    pub(super) fn set_long_reader(&self, index: usize, is_reading: bool) {
        self.locks[index].has_long_reader.store(is_reading, Relaxed);
    }

    #[inline]
    pub(super) fn has_waiting_writer(&self, index: usize) -> bool {
        self.locks[index].waiting_writers.load(Relaxed) > 0
    }

    /// Whether this thread's next read of the lock is likely to go by the bias.
    pub(super) fn is_biased(&self, index: usize) -> bool {
        self.locks[index].biased.load(Relaxed) && self.readers.own().is_some()
    }

    /// Notes a sampled read. After enough with no writer, it registers this thread as a reader, and
    /// biases the lock until its next writer.
    pub(super) fn favour_readers(&self, index: usize) {
        let lock = &*self.locks[index];
        let samples = lock.quiet_samples.load(Relaxed).saturating_add(1);
        lock.quiet_samples.store(samples, Relaxed);
        if usize::from(samples) >= QUIET_SAMPLES + self.readers.iter().len() / READERS_PER_SAMPLE
            && self.readers.own_or_insert(|| AtomicUsize::new(OUTSIDE)).is_some()
        {
            let _no_writer = lock.word.read();
            // Release: pairs with `read`.
            lock.biased.store(true, Release);
        }
    }
}

/// Spins, then yields, then sleeps, so that a preempted reader of lower priority gets to finish.
fn pause(backoff: &Backoff) {
    #[cfg(hotcount_loom)]
    loom::thread::yield_now();
    if backoff.is_completed() && !MODEL {
        std::thread::sleep(Duration::from_micros(50));
    } else {
        backoff.snooze();
    }
}

pub(super) struct ReadGuard<'a, T> {
    value: &'a UnsafeCell<T>,
    access: Access<'a>,
}

/// How a reader got in. `Locked` keeps this from being `Send`, so an announcement stays on its thread.
enum Access<'a> {
    Announced(&'a AtomicUsize),
    Locked { _word: RwLockReadGuard<'a, ()> },
}

impl<T> Drop for ReadGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // Shows loom that the value was in use until now.
        self.value.with(|_| ());
        if let Access::Announced(reader) = self.access {
            // Release: pairs with `end_bias`.
            reader.store(OUTSIDE, Release);
        }
    }
}

impl<T> Deref for ReadGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: `write` returns only once the word has no readers and no announcement names the
        // lock, and this guard keeps up one of the two.
        self.value.with(|value| unsafe { &*value })
    }
}

pub(super) struct WriteGuard<'a, T> {
    value: &'a UnsafeCell<T>,
    _word: RwLockWriteGuard<'a, ()>,
}

impl<T> Deref for WriteGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: as in `deref_mut`.
        self.value.with(|value| unsafe { &*value })
    }
}

impl<T> DerefMut for WriteGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the word, the bias has ended and its readers have left. Nobody
        // can restore the bias without the word.
        self.value.with_mut(|value| unsafe { &mut *value })
    }
}
