//! The contestants of the contention report, behind one trait.

use std::sync::Mutex;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use contatori::counters::Observable;
use contatori::counters::signed::Signed;
use crossbeam_utils::CachePadded;
use hotcount::{Counter, Pick};

use crate::output::Role;
use crate::race::cores;

pub trait Contestant: Sync + 'static {
    /// False for the one that is expected to lose updates.
    const EXACT: bool = true;

    fn new() -> Self;
    /// What a thread calls to add 1.
    fn adder(&self, thread: usize) -> impl Fn();
    fn get(&self) -> i64;
}

/// Something to do with each contestant, compiled for its type.
pub trait Trial {
    fn with<C: Contestant>(&mut self, name: &'static str, role: Role);
}

pub const SIXTEEN_SHARD_PEERS: [&str; 2] = ["fast-counter", "fast-telemetry"];

pub fn each(trial: &mut impl Trial) {
    trial.with::<Counter>("`Counter::new()`", Role::Subject);
    trial.with::<Fixed<16, false>>("16 shards, per thread", Role::Variant);
    trial.with::<Fixed<32, false>>("32 shards, per thread", Role::Variant);
    trial.with::<Fixed<16, true>>("16 shards, random", Role::Variant);
    trial.with::<Fixed<32, true>>("32 shards, random", Role::Variant);
    trial.with::<fast_counter::ConcurrentCounter>(SIXTEEN_SHARD_PEERS[0], Role::Peer);
    trial.with::<fast_telemetry::Counter>(SIXTEEN_SHARD_PEERS[1], Role::Peer);
    trial.with::<Signed>("contatori", Role::Peer);
    trial.with::<metriken::ShardedCounterGroup>("metriken", Role::Peer);
    trial.with::<AtomicI64>("one atomic", Role::Plain);
    trial.with::<Mutex<i64>>("one mutex", Role::Plain);
    trial.with::<Unpadded>("16 unpadded shards", Role::Plain);
    trial.with::<OwnLines>("the limit", Role::Reference);
    trial.with::<ReadThenWrite>("read, then write", Role::Reference);
}

macro_rules! contestant {
    ($type:ty, $new:expr, |$counter:ident| $add:expr, $get:expr) => {
        impl Contestant for $type {
            fn new() -> Self {
                $new
            }

            fn adder(&self, _: usize) -> impl Fn() {
                let $counter = self;
                move || _ = $add
            }

            fn get(&self) -> i64 {
                let $counter = self;
                $get
            }
        }
    };
}

/// Enough that no two running threads share one.
fn peer_shards() -> usize {
    cores().max(16)
}

contestant!(Counter, Self::new(), |c| c.inc(), c.get());
contestant!(
    fast_counter::ConcurrentCounter,
    Self::new(peer_shards()),
    |c| c.add(1),
    c.sum() as i64
);
contestant!(fast_telemetry::Counter, Self::new(peer_shards()), |c| c.inc(), c.sum() as i64);
contestant!(Signed, Self::new(), |c| c.add(1), c.value().as_i64());
contestant!(
    metriken::ShardedCounterGroup,
    Self::new(1),
    |c| c.increment(0),
    c.value(0).unwrap_or(0) as i64
);
contestant!(AtomicI64, Self::new(0), |c| c.fetch_add(1, Relaxed), c.load(Relaxed));
contestant!(Mutex<i64>, Self::new(0), |c| *c.lock().unwrap() += 1, *c.lock().unwrap());

struct Fixed<const SHARDS: usize, const RANDOM: bool>(Counter);

impl<const SHARDS: usize, const RANDOM: bool> Contestant for Fixed<SHARDS, RANDOM> {
    fn new() -> Self {
        let pick = if RANDOM { Pick::Random } else { Pick::PerThread };
        Self(Counter::with_shards(SHARDS, pick).expect("a valid shard count"))
    }

    fn adder(&self, thread: usize) -> impl Fn() {
        self.0.adder(thread)
    }

    fn get(&self) -> i64 {
        self.0.get()
    }
}

struct Unpadded([AtomicI64; 16]);

impl Contestant for Unpadded {
    fn new() -> Self {
        Self(Default::default())
    }

    fn adder(&self, thread: usize) -> impl Fn() {
        self.0[thread % 16].adder(thread)
    }

    fn get(&self) -> i64 {
        self.0.iter().map(Contestant::get).sum()
    }
}

/// Each thread is handed the address of its own line, so there is nothing to look up.
struct OwnLines(Vec<CachePadded<ReadThenWrite>>);

impl Contestant for OwnLines {
    fn new() -> Self {
        Self((0..super::most_threads()).map(|_| CachePadded::new(ReadThenWrite::new())).collect())
    }

    fn adder(&self, thread: usize) -> impl Fn() {
        self.0[thread].adder(thread)
    }

    fn get(&self) -> i64 {
        self.0.iter().map(|line| line.get()).sum()
    }
}

pub struct ReadThenWrite(AtomicI64);

impl Contestant for ReadThenWrite {
    const EXACT: bool = false;

    fn new() -> Self {
        Self(AtomicI64::new(0))
    }

    fn adder(&self, _: usize) -> impl Fn() {
        || self.0.store(self.0.load(Relaxed) + 1, Relaxed)
    }

    fn get(&self) -> i64 {
        self.0.load(Relaxed)
    }
}
