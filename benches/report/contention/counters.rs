//! The contestants of the contention report, behind one trait.

use std::cell::RefCell;
use std::sync::Mutex;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use contatori::counters::Observable;
use contatori::counters::signed::Signed;
use crossbeam_utils::CachePadded;
use hotcount::{Counter, Pick};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::output::Role;
use crate::race::cores;
use crate::telemetry::{Library, METRICS, Metrics, OPENTELEMETRY, OpenTelemetry};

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

pub const DEFAULT: &str = "`Counter::new()`";
pub const PER_THREAD: [&str; 2] = ["16 shards, per thread", "32 shards, per thread"];
pub const RANDOM: [&str; 2] = ["16 shards, random", "32 shards, random"];
pub const TEXTBOOK: [&str; 2] = ["16 shards, textbook", "32 shards, textbook"];
pub const SIXTEEN_SHARD_PEERS: [&str; 2] = ["fast-counter", "fast-telemetry"];
pub const ATOMIC: &str = "one atomic";
pub const MUTEX: &str = "one mutex";
pub const LIMIT: &str = "the limit";

/// What a table needs of its contestants.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Adds,
    /// A counter that stands alone and can be read, which the exporting libraries lack.
    Reads,
}

pub fn each(needs: Needs, trial: &mut impl Trial) {
    trial.with::<Counter>(DEFAULT, Role::Subject);
    trial.with::<Fixed<16, false>>(PER_THREAD[0], Role::Variant);
    trial.with::<Fixed<32, false>>(PER_THREAD[1], Role::Variant);
    trial.with::<Fixed<16, true>>(RANDOM[0], Role::Variant);
    trial.with::<Fixed<32, true>>(RANDOM[1], Role::Variant);
    trial.with::<fast_counter::ConcurrentCounter>(SIXTEEN_SHARD_PEERS[0], Role::Peer);
    trial.with::<fast_telemetry::Counter>(SIXTEEN_SHARD_PEERS[1], Role::Peer);
    trial.with::<Signed>("contatori", Role::Peer);
    trial.with::<metriken::ShardedCounterGroup>("metriken", Role::Peer);
    if needs == Needs::Adds {
        trial.with::<Exported<Metrics>>(METRICS, Role::Peer);
        trial.with::<Exported<OpenTelemetry>>(OPENTELEMETRY, Role::Peer);
    }
    trial.with::<AtomicI64>(ATOMIC, Role::Plain);
    trial.with::<Mutex<i64>>(MUTEX, Role::Plain);
    trial.with::<Textbook<16>>(TEXTBOOK[0], Role::Plain);
    trial.with::<Textbook<32>>(TEXTBOOK[1], Role::Plain);
    trial.with::<Unpadded>("16 unpadded shards", Role::Plain);
    trial.with::<OwnLines>(LIMIT, Role::Reference);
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

struct Fixed<const SHARDS: usize, const IS_RANDOM: bool>(Counter);

impl<const SHARDS: usize, const IS_RANDOM: bool> Contestant for Fixed<SHARDS, IS_RANDOM> {
    fn new() -> Self {
        let pick = if IS_RANDOM { Pick::Random } else { Pick::PerThread };
        Self(Counter::with_shards(SHARDS, pick).expect("a valid shard count"))
    }

    fn adder(&self, thread: usize) -> impl Fn() {
        self.0.adder(thread)
    }

    fn get(&self) -> i64 {
        self.0.get()
    }
}

struct Exported<L: Library>(L, L::Handle);

impl<L: Library> Contestant for Exported<L> {
    fn new() -> Self {
        let library = L::new(1);
        let handle = library.handle("/");
        Self(library, handle)
    }

    fn adder(&self, _: usize) -> impl Fn() {
        || L::inc(&self.1)
    }

    fn get(&self) -> i64 {
        self.0.total().cast_signed()
    }
}

/// Padded atomics, of which every add picks a new one at random.
struct Textbook<const SHARDS: usize>([CachePadded<AtomicI64>; SHARDS]);

impl<const SHARDS: usize> Contestant for Textbook<SHARDS> {
    fn new() -> Self {
        Self(std::array::from_fn(|_| CachePadded::default()))
    }

    fn adder(&self, thread: usize) -> impl Fn() {
        let random = RefCell::new(SmallRng::seed_from_u64(thread as u64));
        move || _ = self.0[random.borrow_mut().next_u32() as usize % SHARDS].fetch_add(1, Relaxed)
    }

    fn get(&self) -> i64 {
        self.0.iter().map(|shard| shard.load(Relaxed)).sum()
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
