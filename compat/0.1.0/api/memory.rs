// Every in-memory item, with its argument and result types, under no more bounds than it needs.

use std::borrow::Borrow;
use std::fmt::Display;
use std::hash::{BuildHasher, Hash};
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::encoding::EncodeMetric;

use super::version::prometheus_client_0_26::{CounterMetric, InvalidLabel, MapMetric};
use super::version::{
    AddError, CartRefused, Clock, CompareError, Counter, CounterMap, CounterMapBuilder, Exhausted,
    Handle, Insufficient, InvalidShardCount, KeyReservation, ManualClock, MapFull, Overflow,
    OwnedKeyReservation, OwnedReservation, Pick, RandomState, Reservation, Sequence, Stock,
    StockMap, StockMapBuilder, Window, WindowBuilder, WindowError,
};

const MAX_SHARDS: usize = Counter::MAX_SHARDS;

const fn constructors(n: u64) -> (Counter, Stock, Sequence, Sequence) {
    (Counter::new(), Stock::new(n), Sequence::gapless(n), Sequence::cached(n, n))
}

fn counter(counter: &Counter, n: i64, shards: usize) {
    let _: [Pick; 2] = [Pick::PerThread, Pick::Random];
    let _: Result<Counter, InvalidShardCount> = Counter::with_shards(shards, Pick::default());
    let _: [(); 4] = [counter.inc(), counter.dec(), counter.add(n), counter.set(n)];
    let _: [i64; 3] = [counter.get(), counter.take(), counter.swap(n)];
    let _: Result<i64, Overflow> = counter.add_and_get(n);
    let _: Result<(), i64> = counter.compare_and_set(n, n);
}

fn sequence(sequence: &Sequence) -> Result<u64, Exhausted> {
    sequence.next()
}

fn stock(stock: Arc<Stock>, units: u64) {
    let _: Result<(), Insufficient> = stock.try_take(units);
    let _: Result<(), CartRefused> = Stock::take_all(&[(&*stock, units)][..]);
    let _: Result<(), Overflow> = stock.put(units);
    let _: u64 = stock.available();
    let _: Result<Reservation<'_>, Insufficient> = stock.reserve(units);
    let _: Result<OwnedReservation, Insufficient> = stock.reserve_owned(units);
}

fn reservations<K: Hash + Eq, S: BuildHasher>(
    held: (Reservation<'_>, OwnedReservation, KeyReservation<'_, K, S>, OwnedKeyReservation<K, S>),
) {
    let _: [u64; 4] = [held.0.units(), held.1.units(), held.2.units(), held.3.units()];
    let _: [(); 4] = [held.0.commit(), held.1.commit(), held.2.commit(), held.3.commit()];
}

fn builders<K, S>(hasher: fn() -> S, keys: usize, span: Duration, clock: impl Clock + Copy) {
    let map: CounterMapBuilder<K, RandomState> = CounterMap::builder();
    let _: CounterMapBuilder<K, S> = map.hasher(hasher()).max_keys(keys).ttl(span).clock(clock);
    let stock: StockMapBuilder<K, RandomState> = StockMap::builder();
    let _: StockMapBuilder<K, S> = stock.hasher(hasher()).max_keys(keys);
    let window: WindowBuilder<K, RandomState> = Window::builder(span);
    let _: WindowBuilder<K, S> = window.hasher(hasher()).max_keys(keys).fixed().clock(clock);
}

fn building<K: Hash + Eq, S: BuildHasher>(
    builders: (CounterMapBuilder<K, S>, StockMapBuilder<K, S>, WindowBuilder<K, S>),
) -> (CounterMap<K, S>, StockMap<K, S>, Window<K, S>) {
    let _: (CounterMap<K>, StockMap<K>) = (CounterMap::new(), StockMap::new());
    let _: Window<K> = Window::new(Duration::MAX);
    (builders.0.build(), builders.1.build(), builders.2.build())
}

fn calls_that_make_no_key<K: Hash + Eq + Borrow<Q>, Q: Hash + Eq + ?Sized, S: BuildHasher>(
    (map, stock, window): (&CounterMap<K, S>, &StockMap<K, S>, &Window<K, S>),
    key: &Q,
    ttl: Duration,
) {
    let _: [usize; 3] = [map.len(), stock.len(), window.len()];
    let _: [bool; 3] = [map.is_empty(), stock.is_empty(), window.is_empty()];
    let _: i64 = map.get::<Q>(key);
    let _: [bool; 3] = [map.contains_key(key), map.expire(key, ttl), map.persist(key)];
    let _: [Option<i64>; 2] = [map.remove(key), map.get_and_expire(key, ttl)];
    let _: Option<Duration> = map.ttl(key);
    let _: [u64; 2] = [stock.available(key), window.get(key)];
    let _: Option<u64> = stock.remove(key);
    let _: Result<(), CartRefused> = stock.take_all(&[(key, u64::MAX)][..]);
}

