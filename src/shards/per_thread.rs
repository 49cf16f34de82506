//! One cache-padded value per thread slot, found without a lock.
//!
//! A directory maps slots to values and also lists the values densely, so a sum visits only the
//! threads that have one. Values never move or die before the whole does. A directory that is too
//! small is replaced by one for at least twice the slots and kept, since a reader may still be in it.

use std::marker::PhantomData;
use std::ptr::null_mut;

use crossbeam_utils::CachePadded;

use super::slot;
use super::sync::{Acquire, AtomicPtr, AtomicUsize, MODEL, Mutex, Relaxed, Release, const_fn};

/// Sixteen pointers fill a padded line of the dense list.
const MIN_SLOTS: usize = if MODEL { 1 } else { 16 };

/// These slots' entries lie in the directory itself. That spares an add two of its six loads, which
/// nearly doubles its speed on Zen 3. One in a model, so that two threads take both ways.
pub(super) const NEAR_SLOTS: usize = if MODEL { 1 } else { 32 };

type Entry<T> = AtomicPtr<CachePadded<T>>;

/// Moves the calling branch out of the way, so that the other one runs with no jump.
#[cold]
#[inline]
fn lay_out_last() {}

pub(crate) struct PerThread<T> {
    newest: AtomicPtr<Directory<T>>,
    inserting: Mutex<()>,
    /// Values are shared between threads and dropped by any, as in an `Arc`.
    values: PhantomData<std::sync::Arc<T>>,
}

/// Aligned so that no neighbouring allocation's writes evict it.
#[repr(align(64))]
struct Directory<T> {
    near: [Entry<T>; NEAR_SLOTS],
    far: Box<[Entry<T>]>,
    dense: Box<[Entry<T>]>,
    len: AtomicUsize,
    older: *mut Directory<T>,
}

impl<T> Directory<T> {
    fn new(slots: usize, older: *mut Self) -> Self {
        let empty = |_| AtomicPtr::new(null_mut());
        Self {
            near: std::array::from_fn(empty),
            far: (NEAR_SLOTS..slots).map(empty).collect(),
            dense: (0..slots).map(empty).collect(),
            len: AtomicUsize::new(0),
            older,
        }
    }

    fn slots(&self) -> usize {
        self.dense.len()
    }

    fn by_slot(&self) -> impl Iterator<Item = &Entry<T>> {
        self.near.iter().chain(&self.far).take(self.slots())
    }

    /// The slot's value, or null.
    #[inline(always)]
    fn value_of(&self, slot: usize) -> *mut CachePadded<T> {
        // Relaxed: a holder of this slot stored it, and the slot's hand-over orders that before
        // us; or `grown` copied it, and `directory` does.
        if let Some(entry) = self.near.get(slot) {
            return entry.load(Relaxed);
        }
        lay_out_last();
        self.far.get(slot - NEAR_SLOTS).map_or(null_mut(), |entry| entry.load(Relaxed))
    }

    /// Only one thread at a time may call this.
    fn push(&self, value: *mut CachePadded<T>) {
        let len = self.len.load(Relaxed);
        self.dense[len].store(value, Relaxed);
        // Release: pairs with `listed`, and publishes both the entry and the value behind it.
        self.len.store(len + 1, Release);
    }

    #[inline]
    fn listed(&self) -> &[Entry<T>] {
        &self.dense[..self.len.load(Acquire)]
    }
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
        let directory = Directory::new(count, null_mut());
        for slot in directory.by_slot() {
            let value = Box::into_raw(Box::default());
            directory.push(value);
            if owned {
                slot.store(value, Relaxed);
            }
        }
        Self {
            newest: AtomicPtr::new(Box::into_raw(Box::new(directory))),
            inserting: Mutex::new(()),
            values: PhantomData,
        }
    }

    #[inline(always)]
    fn directory(&self) -> Option<&Directory<T>> {
        // Acquire: pairs with the store in `grown`, and shows the directory's contents.
        let newest = self.newest.load(Acquire);
        // SAFETY: a published directory is a live box that only `drop` frees.
        unsafe { newest.as_ref() }
    }

    /// The value of this thread's slot. No other live thread gets the same one from here.
    #[inline(always)]
    pub(crate) fn own(&self) -> Option<&T> {
        let value = self.directory()?.value_of(slot::current());
        // SAFETY: a listed value is a live box that only `drop` frees.
        unsafe { value.as_ref() }.map(|padded| &**padded)
    }

    /// Like `own`, but leases a slot and makes the value if need be.
    pub(crate) fn own_or_insert(&self, make: impl FnOnce() -> T) -> Option<&T> {
        self.own().or_else(|| slot::with_lease(|slot| self.insert(slot, make))?)
    }

    fn insert(&self, slot: usize, make: impl FnOnce() -> T) -> Option<&T> {
        // A slot leased just now may come with its last holder's value.
        if let Some(value) = self.own() {
            return Some(value);
        }
        let value = Box::new(CachePadded::new(make()));
        let _inserting = self.inserting.lock();
        let directory = match self.directory() {
            Some(directory) if slot < directory.slots() => directory,
            _ => self.grown((slot + 1).next_power_of_two().max(MIN_SLOTS)),
        };
        let entry = directory.by_slot().nth(slot)?;
        let value = Box::into_raw(value);
        directory.push(value);
        entry.store(value, Relaxed);
        self.own()
    }

    /// The caller holds `inserting`, which also orders the relaxed copies below.
    fn grown(&self, slots: usize) -> &Directory<T> {
        let grown = Directory::new(slots, self.newest.load(Relaxed));
        if let Some(old) = self.directory() {
            for (new, old) in grown.by_slot().zip(old.by_slot()) {
                new.store(old.load(Relaxed), Relaxed);
            }
            for value in old.listed() {
                grown.push(value.load(Relaxed));
            }
        }
        let grown = Box::into_raw(Box::new(grown));
        self.newest.store(grown, Release);
        // SAFETY: just boxed, and only `drop` frees it.
        unsafe { &*grown }
    }

    /// Every value, in the order of insertion. `nth` takes constant time.
    #[inline]
    pub(crate) fn iter(&self) -> Values<'_, T> {
        Values(self.directory().map_or(&[][..], Directory::listed).iter())
    }
}

pub(crate) struct Values<'a, T>(std::slice::Iter<'a, Entry<T>>);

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
        for value in self.directory().map_or(&[][..], Directory::listed) {
            // SAFETY: the newest directory lists each boxed value once, and nothing borrows them.
            drop(unsafe { Box::from_raw(value.load(Relaxed)) });
        }
        let mut next = self.newest.load(Relaxed);
        while !next.is_null() {
            // SAFETY: each directory is a box that stands once in this chain.
            next = unsafe { Box::from_raw(next) }.older;
        }
    }
}
