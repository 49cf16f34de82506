//! Counting by two columns into a table of the user's.

use std::hint::black_box;
use std::time::Instant;

use hotcount::store::Column;

use super::server::Server;
use crate::Options;
use crate::database::engine::{Counting, fresh_name, on_request};
use crate::output::{Against, Report, Role, THROUGHPUT, Table, Turn, Unit};
use crate::race::{Race, threads_label};

const BARE: &str = "one sorted `unnest` upsert";
const PLAIN_KEY: &str = "an `i64`";

pub fn measure(report: &mut Report, options: &Options, server: &Server) {
    let title = "A hot tuple key";
    let race = Race { threads: 2, warm_up: options.millis(20), timed: options.millis(200) };
    report.table(options, title, THROUGHPUT, "Buffered adds on one key.", |table| {
        hot_pair(table, server, race, options.scale(9, 1));
    });
    report.target(title, &threads_label(2), Against::Named(&[PLAIN_KEY]), 0.7);

    let (title, keys) = ("A flush into your own table", options.scale(100_000, 100));
    let unit = Unit { name: "microseconds a key", more_is_better: false };
    let note = "The key is an `integer` and a `date`, with `insert_missing`. Each round has a day \
                of its own.";
    let rounds = options.scale(5, 1);
    report.table(options, title, unit, note, |table| flush(table, server, keys, rounds));
    for rows in ["new", "existing"] {
        report.target(title, &format!("{keys} {rows} rows"), Against::Named(&[BARE]), 0.7);
    }
}

fn hot_pair(table: &mut Table, server: &Server, race: Race, rounds: usize) {
    let pairs = server.runtime.block_on(Counting::<(i64, i64)>::start(server.builder()));
    let plain = server.runtime.block_on(Counting::<i64>::start(server.builder()));
    let (pair, key, mut calls) = (black_box((7, 20_000)), black_box(7), [0; 2]);
    let [pair_calls, plain_calls] = &mut calls;
    let ours = Turn::new("an `(i64, i64)`", Role::Subject, || {
        let outcome = race.repeat(|| pairs.counters.inc(&pair).expect("room"));
        *pair_calls += outcome.calls;
        outcome.millions_a_second
    });
    let other = Turn::new(PLAIN_KEY, Role::Variant, || {
        let outcome = race.repeat(|| plain.counters.inc(&key).expect("room"));
        *plain_calls += outcome.calls;
        outcome.millions_a_second
    });
    table.take_turns(&threads_label(2), rounds, vec![ours, other]);
    server.runtime.block_on(pairs.finish(calls[0]));
    server.runtime.block_on(plain.finish(calls[1]));
}

fn flush(table: &mut Table, server: &Server, count: i32, rounds: usize) {
    let runtime = &server.runtime;
    runtime.block_on(server.execute(
        "CREATE TABLE downloads (release_id integer, day date, n bigint NOT NULL, \
           PRIMARY KEY (release_id, day));
         CREATE TABLE bare_downloads (LIKE downloads INCLUDING ALL)",
    ));
    let counting = runtime.block_on(async {
        let column = Column::new("downloads", "n").by_columns(&["release_id", "day"]);
        let engine = on_request(server.builder()).start().await.expect("an engine");
        let counters = engine.counters_in(&fresh_name(), column.insert_missing()).await;
        Counting::<(i32, String)> { engine, counters: counters.expect("a name") }
    });
    let (mut connection, per_key) = (runtime.block_on(server.connect()), 1e6 / f64::from(count));
    let (ids, ones) = (Vec::from_iter(0..count), vec![1_i64; count as usize]);
    let days: Vec<_> = (1..=rounds).map(|day| format!("2026-03-{day:02}")).collect();
    for rows in ["new", "existing"] {
        let (mut our_days, mut bare_days) = (days.iter(), days.iter());
        let ours = Turn::new("`flush`", Role::Subject, || {
            let day = our_days.next().expect("a day for each round");
            let keys: Vec<_> = ids.iter().map(|id| (*id, day.clone())).collect();
            runtime.block_on(counting.flush(&Vec::from_iter(&keys))) * per_key
        });
        let bare = Turn::new(BARE, Role::Plain, || {
            let sql = "INSERT INTO bare_downloads AS t \
                       SELECT * FROM unnest($1::integer[], $2::text[]::date[], $3::bigint[]) \
                       ON CONFLICT (release_id, day) DO UPDATE SET n = t.n + excluded.n";
            let days = vec![bare_days.next().expect("a day for each round").as_str(); ids.len()];
            let start = Instant::now();
            let query = sqlx::query(sql).bind(&ids).bind(days).bind(&ones);
            runtime.block_on(query.execute(&mut connection)).expect(sql);
            start.elapsed().as_secs_f64() * per_key
        });
        table.take_turns(&format!("{count} {rows} rows"), rounds, vec![ours, bare]);
    }
    let adds = 2 * rounds as i64 * i64::from(count);
    assert_eq!(runtime.block_on(server.number("SELECT SUM(n)::bigint FROM bare_downloads")), adds);
    runtime.block_on(counting.finish(adds.cast_unsigned()));
}
