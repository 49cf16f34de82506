//! Keeps a key's entry in the table for its handles, which write a counter beside it.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use super::gate::{Entered, Gate};
use super::{Entry, Locked, Table, Value};
use crate::counters::Counter;
use crate::keyed::clock::{Now, Tick, Time};
use crate::shards::sync::{Acquire, Relaxed, fence};
use crate::shards::{CachedSum, Sharded, Shortcut};

/// The counter that a key's handles write.
#[derive(Default)]
pub(super) struct Pin {
    /// The counter's shortcut is disabled unless the gate is free, so a writer that takes the
    /// shortcut need not enter the gate.
    pub(super) counter: Shortcut<Counter>,
    /// Closed while the key is vacant.
    gate: Gate,
    /// The key's whole value, for `Handle::get_recent`. Written under the key's write lock.
    cached_sum: CachedSum,
}

impl Pin {
    /// This is out of line, to keep the loop over its shards out of every read.
    #[inline(never)]
    pub(super) fn sum(&self) -> i64 {
        self.counter.get()
    }

    pub(super) fn open_until(&self, deadline: Tick) {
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

/// One claim on an entry, to be ended with `Table::unpin`. Clones share the claim.
#[derive(Clone)]
pub(crate) struct Pinned(Arc<Pin>);

/// What is left to do under the lock after an add through a pin.
pub(crate) enum Unfinished {
    /// The key is gone or expired, and nothing was added.
    Everything,
    /// The add raced with the key's end. If it was not taken along, it brings the key back.
    Revival,
}

impl Pinned {
    /// `None` if this thread has no shortcut: then `add_checking` is needed.
    #[inline(always)]
    pub(crate) fn add_freely(&self, delta: i64) -> Option<Result<(), Unfinished>> {
        let pin = &*self.0;
        pin.counter.try_add(delta).then(|| pin.leave(Entered::FREELY))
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

impl<V: Value> Entry<V> {
    /// The sum that the key's handles share, if it has any.
    pub(crate) fn cached_sum(&self) -> Option<&CachedSum> {
        self.pin().map(|pin| &pin.cached_sum)
    }
}

impl<V: Value> Locked<'_, V> {
    pub(crate) fn pinned(&mut self) -> Pinned {
        let (deadline, hash) = (self.deadline(), self.hash);
        self.end_view();
        let hot = self.make_hot(hash);
        hot.handles += 1;
        let pin = hot.pin.get_or_insert_default();
        pin.open_until(deadline);
        Pinned(Arc::clone(pin))
    }
}

impl<K: Hash + Eq, V: Value, S: BuildHasher> Table<K, V, S> {
    pub(crate) fn time(&self) -> &Time {
        &self.settings.time
    }

    /// Creates the pinned key anew if it is vacant and a racing add was left in its counter.
    pub(crate) fn revive_for(
        &self,
        key: &K,
        pinned: &Pinned,
        created: impl FnOnce(&mut Locked<'_, V>),
    ) {
        let key = self.hashed(key);
        let mut partition = self.lock(self.partition_of(key));
        if let Some(entry) = partition.rows.get_mut(key.hash, key.key)
            && entry.is_vacant()
            && pinned.holds_a_count()
        {
            self.revive(entry);
            super::run(entry, partition.schedule, key.hash, self.now(), true, created);
        }
    }

    /// Ends one claim. No add may be under way through it.
    pub(crate) fn unpin<Q>(&self, key: &Q)
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let key = self.hashed(key);
        let mut partition = self.lock(self.partition_of(key));
        let Some(entry) = partition.rows.get_mut(key.hash, key.key) else { return };
        entry.end_view();
        let Some(hot) = entry.hot_mut() else { return };
        hot.handles -= 1;
        let last = hot.handles == 0;
        if let Some(pin) = hot.pin.take_if(|_| last) {
            entry.value.settle(&V::Grant::default(), pin.counter.get());
        }
        partition.schedule.track(entry);
        if last && entry.is_vacant() {
            self.totals.vacant.fetch_sub(1, Relaxed);
            partition.remove_unpinned_vacancy(key.hash);
            partition.shrink();
        }
    }
}
