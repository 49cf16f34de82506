//! What a `snapshot` or `drain` of a large map costs a thread that adds to it meanwhile.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use hotcount::CounterMap;

use super::maps::Map;
use crate::Options;
use crate::output::{Against, Report, Role, THROUGHPUT, Table};
use crate::race::BATCH;
use crate::streams::{Shape, as_text, batches};

const TITLE: &str = "An adder beside a scan";
const BESIDE: &str = "beside the scan";
const ALONE: &str = "the adder alone";

#[derive(Clone, Copy)]
enum Scan {
    Snapshot,
    Drain,
}

/// Each case's name, its scan, and whether the adder has one hot key or many cold ones.
const CASES: [(&str, Scan, bool); 4] = [
    ("`snapshot`, cold keys", Scan::Snapshot, false),
    ("`snapshot`, a hot key", Scan::Snapshot, true),
    ("`drain`, cold keys", Scan::Drain, false),
    ("`drain`, a hot key", Scan::Drain, true),
];

struct Round {
    /// The adder's rates, in millions a second.
    alone: f64,
    beside: f64,
    adds: u64,
    scanned: Vec<(String, i64)>,
}

fn round(map: &CounterMap<String>, stream: &[&str], scan: Scan, time_alone: Duration) -> Round {
    let (adds, done) = (CachePadded::new(AtomicU64::new(0)), AtomicBool::new(false));
    let rate_during = |work: &mut dyn FnMut()| {
        let (before, start) = (adds.load(Relaxed), Instant::now());
        work();
        (adds.load(Relaxed) - before) as f64 / start.elapsed().as_secs_f64() / 1e6
    };
    let mut scanned = Vec::new();
    let (alone, beside) = thread::scope(|scope| {
        scope.spawn(|| {
            for batch in batches(stream, 0, 1).take_while(|_| !done.load(Relaxed)) {
                batch.iter().for_each(|key| Map::inc(map, *key));
                adds.fetch_add(BATCH as u64, Relaxed);
            }
        });
        thread::sleep(time_alone / 2);
        let alone = rate_during(&mut || thread::sleep(time_alone));
        let beside = rate_during(&mut || {
            scanned = match scan {
                Scan::Snapshot => map.snapshot(),
                Scan::Drain => map.drain(),
            };
        });
        done.store(true, Relaxed);
        (alone, beside)
    });
    Round { alone, beside, adds: adds.load(Relaxed), scanned }
}

fn measure(table: &mut Table, options: &Options, keys: u64, cold_keys: u64) {
    let texts = [
        as_text(0..keys),
        as_text(Shape::Uniform(cold_keys).draw(options.scale(1_000_000, BATCH)).into_iter()),
        as_text(Shape::OneKey.draw(BATCH).into_iter()),
    ];
    let [keys, cold, hot] = [0, 1, 2].map(|which| texts[which].lines().collect::<Vec<_>>());
    let sum = |counts: &[(String, i64)]| counts.iter().map(|count| count.1).sum::<i64>() as u64;
    let (map, mut expected, mut is_full) = (CounterMap::<String>::new(), 0, false);
    for _ in 0..options.scale(3, 1) {
        for (case, scan, is_hot) in CASES {
            if !is_full {
                keys.iter().for_each(|key| Map::inc(&map, *key));
                (expected, is_full) = (expected + keys.len() as u64, true);
            }
            let round = round(&map, if is_hot { &hot } else { &cold }, scan, options.millis(60));
            table.record(case, BESIDE, Role::Subject, round.beside);
            table.record(case, ALONE, Role::Reference, round.alone);
            assert!(round.scanned.len() >= keys.len(), "the scan missed keys");
            expected += round.adds;
            if matches!(scan, Scan::Drain) {
                (expected, is_full) = (expected - sum(&round.scanned), false);
            }
        }
    }
    assert_eq!(sum(&map.snapshot()), expected);
}

pub fn table(report: &mut Report, options: &Options) {
    let (keys, cold_keys) = options.scale((2_000_000, 100_000), (2000, 100));
    let note = format!(
        "A map holds {keys} `String` keys. One thread adds to one of them, or evenly to {cold_keys} of \
         them. Its rate is taken alone, and then for as long as one scan lasts on another thread. \
         Beside a `drain`, the adder also pays for putting its keys back."
    );
    report.table(options, TITLE, THROUGHPUT, &note, |table| {
        measure(table, options, keys, cold_keys);
    });
    for (case, ..) in CASES {
        report.target(TITLE, case, Against::Named(&[ALONE]), 1.0 / 3.0);
    }
}
