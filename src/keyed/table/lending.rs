//! The write path: a thread's own shard if it has one, else the lock, and now and then a new loan.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use super::cache::{Cache, GROWTH, Hit, MAX_SHARDS, MIN_SHARDS, Step};
use super::entry::Loan;
use super::{Entry, Hashed, Locked, Table, Value};
use crate::keyed::clock::{Now, Tick};
use crate::shards::random;
use crate::shards::sync::Relaxed;

/// Room for shards in all of one table's caches together: 256 threads at full size.
const MAX_CACHED_SHARDS: usize = 1 << 20;

impl<K: Hash + Eq, V: Value, S: BuildHasher> Table<K, V, S> {
    /// Runs one call on a key: `step` on this thread's shard if that settles it, else `locked`.
    ///
    /// After `locked`, if the key proves hot, `terms` may offer this thread a shard. It must set
    /// aside in the value whatever the terms let the shard spend.
    #[inline(always)]
    pub(crate) fn write<Q, R>(
        &self,
        key: &Q,
        step: impl FnOnce(&V::Terms, i64, &mut Now<'_>) -> Step<R>,
        locked: impl FnOnce(Hashed<'_, Q>) -> R,
        terms: impl FnOnce(&mut Locked<'_, V>, &R) -> Option<V::Terms>,
    ) -> R
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let key = self.hashed(key);
        let hit = self.caches.with(
            #[inline(always)]
            |cache| cache.call(key, self.now(), step),
        );
        let renew = match hit.flatten() {
            Some((_, Hit::Done(result))) => return result,
            None => false,
            Some((index, hit)) => match self.follow_up(index, hit) {
                Ok(result) => return result,
                Err(renew) => renew,
            },
        };
        self.write_locked(key, renew, locked, terms)
    }

    /// Returns the call's result, or else whether the thread should get new terms after the lock.
    #[cold]
    #[inline(never)]
    fn follow_up<R>(&self, index: usize, hit: Hit<R>) -> Result<R, bool> {
        let give_back = || self.caches.with(|cache| self.give_back(cache, index)).flatten();
        match hit {
            Hit::Done(result) => Ok(result),
            Hit::Beat(result) => {
                let now = self.settings.time.now();
                if self.caches.with(|cache| cache.note_beat(index, now)) == Some(false) {
                    give_back();
                }
                self.upkeep(now);
                Ok(result)
            }
            // The recall saw the count before our store or after it. Before means do it again.
            Hit::Raced(count, result) => {
                (give_back() == Some(count)).then_some(result).ok_or(false)
            }
            Hit::Closed | Hit::Spent => {
                give_back();
                Err(matches!(hit, Hit::Spent))
            }
        }
    }

    #[inline(never)]
    fn write_locked<Q, R>(
        &self,
        key: Hashed<'_, Q>,
        renew: bool,
        locked: impl FnOnce(Hashed<'_, Q>) -> R,
        terms: impl FnOnce(&mut Locked<'_, V>, &R) -> Option<V::Terms>,
    ) -> R
    where
        K: Borrow<Q>,
        Q: Eq + ToOwned<Owned = K> + ?Sized,
    {
        self.partitions.prefetch(key.hash);
        let result = locked(key);
        if renew || random::sample() {
            let now = self.settings.time.now();
            if renew || self.sightings.is_repeat(key.hash, now) {
                let terms = |entry: &mut Locked<'_, V>| terms(entry, &result);
                self.caches
                    .with_or_default(|cache| self.borrow_shard(cache, key, now, renew, terms));
            }
            self.upkeep(now);
        }
        result
    }

    #[cold]
    fn borrow_shard<Q>(
        &self,
        cache: &mut Cache<K, V::Terms>,
        key: Hashed<'_, Q>,
        now: Tick,
        renewal: bool,
        terms: impl FnOnce(&mut Locked<'_, V>) -> Option<V::Terms>,
    ) where
        K: Borrow<Q>,
        Q: Eq + ToOwned<Owned = K> + ?Sized,
    {
        if cache.len() == 0 || cache.way_for(key.hash, now).1 {
            self.grow(cache);
        }
        if cache.len() == 0 {
            return;
        }
        let (index, _) = cache.way_for(key.hash, now);
        self.give_back(cache, index);
        // Copied first, so that a panic in the user's `Clone` leaves no loan without its way.
        let key_copy = key.key.to_owned();
        self.modify(key, |entry| {
            let Some(terms) = terms(entry) else { return };
            let slab = Arc::clone(&cache.slab);
            let shard = &slab[index];
            // Relaxed: others reach the shard only through the loan, under this lock.
            shard.count.store(0, Relaxed);
            shard.last_beat.store(now, Relaxed);
            if !renewal {
                shard.beat_nanos.store(0, Relaxed);
            }
            shard.gate.open_until(entry.deadline);
            entry.make_hot(key.hash).loans.push(Loan { slab, index, terms });
            cache.fill(index, key.hash, key_copy, terms);
        });
    }

    /// Replaces the cache by a larger, empty one, if the limits allow.
    fn grow(&self, cache: &mut Cache<K, V::Terms>) {
        let shards = (cache.len() * GROWTH).clamp(MIN_SHARDS, MAX_SHARDS);
        let more = shards - cache.len();
        let claim = |used: usize| Some(used + more).filter(|used| *used <= MAX_CACHED_SHARDS);
        if more > 0 && self.tallies.cached_shards.fetch_update(Relaxed, Relaxed, claim).is_ok() {
            for index in 0..cache.len() {
                self.give_back(cache, index);
            }
            *cache = Cache::new(shards);
        }
    }

    /// Frees a way, and returns the count with which its shard was settled.
    ///
    /// The owner needs no fence for this, since it is not writing meanwhile.
    fn give_back(&self, cache: &mut Cache<K, V::Terms>, index: usize) -> Option<i64> {
        let key = self.hashed(cache.key(index)?);
        let shard = &cache.slab[index];
        // A recall holds this lock from closing the gate until it has noted what it saw.
        let mut partition = self.lock(self.partition_of(key));
        let lent_it = |_: &K, entry: &Entry<V>| {
            let mut loans = entry.loans().iter();
            loans.any(|loan| std::ptr::eq(loan.shard(), shard))
        };
        if let Some(entry) = partition.rows.find_mut(key.hash, lent_it) {
            shard.gate.close();
            entry.settle_closed();
            partition.agenda.track(entry);
        }
        let count = shard.recalled_at.load(Relaxed);
        drop(partition);
        cache.clear(index);
        Some(count)
    }
}
