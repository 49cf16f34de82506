//! The contention report: one counter under many threads.

mod costs;
mod counters;
mod throughput;

use crate::Options;
use crate::output::{Against, BYTES, NANOSECONDS, Report, Role, THROUGHPUT, Table, Turn, Unit};
use crate::race::{Race, cores, thread_counts, threads_label};
use counters::{Contestant, ReadThenWrite};
use throughput::{IDLE_ADDS, IDLE_THREADS, Mix, Throughput};

const WRITES: &str = "Writes only";
const IDLE: &str = "After 256 idle threads";
const READ: &str = "Cost of a read";
const TWO_WRITERS: &str = "beside two writers";
const SIZE: &str = "Size of a counter";

fn most_threads() -> usize {
    (2 * cores()).next_power_of_two().max(8)
}

fn check<C: Contestant>(name: &str, counter: &C, adds: u64) {
    let counted = counter.get().cast_unsigned();
    assert!(counted == adds || !C::EXACT && counted < adds, "{name} counted {counted} of {adds}");
}

pub fn report(options: &Options) -> Report {
    let rounds = options.scale(5, 1);
    let race = |threads| Race { threads, warm_up: options.millis(10), timed: options.millis(50) };
    let method = format!(
        "Contestants take turns through one loop for {rounds} rounds. A turn makes a fresh counter, \
         starts its threads, warms up for {:?}, is timed for {:?}, and checks the final count. \
         fast-counter and fast-telemetry get 16 shards, or one a core if that is more; contatori \
         has 128 and metriken's `ShardedCounterGroup` 256. *The limit* is a plain add on a line \
         whose address the thread already holds. *Read, then write* loses updates.",
        race(1).warm_up,
        race(1).timed,
    );
    let mut report = Report::new("contention", "One counter under contention", "", method);
    let throughput = |table: &mut Table, mix, threads| {
        let mut trial = Throughput { race: race(threads), mix, turns: Vec::new() };
        counters::each(&mut trial);
        table.take_turns(&threads_label(threads), rounds, trial.turns);
    };

    for (title, note, mix) in [
        (WRITES, "Every call adds 1.", Mix::Writes),
        ("1% reads", "Each thread reads the total after every 99 adds.", Mix::Reads(100)),
        ("50% reads", "Each thread reads the total after every add.", Mix::Reads(2)),
        ("Work between adds", "Each thread hashes a 32-byte path before each add.", Mix::Work),
    ] {
        report.table(options, title, THROUGHPUT, note, |table| {
            for threads in thread_counts(most_threads()) {
                throughput(table, mix, threads);
            }
        });
    }

    let note = format!(
        "{IDLE_THREADS} threads each add {IDLE_ADDS} times and stay alive; then two new ones write."
    );
    report.table(options, IDLE, THROUGHPUT, &note, |table| {
        throughput(table, Mix::AfterIdleThreads, 2)
    });

    let note = "One thread reads while two write. The figure is the median of runs of 100 reads during \
                which the count moved. With fewer than three cores, one writer runs at a time.";
    report.table(options, READ, NANOSECONDS, note, |table| {
        let mut trial = costs::Reads(Vec::new(), options.millis(60));
        counters::each(&mut trial);
        table.take_turns(TWO_WRITERS, rounds, trial.0);
    });

    let note = "One thread a core. Each add is timed by itself into an hdrhistogram, warm-up included. The \
                timer's cost is not subtracted: it has its own row, and figures near it mean \"too fast to \
                time singly\". Reading the timer also spaces the adds out, which eases contention.";
    report.table(options, "Latency of an add", NANOSECONDS, note, |table| {
        let mut trial = costs::Latency(table, race(cores()));
        for _ in 0..rounds {
            counters::each(&mut trial);
            trial.measure("the timer alone", Role::Reference, |_| || ());
        }
    });

    let note = "Criterion's median, on one thread with no contention.";
    report.table(options, "Single calls", NANOSECONDS, note, |table| {
        counters::each(&mut costs::SingleCalls(table, options.millis(300)));
    });

    report.table(
        options,
        SIZE,
        BYTES,
        "The value itself plus what it holds on the heap.",
        |table| {
            counters::each(&mut costs::Size(table, race(2)));
        },
    );

    let percent = Unit { name: "percent of adds", more_is_better: false };
    let note = "Every other contestant lost none; a run stops if one does.";
    report.table(options, "Lost updates", percent, note, |table| {
        for threads in thread_counts(most_threads()) {
            let lost = Turn::new("read, then write", Role::Reference, || {
                let counter = ReadThenWrite::new();
                let (_, adds) = throughput::run(&counter, race(threads), Mix::Writes);
                100.0 * (1.0 - counter.get() as f64 / adds.max(1) as f64)
            });
            table.take_turns(&threads_label(threads), rounds, vec![lost]);
        }
    });

    for threads in [1, 2, 8] {
        report.target(WRITES, &threads_label(threads), Against::Peers, 2.0);
    }
    for rival in ["one atomic", "one mutex"] {
        report.target(WRITES, &threads_label(2), Against::Named(&[rival]), 15.0);
    }
    report.target(IDLE, &threads_label(2), Against::Peers, 1.0);
    report.target(READ, TWO_WRITERS, Against::Named(&counters::SIXTEEN_SHARD_PEERS), 1.0);
    report.ceiling(SIZE, costs::COLD, 32.0);
    report
}
