//! Per-thread values that only their thread ever sees, so it may change them without a lock.

use std::cell::RefCell;

use super::PerThread;
use super::sync::UnsafeCell;

/// A value passes to the slot's next holder when its thread exits, and is dropped with the whole.
pub(crate) struct Private<T>(PerThread<Unshared<T>>);

/// The outer cell lets loom check that no two threads overlap in it. The inner one turns away a
/// call from within a call, such as a key's `Eq` that uses the same map.
struct Unshared<T>(UnsafeCell<RefCell<T>>);

// SAFETY: `Private` reaches a value only through `own`, which serves one live thread at a time,
// and the slot's hand-over orders one holder before the next. So the value moves but is not shared.
unsafe impl<T: Send> Sync for Unshared<T> {}

impl<T> Private<T> {
    pub(crate) fn new() -> Self {
        Self(PerThread::new())
    }

    /// Runs `change` on this thread's value, unless it has none or is using it already.
    #[inline(always)]
    pub(crate) fn with<R>(&self, change: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.0.own()?.enter(change)
    }

    /// Like `with`, but gives the thread a default value first if it can have one.
    pub(crate) fn with_or_default<R>(&self, change: impl FnOnce(&mut T) -> R) -> Option<R>
    where
        T: Default,
    {
        let make = || Unshared(UnsafeCell::new(RefCell::default()));
        self.0.own_or_insert(make)?.enter(change)
    }
}

impl<T> Unshared<T> {
    #[inline(always)]
    fn enter<R>(&self, change: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.0.with_mut(
            #[inline(always)]
            |cell| {
                // SAFETY: only shared references to the `RefCell` are made, and only by the slot's
                // holder. The slot is given up in a thread-local's destructor, never within this call.
                let mut value = unsafe { &*cell }.try_borrow_mut().ok()?;
                Some(change(&mut value))
            },
        )
    }
}
