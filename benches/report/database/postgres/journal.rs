//! What the journal costs: on a healthy store, during an outage, on disk, and at the next start.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use hotcount::EngineBuilder;
use tempfile::TempDir;

use super::server::Server;
use super::{Bench, MILLISECONDS};
use crate::database::engine::{Counting, PATIENCE, on_request};
use crate::database::relay::Relay;
use crate::database::{ADD, STORED, engine, long_race};
use crate::output::{Against, BYTES, Report, Role, THROUGHPUT, Turn, Unit};
use crate::race::Race;
use crate::streams::{Shape, as_text, batches};

const WITHOUT: &str = "no journal, and nothing kept";
const HEALTHY: &str = "store healthy";
const FLUSH: &str = "a flush of the same";
const SECONDS: Unit = Unit { name: "seconds", more_is_better: false };

/// An engine with a journal of its own, whose link to the store can be cut.
struct Site<K> {
    counting: Counting<K>,
    relay: Relay,
    folder: TempDir,
}

/// The system's temporary folder may be in memory, where a sync costs nothing.
fn folder_on_disk() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).expect("a folder")
}

impl<K: hotcount::StoreKey> Site<K> {
    fn start(server: &Server, options: impl FnOnce(EngineBuilder) -> EngineBuilder) -> Self {
        let (relay, folder) = (Relay::to(&server.address()), folder_on_disk());
        let builder = options(server.builder_through(&relay).journal(folder.path()));
        Self { counting: server.runtime.block_on(Counting::start(builder)), relay, folder }
    }

    fn cut(&self) {
        self.relay.refuse_new();
        self.relay.cut_open();
    }

    fn finish(self, server: &Server, expected: u64) {
        self.relay.forward_new_to(&server.address());
        server.runtime.block_on(self.counting.finish(expected));
    }

