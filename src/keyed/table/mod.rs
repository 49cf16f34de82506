//! The keyed table under every map.
//!
//! A cold key is a row in one of dashmap's partitions, changed under that partition's lock. The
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
mod pin;
mod sightings;
mod sweep;
mod upkeep;

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::ops::{Deref, DerefMut};

use crossbeam_utils::CachePadded;

use super::clock::{FAR, NEVER, Now, Tick, Time, after};
use crate::error::MapFull;
use crate::shards::sync::{AtomicUsize, MODEL, Relaxed};
use crate::shards::{Partitions, Private, RowsMut, fence, random};
use agenda::Agenda;
use cache::Cache;
pub(crate) use cache::Step;
use entry::VACANT;
pub(crate) use entry::{Entry, Value};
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

/// A live entry under its partition's write lock.
pub(crate) struct Locked<'a, V: Value> {
    entry: &'a mut Entry<V>,
    agenda: &'a Agenda,
    hash: u64,
    pub(crate) now: Now<'a>,
    /// Whether this call created the key.
    pub(crate) created: bool,
}

impl<V: Value> Deref for Locked<'_, V> {
    type Target = Entry<V>;

    fn deref(&self) -> &Entry<V> {
        self.entry
    }
}

impl<V: Value> DerefMut for Locked<'_, V> {
    fn deref_mut(&mut self) -> &mut Entry<V> {
        self.entry
    }
}

impl<V: Value> Locked<'_, V> {
    pub(crate) fn expire_in(&mut self, nanos: u64) {
        let deadline = after(self.now.get(), nanos);
        self.set_deadline(deadline);
    }

    pub(crate) fn set_deadline(&mut self, deadline: Tick) {
        if deadline < self.entry.deadline {
            self.agenda.note_expiry(deadline, self.hash);
        }
        self.entry.deadline = deadline;
        let shard_gates = self.loans().iter().map(|loan| &loan.shard().gate);
        for gate in shard_gates.chain(self.pin().map(|pin| &pin.gate)) {
            gate.open_until(deadline);
        }
    }
}

/// One partition under its write lock.
pub(crate) struct Partition<'a, K, V: Value, S> {
    table: &'a Table<K, V, S>,
    rows: RowsMut<'a, K, Entry<V>>,
    agenda: &'a Agenda,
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
        let (_, entry) = rows.find(key.hash, key.is())?;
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
        if let Some(entry) = partition.rows.find_mut(key.hash, key.is())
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
            if let Some(entry) = partition.rows.find_mut(key.hash, key.is()) {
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
        if entry.deadline == VACANT {
            self.tallies.vacant.fetch_sub(1, Relaxed);
        } else {
            vacate(entry);
        }
        entry.deadline = NEVER;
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
        let (entry, mut now) = (self.rows.find_mut(key.hash, key.is())?, self.table.now());
        let live = entry.is_live(&mut now);
        live.then(|| run(entry, self.agenda, key.hash, now, false, change))
    }

    /// Ends the life of a wanted key, and returns its whole value and its deadline.
    fn evict(&mut self, hash: u64, wanted: impl Fn(&K, &Entry<V>) -> bool) -> Option<(V, Tick)> {
        let present = |key: &K, entry: &Entry<V>| entry.deadline != VACANT && wanted(key, entry);
        let entry = self.rows.find_mut(hash, present)?;
        let (deadline, value) = (entry.deadline, vacate(entry));
        self.agenda.track(entry);
        if entry.hot.is_some() {
            self.table.tallies.vacant.fetch_add(1, Relaxed);
        } else {
            self.remove_unpinned_vacancy(hash);
        }
        Some((value, deadline))
    }

    /// Such an entry exists only between two steps under the lock, so there is just the one.
    fn remove_unpinned_vacancy(&mut self, hash: u64) {
        self.table.tallies.entries.fetch_sub(1, Relaxed);
        self.rows.remove(hash, |_, entry| entry.deadline == VACANT && entry.hot.is_none());
    }

    fn drain(&mut self, collect: &mut impl FnMut(K, V))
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
            let (live, was_vacant) = (entry.is_live(&mut now), entry.deadline == VACANT);
            // A vacant key's counter may hold a racing add, whose writer is about to revive it.
            let value = (!was_vacant).then(|| entry.vacate_closed());
            self.agenda.track(&mut entry);
            if let Some(hash) = entry.hot.as_ref().map(|hot| hot.hash) {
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

    fn shrink(&mut self) {
        self.rows.shrink_if_sparse(|key| self.table.hashed(key).hash);
    }
}

#[inline(always)]
fn run<V: Value, R>(
    entry: &mut Entry<V>,
    agenda: &Agenda,
    hash: u64,
    now: Now<'_>,
    created: bool,
    change: impl FnOnce(&mut Locked<'_, V>) -> R,
) -> R {
    let mut locked = Locked { entry, agenda, hash, now, created };
    let result = change(&mut locked);
    // A revived pin opens only now, lest a handle see it without its new lifetime.
    if created && let Some(pin) = locked.pin() {
        pin.gate.open_until(locked.deadline);
    }
    agenda.track(locked.entry);
    result
}

fn vacate<V: Value>(entry: &mut Entry<V>) -> V {
    if entry.close_all() {
        fence::heavy();
    }
    entry.vacate_closed()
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
