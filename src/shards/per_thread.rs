//! One cache-padded value per thread slot, found without a lock.
//!
//! A directory maps slots to values and also lists the values densely, so a sum visits only the
//! threads that have one. Values never move or die before the whole does. A directory that is too
//! small is replaced by one at least twice its size and kept, since a reader may still be in it;
//! all the old ones together have fewer slots than the newest.

use std::marker::PhantomData;
use std::ptr::null_mut;

use crossbeam_utils::CachePadded;

use super::directory::{Directory, Header};
use super::random::Draw;
use super::sync::{Acquire, AtomicPtr, MODEL, Mutex, MutexGuard, Relaxed, Release, const_fn};
use super::{CachedSum, slot};

/// The slots of a first directory, which are enough that most processes never replace a directory.
const MIN_SLOTS: usize = if MODEL { 1 } else { 15 };

pub(crate) struct PerThread<T> {
    newest: AtomicPtr<Header<CachePadded<T>>>,
    inserting: Mutex<()>,
    /// Values are shared between threads and dropped by any, as in an `Arc`.
    values: PhantomData<std::sync::Arc<T>>,
}

impl<T> PerThread<T> {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self {
                newest: AtomicPtr::new(null_mut()),
                inserting: Mutex::new(()),
                values: PhantomData,
            }
        }
    }

    /// Holds `count` values from the start. If `owned`, value `n` belongs to slot `n`.
    pub(crate) fn filled(count: usize, owned: bool) -> Self
    where
        T: Default,
    {
        let directory = Directory::allocate(count, null_mut());
        for slot in &directory.by_slot()[..count] {
            let value = Box::into_raw(Box::default());
            directory.push(value);
            if owned {
                slot.store(value, Relaxed);
            }
        }
        Self {
            newest: AtomicPtr::new(directory.tagged()),
            inserting: Mutex::new(()),
            values: PhantomData,
        }
    }

    #[inline(always)]
    fn directory(&self) -> Option<Directory<'_, CachePadded<T>>> {
        // Acquire: pairs with the store in `grown`, and shows the directory's contents.
        let newest = self.newest.load(Acquire);
        // SAFETY: only null or a directory is ever stored there, and only `drop` frees it.
        unsafe { Directory::from_tagged(newest) }
    }

    #[inline]
    fn listed(&self) -> &[AtomicPtr<CachePadded<T>>] {
        self.directory().map_or(&[], |directory| directory.listed())
    }

    /// The value of this thread's slot. No other live thread gets the same one from here.
    #[inline(always)]
    pub(crate) fn own(&self) -> Option<&T> {
        // Acquire: as in `directory`.
        let newest = self.newest.load(Acquire);
        // SAFETY: only null or a directory is ever stored there, and only `drop` frees it.
        let entry = unsafe { Directory::entry(newest, slot::position()) }?;
        // Relaxed: a holder of this slot stored it, and the slot's hand-over orders that before
        // us; or `grown` copied it, and the load above does.
        let value = entry.load(Relaxed);
        // SAFETY: a listed value is a live box that only `drop` frees.
        unsafe { value.as_ref() }.map(|padded| &**padded)
    }

    /// Like `own`, but occupies a slot and makes the value if need be.
    pub(crate) fn own_or_insert(&self, make: impl FnOnce() -> T) -> Option<&T> {
        self.own_or_insert_with(make, || Some(self.inserting.lock()))
    }

    /// Like `own_or_insert`, but gives up if another thread is inserting.
    ///
    /// A global allocator may call this, provided that nobody calls `own_or_insert` on the same
    /// `PerThread`. Waiting for the lock, and waking a waiter, both use parking_lot's table of
    /// threads, and parking_lot allocates while it holds that table locked.
    pub(crate) fn own_or_try_insert(&self, make: impl FnOnce() -> T) -> Option<&T> {
        self.own_or_insert_with(make, || self.inserting.try_lock())
    }

    fn own_or_insert_with<'a>(
        &'a self,
        make: impl FnOnce() -> T,
        lock: impl FnOnce() -> Option<MutexGuard<'a, ()>>,
    ) -> Option<&'a T> {
        // A slot occupied just now may come with its last holder's value.
        let set_up = |slot| self.own().or_else(|| self.insert(slot, lock()?, make));
        self.own().or_else(|| slot::with_slot(set_up)?)
    }

    fn insert(
        &self,
        slot: usize,
        _inserting: MutexGuard<'_, ()>,
        make: impl FnOnce() -> T,
    ) -> Option<&T> {
        let value = Box::new(CachePadded::new(make()));
        let directory = match self.directory() {
            Some(directory) if slot < directory.by_slot().len() => directory,
            _ => self.grown((slot + 1).max(MIN_SLOTS)),
        };
        let value = Box::into_raw(value);
        directory.push(value);
        directory.by_slot()[slot].store(value, Relaxed);
        self.own()
    }

    /// Replaces the directory by a larger copy. The caller holds `inserting`, which also orders the
    /// relaxed copies below.
    fn grown(&self, slots: usize) -> Directory<'_, CachePadded<T>> {
        let grown = Directory::allocate(slots, self.newest.load(Relaxed));
        if let Some(old) = self.directory() {
            for (new, old) in grown.by_slot().iter().zip(old.by_slot()) {
                new.store(old.load(Relaxed), Relaxed);
            }
            for value in old.listed() {
                grown.push(value.load(Relaxed));
            }
        }
        self.newest.store(grown.tagged(), Release);
        grown
    }

    /// The cached sum of the values, or `None` before the first value. A new directory empties it.
    #[inline]
    pub(crate) fn cached_sum(&self) -> Option<&CachedSum> {
        self.directory().map(|directory| directory.cached_sum())
    }

    #[inline]
    pub(crate) fn pick(&self, draw: Draw) -> Option<&T> {
        let mut values = Values(self.directory()?.listed().iter(), PhantomData);
        values.nth(draw.below(values.len()))
    }

    /// Every value, in the order of insertion. `nth` takes constant time.
    #[inline]
    pub(crate) fn iter(&self) -> Values<'_, T> {
        Values(self.listed().iter(), PhantomData)
    }
}

pub(crate) struct Values<'a, T>(
    std::slice::Iter<'a, AtomicPtr<CachePadded<T>>>,
    PhantomData<&'a T>,
);

impl<'a, T> Iterator for Values<'a, T> {
    type Item = &'a T;

    #[inline]
    fn next(&mut self) -> Option<&'a T> {
        self.nth(0)
    }

    #[inline]
    fn nth(&mut self, n: usize) -> Option<&'a T> {
        // Relaxed: `listed` has acquired every entry in the slice.
        let value = self.0.nth(n)?.load(Relaxed);
        // SAFETY: a listed value is a live box, freed only by the `PerThread` that `'a` borrows.
        Some(unsafe { &*value })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<T> ExactSizeIterator for Values<'_, T> {}

impl<T> Drop for PerThread<T> {
    fn drop(&mut self) {
        for value in self.listed() {
            // SAFETY: the newest directory lists each boxed value once, and nothing borrows them.
            drop(unsafe { Box::from_raw(value.load(Relaxed)) });
        }
        // SAFETY: it is null or this chain's newest directory, and nothing borrows any of them.
        unsafe { Directory::free_chain(self.newest.load(Relaxed)) };
    }
}
