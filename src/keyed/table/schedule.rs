//! What a partition will have to tidy: keys that will expire and keys that may cool.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::entry::{Entry, Value};
use crate::keyed::clock::{NEVER, Nanos};
use crate::shards::sync::{Acquire, AtomicU64, Mutex, Relaxed, Release};

/// A schedule is changed only under the partition's write lock, so its own mutex is never waited
/// for. The two times are read without a lock, to learn whether the partition's lock is worth
/// taking.
pub(super) struct Schedule {
    next_expiry: AtomicU64,
    next_cooling: AtomicU64,
    /// Allocated on first use, which keeps an empty map small.
    lists: Mutex<Option<Box<Lists>>>,
}

#[derive(Default)]
struct Lists {
    /// For every key with a lifetime, a time no later than its deadline, and its hash. A longer
    /// lifetime or a removal leaves the note as it is, to be corrected when it comes up.
    expiries: BinaryHeap<Reverse<(Nanos, u64)>>,
    /// The hash of every key that has lent a shard or a view.
    lending: Vec<u64>,
    /// How many keys with each hash have handles.
    pinned: BTreeMap<u64, usize>,
}

impl Default for Schedule {
    fn default() -> Self {
        Self {
            next_expiry: AtomicU64::new(NEVER),
            next_cooling: AtomicU64::new(NEVER),
            lists: Mutex::default(),
        }
    }
}

impl Schedule {
    fn if_listed<R>(&self, look: impl FnOnce(&mut Lists) -> Option<R>) -> Option<R> {
        self.lists.lock().as_deref_mut().and_then(look)
    }

    fn change(&self, change: impl FnOnce(&mut Lists)) {
        change(self.lists.lock().get_or_insert_default());
    }

    pub(super) fn next_expiry(&self) -> Nanos {
        self.next_expiry.load(Acquire)
    }

    pub(super) fn next_cooling(&self) -> Nanos {
        self.next_cooling.load(Relaxed)
    }

    /// Publishes the time of the earliest note. Call it once the keys of popped notes are gone.
    pub(super) fn publish_next_expiry(&self) {
        let next = self.if_listed(|lists| Some(lists.expiries.peek()?.0.0)).unwrap_or(NEVER);
        // Release: pairs with `next_expiry`. Whoever finds nothing due also finds the places freed.
        self.next_expiry.store(next, Release);
    }

    pub(super) fn note_expiry(&self, deadline: Nanos, hash: u64) {
        self.change(|lists| lists.expiries.push(Reverse((deadline, hash))));
        if deadline < self.next_expiry() {
            self.next_expiry.store(deadline, Release);
        }
    }

    /// Removes an expiry note that is due, and returns its key's hash.
    pub(super) fn pop_expiry(&self, now: Nanos) -> Option<u64> {
        self.if_listed(|Lists { expiries, .. }| {
            expiries.peek().filter(|note| note.0.0 <= now)?;
            let len = expiries.len();
            if len < expiries.capacity() / 8 {
                expiries.shrink_to(2 * len);
            }
            expiries.pop().map(|note| note.0.1)
        })
    }

    /// Whether outdated notes outnumber the keys. Unless they are then rewritten, they grow without
    /// bound.
    pub(super) fn needs_compaction(&self, keys: usize) -> bool {
        self.next_expiry() != NEVER
            && self.if_listed(|lists| Some(lists.expiries.len())) > Some(2 * keys + 64)
    }

    pub(super) fn replace_expiries(&self, notes: Vec<(Nanos, u64)>) {
        // Without a list there are no notes to replace, and no key has a lifetime.
        if let Some(lists) = &mut *self.lists.lock() {
            lists.expiries = notes.into_iter().map(Reverse).collect();
        }
        self.publish_next_expiry();
    }

    /// The hash of every key that has shards, a view or handles, each once.
    pub(super) fn hot_hashes(&self) -> Vec<u64> {
        let all = |lists: &mut Lists| {
            Some(lists.lending.iter().chain(lists.pinned.keys()).copied().collect())
        };
        let mut hashes: Vec<u64> = self.if_listed(all).unwrap_or_default();
        hashes.sort_unstable();
        hashes.dedup();
        hashes
    }

    pub(super) fn lending_at(&self, index: usize) -> Option<u64> {
        self.if_listed(|lists| lists.lending.get(index).copied())
    }

    pub(super) fn cool_at(&self, time: Nanos) {
        let idle = self.lending_at(0).is_none();
        self.next_cooling.store(if idle { NEVER } else { time }, Relaxed);
    }

    /// Follows up a change to an entry's loans, view or pin, and frees what a cold entry does not need.
    #[inline(always)]
    pub(super) fn track<V: Value>(&self, entry: &mut Entry<V>) {
        if entry.is_hot() {
            self.track_hot(entry);
        }
    }

    fn track_hot<V: Value>(&self, entry: &mut Entry<V>) {
        let set_lending = |hash, lending| {
            self.change(|lists| lists.set_lending(hash, lending));
            if lending && self.next_cooling() == NEVER {
                self.next_cooling.store(0, Relaxed);
            }
        };
        entry.relist(set_lending, |hash, pinned| {
            self.change(|lists| lists.set_pinned(hash, pinned))
        });
    }
}

impl Lists {
    fn set_lending(&mut self, hash: u64, lending: bool) {
        if lending {
            self.lending.push(hash);
        } else if let Some(position) = self.lending.iter().position(|listed| *listed == hash) {
            self.lending.swap_remove(position);
        }
    }

    fn set_pinned(&mut self, hash: u64, pinned: bool) {
        let keys = self.pinned.entry(hash).or_default();
        *keys = if pinned { *keys + 1 } else { *keys - 1 };
        if *keys == 0 {
            self.pinned.remove(&hash);
        }
    }
}
