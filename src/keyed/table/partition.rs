//! Changing and removing the keys of one locked partition.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};

use super::gate::fence_writers;
use super::locked::run;
use super::schedule::Schedule;
use super::{Entry, Hashed, Locked, Table, Value};
use crate::shards::RowsMut;
use crate::shards::sync::Relaxed;

/// One partition under its write lock.
pub(crate) struct Partition<'a, K, V: Value, S> {
    pub(super) table: &'a Table<K, V, S>,
    pub(super) rows: RowsMut<'a, K, Entry<V>>,
    pub(super) schedule: &'a Schedule,
}

impl<K: Hash + Eq, V: Value, S: BuildHasher> Partition<'_, K, V, S> {
    /// Changes a live key of this partition.
    #[inline(always)]
    pub(crate) fn modify<Q, R>(
        &mut self,
        key: Hashed<'_, Q>,
        change: impl FnOnce(&mut Locked<'_, V>) -> R,
    ) -> Option<R>
    where
        K: Borrow<Q>,
        Q: Eq + ?Sized,
    {
        let (entry, mut now) = (self.rows.get_mut(key.hash, key.key)?, self.table.now());
        let live = entry.is_live(&mut now);
        live.then(|| run(entry, self.schedule, key.hash, now, false, change))
    }

    /// Counts one more entry and copies its key, unless the table is full.
    pub(super) fn claim_place<Q: ToOwned<Owned = K> + ?Sized>(&mut self, key: &Q) -> Option<K> {
        let (entries, max_keys) = (&self.table.totals.entries, self.table.settings.max_keys);
        let one_more = |entries: usize| (entries < max_keys).then(|| entries + 1);
        // Looking first keeps a refusal cheap; copying before the claim keeps a panic harmless.
        one_more(entries.load(Relaxed))?;
        let key = key.to_owned();
        if entries.fetch_update(Relaxed, Relaxed, one_more).is_err() {
            self.rows.discard(key);
            return None;
        }
        Some(key)
    }

    /// Ends the life of a wanted key, and returns its whole value.
    pub(super) fn evict(&mut self, hash: u64, wanted: impl Fn(&K, &Entry<V>) -> bool) -> Option<V> {
        let present = |key: &K, entry: &Entry<V>| !entry.is_vacant() && wanted(key, entry);
        let entry = self.rows.find_mut(hash, present)?;
        let value = vacate(entry);
        self.schedule.track(entry);
        if entry.hot().is_some() {
            self.table.totals.vacant.fetch_add(1, Relaxed);
        } else {
            self.remove_unpinned_vacancy(hash);
        }
        Some(value)
    }

    /// Removes the row of a vacant key that has no handles. Such an entry exists only between two
    /// steps under the lock, so there is just the one.
    pub(super) fn remove_unpinned_vacancy(&mut self, hash: u64) {
        self.table.totals.entries.fetch_sub(1, Relaxed);
        let is_unpinned_vacancy =
            |_: &K, entry: &Entry<V>| entry.is_vacant() && entry.hot().is_none();
        if let Some((key, _)) = self.rows.remove(hash, is_unpinned_vacancy) {
            self.rows.discard(key);
        }
    }

    pub(super) fn shrink(&mut self) {
        self.rows.shrink_if_sparse(|key| self.table.hashed(key).hash);
    }
}

pub(super) fn vacate<V: Value>(entry: &mut Entry<V>) -> V {
    if entry.close_all() {
        fence_writers();
    }
    entry.vacate_closed()
}
