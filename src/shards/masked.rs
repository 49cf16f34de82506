//! A slice whose indices wrap, so that a lookup on a hot path has no bounds check to branch on.

use std::ops::{Deref, Index, IndexMut};

/// A slice whose length is a power of two, behind `P`, which is a `Box` or an `Arc`.
#[derive(Clone)]
pub(crate) struct Masked<P> {
    items: P,
    mask: usize,
}

/// Pointers that lead to the same slice every time.
pub(crate) trait StableSlice:
    Deref<Target = [Self::Item]> + FromIterator<Self::Item>
{
    type Item;
}

impl<T> StableSlice for Box<[T]> {
    type Item = T;
}

impl<T> StableSlice for std::sync::Arc<[T]> {
    type Item = T;
}

impl<P: StableSlice> Masked<P> {
    /// Rounds `len` up to a power of two.
    pub(crate) fn new(len: usize, make: impl FnMut() -> P::Item) -> Self {
        let items: P = std::iter::repeat_with(make).take(len.next_power_of_two()).collect();
        Self { mask: items.len() - 1, items }
    }

    pub(crate) fn len(&self) -> usize {
        self.mask + 1
    }
}

impl<P: StableSlice> Index<usize> for Masked<P> {
    type Output = P::Item;

    #[inline(always)]
    fn index(&self, index: usize) -> &P::Item {
        // SAFETY: `mask` is the last index of the slice, which is never empty and never replaced.
        unsafe { self.items.get_unchecked(index & self.mask) }
    }
}

impl<T> IndexMut<usize> for Masked<Box<[T]>> {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut T {
        // SAFETY: as in `index`.
        unsafe { self.items.get_unchecked_mut(index & self.mask) }
    }
}
