//! What the engine's buffer needs of the table, beyond what the maps do.
#![cfg(any(feature = "engine", all(test, hotcount_loom)))]

use std::hash::{BuildHasher, Hash};

use super::{Entry, Table, Value};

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
