//! The keyed table under every map.
//!
//! A cold key is a row in one of many partitions, changed under that partition's lock. The
//! lock is a shared cache line, so a hot key avoids it: its entry lends each busy thread a shard,
//! which the thread finds in a private cache and writes with plain stores. Whoever needs the whole
//! value for good (a removal, an expiry, a last unit) recalls the shards through their gates. So
//! an idle thread keeps no key alive, and `max_keys` is exact.
//!
//! There is no background thread. Calls do the upkeep, a bounded step now and then.
//!
//! The weaknesses: reading a key always takes the partition's read lock, a recall costs a system
//! call, and a partition is locked while it doubles.

mod agenda;
mod cache;
mod entry;
mod gate;
mod lending;
mod locked;
mod partition;
mod pin;
mod sightings;
mod sweep;
mod upkeep;

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};

use crossbeam_utils::CachePadded;

use super::clock::{FAR, NEVER, Now, Tick, Time};
use crate::error::MapFull;
use crate::shards::sync::{AtomicUsize, MODEL, Relaxed};
use crate::shards::{Partitions, Private, fence, random};
use agenda::Agenda;
use cache::Cache;
pub(crate) use cache::Step;
use entry::VACANT;
pub(crate) use entry::{Entry, Value};
pub(crate) use locked::Locked;
use locked::run;
pub(crate) use partition::Partition;
use partition::vacate;
pub(crate) use pin::{Pinned, Unfinished};
use sightings::Sightings;

/// What every map's builder sets.
pub(crate) struct Settings<S> {
    pub(crate) max_keys: usize,
    pub(crate) time: Time,
    pub(crate) hasher: S,
}

impl<S> Settings<S> {
    pub(crate) fn new(hasher: S) -> Self {
        let (max_keys, time) = (usize::MAX, Time::System);
        Self { max_keys, time, hasher }
    }

    pub(crate) fn with_hasher<H>(self, hasher: H) -> Settings<H> {
        let Self { max_keys, time, .. } = self;
        Settings { max_keys, time, hasher }
    }
}

pub(crate) struct Table<K, V: Value, S> {
    settings: Settings<S>,
    caches: Private<Cache<K, V::Terms>>,
    partitions: Partitions<K, Entry<V>>,
    agendas: Box<[Agenda]>,
    sightings: Sightings,
    tallies: CachePadded<Tallies>,
}

/// Relaxed: each change is atomic, and none publishes anything.
#[derive(Default)]
struct Tallies {
    entries: AtomicUsize,
    vacant: AtomicUsize,
    cached_shards: AtomicUsize,
}

/// A key with its hash, so that a call hashes once.
pub(crate) struct Hashed<'a, Q: ?Sized> {
    key: &'a Q,
    hash: u64,
}

impl<Q: ?Sized> Clone for Hashed<'_, Q> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Q: ?Sized> Copy for Hashed<'_, Q> {}

impl<Q: Eq + ?Sized> Hashed<'_, Q> {
    #[inline(always)]
    fn is<K: Borrow<Q>, E>(self) -> impl Fn(&K, &E) -> bool {
        move |key, _| key.borrow() == self.key
    }
}

impl<K: Hash + Eq, V: Value, S: BuildHasher> Table<K, V, S> {
    pub(crate) fn new(settings: Settings<S>) -> Self {
        // Registers the heavy fence now, so that no add has to wait for it.
        fence::is_lopsided();
        let count = partition_count();
        Self {
            settings,
            caches: Private::new(),
            partitions: Partitions::new(count),
            agendas: (0..count).map(|_| Agenda::new()).collect(),
            sightings: Sightings::new(),
            tallies: CachePadded::default(),
        }
    }

