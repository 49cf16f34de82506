//! hotcount's side of each contest, on any store.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hotcount::{Engine, EngineBuilder, StoreKey, StoredCounters};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::race::Race;
use crate::streams::batches;

pub const CALLERS: usize = 512;

/// A number that no other call gets, for request ids and seeds.
pub fn unique() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// A name that no earlier run has used either.
pub fn fresh_name() -> String {
    format!("bench_{:08x}", rand::random::<u32>())
}

pub const PATIENCE: Duration = Duration::from_secs(120);

/// Makes an engine flush only when told to, and keep all that it has read.
pub fn on_request(builder: EngineBuilder) -> EngineBuilder {
    let hour = Duration::from_secs(3600);
    builder.flush_every(hour).max_staleness(hour).timeout(PATIENCE).max_cached_keys(2_000_000)
}

/// A started engine with one fresh name.
pub struct Counting<K> {
    pub engine: Engine,
    pub counters: StoredCounters<K>,
}

impl<K: StoreKey> Counting<K> {
    pub async fn start(builder: EngineBuilder) -> Self {
        let engine = builder.start().await.expect("an engine");
        let counters = engine.counters(&fresh_name()).await.expect("a name");
        Self { engine, counters }
    }

    /// Adds 1 to each key, and returns the seconds that the flush takes.
    pub async fn flush(&self, keys: &[&K::Borrowed]) -> f64 {
        keys.iter().for_each(|key| self.counters.inc(key).expect("room"));
        let start = Instant::now();
        self.engine.flush().await.expect("a flush");
        start.elapsed().as_secs_f64()
    }

    /// Flushes, checks what the store holds, and shuts down.
    pub async fn finish(self, expected: u64) {
        self.engine.flush().await.expect("a flush");
        let (mut stored, mut last, start) = (0, None::<K>, Instant::now());
        loop {
            let mut page = match self.counters.scan(last.as_ref().map(K::borrow), 10_000).await {
                // An outage can leave dead connections in the pool.
                Err(error) if error.is_retryable() && start.elapsed() < PATIENCE => continue,
                page => page.expect("a page"),
            };
            stored += page.iter().map(|(_, value)| value).sum::<i64>();
            let Some((key, _)) = page.pop() else { break };
            last = Some(key);
        }
        assert_eq!(stored.cast_unsigned(), expected, "the store miscounted");
        self.engine.shutdown(PATIENCE).await.expect("a clean shutdown");
    }
}

/// Returns counts stored a second, and the longest that the store lagged, in milliseconds.
pub fn stored(runtime: &Runtime, builder: EngineBuilder, stream: &[i64], race: Race) -> (f64, f64) {
    let counting = runtime.block_on(Counting::<i64>::start(builder));
    let (Counting { engine, counters }, start, mut lag) =
        (&counting, Instant::now(), Duration::ZERO);
    let calls = std::thread::scope(|scope| {
        let adding = scope.spawn(|| {
            race.run(|thread| {
                let mut batches = batches(stream, thread, race.threads);
                move || {
                    batches
                        .next()
                        .unwrap_or_default()
                        .iter()
                        .for_each(|key| counters.inc(key).expect("room"))
                }
            })
        });
        while !adding.is_finished() {
            std::thread::sleep(race.timed / 100);
            lag = lag.max(engine.stats().oldest_unflushed.unwrap_or_default());
        }
        adding.join().expect("an adder panicked").calls
    });
    runtime.block_on(engine.flush()).expect("a flush");
    let seconds = start.elapsed().as_secs_f64();
    runtime.block_on(counting.finish(calls));
    (calls as f64 / seconds, lag.as_secs_f64() * 1e3)
}

#[derive(Clone, Copy)]
pub enum Call {
    AddAndGet,
    Take,
}

/// Calls a second from `CALLERS` tasks, spread over engines with connections of their own.
pub async fn rate(
    builder: impl AsyncFn() -> EngineBuilder,
    call: Call,
    replicas: usize,
    time: Duration,
) -> f64 {
    const UNITS: u64 = 1 << 40;
    let ([counters, stock], mut engines) = ([fresh_name(), fresh_name()], Vec::new());
    for _ in 0..replicas {
        let engine = builder().await.start().await.expect("an engine");
        let counters = engine.counters::<i64>(&counters).await.expect("a name");
        let stock = engine.stock::<i64>(&stock).await.expect("a name");
        stock.set_if_absent(&0, UNITS).await.expect("stock");
        engines.push((engine, counters, stock));
    }
    let start = Instant::now();
    let callers =
        engines.iter().cycle().take(CALLERS).cloned().map(|(_, counters, stock)| async move {
            let mut calls = 0;
            while calls == 0 || start.elapsed() < time {
                match call {
                    Call::AddAndGet => _ = counters.add_and_get(&0, 1).await.expect("a value"),
                    Call::Take => {
                        stock.take(&format!("order-{}", unique()), &0, 1).await.expect("a unit")
                    }
                }
                calls += 1;
            }
            calls
        });
    let calls: u64 = callers.collect::<JoinSet<u64>>().join_all().await.iter().sum();
    let seconds = start.elapsed().as_secs_f64();
    let (_, counters, stock) = &engines[0];
    let stored = counters.get_fresh(&0).await.expect("a value").cast_unsigned();
    assert_eq!(stored + UNITS - stock.available(&0).await.expect("units"), calls);
    for (engine, ..) in engines {
        engine.shutdown(PATIENCE).await.expect("a clean shutdown");
    }
    calls as f64 / seconds
}
