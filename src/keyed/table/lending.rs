//! The write path: a thread's own shard if it has one, else the lock, and now and then a new loan.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};

use super::cache::{Cache, GROWTH, MAX_SHARDS, MIN_SHARDS, Step};
use super::entry::Loan;
use super::{Entry, Hashed, Locked, Table, Value};
use crate::keyed::clock::{NEVER, Now, Tick};
use crate::shards::random;
use crate::shards::sync::Relaxed;

/// Room for shards in all of one table's caches together: 256 threads at full size.
const MAX_CACHED_SHARDS: usize = 1 << 20;

/// Why a call goes to the lock.
///
/// As wide as the results that it shares a `Result` with. Stored as a byte and loaded as a word, it
/// would stall each call until the one before had finished, cache misses and all.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u64)]
enum Miss {
    NoShard,
    /// The thread gets new terms at once, without proving the key hot again.
    TermsSpent,
}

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
        let tried = self.caches.with(
            #[inline(always)]
            |cache| match V::ALWAYS_EXPIRES {
                true => self.try_shard::<true, _, _>(cache, key, step),
                false => self.try_shard::<false, _, _>(cache, key, step),
            },
        );
        match tried.unwrap_or(Err(Miss::NoShard)) {
            Ok(result) => result,
            // A window's keys are mostly cold, which is worth the larger code.
            Err(miss) if V::ALWAYS_EXPIRES => {
                self.write_locked(key, miss == Miss::TermsSpent, locked, terms)
            }
            Err(miss) => {
                out_of_line(move || self.write_locked(key, miss == Miss::TermsSpent, locked, terms))
            }
        }
    }

    /// `write` for a plain add, which needs no terms. `create` runs if the key is not live.
    ///
    /// Both the hot and the cold path are inlined and short. The fewer instructions a call takes,
    /// the more calls' cache misses the processor can overlap.
    #[inline(always)]
    pub(crate) fn add<Q, E>(
        &self,
        key: &Q,
        delta: i64,
        create: impl FnOnce(Hashed<'_, Q>) -> Result<(), E>,
    ) -> Result<(), E>
    where
        V: Value<Terms = ()>,
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let key = self.hashed(key);
        let step =
            move |(): &(), count: i64, _: &mut Now<'_>| Step::Write(count.wrapping_add(delta), ());
        let added = self.caches.with(
            #[inline(always)]
            |cache| self.try_shard::<false, _, _>(cache, key, step).is_ok(),
        );
        if added == Some(true) {
            return Ok(());
        }
        self.partitions.prefetch(key.hash);
        let mut rows = self.partitions.write(self.partition_of(key));
        if let Some(entry) = rows.get_mut(key.hash, key.key)
            && (entry.deadline() == NEVER || self.is_live(entry))
        {
            entry.value.settle(&(), delta);
            drop(rows);
            if random::sample() {
                self.after_sample(key, false, |_| Some(()));
            }
            return Ok(());
        }
        drop(rows);
        out_of_line(move || self.write_locked(key, false, create, |_, _| Some(())))
    }

    #[cold]
    #[inline(never)]
    fn is_live(&self, entry: &Entry<V>) -> bool {
        entry.is_live(&mut self.now())
    }

    /// Unless `TIMED`, anything that needs the clock is kept out of line.
    #[inline(always)]
    fn try_shard<const TIMED: bool, Q, R>(
        &self,
        cache: &mut Cache<K, V::Terms>,
        key: Hashed<'_, Q>,
        step: impl FnOnce(&V::Terms, i64, &mut Now<'_>) -> Step<R>,
    ) -> Result<R, Miss>
    where
        K: Borrow<Q>,
        Q: Eq + ?Sized,
    {
        let (index, way, shard) = cache.find(key).ok_or(Miss::NoShard)?;
        let mut now = self.now();
        let entered =
            match if TIMED { shard.gate.enter(&mut now) } else { shard.gate.enter_freely() } {
                Some(entered) => entered,
                None if TIMED => return Err(self.miss(cache, index, Miss::NoShard)),
                None => return self.try_timed_shard(cache, key, step),
            };
        // Relaxed: this thread is the only writer, and the gate orders the store.
        let result = match step(&way.terms, shard.count.load(Relaxed), &mut now) {
            Step::Write(count, result) => {
                shard.count.store(count, Relaxed);
                if !shard.gate.stayed_open(entered) {
                    // The recall saw the count before our store or after it. Before means redo.
                    let seen = self.give_back(cache, index) == Some(count);
                    return seen.then_some(result).ok_or(Miss::NoShard);
                }
                result
            }
            Step::Answer(result) => result,
            Step::Lock => return Err(self.miss(cache, index, Miss::TermsSpent)),
        };
        if way.ends_beat() {
            self.end_beat(cache, index);
        }
        Ok(result)
    }

    #[cold]
    #[inline(never)]
    fn try_timed_shard<Q, R>(
        &self,
        cache: &mut Cache<K, V::Terms>,
        key: Hashed<'_, Q>,
        step: impl FnOnce(&V::Terms, i64, &mut Now<'_>) -> Step<R>,
    ) -> Result<R, Miss>
    where
        K: Borrow<Q>,
        Q: Eq + ?Sized,
    {
        self.try_shard::<true, _, _>(cache, key, step)
    }

    fn miss(&self, cache: &mut Cache<K, V::Terms>, index: usize, miss: Miss) -> Miss {
        self.give_back(cache, index);
        miss
    }

    #[cold]
    #[inline(never)]
    fn end_beat(&self, cache: &mut Cache<K, V::Terms>, index: usize) {
        let now = self.settings.time.now();
        if !cache.note_beat(index, now) {
            self.give_back(cache, index);
        }
        self.upkeep(now);
    }

    #[inline(always)]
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
            // Moved first, so that the usual path keeps the result in registers.
            let sampled = result;
            self.after_sample(key, renew, |entry| terms(entry, &sampled));
            return sampled;
        }
        result
    }

    #[cold]
    #[inline(never)]
    fn after_sample<Q>(
        &self,
        key: Hashed<'_, Q>,
        renew: bool,
        terms: impl FnOnce(&mut Locked<'_, V>) -> Option<V::Terms>,
    ) where
        K: Borrow<Q>,
        Q: Eq + ToOwned<Owned = K> + ?Sized,
    {
        let now = self.settings.time.now();
        if renew || self.sightings.is_repeat(key.hash, now) {
            self.caches.with_or_default(|cache| self.borrow_shard(cache, key, now, renew, terms));
        }
        self.upkeep(now);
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
        if cache.len() < MIN_SHARDS || cache.way_for(key.hash, now).1 {
            self.grow(cache);
        }
        if cache.len() < MIN_SHARDS {
            return;
        }
        let (index, _) = cache.way_for(key.hash, now);
        self.give_back(cache, index);
        // Copied first, so that a panic in the user's `Clone` leaves no loan without its way.
        let key_copy = key.key.to_owned();
        self.modify(key, |entry| {
            let Some(terms) = terms(entry) else { return };
            let slab = cache.slab.clone();
            let shard = &slab[index];
            // Relaxed: others reach the shard only through the loan, under this lock.
            shard.count.store(0, Relaxed);
            shard.last_beat.store(now, Relaxed);
            if !renewal {
                shard.beat_nanos.store(0, Relaxed);
            }
            shard.gate.open_until(entry.deadline());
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
    #[cold]
    #[inline(never)]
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

/// Keeps a slow path's code, and the registers that it needs, out of its caller.
#[inline(never)]
fn out_of_line<R>(path: impl FnOnce() -> R) -> R {
    path()
}
