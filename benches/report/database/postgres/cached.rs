//! Reads of one hot key that the engine answers from memory.

use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use super::server::Server;
use crate::Options;
use crate::database::engine::{Counting, on_request};
use crate::output::{Against, Report, Role, THROUGHPUT, Table, Turn};
use crate::race::Race;

const KEY: &str = "/post/0000000";
const FLUSHED: &str = "all adds flushed";
const UNFLUSHED: &str = "with unflushed adds";
const ONE_THREAD: &str = "1 thread";

pub fn measure(report: &mut Report, options: &Options, server: &Server) {
    let title = "A get of a hot key from memory";
    let note = "`StoredCounters::get` on one `String` key, with every value checked. The unflushed \
                adds come from two threads, before the reads.";
    report.table(options, title, THROUGHPUT, note, |table| fill(table, options, server));
    for case in [FLUSHED, UNFLUSHED] {
        report.target(title, case, Against::Named(&[ONE_THREAD]), 1.6);
    }
}

fn fill(table: &mut Table, options: &Options, server: &Server) {
    let runtime = &server.runtime;
    let counting = runtime.block_on(Counting::<String>::start(on_request(server.builder())));
    let (counters, key) = (&counting.counters, black_box(KEY));
    let race = |threads| Race { threads, warm_up: options.millis(20), timed: options.millis(100) };
    runtime.block_on(counting.flush(&[key]));
    let mut adds = runtime.block_on(counters.get(key)).expect("a value").cast_unsigned();
    for case in [FLUSHED, UNFLUSHED] {
        if case == UNFLUSHED {
            adds += race(2).repeat(|| counters.inc(key).expect("room")).calls;
        }
        let get = move || {
            let polled = pin!(counters.get(key)).poll(&mut Context::from_waker(Waker::noop()));
            assert!(matches!(polled, Poll::Ready(Ok(value)) if value.cast_unsigned() == adds));
        };
        let turn = |name, role, threads| {
            Turn::new(name, role, move || race(threads).repeat(get).millions_a_second)
        };
        let turns = vec![turn("2 threads", Role::Subject, 2), turn(ONE_THREAD, Role::Variant, 1)];
        table.take_turns(case, options.scale(9, 1), turns);
    }
    runtime.block_on(counting.finish(adds));
}
