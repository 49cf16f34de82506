//! Keeps a key's entry in the table for its handles, which write a counter beside it.

use std::sync::Arc;

use super::gate::{Entered, Gate};
use crate::counters::Counter;
use crate::keyed::clock::{Nanos, Now, Time};
use crate::shards::sync::{Acquire, fence};
use crate::shards::{CachedSum, Sharded, Shortcut};

/// The counter that a key's handles write.
#[derive(Default)]
pub(super) struct Pin {
    /// The counter's shortcut is disabled unless the gate is free, so a writer that takes the
    /// shortcut need not enter the gate.
    counter: Shortcut<Counter>,
    /// The gate is closed while the key is vacant.
    gate: Gate,
    /// The key's whole value, for `Handle::get_recent`. Written under the key's write lock.
    cached_sum: CachedSum,
}

impl Pin {
    /// What the handles have added. It is out of line, to keep its loop out of every key's read.
    #[inline(never)]
    pub(super) fn sum(&self) -> i64 {
        self.counter.get()
    }

    pub(super) fn take(&self) -> i64 {
        self.counter.take()
    }

    #[inline]
    pub(super) fn cached_sum(&self) -> &CachedSum {
        &self.cached_sum
    }

    pub(super) fn open_until(&self, deadline: Nanos) {
        let was_free = self.gate.is_free();
        self.gate.open_until(deadline);
        if was_free && !self.gate.is_free() {
            self.counter.disable();
        }
    }

    /// Closes the gate. Returns true if the heavy fence must follow, because another thread has a
    /// shard of the counter.
    ///
    /// A writer with no shard uses a full fence, in the add that gains it one too. That pairs with
    /// the fence in `disable`: either its shard is listed here, or it sees the closed gate.
    pub(super) fn close(&self) -> bool {
        // The sum is cleared before the fence in `disable`, which pairs with the one in
        // `Pinned::cached_sum`.
        self.cached_sum.clear();
        if !self.gate.close() {
            return false;
        }
        self.counter.disable();
        let shards = self.counter.shards();
        shards.iter().len() > usize::from(shards.own().is_some())
    }

    #[inline(always)]
    fn leave(&self, entered: Entered) -> Result<(), Unfinished> {
        self.gate.stayed_open(entered).then_some(()).ok_or(Unfinished::Revival)
    }
}

/// A handle's share of a pin. `Table::unpin` ends it, once for all its clones.
#[derive(Clone)]
pub(crate) struct Pinned(Arc<Pin>);

/// What is left to do under the lock after an add through a pin.
pub(crate) enum Unfinished {
    /// The key is gone or expired, and nothing was added.
    Everything,
    /// The add raced with the key's end. If the ended value lacks it, it brings the key back.
    Revival,
}

impl Pinned {
    pub(super) fn new(pin: &Arc<Pin>) -> Self {
        Self(Arc::clone(pin))
    }

    /// Adds by this thread's shortcut. `None` if it has none, and must call `add_checking`.
    #[inline(always)]
    pub(crate) fn add_freely(&self, delta: i64) -> Option<Result<(), Unfinished>> {
        let pin = &*self.0;
        Counter::add_by_shortcut(&pin.counter, delta).then(|| pin.leave(Entered::FREELY))
    }

    pub(crate) fn add_checking(&self, delta: i64, time: &Time) -> Result<(), Unfinished> {
        let pin = &*self.0;
        let entered = pin.gate.enter(&mut Now::new(time)).ok_or(Unfinished::Everything)?;
        let entered = if pin.counter.shards().own().is_some() { entered } else { Entered::UNKNOWN };
        pin.counter.add(delta);
        pin.counter.enable_if(|| pin.gate.is_free());
        pin.leave(entered)
    }

    /// The key's cached sum, unless the key is gone or expired.
    #[inline]
    pub(crate) fn cached_sum(&self, now: &mut Now<'_>) -> Option<&CachedSum> {
        self.0.gate.enter(now)?;
        // Pairs with `Pin::close`: a gate that is open for a new life shows the old sum cleared.
        fence(Acquire);
        Some(&self.0.cached_sum)
    }

    /// Whether an add is waiting in the counter. Meaningful while the key is vacant and locked.
    pub(crate) fn holds_a_count(&self) -> bool {
        self.0.counter.get() != 0
    }
}
