//! A faster lookup of the per-thread values of the lowest slots, which can be disabled.
//!
//! It keeps copies of the directory's first entries beside the owner. A thread that finds its own
//! there has, in one load, both its value and the permission that `enable_if` asked for.

use std::ops::Deref;
use std::ptr::{from_ref, null_mut};

use super::sync::{AtomicPtr, MODEL, Relaxed};
use super::{PerThread, fence, slot};

/// How many slots have a shortcut. It is one under loom, so that two threads cover both paths.
const NEAR_SLOTS: usize = if MODEL { 1 } else { 32 };

/// A type that holds the same `PerThread` all its life.
pub(crate) trait Sharded {
    type Shard;

    fn shards(&self) -> &PerThread<Self::Shard>;
}

/// A sharded value with a shortcut to its shards. It never lends that owner mutably, so nothing can
/// drop the values that `near` points to.
pub(crate) struct Shortcut<O: Sharded> {
    /// The enabled threads' shards by `slot::position`, which is never 0.
    near: [AtomicPtr<O::Shard>; NEAR_SLOTS + 1],
    owner: O,
}

impl<O: Sharded> Shortcut<O> {
    /// As `PerThread::own`, but only from `enable_if` until `disable`.
    #[inline(always)]
    pub(crate) fn own(&self) -> Option<&O::Shard> {
        // Relaxed: a holder of this slot stored it, and the slot's hand-over orders that before us.
        let value = self.near.get(slot::position().get())?.load(Relaxed);
        // SAFETY: it is null or one of the owner's values, which are boxed, so a move of `self`
        // leaves them in place, and which only dropping the owner frees.
        unsafe { value.as_ref() }
    }

    /// Turns the shortcut on for this thread, if it has a shard and `is_allowed`.
    #[inline]
    pub(crate) fn enable_if(&self, is_allowed: impl Fn() -> bool) {
        if let Some(near) = self.near.get(slot::position().get())
            && is_allowed()
            && let Some(value) = self.owner.shards().own()
        {
            near.store(from_ref(value).cast_mut(), Relaxed);
            // Pairs with `disable`: either it overwrites our store, or we see why it was called.
            fence::full();
            if !is_allowed() {
                near.store(null_mut(), Relaxed);
            }
        }
    }

    /// Turns the shortcut off for every thread. Call it after whatever makes `is_allowed` false.
    pub(crate) fn disable(&self) {
        fence::full();
        // Relaxed: coherence shows the store to any add that happens after this call.
        self.near[1..].iter().for_each(|near| near.store(null_mut(), Relaxed));
    }
}

impl<O: Sharded + Default> Default for Shortcut<O> {
    fn default() -> Self {
        Self { near: std::array::from_fn(|_| AtomicPtr::new(null_mut())), owner: O::default() }
    }
}

impl<O: Sharded> Deref for Shortcut<O> {
    type Target = O;

    fn deref(&self) -> &O {
        &self.owner
    }
}
