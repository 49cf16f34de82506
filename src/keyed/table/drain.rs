//! Empties the table, holding each partition's lock only for its hot keys.

use std::hash::{BuildHasher, Hash};

use super::gate::fence_writers;
use super::{Entry, Partition, Table, Value};
use crate::keyed::clock::Tick;
use crate::shards::Contents;
use crate::shards::sync::Relaxed;

impl<K: Hash + Eq + Clone, V: Value, S: BuildHasher> Table<K, V, S> {
    /// Removes every key, a partition at a time, and hands over those that had not expired when the
    /// call began. `collect` runs with no lock held.
    pub(crate) fn drain(&self, mut collect: impl FnMut(K, V)) {
        // The clock is read before any key is taken, so that its panic loses none.
        let began = self.settings.time.now();
        for index in 0..self.partitions.len() {
            let mut hot = Vec::new();
            let cold = self.lock(index).take_all(&mut hot);
            let cold = cold.into_pairs().map(|(key, entry)| (key, entry.deadline(), entry.value));
            cold.chain(hot).for_each(|(key, deadline, value)| {
                if began < deadline {
                    collect(key, value);
                }
            });
        }
    }
}

impl<K: Hash + Eq + Clone, V: Value, S: BuildHasher> Partition<'_, K, V, S> {
    /// Removes every key. Returns the cold rows as they are, and lists the others in `hot`.
    fn take_all(&mut self, hot: &mut Vec<(K, Tick, V)>) -> Contents<K, Entry<V>> {
        let (table, hashes, mut writers) = (self.table, self.schedule.hot_hashes(), false);
        for &hash in &hashes {
            self.rows.for_each_near(hash, |_, entry| writers |= entry.close_all());
        }
        if writers {
            fence_writers();
        }
        let (mut rows, mut freed) = (self.rows.take(), 0);
        for hash in hashes {
            while let Some((key, mut entry)) = rows.remove(hash, |_, entry| entry.is_hot_with(hash))
            {
                // A vacant key's counter may hold a racing add, whose writer is about to revive it.
                if entry.is_vacant() {
                    self.rows.insert(hash, (key, entry), |key| table.hashed(key).hash);
                    continue;
                }
                let (deadline, value) = (entry.deadline(), entry.vacate_closed());
                self.schedule.track(&mut entry);
                if entry.hot().is_some() {
                    table.totals.vacant.fetch_add(1, Relaxed);
                    self.rows.insert(hash, (key.clone(), entry), |key| table.hashed(key).hash);
                } else {
                    freed += 1;
                }
                hot.push((key, deadline, value));
            }
        }
        table.totals.entries.fetch_sub(freed + rows.len(), Relaxed);
        self.schedule.replace_expiries(Vec::new());
        rows
    }
}
