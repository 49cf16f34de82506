//! Changing and removing the keys of one locked partition.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};

use super::agenda::Agenda;
use super::locked::run;
use super::{Entry, Hashed, Locked, Table, Value};
use crate::keyed::clock::Tick;
use crate::shards::sync::Relaxed;
use crate::shards::{RowsMut, fence};

/// One partition under its write lock.
pub(crate) struct Partition<'a, K, V: Value, S> {
    pub(super) table: &'a Table<K, V, S>,
    pub(super) rows: RowsMut<'a, K, Entry<V>>,
    pub(super) agenda: &'a Agenda,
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
        live.then(|| run(entry, self.agenda, key.hash, now, false, change))
    }

    /// Ends the life of a wanted key, and returns its whole value and its deadline.
    pub(super) fn evict(
        &mut self,
        hash: u64,
        wanted: impl Fn(&K, &Entry<V>) -> bool,
    ) -> Option<(V, Tick)> {
        let present = |key: &K, entry: &Entry<V>| !entry.is_vacant() && wanted(key, entry);
        let entry = self.rows.find_mut(hash, present)?;
        let (deadline, value) = (entry.deadline(), vacate(entry));
        self.agenda.track(entry);
        if entry.hot().is_some() {
            self.table.tallies.vacant.fetch_add(1, Relaxed);
        } else {
            self.remove_unpinned_vacancy(hash);
        }
        Some((value, deadline))
    }

    /// Such an entry exists only between two steps under the lock, so there is just the one.
    pub(super) fn remove_unpinned_vacancy(&mut self, hash: u64) {
        self.table.tallies.entries.fetch_sub(1, Relaxed);
        self.rows.remove(hash, |_, entry| entry.is_vacant() && entry.hot().is_none());
    }

    pub(super) fn drain(&mut self, collect: &mut impl FnMut(K, V))
    where
        K: Clone,
    {
        let (table, mut writers) = (self.table, false);
        self.rows.for_each(|_, entry| writers |= entry.close_all());
        if writers {
            fence::heavy();
        }
        let (mut now, mut freed) = (table.now(), 0);
        for (key, mut entry) in self.rows.take() {
            let (live, was_vacant) = (entry.is_live(&mut now), entry.is_vacant());
            // A vacant key's counter may hold a racing add, whose writer is about to revive it.
            let value = (!was_vacant).then(|| entry.vacate_closed());
            self.agenda.track(&mut entry);
            if let Some(hash) = entry.hot().map(|hot| hot.hash) {
                table.tallies.vacant.fetch_add(usize::from(!was_vacant), Relaxed);
                self.rows.insert(hash, (key.clone(), entry), |key| table.hashed(key).hash);
            } else {
                freed += 1;
            }
            if let Some(value) = value.filter(|_| live) {
                collect(key, value);
            }
        }
        table.tallies.entries.fetch_sub(freed, Relaxed);
        self.agenda.replace_expiries(Vec::new());
    }

    pub(super) fn shrink(&mut self) {
        self.rows.shrink_if_sparse(|key| self.table.hashed(key).hash);
    }
}

pub(super) fn vacate<V: Value>(entry: &mut Entry<V>) -> V {
    if entry.close_all() {
        fence::heavy();
    }
    entry.vacate_closed()
}
