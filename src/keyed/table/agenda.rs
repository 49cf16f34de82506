//! A partition's upcoming chores: keys that will expire and keys that may cool.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::entry::{Entry, Value};
use crate::keyed::clock::{NEVER, Tick};
use crate::shards::sync::{Acquire, AtomicU64, Mutex, Relaxed, Release};

/// Changed only under the partition's write lock, so its own mutexes are never waited for.
/// The two times are read without a lock, to learn whether it is worth taking.
pub(super) struct Agenda {
    next_expiry: AtomicU64,
    next_cooling: AtomicU64,
    /// For every key with a lifetime, a time no later than its deadline, and its hash. A longer
    /// lifetime or a removal leaves the note as it is, to be corrected when it comes up.
    expiries: Mutex<BinaryHeap<Reverse<(Tick, u64)>>>,
    /// The hash of every key that has lent a shard.
    sharded: Mutex<Vec<u64>>,
}

impl Agenda {
    pub(super) fn new() -> Self {
        Self {
            next_expiry: AtomicU64::new(NEVER),
            next_cooling: AtomicU64::new(NEVER),
            expiries: Mutex::default(),
            sharded: Mutex::default(),
        }
    }

    pub(super) fn next_expiry(&self) -> Tick {
        self.next_expiry.load(Acquire)
    }

    pub(super) fn next_cooling(&self) -> Tick {
        self.next_cooling.load(Relaxed)
    }

    /// Called once the keys of popped notes are gone.
    pub(super) fn publish_next_expiry(&self) {
        let next = self.expiries.lock().peek().map_or(NEVER, |note| note.0.0);
        // Release: pairs with `next_expiry`. Whoever finds nothing due also finds the places freed.
        self.next_expiry.store(next, Release);
    }

    pub(super) fn note_expiry(&self, deadline: Tick, hash: u64) {
        self.expiries.lock().push(Reverse((deadline, hash)));
        if deadline < self.next_expiry() {
            self.next_expiry.store(deadline, Release);
        }
    }

    /// The hash of a note whose time has come.
    pub(super) fn pop_expiry(&self, now: Tick) -> Option<u64> {
        let mut expiries = self.expiries.lock();
        expiries.peek().filter(|note| note.0.0 <= now)?;
        let len = expiries.len();
        if len < expiries.capacity() / 8 {
            expiries.shrink_to(2 * len);
        }
        expiries.pop().map(|note| note.0.1)
    }

    /// Whether outdated notes outnumber the keys, which would otherwise grow without bound.
    pub(super) fn is_cluttered(&self, keys: usize) -> bool {
        self.next_expiry() != NEVER && self.expiries.lock().len() > 2 * keys + 64
    }

    pub(super) fn replace_expiries(&self, notes: Vec<(Tick, u64)>) {
        *self.expiries.lock() = notes.into_iter().map(Reverse).collect();
        self.publish_next_expiry();
    }

    pub(super) fn sharded(&self) -> Vec<u64> {
        self.sharded.lock().clone()
    }

    pub(super) fn sharded_at(&self, index: usize) -> Option<u64> {
        self.sharded.lock().get(index).copied()
    }

    pub(super) fn cool_at(&self, time: Tick) {
        let idle = self.sharded.lock().is_empty();
        self.next_cooling.store(if idle { NEVER } else { time }, Relaxed);
    }

    /// Follows up a change to an entry's loans or pin, and frees what a cold entry does not need.
    #[inline(always)]
    pub(super) fn track<V: Value>(&self, entry: &mut Entry<V>) {
        if entry.hot().is_some() {
            self.track_hot(entry);
        }
    }

    fn track_hot<V: Value>(&self, entry: &mut Entry<V>) {
        let Some(hot) = entry.hot_mut() else { return };
        let lending = !hot.loans.is_empty();
        if lending != std::mem::replace(&mut hot.listed, lending) {
            let mut sharded = self.sharded.lock();
            if lending {
                sharded.push(hot.hash);
                if self.next_cooling() == NEVER {
                    self.next_cooling.store(0, Relaxed);
                }
            } else if let Some(position) = sharded.iter().position(|hash| *hash == hot.hash) {
                sharded.swap_remove(position);
            }
        }
        if !lending && hot.pin.is_none() {
            entry.make_cold();
        }
    }
}
