//! Heap bytes of a map with `u64` keys.

use std::sync::atomic::AtomicI64;
use std::time::Duration;

use hotcount::{CounterMap, ManualClock};

use super::maps::{self, Map};
use super::{DASHMAP, OURS, PAPAYA, PAPAYA_SHARDED, WITH_LIFETIME};
use crate::heap;
use crate::output::{Role, Table};

fn bytes_a_key<M: Map<u64>>(new: impl FnOnce() -> M, keys: u64, writes: u64) -> f64 {
    heap::watch(|held| {
        let map = new();
        // Each pass writes every key once, so no key is ever written often.
        (0..writes).for_each(|_| (0..keys).for_each(|key| map.inc(&key)));
        let bytes = held();
        let all: Vec<u64> = (0..keys).collect();
        assert_eq!(map.total(&all.iter().collect::<Vec<_>>()).cast_unsigned(), keys * writes);
        bytes / keys as f64
    })
}

/// Returns the names of the cases.
pub fn per_key(table: &mut Table, keys: u64, writes: u64) -> [String; 3] {
    let cases = [
        format!("{keys} keys"),
        format!("{} keys", 10 * keys),
        format!("{keys} keys, {writes} writes each"),
    ];
    for (case, (keys, writes)) in cases.iter().zip([(keys, 1), (10 * keys, 1), (keys, writes)]) {
        eprintln!("    {case}");
        table.record(case, OURS, Role::Subject, bytes_a_key(CounterMap::<u64>::new, keys, writes));
    }
    let mut record = |name, role, bytes| table.record(&cases[0], name, role, bytes);
    record(WITH_LIFETIME, Role::Variant, bytes_a_key(maps::with_lifetime::<u64>, keys, 1));
    record(DASHMAP, Role::Peer, bytes_a_key(maps::dash::<u64>, keys, 1));
    record(PAPAYA, Role::Peer, bytes_a_key(maps::papaya::<u64, AtomicI64>, keys, 1));
    let sharded = maps::papaya::<u64, fast_counter::ConcurrentCounter>;
    record(PAPAYA_SHARDED, Role::Peer, bytes_a_key(sharded, keys, 1));
    cases
}

pub const FIRST_TENTH: &str = "peak in the first tenth";
pub const WHOLE_RUN: &str = "peak in the whole run";

/// Returns the first tenth's peak.
pub fn passing_through(table: &mut Table, keys: u64) -> f64 {
    const ALIVE: u64 = 10_000;
    let (early, peak) = heap::watch(|held| {
        let (clock, mut peaks) = (ManualClock::new(), (0.0, 0.0));
        let map =
            CounterMap::builder().ttl(Duration::from_micros(ALIVE)).clock(clock.clone()).build();
        for key in 0..keys {
            clock.advance(Duration::from_micros(1));
            Map::inc(&map, &key);
            peaks.1 = held().max(peaks.1);
            if key < keys / 10 {
                peaks.0 = peaks.1;
            }
        }
        assert_eq!(map.len() as u64, ALIVE);
        peaks
    });
    table.record(FIRST_TENTH, OURS, Role::Subject, early);
    table.record(WHOLE_RUN, OURS, Role::Subject, peak);
    early
}
