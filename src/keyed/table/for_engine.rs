//! What the engine needs of the table, beyond what the maps do.
#![cfg(any(feature = "engine", all(test, hotcount_loom)))]

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};

use super::entry::{Loan, Shard};
use super::{Entry, Locked, Table, Value};
use crate::shards::sync::Relaxed;

impl<V: Value> Entry<V> {
    fn loan_of(&mut self, shard: &Shard) -> Option<&mut Loan<V::Grant>> {
        self.hot_mut()?.loans.iter_mut().find(|loan| std::ptr::eq(loan.shard(), shard))
    }
}

impl<K: Hash + Eq, V: Value, S: BuildHasher> Table<K, V, S> {
    /// Changes a live key, then removes it under the same lock if it is `finished`.
    pub(crate) fn modify_or_remove<R>(
        &self,
        key: &K,
        change: impl FnOnce(&mut Entry<V>) -> R,
        finished: impl FnOnce(&Entry<V>) -> bool,
    ) -> Option<R> {
        let key = self.hashed(key);
        let mut partition = self.lock(self.partition_of(key));
        let (result, finished) = partition.modify(key, |entry| (change(entry), finished(entry)))?;
        if finished {
            partition.evict(key.hash, key.is());
            partition.shrink();
        }
        Some(result)
    }

    /// Settles this thread's shard of a key, changes the key, and gives the shard the grant that
    /// `regrant` makes of its old one. Unlike a new loan, this allocates nothing. It is not for a
    /// `Sum`, whose views read the shard.
    ///
    /// Returns `None`, having done nothing, unless this thread has a shard of the live key.
    pub(crate) fn renew<Q, R>(
        &self,
        key: &Q,
        change: impl FnOnce(&mut Locked<'_, V>) -> R,
        regrant: impl FnOnce(&mut Locked<'_, V>, &R, &V::Grant) -> V::Grant,
    ) -> Option<R>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let key = self.hashed(key);
        self.caches.with(|cache| {
            let (_, way, shard) = cache.find(key)?;
            self.modify(key, |entry| {
                let old = std::mem::take(&mut entry.loan_of(shard)?.grant);
                // Relaxed: this thread is the only writer, and others read under the lock it holds.
                entry.value.settle(&old, shard.count.load(Relaxed));
                shard.count.store(0, Relaxed);
                let result = change(entry);
                // `change` may have recalled the shard, which leaves its gate closed.
                if entry.loan_of(shard).is_some() {
                    way.held = regrant(entry, &result, &old);
                    entry.loan_of(shard)?.grant = way.held.clone();
                }
                Some(result)
            })?
        })?
    }

    /// Takes back the shards that have cooled, even if no call comes to do the upkeep.
    pub(crate) fn cool_all(&self) {
        let now = self.settings.time.now();
        for (index, schedule) in self.schedules() {
            if schedule.next_cooling() <= now {
                self.lock(index).cool(now);
            }
        }
    }

    /// Takes back every shard, holding each partition's lock in turn.
    pub(crate) fn recall_all(&self) {
        for index in 0..self.partitions.len() {
            self.lock(index).recall_where(|_| true);
        }
    }
}
