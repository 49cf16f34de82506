//! The read path of a plain sum: a thread's own view of the key if it has one, else the lock.
//!
//! Every shard of a key makes its reads slower. So a thread that reads a key far more than it adds
//! to it goes without a shard of that key.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use super::cache::COOL_AFTER;
use super::detector::Repeat;
use super::gate::Entered;
use super::sets::{CALLS_PER_INTERVAL, Sets};
use super::view::View;
use super::{Entry, Hashed, Table, Value, sample_read};
use crate::keyed::clock::{NEVER, Tick};
use crate::shards::sync::{AtomicI64, Relaxed, Release};

/// A thread goes without a shard while it makes more than this many reads for each add.
const READS_PER_ADD: u32 = 2;

/// A thread gives its shard back at this lead, and may borrow one again at 0. The gap is wide
/// enough that the chance of sampling seldom crosses it.
const MAX_READ_LEAD: u32 = 8 * CALLS_PER_INTERVAL;

/// A view that was closed before it had served an interval of calls cost more than it saved. The
/// thread then lets this many samples pass before it asks for another.
const SAMPLES_AFTER_SHORT_VIEW: u32 = 16;

pub(super) type Views<K> = Sets<K, HeldView>;

pub(super) struct HeldView {
    view: Arc<View>,
    interval_start: Tick,
    /// This thread's recent reads of the key, less `READS_PER_ADD` for each of its adds.
    read_lead: u32,
    /// How many samples must pass before a closed view is replaced.
    samples_to_skip: u32,
}

/// A value that is one wrapping sum, to which any thread may add while it shares the key's lock.
pub(crate) trait Sum: Value<Grant = ()> {
    fn word(&self) -> &AtomicI64;
}

impl<V: Sum> Entry<V> {
    #[inline]
    pub(crate) fn sum(&self) -> i64 {
        // Relaxed: coherence shows every earlier add, and the lock orders all else.
        self.value.word().load(Relaxed).wrapping_add(self.unsettled())
    }

    /// Adds under the exclusive lock.
    #[inline(always)]
    pub(crate) fn add(&mut self, delta: i64) {
        match self.view() {
            // Release: pairs with `View::sum`.
            Some(view) => _ = view.added.fetch_add(delta, Release),
            None => self.value.settle(&(), delta),
        }
    }

    /// Adds under the shared lock.
    #[inline(always)]
    pub(super) fn add_shared(&self, delta: i64) {
        // Relaxed: the add is atomic, and the lock orders it before any exclusive use.
        self.view().map_or(self.value.word(), |view| &view.added).fetch_add(delta, Relaxed);
    }
}

