//! The keyed report: counters by key, hot and cold.

mod maps;
mod memory;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::AtomicI64;

use fast_counter::ConcurrentCounter;
use hotcount::{Counter, CounterMap};

use crate::Options;
use crate::output::{Against, BYTES, Report, Role, THROUGHPUT, Table, Turn};
use crate::race::{BATCH, Race, thread_counts, threads_label};
use crate::streams::{Shape, as_text, batches};
use maps::{Key, Map};

const OURS: &str = "`CounterMap`";
const WITH_LIFETIME: &str = "`CounterMap`, keys with a lifetime";
const DASHMAP: &str = "dashmap, exclusive lock";
const DASHMAP_SHARED: &str = "dashmap, one atomic";
const PAPAYA: &str = "papaya, one atomic";
const PAPAYA_SHARDED: &str = "papaya, fast-counter";
const TRACE: &str = "the trace";
const HANDLE: &str = "A handle";

/// A filled map, which does a checked turn with a given number of threads.
type Entrant<'a> = (&'static str, Role, Box<dyn FnMut(Race) -> f64 + 'a>);

struct Work<'a, Q: ?Sized, T> {
    keys: &'a [&'a Q],
    stream: &'a [T],
}

impl<'a, Q: Key + ?Sized, T: AsKey<Q>> Work<'a, Q, T> {
    fn entrant(&self, name: &'static str, role: Role, map: impl Map<Q> + 'a) -> Entrant<'a> {
        let (keys, stream) = (self.keys, self.stream);
        keys.iter().for_each(|key| map.inc(key));
        let mut expected = keys.len() as u64;
        let turn = move |race: Race| {
            let map = &map;
            let outcome = race.run(|thread| {
                let mut batches = batches(stream, thread, race.threads);
                move || {
                    batches.next().unwrap_or_default().iter().for_each(|key| map.inc(key.as_key()))
                }
            });
            expected += outcome.calls;
            assert_eq!(map.total(keys).cast_unsigned(), expected, "{name} miscounted");
            outcome.millions_a_second
        };
        (name, role, Box::new(turn))
    }

    fn entrants(&self) -> Vec<Entrant<'a>> {
        vec![
            self.entrant(OURS, Role::Subject, CounterMap::<Q::Owned>::new()),
            self.entrant(WITH_LIFETIME, Role::Variant, maps::with_lifetime::<Q::Owned>()),
            self.entrant(DASHMAP_SHARED, Role::Peer, maps::DashShared(maps::dash::<Q::Owned>())),
            self.entrant(DASHMAP, Role::Peer, maps::dash::<Q::Owned>()),
            self.entrant(PAPAYA, Role::Peer, maps::papaya::<Q::Owned, AtomicI64>()),
            self.entrant(PAPAYA_SHARDED, Role::Peer, maps::papaya::<Q::Owned, ConcurrentCounter>()),
        ]
    }
}

trait AsKey<Q: ?Sized>: Sync {
    fn as_key(&self) -> &Q;
}

impl AsKey<u64> for u64 {
    fn as_key(&self) -> &u64 {
        self
    }
}

impl AsKey<str> for &str {
    fn as_key(&self) -> &str {
        self
    }
}

fn rounds(options: &Options) -> usize {
    options.scale(5, 1)
}

fn race(options: &Options, threads: usize) -> Race {
    Race { threads, warm_up: options.millis(40), timed: options.millis(60) }
}

fn compete(table: &mut Table, options: &Options, mut entrants: Vec<Entrant<'_>>) {
    for threads in thread_counts(0) {
        let race = race(options, threads);
        let turns = entrants
            .iter_mut()
            .map(|(name, role, turn)| Turn::new(name, *role, move || turn(race)));
        table.take_turns(&threads_label(threads), rounds(options), turns.collect());
    }
}

fn compete_on_text(table: &mut Table, options: &Options, keys: &[&str], stream: &[&str]) {
    let work = Work { keys, stream };
    let mut entrants = work.entrants();
    entrants.push(work.entrant("fast-telemetry", Role::Peer, maps::telemetry()));
    entrants.push(work.entrant("prometheus", Role::Peer, maps::counter_vec()));
    compete(table, options, entrants);
}

/// The keys of a trace file, one a line. Blank lines, outer spaces and a byte-order mark are dropped.
fn read_trace(path: &Path) -> Result<Vec<String>, String> {
    let text = std::fs::read_to_string(path).map_err(|cause| {
        format!("cannot read the trace {} as UTF-8 text: {cause}", path.display())
    })?;
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']);
    let keys: Vec<String> =
        lines.map(str::trim).filter(|line| !line.is_empty()).map(String::from).collect();
    if keys.is_empty() {
        Err(format!("the trace {} holds no keys", path.display()))
    } else {
        Ok(keys)
    }
}

