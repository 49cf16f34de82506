//! Maps slots to a `PerThread`'s values and lists them densely, in one allocation.
//!
//! An add's time depends on how many loads it makes. So the entries follow the header directly, and
//! their number is kept in the low bits of the pointer: an entry is one load away, bounds check
//! included. Entry 0 belongs to no slot. A null pointer reads as a directory of that entry alone,
//! so the bounds check is the null check too. Valgrind may take such an inner pointer, in a static
//! counter, for a possible leak.

use std::alloc::{Layout, alloc, dealloc, handle_alloc_error};
use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::ptr::{NonNull, null_mut};
use std::slice;

use super::CachedSum;
use super::sync::{Acquire, AtomicPtr, AtomicUsize, Relaxed, Release};

/// The bits that `Header`'s alignment leaves free. They hold the logarithm of `entries`.
const SIZE_BITS: usize = 63;

/// The start of a directory. One entry for each slot follows it, and then as many for the dense
/// list.
#[repr(align(64))]
pub(super) struct Header<T> {
    listed: AtomicUsize,
    older: Tagged<T>,
    cached_sum: CachedSum,
}

/// A directory's address and size, or null.
pub(super) type Tagged<T> = *mut Header<T>;

pub(super) struct Directory<'a, T> {
    tagged: NonNull<Header<T>>,
    life: PhantomData<&'a AtomicPtr<T>>,
}

impl<'a, T> Directory<'a, T> {
    /// An empty directory for at least `slots`, which lives until it is passed to `free_chain`.
    pub(super) fn allocate(slots: usize, older: Tagged<T>) -> Self {
        let count = (slots + 1).next_power_of_two();
        let layout = Self::layout(count);
        // SAFETY: the header gives the layout a size.
        let header = NonNull::new(unsafe { alloc(layout) }.cast::<Header<T>>())
            .unwrap_or_else(|| handle_alloc_error(layout));
        // SAFETY: the layout has room for the header and these entries, which it aligns.
        unsafe {
            header.write(Header {
                listed: AtomicUsize::new(0),
                older,
                cached_sum: CachedSum::default(),
            });
            let entries = header.add(1).cast::<AtomicPtr<T>>();
            (0..2 * count).for_each(|index| entries.add(index).write(AtomicPtr::new(null_mut())));
        }
        let tagged = header.map_addr(|address| address | count.ilog2() as usize);
        Self { tagged, life: PhantomData }
    }

    /// A directory fills whole 64-byte cache lines, to keep a neighbouring allocation's writes off
    /// them.
    fn layout(entries: usize) -> Layout {
        let whole = Layout::array::<[AtomicPtr<T>; 2]>(entries)
            .and_then(|entries| Layout::new::<Header<T>>().extend(entries));
        whole.expect("a few thousand slots at most").0.pad_to_align()
    }

    /// # Safety
    /// `tagged` is null, or comes from `Directory::tagged` and is not freed while the result or
    /// anything borrowed from it is in use.
    #[inline(always)]
    pub(super) unsafe fn from_tagged(tagged: Tagged<T>) -> Option<Self> {
        Some(Self { tagged: NonNull::new(tagged)?, life: PhantomData })
    }

    /// The entry of the slot at `position`, if there is a directory and it reaches that far.
    ///
    /// # Safety
    /// As for `from_tagged`.
    #[inline(always)]
    pub(super) unsafe fn entry(
        tagged: Tagged<T>,
        position: NonZeroUsize,
    ) -> Option<&'a AtomicPtr<T>> {
        if position.get() >> (tagged.addr() & SIZE_BITS) != 0 {
            return None;
        }
        let start = tagged.map_addr(|address| address & !SIZE_BITS);
        // SAFETY: no position passes the check above for null, so this is a directory that has
        // more than `position` entries right after its header, and they live for `'a`.
        Some(unsafe { &*start.add(1).cast::<AtomicPtr<T>>().add(position.get()) })
    }

    /// Frees a directory and all older ones, but not their values.
    ///
    /// # Safety
    /// `newest` is null or comes from `Directory::tagged`, and none of them is used again.
    pub(super) unsafe fn free_chain(mut newest: Tagged<T>) {
        // SAFETY: each link is such a pointer, and stands once in the chain.
        while let Some(directory) = unsafe { Self::from_tagged(newest) } {
            newest = directory.header().older;
            // SAFETY: `allocate` used this layout, and atomics need no dropping.
            unsafe { dealloc(directory.start().cast(), Self::layout(directory.entries())) };
        }
    }

    pub(super) fn tagged(&self) -> Tagged<T> {
        self.tagged.as_ptr()
    }

    #[inline(always)]
    fn start(&self) -> *mut Header<T> {
        self.tagged.as_ptr().map_addr(|address| address & !SIZE_BITS)
    }

    #[inline(always)]
    fn entries(&self) -> usize {
        1 << (self.tagged.addr().get() & SIZE_BITS)
    }

    #[inline(always)]
    fn header(&self) -> &'a Header<T> {
        // SAFETY: `allocate` wrote it, and it lives for `'a`.
        unsafe { &*self.start() }
    }

    #[inline(always)]
    pub(super) fn by_slot(&self) -> &'a [AtomicPtr<T>] {
        // SAFETY: `allocate` wrote these right after the header, and they live for `'a`.
        let entries = unsafe { slice::from_raw_parts(self.start().add(1).cast(), self.entries()) };
        &entries[1..]
    }

    #[inline]
    fn dense(&self) -> &'a [AtomicPtr<T>] {
        // SAFETY: as in `by_slot`, for the second half of the entries.
        unsafe {
            let first = self.start().add(1).cast::<AtomicPtr<T>>().add(self.entries());
            slice::from_raw_parts(first, self.entries())
        }
    }

    #[inline]
    pub(super) fn cached_sum(&self) -> &'a CachedSum {
        &self.header().cached_sum
    }

    /// Lists a value. Only one thread at a time may call this.
    pub(super) fn push(&self, value: *mut T) {
        let listed = self.header().listed.load(Relaxed);
        self.dense()[listed].store(value, Relaxed);
        // Release: pairs with `listed`, and publishes both the entry and the value behind it.
        self.header().listed.store(listed + 1, Release);
    }

    #[inline]
    pub(super) fn listed(&self) -> &'a [AtomicPtr<T>] {
        // SAFETY: `push` counts an entry only after it has indexed it.
        unsafe { self.dense().get_unchecked(..self.header().listed.load(Acquire)) }
    }
}
