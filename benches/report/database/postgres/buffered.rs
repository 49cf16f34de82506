//! Buffered adds, with the engine flushing at its default interval.

use std::sync::Mutex;
use std::time::Instant;

use hdrhistogram::Histogram;
use hotcount::CounterMap;

use super::server::Server;
use crate::database::engine::Counting;
use crate::database::relay::Relay;
use crate::output::{Role, Table, Turn};
use crate::race::Race;
use crate::streams::batches;

pub const IN_MEMORY: &str = "`CounterMap`";

pub fn against_memory(table: &mut Table, case: &str, server: &Server, race: Race, rounds: usize) {
    let counting = server.runtime.block_on(Counting::<String>::start(server.builder()));
    let (map, key, mut calls) =
        (CounterMap::<String>::new(), std::hint::black_box("/post/0000000"), [0; 2]);
    let [buffered_calls, memory_calls] = &mut calls;
    let buffered = Turn::new("buffered `add`", Role::Subject, || {
        let outcome = race.repeat(|| counting.counters.inc(key).expect("room"));
        *buffered_calls += outcome.calls;
        outcome.millions_a_second
    });
    let memory = Turn::new(IN_MEMORY, Role::Variant, || {
        let outcome = race.repeat(|| map.inc(key).expect("no limit on keys"));
        *memory_calls += outcome.calls;
        outcome.millions_a_second
    });
    table.take_turns(case, rounds, vec![buffered, memory]);
    assert_eq!(map.get(key).cast_unsigned(), calls[1]);
    server.runtime.block_on(counting.finish(calls[0]));
}

pub const HEALTHY: &str = "store healthy";

pub fn latency_in_an_outage(table: &mut Table, server: &Server, stream: &[i64], race: Race) {
    let relay = Relay::to(&server.address());
    let builder = server.builder_through(&relay);
    let (counting, mut calls) = (server.runtime.block_on(Counting::<i64>::start(builder)), 0);
    for (name, role, outage) in
        [(HEALTHY, Role::Variant, false), ("store down", Role::Subject, true)]
    {
        if outage {
            relay.refuse_new();
            relay.cut_open();
        }
        let histogram = Mutex::new(Histogram::<u64>::new(3).expect("a valid precision"));
        let outcome = race.run(|_| {
            let (mut histogram, mut batches, counters) =
                (histogram.lock().unwrap(), batches(stream, 0, 1), &counting.counters);
            move || {
                for key in batches.next().unwrap_or_default() {
                    let start = Instant::now();
                    counters.inc(key).expect("room");
                    histogram
                        .record(start.elapsed().as_nanos() as u64)
                        .expect("a growing histogram");
                }
            }
        });
        calls += outcome.calls;
        let histogram = histogram.into_inner().unwrap();
        for (case, quantile) in crate::output::QUANTILES {
            table.record(case, name, role, histogram.value_at_quantile(quantile) as f64);
        }
    }
    relay.forward_new_to(&server.address());
    server.runtime.block_on(counting.finish(calls));
}