impl<K: Hash + Eq, V: Sum, S: BuildHasher> Table<K, V, S> {
    /// A live key's sum, or 0.
    #[inline(always)]
    pub(crate) fn sum<Q>(&self, key: &Q) -> i64
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let key = self.hashed(key);
        let viewed = self.views.with(
            #[inline(always)]
            |views| {
                let (_, way) = views.find(key)?;
                let view = &way.held.view;
                let sum = view.sum(view.gate.enter_freely().or_else(|| self.enter_timed(view))?)?;
                if way.ends_interval() {
                    self.end_read_interval(views, key.key, key.hash);
                }
                Some(sum)
            },
        );
        viewed.flatten().unwrap_or_else(|| self.sum_locked(key.key, key.hash))
    }

    #[cold]
    #[inline(never)]
    fn enter_timed(&self, view: &View) -> Option<Entered> {
        view.gate.enter(&mut self.now())
    }

    /// Takes the key and its hash apart, which keeps both in the caller's registers.
    #[inline(never)]
    fn sum_locked<Q>(&self, key: &Q, hash: u64) -> i64
    where
        K: Borrow<Q>,
        Q: Eq + ?Sized,
    {
        let key = Hashed { key, hash };
        if sample_read() {
            self.after_sampled_sum(key);
        }
        self.partitions.prefetch_to_read(hash);
        let rows = self.partitions.read(self.partition_of(key));
        let entry = rows.get(hash, key.key);
        entry.filter(|entry| entry.deadline() == NEVER || self.is_live(entry)).map_or(0, Entry::sum)
    }

    #[cold]
    #[inline(never)]
    fn after_sampled_sum<Q>(&self, key: Hashed<'_, Q>)
    where
        K: Borrow<Q>,
        Q: Eq + ?Sized,
    {
        let now = self.settings.time.now();
        self.views.with(Sets::note_sample);
        // The hash is inverted so that a key's reads and its adds are sampled as two different
        // keys.
        if let Some(repeat) = self.detector.note(!key.hash, now) {
            self.views.with_or_default(|views| self.borrow_view(views, key, now, repeat));
        }
        self.after_shared_sample(self.partition_of(key), now);
    }

    fn borrow_view<Q>(&self, views: &mut Views<K>, key: Hashed<'_, Q>, now: Tick, repeat: Repeat)
    where
        K: Borrow<Q>,
        Q: Eq + ?Sized,
    {
        if let Some((index, way)) = views.find(key) {
            let held = &mut way.held;
            if held.samples_to_skip > 0 {
                held.samples_to_skip -= 1;
            } else if let Some((_, view)) = self.lend_view(key) {
                (held.view, held.samples_to_skip) = (view, SAMPLES_AFTER_SHORT_VIEW);
                held.interval_start = now;
                way.restart_interval();
            } else {
                views.clear(index);
            }
            return;
        }
        let busy_since = |_, held: &HeldView| {
            let is_cool = now.saturating_sub(held.interval_start) >= COOL_AFTER;
            let is_of_use = !held.view.gate.is_closed() || held.samples_to_skip > 0;
            (!is_cool && is_of_use).then_some(held.interval_start)
        };
        let (_, is_crowded) = views.way_for(key.hash, busy_since);
        if !views.admits(repeat, is_crowded) {
            return;
        }
        let Some((key_copy, view)) = self.lend_view(key) else { return };
        if (is_crowded || !views.is_usable())
            && let Some(ways) = self.claim_growth(views)
        {
            *views = Sets::new(ways);
        }
        if views.is_usable() {
            let (index, _) = views.way_for(key.hash, busy_since);
            views.fill(
                index,
                key.hash,
                key_copy,
                HeldView { view, interval_start: now, read_lead: 0, samples_to_skip: 0 },
            );
        }
    }

    /// A copy of a live key, and its view. Only making a view ends the partition's bias.
    fn lend_view<Q>(&self, key: Hashed<'_, Q>) -> Option<(K, Arc<View>)>
    where
        K: Borrow<Q>,
        Q: Eq + ?Sized,
    {
        let (index, clone_key, mut found) = (self.partition_of(key), self.clone_key.get()?, None);
        self.partitions.read(index).for_each_near(key.hash, |kept, entry| {
            if kept.borrow() == key.key && self.is_live(entry) {
                found = Some((clone_key(kept), entry.view().cloned()));
            }
        });
        let (key_copy, view) = found?;
        let make_view = || {
            let mut partition = self.lock(index);
            let entry = partition.rows.get_mut(key.hash, key.key).filter(|e| self.is_live(e))?;
            let view = entry.open_view(key.hash, entry.value.word().load(Relaxed));
            partition.schedule.track(entry);
            Some(view)
        };
        Some((key_copy, view.or_else(make_view)?))
    }

    #[cold]
    #[inline(never)]
    fn end_read_interval<Q>(&self, views: &mut Views<K>, key: &Q, hash: u64)
    where
        K: Borrow<Q>,
        Q: Eq + ?Sized,
    {
        let key = Hashed { key, hash };
        let Some((index, way)) = views.find(key) else { return };
        let (held, now) = (&mut way.held, self.settings.time.now());
        (held.interval_start, held.samples_to_skip) = (now, 0);
        held.read_lead = (held.read_lead + CALLS_PER_INTERVAL).min(MAX_READ_LEAD);
        if held.read_lead == MAX_READ_LEAD {
            self.give_back_key(key);
        }
        if !views.keeps_its_share(index) {
            views.clear(index);
        }
        self.upkeep(now);
    }
}

impl<K: Hash + Eq, V: Value, S: BuildHasher> Table<K, V, S> {
    /// Notes that this thread made about `adds` adds to the key, and tells whether it still reads
    /// the key too often to deserve a shard.
    pub(super) fn weigh_adds_against_reads<Q>(&self, key: Hashed<'_, Q>, adds: u32) -> bool
    where
        K: Borrow<Q>,
        Q: Eq + ?Sized,
    {
        let lead = self.views.with(|views| {
            let lead = &mut views.find(key)?.1.held.read_lead;
            Some(std::mem::replace(lead, lead.saturating_sub(READS_PER_ADD * adds)))
        });
        lead.flatten() > Some(0)
    }
}
