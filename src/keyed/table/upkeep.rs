//! Frees expired keys and takes shards back from cool ones, in bounded steps.

use std::cell::Cell;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use super::cache::{COOL_AFTER, is_cool};
use super::entry::Shard;
use super::gate::fence_writers;
use super::{Entry, Partition, Table, Value, has_lifetime};
use crate::keyed::clock::{Now, Tick};
use crate::shards::random;
use crate::shards::sync::{Relaxed, local};

/// The expired keys that creating a key frees. It is more than one, so that a stream of new keys
/// frees dead ones faster than it makes them.
const EXPIRIES_PER_CREATION: usize = 4;

/// The expired keys that one step frees. It is twice the calls between two steps, and a few
/// microseconds of work.
const EXPIRIES_PER_STEP: usize = 128;

local! {
    static IS_FREEING: Cell<bool> = Cell::new(false);
}

/// Marks a thread that is freeing expired keys. A key's `Drop` may call the map, and if that call
/// freed more keys in turn, a mass expiry would overflow the stack.
struct Freeing;

impl Freeing {
    fn begin() -> Option<Self> {
        if IS_FREEING.with(|flag| flag.replace(true)) { None } else { Some(Self) }
    }
}

impl Drop for Freeing {
    fn drop(&mut self) {
        IS_FREEING.with(|flag| flag.set(false));
    }
}

impl<K: Hash + Eq, V: Value, S: BuildHasher> Table<K, V, S> {
    /// Does one step of upkeep, on a random partition so that threads need not agree on a cursor.
    #[inline(never)]
    pub(super) fn upkeep(&self, now: Tick) {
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

    pub(super) fn free_all_expired(&self) {
        let Some(_freeing) = Freeing::begin() else { return };
        let mut now = self.now();
        for (index, schedule) in self.schedules() {
            while !now.is_before(schedule.next_expiry()) {
                self.lock(index).free_expired(now.get(), EXPIRIES_PER_STEP);
            }
        }
    }

    /// For a full table: frees expired keys until one more fits, or none is left.
    pub(super) fn free_a_place(&self) -> bool {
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

    /// The keys whose shards are in use, the busiest first. Also cools the rest.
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
                    let rate = intervals_per_nanosecond(entry, now);
                    if entry.is_hot_with(hash) && rate > 0.0 && now < entry.deadline() {
                        rated.push((rate, key.clone()));
                    }
                });
            }
        }
        rated.sort_by(|a, b| b.0.total_cmp(&a.0));
        rated.into_iter().map(|(_, key)| key).collect()
    }
}

/// How busy a key's shards are. Shards that have not finished an interval count for nothing: chance
/// alone may have lent them.
fn intervals_per_nanosecond<V: Value>(entry: &Entry<V>, now: Tick) -> f64 {
    let shards = entry.loans().iter().map(|loan| loan.shard());
    let rates = shards.filter_map(|shard| {
        let usual = shard.interval_nanos.load(Relaxed);
        let since_last = now.saturating_sub(shard.interval_start.load(Relaxed));
        (usual > 0).then(|| 1.0 / usual.max(since_last) as f64)
    });
    rates.sum()
}

impl<K: Hash + Eq, V: Value, S: BuildHasher> Partition<'_, K, V, S> {
    /// Frees a few expired keys and outdated notes, before a key is created.
    pub(super) fn prepare_insert(&mut self, now: &mut Now<'_>) {
        if !now.is_before(self.schedule.next_expiry()) {
            self.free_expired(now.get(), EXPIRIES_PER_CREATION);
        }
        self.compact_expiries();
    }

    /// Rewrites the expiry notes once most are outdated, so the cost per note is constant.
    pub(super) fn compact_expiries(&mut self) {
        if self.schedule.needs_compaction(self.rows.len()) {
            let mut notes = Vec::new();
            self.rows.for_each(|key, entry| {
                if has_lifetime(entry.deadline()) {
                    notes.push((entry.deadline(), self.table.hashed(key).hash));
                }
            });
            self.schedule.replace_expiries(notes);
        }
    }

    /// Frees the keys of `most_notes` due notes, behind one fence. If that fence is needed, it takes
    /// a whole step's worth, so that a mass expiry of hot keys needs few.
    fn free_expired(&mut self, now: Tick, most_notes: usize) {
        let (mut due, mut count, mut writers) = ([0; EXPIRIES_PER_STEP], 0, false);
        while count < if writers { EXPIRIES_PER_STEP } else { most_notes }
            && let Some(hash) = self.schedule.pop_expiry(now)
        {
            due[count] = hash;
            count += 1;
            self.rows.for_each_near(hash, |_, entry| {
                if entry.is_hot_with(hash) && entry.deadline() <= now {
                    writers |= entry.close_all();
                }
            });
        }
        if writers {
            fence_writers();
        }
        for &hash in &due[..count] {
            // A hot neighbour with another hash is still open, and waits for its own note.
            let is_due = |_: &K, entry: &Entry<V>| {
                entry.deadline() <= now && entry.hot().is_none_or(|hot| hot.hash == hash)
            };
            while self.evict(hash, is_due).is_some() {}
            // The note's key may have been given a longer lifetime, and then needs a new note.
            // Several keys may share the hash.
            let mut soonest = None;
            self.rows.for_each_near(hash, |key, entry| {
                if has_lifetime(entry.deadline()) && self.table.hashed(key).hash == hash {
                    soonest = Some(entry.deadline().min(soonest.unwrap_or(Tick::MAX)));
                }
            });
            if let Some(deadline) = soonest {
                self.schedule.note_expiry(deadline, hash);
            }
        }
        self.schedule.publish_next_expiry();
        self.shrink();
    }

    pub(super) fn cool(&mut self, now: Tick) {
        self.recall_where(|shard| is_cool(shard, now));
        self.schedule.cool_at(now + COOL_AFTER / 2);
    }

    /// Recalls the wanted shards behind one fence, and ends the views that no thread holds any more.
    /// Adds run this, so it must not allocate.
    pub(super) fn recall_where(&mut self, wanted: impl Fn(&Shard) -> bool) {
        let (mut listed, mut writers) = (0, false);
        while let Some(hash) = self.schedule.sharded_at(listed) {
            listed += 1;
            self.rows.for_each_near(hash, |_, entry| {
                if entry.is_hot_with(hash) {
                    writers |= entry.close_loans(|loan| wanted(loan.shard()));
                    if let Some(view) = entry.view().filter(|view| Arc::strong_count(view) == 1) {
                        view.gate.close();
                    }
                }
            });
        }
        if writers {
            fence_writers();
        }
        // The list is walked backwards, since `track` fills a gap in the list from its end.
        for index in (0..listed).rev() {
            let Some(hash) = self.schedule.sharded_at(index) else { continue };
            while let Some(entry) = self.rows.find_mut(hash, |_, entry| entry.has_closed()) {
                entry.settle_closed();
                self.schedule.track(entry);
            }
        }
    }
}
