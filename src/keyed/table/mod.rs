//! The keyed table under every map.
//!
//! A key is a row in one of many partitions. Reads and plain adds share the partition's biased lock.
//!
//! A hot key's row is a contended cache line. So its entry lends each busy thread a shard,
//! which the thread finds in a private cache and writes with plain stores. Whoever needs the whole
//! value for good (a removal, an expiry, a last unit) recalls the shards through their gates. So
//! an idle thread keeps no count and no place, and `max_keys` is exact. A key that is read often
//! lends its readers a view, through which they sum it with no lock.
//!
//! There is no background thread. Now and then a call *tidies*: it frees expired keys or recalls
//! cool shards, in one bounded step.
//!
//! The weaknesses: a partition that is often locked exclusively loses its bias, a recall from
//! another thread costs a system call, and a partition is locked while it doubles.
//!
//! A file imports only from the groups listed before its own.

// What a thread is lent.
mod detector;
mod gate;
mod hashed;

mod pin;
mod sets;
mod shard;

mod cache;
mod view;

mod lent_view;

// What a partition's lock guards.
mod entry;
mod freeing;
mod settings;

mod schedule;

mod locked;

mod partition;

// `Table`, which is below, and its two paths that need no lock.
mod lending;

mod reading;

#[cfg(all(test, not(hotcount_loom)))]
mod fence_tests;

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::sync::OnceLock;

use crossbeam_utils::CachePadded;

use super::clock::{NEVER, Nanos, Now, Time};
use crate::error::MapFull;
use crate::shards::sync::{MODEL, Relaxed};
use crate::shards::{Partitions, Private, fence, random};
use cache::ShardCache;
pub(crate) use cache::Step;
use detector::HotKeyDetector;
pub(crate) use entry::{Entry, Sum, Value, has_lifetime};
use freeing::Freeing;
pub(crate) use hashed::Hashed;
use lent_view::Views;
pub(crate) use locked::Locked;
use locked::run;
use partition::{EXPIRIES_PER_CREATION, EXPIRIES_PER_STEP, Partition, Totals};
pub(crate) use pin::{Pinned, Unfinished};
use schedule::Schedule;
use sets::Sets;
pub(crate) use settings::Settings;

/// Room for shards and views in all of one table's caches together: 256 caches at full size.
const MAX_CACHED: usize = 1 << 20;

pub(crate) struct Table<K, V: Value, S> {
    settings: Settings<S>,
    caches: Private<ShardCache<K, V::Grant>>,
    views: Private<Views<K>>,
    /// Clones a key for a view. Reads do not require `K: Clone`, so the first call that creates a
    /// key leaves this function for them.
    clone_key: OnceLock<fn(&K) -> K>,
    partitions: Partitions<K, Entry<V>, Schedule>,
    detector: HotKeyDetector,
    totals: CachePadded<Totals>,
}

impl<K: Hash + Eq, V: Value, S: BuildHasher> Table<K, V, S> {
    pub(crate) fn new(settings: Settings<S>) -> Self {
        // Registers the heavy fence now, so that no add has to wait for it.
        fence::is_asymmetric();
        Self {
            settings,
            caches: Private::new(),
            views: Private::new(),
            clone_key: OnceLock::new(),
            partitions: Partitions::new(partition_count()),
            detector: HotKeyDetector::new(),
            totals: CachePadded::default(),
        }
    }