    fn wait_until_journalled(&self, keys: usize) {
        let start = Instant::now();
        // `stats` visits every key, which would slow the write that is waited for.
        while journal_bytes(self.folder.path()) == 0
            || self.counting.engine.stats().journalled_keys < keys
        {
            assert!(start.elapsed() < PATIENCE, "nothing was journalled");
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

fn journals(folder: &Path) -> impl Iterator<Item = fs::DirEntry> {
    let entries = fs::read_dir(folder).expect("a folder").flatten();
    entries.filter(|entry| entry.path().extension().is_some_and(|end| end == "journal"))
}

fn journal_bytes(folder: &Path) -> u64 {
    journals(folder).filter_map(|entry| entry.metadata().ok()).map(|file| file.len()).sum()
}

/// Runs `work`, and returns the largest journal that the folder had meanwhile.
fn largest_journal<T: Send>(folder: &Path, work: impl FnOnce() -> T + Send) -> (u64, T) {
    std::thread::scope(|scope| {
        let (working, mut largest) = (scope.spawn(work), 0);
        while !working.is_finished() {
            largest = largest.max(journal_bytes(folder));
            std::thread::sleep(Duration::from_millis(50));
        }
        (largest, working.join().expect("the work panicked"))
    })
}

pub fn measure(report: &mut Report, bench: &Bench<'_>) {
    healthy(report, bench);
    in_outage(report, bench);
    size(report, bench);
    replay(report, bench);
}

fn healthy(report: &mut Report, bench @ Bench { options, server, rounds, .. }: &Bench<'_>) {
    let shapes = [Shape::OneKey, Shape::Zipf(10_000), Shape::Zipf(options.scale(100_000, 100))];
    let (title, mut written) = ("The journal on a healthy store", Vec::new());
    let note = "Two threads add for 4.5 s, and the time runs until the last add is stored.";
    report.table(options, title, STORED, note, |table| {
        for shape in shapes {
            let (stream, race) = (&bench.stream(shape), long_race(options, 2));
            let stored = |builder| engine::stored(&server.runtime, builder, stream, race).0;
            let ours = Turn::new(ADD, Role::Subject, || {
                let folder = folder_on_disk();
                let builder = server.builder().journal(folder.path());
                let runtime = &server.runtime;
                let (bytes, rate) = largest_journal(folder.path(), || {
                    engine::stored(runtime, builder, stream, race).0
                });
                written.push((shape.label(), bytes));
                rate
            });
            let bare = || stored(server.builder().no_journal().keep_flushed_for(Duration::ZERO));
            table.take_turns(
                &shape.label(),
                *rounds,
                vec![ours, Turn::new(WITHOUT, Role::Variant, bare)],
            );
        }
    });
    shapes
        .iter()
        .for_each(|shape| report.target(title, &shape.label(), Against::Named(&[WITHOUT]), 0.95));

    let title = "The journal on a healthy store: written to disk";
    let note = "The largest journal in each of those runs. A flush that takes over half of its interval \
        is late, and is journalled as in an outage.";
    report.table(options, title, BYTES, note, |table| {
        written
            .iter()
            .for_each(|(case, bytes)| table.record(case, ADD, Role::Subject, *bytes as f64));
    });
    shapes.iter().for_each(|shape| report.ceiling(title, &shape.label(), 0.0));
}

fn in_outage(report: &mut Report, bench @ Bench { options, server, rounds, .. }: &Bench<'_>) {
    let keys = options.scale([100_000, 900_000], [100, 200]);
    let shapes = [Shape::OneKey, Shape::Zipf(keys[0]), Shape::Uniform(keys[1])];
    let title = "Adds while the journal is written";
    let note = "Two threads on two cores, which the journal's writes share with them. Each turn has 2 s \
        in which the outage begins, and then 3 s that are timed.";
    let race = Race { threads: 2, warm_up: options.millis(2000), timed: options.millis(3000) };
    report.table(options, title, THROUGHPUT, note, |table| {
        for shape in shapes {
            let stream = &bench.stream(shape);
            let run = |is_down| {
                let server = &server.with_another_schema();
                let site = Site::<i64>::start(server, |builder| builder);
                if is_down {
                    site.cut();
                }
                let outcome = race.run(|thread| {
                    let (mut batches, counters) =
                        (batches(stream, thread, 2), &site.counting.counters);
                    move || {
                        batches
                            .next()
                            .unwrap_or_default()
                            .iter()
                            .for_each(|key| counters.inc(key).expect("room"))
                    }
                });
                site.finish(server, outcome.calls);
                outcome.millions_a_second
            };
            let turns = [("store down", Role::Subject, true), (HEALTHY, Role::Variant, false)];
            let turns =
                turns.map(|(name, role, is_down)| Turn::new(name, role, move || run(is_down)));
            table.take_turns(&shape.label(), *rounds, turns.into());
        }
    });
    shapes
        .iter()
        .for_each(|shape| report.target(title, &shape.label(), Against::Named(&[HEALTHY]), 0.8));
}

fn size(report: &mut Report, Bench { options, server, .. }: &Bench<'_>) {
    let (title, count, short) = ("The journal's size", options.scale(10_000, 10), "after 3 s");
    let case = format!("{count} keys");
    let note = "13-byte keys, of which a varying share gets an add each 100 ms. The figure is the largest \
        file so far.";
    report.table(options, title, BYTES, note, |table| {
        let (text, mut adds, mut largest) = (as_text(0..count), 0, 0);
        let site =
            Site::<String>::start(server, |builder| builder.flush_every(options.millis(1000)));
        site.cut();
        for (name, role, steps) in
            [(short, Role::Variant, 0..30), ("after 30 s", Role::Subject, 30..300)]
        {
            for step in steps {
                let keys = text.lines().step_by(1 + step / 10 % 5);
                adds += keys.map(|key| site.counting.counters.inc(key).expect("room")).count();
                std::thread::sleep(options.millis(100));
                largest = largest.max(journal_bytes(site.folder.path()));
            }
            table.record(&case, name, role, largest as f64);
        }
        site.finish(server, adds as u64);
    });
    report.target(title, &case, Against::Named(&[short]), 0.5);
}

fn replay(report: &mut Report, Bench { options, server, rounds, .. }: &Bench<'_>) {
    let (title, count, mut writes) =
        ("A journal's replay", options.scale(1_000_000, 100), Vec::new());
    let case = format!("{count} new keys");
    let note = "From `start` until the journal of a crashed engine is stored. 13-byte keys, into an \
        empty table.";
    report.table(options, title, SECONDS, note, |table| {
        let text = as_text(0..count);
        let keys = &Vec::from_iter(text.lines());
        let ours = Turn::new("replay", Role::Subject, || {
            let (write, replay) =
                crash_and_replay(&server.with_another_schema(), keys, options.millis(1000));
            writes.push(write);
            replay
        });
        let flush = Turn::new(FLUSH, Role::Variant, || {
            let server = server.with_another_schema();
            server.runtime.block_on(async {
                let counting = Counting::<String>::start(on_request(server.builder())).await;
                let seconds = counting.flush(keys).await;
                counting.finish(count).await;
                seconds
            })
        });
        table.take_turns(&case, *rounds, vec![ours, flush]);
    });
    report.target(title, &case, Against::Named(&[FLUSH]), 0.5);
    let note = "From the first of those adds until all are synced. The guarantee allows 2,000 ms.";
    report.table(options, "A journal's replay: its first write", MILLISECONDS, note, |table| {
        writes
            .iter()
            .for_each(|write| table.record(&case, "journalled", Role::Subject, write * 1e3));
    });
}

/// Returns the seconds until the adds were journalled, and those that the next engine took.
fn crash_and_replay(server: &Server, keys: &[&str], interval: Duration) -> (f64, f64) {
    let site = Site::<String>::start(server, |builder| builder.flush_every(interval));
    site.cut();
    let start = Instant::now();
    keys.iter().for_each(|key| site.counting.counters.inc(key).expect("room"));
    site.wait_until_journalled(keys.len());
    let (write, copy) = (start.elapsed().as_secs_f64(), folder_on_disk());
    for journal in journals(site.folder.path()) {
        fs::copy(journal.path(), copy.path().join(journal.file_name())).expect("a copy");
    }
    // The copy is what a crash leaves. The engine itself must only stop using the processor.
    _ = server.runtime.block_on(site.counting.engine.shutdown(Duration::ZERO));
    server.runtime.block_on(async {
        let start = Instant::now();
        let engine =
            on_request(server.builder()).journal(copy.path()).start().await.expect("an engine");
        engine.flush().await.expect("a flush");
        let replay = start.elapsed().as_secs_f64();
        let stored = server.number("SELECT SUM(value)::bigint FROM hotcount_counters").await;
        assert_eq!(stored, keys.len() as i64);
        engine.shutdown(PATIENCE).await.expect("a clean shutdown");
        (write, replay)
    })
}
