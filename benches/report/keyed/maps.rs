//! The contestants of the keyed report, behind one trait.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use dashmap::DashMap;
use fast_counter::ConcurrentCounter;
use fast_telemetry::DynamicCounter;
use hotcount::{CounterMap, RandomState};
use prometheus::IntCounterVec;

use crate::race::cores;

/// A borrowed key: `u64` or `str`.
pub trait Key:
    Hash + Eq + Sync + ToOwned<Owned: Hash + Eq + Clone + Send + Sync> + 'static
{
}

impl Key for u64 {}
impl Key for str {}

pub trait Map<Q: Key + ?Sized>: Sync {
    fn inc(&self, key: &Q);
    /// The sum over `keys`, which are all that the map holds.
    fn total(&self, keys: &[&Q]) -> i64;
}

pub fn with_lifetime<K: Hash + Eq>() -> CounterMap<K> {
    CounterMap::builder().ttl(Duration::from_secs(86_400)).build()
}

impl<Q: Key + ?Sized> Map<Q> for CounterMap<Q::Owned> {
    #[inline]
    fn inc(&self, key: &Q) {
        self.add(key, 1).expect("no limit on keys");
    }

    fn total(&self, keys: &[&Q]) -> i64 {
        keys.iter().map(|key| self.get(*key)).sum()
    }
}

pub type Dash<K> = DashMap<K, AtomicI64, RandomState>;

/// With as many partitions as hotcount has, which is more than its default on a small machine.
pub fn dash<K: Hash + Eq>() -> Dash<K> {
    let partitions = (4 * cores()).next_power_of_two().max(64);
    DashMap::with_hasher_and_shard_amount(RandomState::default(), partitions)
}

impl<Q: Key + ?Sized> Map<Q> for Dash<Q::Owned> {
    #[inline]
    fn inc(&self, key: &Q) {
        // The exclusive lock and a plain add are two locked instructions; the shared one, three.
        if let Some(mut count) = self.get_mut(key) {
            *count.get_mut() += 1;
        } else {
            self.entry(key.to_owned()).or_default().fetch_add(1, Relaxed);
        }
    }

    fn total(&self, _: &[&Q]) -> i64 {
        self.iter().map(|count| count.load(Relaxed)).sum()
    }
}

/// dashmap as it is usually written.
pub struct DashShared<K>(pub Dash<K>);

impl<Q: Key + ?Sized> Map<Q> for DashShared<Q::Owned> {
    #[inline]
    fn inc(&self, key: &Q) {
        match self.0.get(key) {
            Some(count) => _ = count.fetch_add(1, Relaxed),
            None => self.0.inc(key),
        }
    }

    fn total(&self, keys: &[&Q]) -> i64 {
        self.0.total(keys)
    }
}

pub trait Count: Send + Sync {
    fn zero() -> Self;
    fn inc(&self);
    fn get(&self) -> i64;
}

impl Count for AtomicI64 {
    fn zero() -> Self {
        Self::new(0)
    }

    #[inline]
    fn inc(&self) {
        self.fetch_add(1, Relaxed);
    }

    fn get(&self) -> i64 {
        self.load(Relaxed)
    }
}

/// One shard a core, since more only cost cache; but at most 8, or a million keys take gigabytes.
fn shards_per_key() -> usize {
    static SHARDS: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| cores().clamp(2, 8));
    *SHARDS
}

impl Count for ConcurrentCounter {
    fn zero() -> Self {
        Self::new(shards_per_key())
    }

    #[inline]
    fn inc(&self) {
        self.add(1);
    }

    fn get(&self) -> i64 {
        self.sum() as i64
    }
}

pub type Papaya<K, C> = papaya::HashMap<K, C, RandomState>;

pub fn papaya<K, C>() -> Papaya<K, C> {
    let builder = papaya::HashMap::builder().hasher(RandomState::default());
    builder.resize_mode(papaya::ResizeMode::Blocking).build()
}

impl<Q: Key + ?Sized, C: Count> Map<Q> for Papaya<Q::Owned, C>
where
    Q::Owned: Borrow<Q>,
{
    #[inline]
    fn inc(&self, key: &Q) {
        let map = self.pin();
        map.get(key).unwrap_or_else(|| map.get_or_insert_with(key.to_owned(), C::zero)).inc();
    }

    fn total(&self, _: &[&Q]) -> i64 {
        self.pin().values().map(C::get).sum()
    }
}

pub fn telemetry() -> DynamicCounter {
    DynamicCounter::with_max_series(shards_per_key(), 0)
}

impl Map<str> for DynamicCounter {
    #[inline]
    fn inc(&self, key: &str) {
        self.add(&[("k", key)], 1);
    }

    fn total(&self, _: &[&str]) -> i64 {
        self.sum_all() as i64
    }
}

pub fn counter_vec() -> IntCounterVec {
    IntCounterVec::new(prometheus::Opts::new("views", "Views"), &["k"]).expect("valid names")
}

impl Map<str> for IntCounterVec {
    #[inline]
    fn inc(&self, key: &str) {
        self.with_label_values(&[key]).inc();
    }

    fn total(&self, keys: &[&str]) -> i64 {
        keys.iter().map(|key| self.with_label_values(&[key]).get().cast_signed()).sum()
    }
}