    #[inline(always)]
    pub(crate) fn hashed<'a, Q: Hash + ?Sized>(&self, key: &'a Q) -> Hashed<'a, Q> {
        let hash = self.settings.hasher.hash_one(key);
        Hashed { key, hash }
    }

    pub(crate) fn time(&self) -> &Time {
        &self.settings.time
    }

    #[inline(always)]
    fn now(&self) -> Now<'_> {
        Now::new(&self.settings.time)
    }

    /// Checks a key's deadline out of line, for paths on which few keys have a lifetime.
    #[cold]
    #[inline(never)]
    fn is_live(&self, entry: &Entry<V>) -> bool {
        entry.is_live(&mut self.now())
    }

    /// The next size of a thread's cache, now counted against `MAX_CACHED`. `None` if it may not grow.
    fn claim_growth<T>(&self, sets: &Sets<K, T>) -> Option<usize> {
        let more = sets.next_len() - sets.len();
        let claim = |used: usize| Some(used + more).filter(|used| more > 0 && *used <= MAX_CACHED);
        self.totals.cached.fetch_update(Relaxed, Relaxed, claim).ok()?;
        Some(sets.next_len())
    }

    /// The index of the key's partition. Partitions must be locked in rising order of this number.
    #[inline(always)]
    pub(crate) fn partition_of<Q: ?Sized>(&self, key: Hashed<'_, Q>) -> usize {
        self.partitions.index(key.hash)
    }

    #[inline(always)]
    pub(crate) fn lock(&self, index: usize) -> Partition<'_, K, V, S> {
        let (rows, schedule) = (self.partitions.write(index), self.partitions.extra(index));
        Partition { settings: &self.settings, totals: &self.totals, rows, schedule }
    }

    /// Locks the key's partition, and fetches its row meanwhile.
    #[inline(always)]
    fn lock_key<Q: ?Sized>(&self, key: Hashed<'_, Q>) -> Partition<'_, K, V, S> {
        self.partitions.prefetch(key.hash);
        self.lock(self.partition_of(key))
    }

    fn schedules(&self) -> impl Iterator<Item = (usize, &Schedule)> {
        (0..self.partitions.len()).map(|index| (index, self.partitions.extra(index)))
    }

    #[inline]
    pub(crate) fn read<Q, R>(
        &self,
        key: &Q,
        look: impl FnOnce(&Entry<V>, &mut Now<'_>) -> R,
    ) -> Option<R>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let key = self.hashed(key);
        let index = self.partition_of(key);
        if sample_read() {
            self.after_shared_sample(index, self.settings.time.now());
        }
        self.partitions.prefetch_to_read(key.hash);
        let rows = self.partitions.read(index);
        let entry = rows.get(key.hash, key.key)?;
        let mut now = self.now();
        entry.is_live(&mut now).then(|| look(entry, &mut now))
    }

    /// Counts a sampled shared call toward its partition's bias, and tidies. No lock may be held.
    #[cold]
    #[inline(never)]
    fn after_shared_sample(&self, index: usize, now: Nanos) {
        if !self.partitions.is_biased(index) && self.detector.is_table_busy(now) {
            self.partitions.favour_readers(index);
        }
        if !MODEL {
            self.tidy(now);
        }
    }

    #[inline]
    pub(crate) fn modify<Q, R>(
        &self,
        key: Hashed<'_, Q>,
        change: impl FnOnce(&mut Locked<'_, V>) -> R,
    ) -> Option<R>
    where
        K: Borrow<Q>,
        Q: Eq + ?Sized,
    {
        self.lock_key(key).modify(key, change)
    }

    /// Drops outdated expiry notes if there are many. Call it after shortening a key's lifetime,
    /// which leaves an outdated note behind.
    pub(crate) fn compact_expiries<Q: ?Sized>(&self, key: Hashed<'_, Q>) {
        self.lock(self.partition_of(key)).compact_expiries();
    }

    /// Changes a key, first creating it with no lifetime if it is missing or expired.
    #[inline(always)]
    pub(crate) fn upsert<Q, R>(
        &self,
        key: Hashed<'_, Q>,
        change: impl FnOnce(&mut Locked<'_, V>) -> R,
    ) -> Result<R, MapFull>
    where
        K: Borrow<Q>,
        Q: Eq + ToOwned<Owned = K> + ?Sized,
    {
        let mut partition = self.lock_key(key);
        let (schedule, mut now) = (partition.schedule, self.now());
        if let Some(entry) = partition.rows.get_mut(key.hash, key.key)
            && entry.is_live(&mut now)
        {
            return Ok(run(entry, schedule, key.hash, now, false, change));
        }
        self.create(partition, key, change)
    }

    #[inline(never)]
    fn create<'a, Q, R>(
        &'a self,
        mut partition: Partition<'a, K, V, S>,
        key: Hashed<'_, Q>,
        change: impl FnOnce(&mut Locked<'_, V>) -> R,
    ) -> Result<R, MapFull>
    where
        K: Borrow<Q>,
        Q: Eq + ToOwned<Owned = K> + ?Sized,
    {
        // A full table is searched once more, since another thread may have created this very key.
        let mut last_look = false;
        self.detector.allocate();
        self.clone_key.get_or_init(|| |key| key.borrow().to_owned());
        loop {
            let (schedule, mut now) = (partition.schedule, self.now());
            partition.prepare_insert(&mut now);
            if let Some(entry) = partition.rows.get_mut(key.hash, key.key) {
                let created = !entry.is_live(&mut now);
                if created {
                    self.revive(entry);
                }
                return Ok(run(entry, schedule, key.hash, now, created, change));
            }
            if let Some(key_copy) = partition.claim_place(key.key) {
                let rehash = |key: &K| self.hashed(key).hash;
                let entry = partition.rows.insert(key.hash, (key_copy, Entry::new(NEVER)), rehash);
                return Ok(run(entry, schedule, key.hash, now, true, change));
            }
            if last_look {
                return Err(MapFull { max_keys: self.settings.max_keys });
            }
            drop(partition);
            last_look = !self.free_a_place();
            partition = self.lock(self.partition_of(key));
        }
    }

    /// Starts a new life in an expired or vacant entry.
    fn revive(&self, entry: &mut Entry<V>) {
        if entry.is_vacant() {
            self.totals.vacant.fetch_sub(1, Relaxed);
        } else {
            entry.vacate();
        }
        entry.note_deadline(NEVER);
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
            run(entry, partition.schedule, key.hash, self.now(), true, created);
        }
    }

    /// Ends one handle's pin on the key. No add may be under way through that handle.
    pub(crate) fn unpin<Q>(&self, key: &Q)
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let key = self.hashed(key);
        self.lock(self.partition_of(key)).unpin(key);
    }

    pub(crate) fn remove<Q>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.maybe_tidy();
        let key = self.hashed(key);
        let mut partition = self.lock_key(key);
        // The clock is read before anything changes, so that its panic loses nothing.
        let was_live = partition.rows.get(key.hash, key.key)?.is_live(&mut self.now());
        let value = partition.evict(key.hash, key.is())?;
        partition.compact_expiries();
        partition.shrink();
        was_live.then_some(value)
    }

    /// Visits every key that is live throughout the call, and no key twice. Writers go on meanwhile.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(&K, &Entry<V>)) {
        self.for_each_discarding(|key, entry, _: &mut Vec<()>| visit(key, entry));
    }

    /// Like `for_each`, with a list for what the visitor is done with. That is dropped after each
    /// partition, with no lock held, because a key's `Drop` may use the map.
    pub(crate) fn for_each_discarding<T>(&self, mut visit: impl FnMut(&K, &Entry<V>, &mut Vec<T>)) {
        for index in 0..self.partitions.len() {
            let (mut now, mut discarded) = (self.now(), Vec::new());
            let visit_live = |key: &K, entry: &Entry<V>| {
                if entry.is_live(&mut now) {
                    visit(key, entry, &mut discarded);
                }
            };
            self.partitions.scan(index, |key| self.hashed(key).hash, visit_live);
        }
    }

    /// A list with room for every key, so that it need not grow while a scan holds a lock.
    pub(crate) fn list_for_all<T>(&self) -> Vec<T> {
        Vec::with_capacity(self.totals.entries.load(Relaxed))
    }

    /// Removes every key, a partition at a time, and hands over those that had not expired when the
    /// call began. `collect` runs with no lock held.
    pub(crate) fn drain(&self, mut collect: impl FnMut(K, V))
    where
        K: Clone,
    {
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

    /// The keys whose shards are in use, the busiest first. It recalls the cool shards too.
    pub(crate) fn hot_keys(&self) -> Vec<K>
    where
        K: Clone,
    {
        let now = self.settings.time.now();
        let mut rated: Vec<(f64, K)> = Vec::new();
        for index in 0..self.partitions.len() {
            let mut partition = self.lock(index);
            partition.cool(now);
            for hash in partition.schedule.hot_hashes() {
                partition.rows.for_each_near(hash, |key, entry| {
                    let rate: f64 =
                        entry.loans().iter().filter_map(|loan| loan.shard().rate(now)).sum();
                    if entry.is_hot_with(hash) && rate > 0.0 && now < entry.deadline() {
                        rated.push((rate, key.clone()));
                    }
                });
            }
        }
        rated.sort_by(|a, b| b.0.total_cmp(&a.0));
        rated.into_iter().map(|(_, key)| key).collect()
    }

    /// How many keys are live, which is exact while no call is under way.
    pub(crate) fn len(&self) -> usize {
        self.free_all_expired();
        let Totals { entries, vacant, .. } = &*self.totals;
        entries.load(Relaxed).saturating_sub(vacant.load(Relaxed))
    }

    /// Tidies now and then. Calls that bypass `write` call this, with no lock held.
    #[inline]
    pub(crate) fn maybe_tidy(&self) {
        if !MODEL && random::sample() {
            self.tidy(self.settings.time.now());
        }
    }

    /// Tidies one partition, chosen at random so that threads need not agree on a cursor.
    #[inline(never)]
    fn tidy(&self, now: Nanos) {
        let index = random::below(self.partitions.len());
        let schedule = self.partitions.extra(index);
        if schedule.next_expiry() <= now {
            if let Some(_freeing) = Freeing::begin() {
                self.lock(index).free_expired(now, EXPIRIES_PER_STEP);
            }
        } else if schedule.next_cooling() <= now {
            self.lock(index).cool(now);
        }
    }

    fn free_all_expired(&self) {
        let Some(_freeing) = Freeing::begin() else { return };
        let mut now = self.now();
        for (index, schedule) in self.schedules() {
            while !now.is_before(schedule.next_expiry()) {
                self.lock(index).free_expired(now.get(), EXPIRIES_PER_STEP);
            }
        }
    }

    /// Frees expired keys until a full table has room for one more, and tells whether it has.
    fn free_a_place(&self) -> bool {
        let has_room = || self.totals.entries.load(Relaxed) < self.settings.max_keys;
        let mut now = self.now();
        for (index, schedule) in self.schedules() {
            while !now.is_before(schedule.next_expiry()) {
                self.lock(index).free_expired(now.get(), EXPIRIES_PER_CREATION);
                if has_room() {
                    return true;
                }
            }
        }
        has_room()
    }
}

#[cfg(any(feature = "engine", all(test, hotcount_loom)))]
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

    /// Takes back the shards that have cooled, even if no call comes to tidy the table.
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

#[cfg(hotcount_loom)]
thread_local! {
    /// Whether a model's reads are sampled. If all were, the models would take too long.
    pub(crate) static SAMPLES_READS: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

#[inline(always)]
fn sample_read() -> bool {
    #[cfg(hotcount_loom)]
    return SAMPLES_READS.get();
    #[cfg(not(hotcount_loom))]
    random::sample()
}

/// Keeps a slow path's code, and the registers that it needs, out of its caller.
#[inline(never)]
pub(crate) fn out_of_line<R>(path: impl FnOnce() -> R) -> R {
    path()
}

/// The number of partitions. Four to a core keeps two threads from meeting often; at least 64 keeps
/// each resize short.
fn partition_count() -> usize {
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    if MODEL { 2 } else { (4 * *CORES).next_power_of_two().clamp(64, 1024) }
}