    #[inline(always)]
    pub(crate) fn hashed<'a, Q: Hash + ?Sized>(&self, key: &'a Q) -> Hashed<'a, Q> {
        let hash = self.settings.hasher.hash_one(key);
        Hashed { key, hash }
    }

    #[inline(always)]
    fn now(&self) -> Now<'_> {
        Now::new(&self.settings.time)
    }

    /// Partitions must be locked in rising order of this number.
    #[inline(always)]
    pub(crate) fn partition_of<Q: ?Sized>(&self, key: Hashed<'_, Q>) -> usize {
        self.partitions.index(key.hash)
    }

    #[inline(always)]
    pub(crate) fn lock(&self, index: usize) -> Partition<'_, K, V, S> {
        let (rows, agenda) = (self.partitions.write(index), &self.agendas[index]);
        Partition { table: self, rows, agenda }
    }

    /// Looks at a live key.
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
        self.maybe_upkeep();
        let key = self.hashed(key);
        let rows = self.partitions.read(self.partition_of(key));
        let entry = rows.get(key.hash, key.key)?;
        let mut now = self.now();
        entry.is_live(&mut now).then(|| look(entry, &mut now))
    }

    /// Changes a live key.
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
        self.lock(self.partition_of(key)).modify(key, change)
    }

    /// Call after shortening a key's lifetime, which leaves an outdated note behind.
    pub(crate) fn declutter<Q: ?Sized>(&self, key: Hashed<'_, Q>) {
        self.lock(self.partition_of(key)).declutter();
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
        let mut partition = self.lock(self.partition_of(key));
        let (agenda, mut now) = (partition.agenda, self.now());
        if let Some(entry) = partition.rows.get_mut(key.hash, key.key)
            && entry.is_live(&mut now)
        {
            return Ok(run(entry, agenda, key.hash, now, false, change));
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
        // Another thread may create this very key in the place that we found taken.
        let mut last_look = false;
        loop {
            let (agenda, mut now) = (partition.agenda, self.now());
            partition.make_way(&mut now);
            if let Some(entry) = partition.rows.get_mut(key.hash, key.key) {
                let created = !entry.is_live(&mut now);
                if created {
                    self.revive(entry);
                }
                return Ok(run(entry, agenda, key.hash, now, created, change));
            }
            if let Some(key_copy) = self.claim_place(key.key) {
                let rehash = |key: &K| self.hashed(key).hash;
                let entry = partition.rows.insert(key.hash, (key_copy, Entry::new(NEVER)), rehash);
                return Ok(run(entry, agenda, key.hash, now, true, change));
            }
            if last_look {
                return Err(MapFull { max_keys: self.settings.max_keys });
            }
            drop(partition);
            last_look = !self.free_a_place();
            partition = self.lock(self.partition_of(key));
        }
    }

    /// Counts one more entry and copies its key, unless the table is full.
    fn claim_place<Q: ToOwned<Owned = K> + ?Sized>(&self, key: &Q) -> Option<K> {
        let one_more = |entries: usize| (entries < self.settings.max_keys).then(|| entries + 1);
        // Looking first keeps a refusal cheap; copying before the claim keeps a panic harmless.
        one_more(self.tallies.entries.load(Relaxed))?;
        let key = key.to_owned();
        self.tallies.entries.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        Some(key)
    }

    /// Starts a new life in an expired or vacant entry.
    fn revive(&self, entry: &mut Entry<V>) {
        if entry.is_vacant() {
            self.tallies.vacant.fetch_sub(1, Relaxed);
        } else {
            vacate(entry);
        }
        entry.note_deadline(NEVER);
    }

    pub(crate) fn remove<Q>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.maybe_upkeep();
        let key = self.hashed(key);
        let mut partition = self.lock(self.partition_of(key));
        let (value, deadline) = partition.evict(key.hash, key.is())?;
        partition.declutter();
        partition.shrink();
        self.now().is_before(deadline).then_some(value)
    }

    /// Removes every key, a partition at a time, and hands over the live ones.
    pub(crate) fn drain(&self, mut collect: impl FnMut(K, V))
    where
        K: Clone,
    {
        for index in 0..self.agendas.len() {
            self.lock(index).drain(&mut collect);
        }
    }

    /// Visits every live key, a partition at a time.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(&K, &Entry<V>)) {
        for index in 0..self.agendas.len() {
            let (rows, mut now) = (self.partitions.read(index), self.now());
            rows.for_each(|key, entry| {
                if entry.is_live(&mut now) {
                    visit(key, entry);
                }
            });
        }
    }

    /// The live keys; exact at rest.
    pub(crate) fn len(&self) -> usize {
        self.free_all_expired();
        let Tallies { entries, vacant, .. } = &*self.tallies;
        entries.load(Relaxed).saturating_sub(vacant.load(Relaxed))
    }

    /// Calls that do not go through `write` call this, with no lock held.
    #[inline]
    pub(crate) fn maybe_upkeep(&self) {
        if !MODEL && random::sample() {
            self.upkeep(self.settings.time.now());
        }
    }
}

pub(crate) fn has_lifetime(deadline: Tick) -> bool {
    (VACANT + 1..=FAR).contains(&deadline)
}

/// Four to a core keeps two threads from meeting often; at least 64 keeps each resize short.
fn partition_count() -> usize {
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    if MODEL { 2 } else { (4 * *CORES).next_power_of_two().clamp(64, 1024) }
}