fn handle_against_counter(table: &mut Table, options: &Options) {
    for threads in thread_counts(0) {
        let race = race(options, threads);
        let handle = Turn::new("`Handle`", Role::Subject, || {
            let map = CounterMap::<u64>::new();
            let handle = map.handle(&0).expect("no limit on keys");
            let outcome = race.repeat(|| handle.inc());
            assert_eq!(map.get(&0).cast_unsigned(), outcome.calls);
            outcome.millions_a_second
        });
        let counter = Turn::new("`Counter`", Role::Variant, || {
            let counter = Counter::new();
            let outcome = race.repeat(|| counter.inc());
            assert_eq!(counter.get().cast_unsigned(), outcome.calls);
            outcome.millions_a_second
        });
        table.take_turns(&threads_label(threads), 3 * rounds(options), vec![handle, counter]);
    }
}

pub fn report(options: &Options) -> Result<Report, String> {
    let trace = options.trace.as_deref().map(read_trace).transpose()?;
    let (few, many, calls) = options.scale((100_000, 1_000_000, 4_000_000), (100, 1000, 4 * BATCH));
    let method = format!(
        "Every map is filled first, then takes turns through one loop for {} rounds. A turn warms up \
         for {:?}, is timed for {:?}, and checks the map's total. Threads go through one seeded stream \
         of {calls} keys from different starts. String keys are 13 bytes. dashmap and papaya use \
         hotcount's hasher; dashmap has as many partitions as hotcount, and papaya resizes blocking and \
         is pinned for each call. Sharded peers get one shard a core, from 2 to 8. fast-telemetry's \
         `DynamicCounter` (with no cap on series) and prometheus's `IntCounterVec` take only strings.",
        rounds(options),
        race(options, 1).warm_up,
        race(options, 1).timed,
    );
    let arguments = if trace.is_some() { "-- keyed --trace FILE" } else { "-- keyed" };
    let mut report = Report::new("keyed", "Counters by key", arguments, method);
    let two = threads_label(2);

    let shapes = [
        Shape::OneKey,
        Shape::Zipf(few),
        Shape::Zipf(many),
        Shape::Uniform(few),
        Shape::Uniform(many),
        Shape::Moving(few),
    ];
    for shape in shapes {
        let (note, least) = match shape {
            Shape::OneKey => ("Every call adds 1 to the same key.", Some(1.5)),
            Shape::Zipf(_) => ("A few keys get most calls, as on a real site.", Some(1.0)),
            Shape::Uniform(_) => ("No key is hot, so shards cannot help.", Some(0.85)),
            Shape::Moving(_) => {
                ("Nine calls in ten go to a key that changes every 50,000 calls.", None)
            }
        };
        let (keys, stream): (Vec<u64>, _) = (shape.keys().collect(), shape.draw(calls));
        let titles = ["`u64`", "`String`"].map(|kind| format!("{kind}, {}", shape.label()));
        report.table(options, &titles[0], THROUGHPUT, note, |table| {
            let keys: Vec<&u64> = keys.iter().collect();
            compete(table, options, Work { keys: &keys, stream: &stream }.entrants());
        });
        report.table(options, &titles[1], THROUGHPUT, note, |table| {
            let texts = [as_text(shape.keys()), as_text(stream.iter().copied())];
            let [keys, stream] = [0, 1].map(|which| texts[which].lines().collect::<Vec<_>>());
            compete_on_text(table, options, &keys, &stream);
        });
        if matches!(shape, Shape::OneKey) {
            report.target(&titles[1], &two, Against::Named(&[DASHMAP_SHARED, PAPAYA]), 4.0);
        }
        for (title, least) in titles.iter().filter_map(|title| Some((title, least?))) {
            report.target(title, &two, Against::Peers, least);
        }
    }

    if let Some(lines) = &trace {
        let keys: Vec<&str> =
            BTreeSet::from_iter(lines.iter().map(String::as_str)).into_iter().collect();
        let whole_batches = lines.len().next_multiple_of(BATCH);
        let stream: Vec<&str> =
            lines.iter().map(String::as_str).cycle().take(whole_batches).collect();
        let title = format!("`String`, {TRACE}");
        let note = format!(
            "A file of {} requests for {} keys, replayed in order.",
            lines.len(),
            keys.len()
        );
        report.table(options, &title, THROUGHPUT, &note, |table| {
            compete_on_text(table, options, &keys, &stream)
        });
        report.target(&title, &two, Against::Peers, 1.5);
    }

    report.table(options, HANDLE, THROUGHPUT, "Every call adds 1.", |table| {
        handle_against_counter(table, options)
    });
    report.target(HANDLE, &two, Against::Named(&["`Counter`"]), 0.8);

    let (title, mut cases) = ("Memory for a cold `u64` key", None);
    let note = "Heap bytes asked of the allocator, divided by the keys. Tables double, so it varies with the count.";
    report.table(options, title, BYTES, note, |table| {
        cases =
            Some(memory::per_key(table, options.scale(many, 10 * many), options.scale(1000, 3)));
    });
    cases.iter().flatten().for_each(|case| report.ceiling(title, case, 80.0));

    let (title, keys, mut early) =
        ("Memory as keys pass through", options.scale(10 * many, 50 * many), 0.0);
    let note = format!(
        "{keys} keys arrive, one a microsecond by a manual clock, and live 10 ms. Flat means within a quarter."
    );
    report
        .table(options, title, BYTES, &note, |table| early = memory::passing_through(table, keys));
    report.ceiling(title, memory::WHOLE_RUN, 1.25 * early);
    Ok(report)
}
