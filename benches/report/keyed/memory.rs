//! Heap bytes of a map with `u64` keys.

use std::sync::atomic::AtomicI64;
use std::time::Duration;

use hotcount::{CounterMap, ManualClock};

use super::maps::{
    self, DASHMAP, Map, OURS, PAPAYA, PAPAYA_SHARDED, SCC_INDEX, SCC_MAP, WITH_LIFETIME,
};
use crate::output::{BYTES, Report, Role, Table};
use crate::{Options, heap};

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
fn per_key(table: &mut Table, keys: u64, writes: u64) -> [String; 3] {
    let cases = [
        format!("{keys} keys"),
        format!("{} keys", 10 * keys),
        format!("{} keys, {writes} writes each", keys / 10),
    ];
    for (case, (keys, writes)) in cases.iter().zip([(keys, 1), (10 * keys, 1), (keys / 10, writes)])
    {
        eprintln!("    {case}");
        table.record(case, OURS, Role::Subject, bytes_a_key(CounterMap::<u64>::new, keys, writes));
    }
    let mut record = |name, role, bytes| table.record(&cases[0], name, role, bytes);
    record(WITH_LIFETIME, Role::Variant, bytes_a_key(maps::with_lifetime::<u64>, keys, 1));
    record(DASHMAP, Role::Peer, bytes_a_key(maps::dash::<u64>, keys, 1));
    record(PAPAYA, Role::Peer, bytes_a_key(maps::papaya::<u64, AtomicI64>, keys, 1));
    let sharded = maps::papaya::<u64, fast_counter::ConcurrentCounter>;
    record(PAPAYA_SHARDED, Role::Peer, bytes_a_key(sharded, keys, 1));
    record(SCC_MAP, Role::Peer, bytes_a_key(maps::SccMap::<u64>::default, keys, 1));
    record(SCC_INDEX, Role::Peer, bytes_a_key(maps::SccIndex::<u64>::default, keys, 1));
    cases
}

const NO_KEYS: &str = "no keys";

fn empty(table: &mut Table) {
    fn bytes<M>(new: impl Fn() -> M) -> f64 {
        // The first map may set up what all maps of a process share.
        drop(new());
        heap::watch(|held| {
            let _map = std::hint::black_box(Box::new(new()));
            held()
        })
    }
    let mut record = |name, role, bytes| table.record(NO_KEYS, name, role, bytes);
    record(OURS, Role::Subject, bytes(CounterMap::<u64>::new));
    record(WITH_LIFETIME, Role::Variant, bytes(maps::with_lifetime::<u64>));
    record(DASHMAP, Role::Peer, bytes(maps::dash::<u64>));
    record(PAPAYA, Role::Peer, bytes(maps::papaya::<u64, AtomicI64>));
    record(SCC_MAP, Role::Peer, bytes(maps::SccMap::<u64>::default));
}

const FIRST_TENTH: &str = "peak in the first tenth";
const WHOLE_RUN: &str = "peak in the whole run";

/// Returns the first tenth's peak.
fn passing_through(table: &mut Table, keys: u64) -> f64 {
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

pub fn tables(report: &mut Report, options: &Options) {
    let title = "Memory of an empty map";
    report.table(options, title, BYTES, "The value itself plus what it holds on the heap.", empty);
    report.ceiling(title, NO_KEYS, 10_000.0);

    let (title, mut cases) = ("Memory for a cold `u64` key", None);
    let note = "Heap bytes asked of the allocator, divided by the keys. Tables double, so it varies with the count.";
    report.table(options, title, BYTES, note, |table| {
        cases = Some(per_key(table, options.scale(1_000_000, 10_000), options.scale(1000, 3)));
    });
    cases.iter().flatten().for_each(|case| report.ceiling(title, case, 80.0));

    let (title, keys) = ("Memory as keys pass through", options.scale(10_000_000, 50_000));
    let note = format!(
        "{keys} keys arrive, one a microsecond by a manual clock, and live 10 ms. Flat means within a quarter."
    );
    let mut early = 0.0;
    report.table(options, title, BYTES, &note, |table| early = passing_through(table, keys));
    report.ceiling(title, WHOLE_RUN, 1.25 * early);
}