fn calls_that_may_make_a_key<K, Q, S: BuildHasher>(
    (map, stock, window): (&CounterMap<K, S>, Arc<StockMap<K, S>>, &Window<K, S>),
    (key, n, units, ttl): (&Q, i64, u64, Duration),
) where
    K: Hash + Eq + Borrow<Q>,
    Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
{
    let _: [Result<(), MapFull>; 3] = [map.inc(key), map.add(key, n), map.set(key, n)];
    let _: Result<(), MapFull> = map.add_with_ttl(key, n, ttl);
    let _: Result<(), MapFull> = map.set_with_ttl(key, n, ttl);
    let _: [Result<i64, MapFull>; 2] = [map.swap(key, n), map.swap_with_ttl(key, n, ttl)];
    let _: Result<bool, MapFull> = map.set_if_absent(key, n);
    let _: Result<bool, MapFull> = map.set_if_absent_with_ttl(key, n, ttl);
    let _: [Result<i64, AddError>; 2] = [map.add_and_get(key, n), map.add_or_insert(key, n, n)];
    let _: Result<i64, AddError> = map.add_and_get_with_ttl(key, n, ttl);
    let _: Result<(), CompareError> = map.compare_and_set(key, n, n);
    let _: Result<(), MapFull> = window.add(key, units);
    let _: Result<(), WindowError> = window.try_add(key, units, units);
    let _: Result<(), Insufficient> = stock.try_take(key, units);
    let _: Result<(), AddError> = stock.put(key, units);
    let _: Result<KeyReservation<'_, K, S>, Insufficient> = stock.reserve(key, units);
    let _: Result<OwnedKeyReservation<K, S>, Insufficient> = stock.reserve_owned(key, units);
}

fn listings<K: Hash + Eq + Clone, S: BuildHasher>(map: &CounterMap<K, S>, stock: &StockMap<K, S>) {
    let _: [Vec<(K, i64)>; 3] = [map.drain(), map.snapshot(), map.top(usize::MAX)];
    let _: Vec<K> = map.hot_keys();
    let _: Vec<(K, u64)> = stock.snapshot();
}

fn handle<K, Q, S>(map: &CounterMap<K, S>, key: &Q) -> Result<i64, MapFull>
where
    K: Hash + Eq + Clone + Send + Sync + Borrow<Q> + 'static,
    Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    S: BuildHasher + Send + Sync + 'static,
{
    let handle: Result<Handle, MapFull> = map.handle(key);
    let handle = handle?;
    let _: [(); 2] = [handle.inc(), handle.add(i64::MAX)];
    Ok(handle.get())
}

struct OwnClock;

impl Clock for OwnClock {
    fn now(&self) -> Duration {
        let clock = ManualClock::new();
        clock.advance(Duration::MAX);
        (&clock as &dyn Clock).now()
    }
}

fn errors(full: MapFull, overflow: Overflow, cart: CartRefused, window: WindowError) {
    let _: [usize; 2] = [full.max_keys(), cart.line()];
    let _ = [AddError::Full(full), AddError::Overflow(overflow), full.into(), overflow.into()];
    let _ = [CompareError::Full(full), CompareError::Found(i64::MAX), full.into()];
    let _ = [WindowError::Full(full), WindowError::TooLarge, full.into()];
    if let WindowError::OverLimit { retry_after, .. } = window {
        let _: [Option<Duration>; 2] = [Some(retry_after), window.retry_after()];
    }
}

fn counter_metrics<C: Deref<Target = Counter>>(counter: fn() -> C) -> [impl EncodeMetric; 2] {
    [CounterMetric::counter(counter()), CounterMetric::gauge(counter())]
}

fn map_metrics<M>(map: fn() -> M, label: &str) -> [Result<MapMetric<M>, InvalidLabel>; 2] {
    [MapMetric::counter(map(), label, usize::MAX), MapMetric::gauge(map(), label, usize::MAX)]
}

fn map_metric_encodes<M, K, S: BuildHasher>(metric: MapMetric<M>) -> impl EncodeMetric
where
    M: Deref<Target = CounterMap<K, S>>,
    K: Hash + Eq + Clone + Display,
{
    metric
}
