//! Counts by period: an add, a ranking, and the rows that stay.

use std::hint::black_box;
use std::time::{Duration, Instant};

use hotcount::{Engine, Period, StoredHistory};

use super::MILLISECONDS;
use super::server::Server;
use crate::Options;
use crate::database::engine::{Counting, PATIENCE, fresh_name, on_request};
use crate::output::{Against, Report, Role, THROUGHPUT, Table, Turn, Unit};
use crate::race::{Race, threads_label};

const HOUR: Duration = Duration::from_secs(3600);
const TOTAL: &str = "`StoredCounters::add`";
const ONE_PERIOD: &str = "1 period stored";
const EARLIER: &str = "from 3 to 5 times `keep`";

pub fn measure(report: &mut Report, options: &Options, server: &Server) {
    let title = "An add to a history";
    let race = Race { threads: 2, warm_up: options.millis(20), timed: options.millis(200) };
    report.table(options, title, THROUGHPUT, "One hot `String` key, by the minute.", |table| {
        hot_add(table, server, race, options.scale(9, 1));
    });
    report.target(title, &threads_label(2), Against::Named(&[TOTAL]), 0.5);

    let (title, keys) = ("The top ten of one period", options.scale(10_000, 20));
    report.table(options, title, MILLISECONDS, "Every period has the same keys.", |table| {
        top(table, server, keys, options.scale(15, 1));
    });
    report.target(title, &format!("{keys} keys"), Against::Named(&[ONE_PERIOD]), 0.5);

    let (title, unit) = ("A history's rows", Unit { name: "rows at most", more_is_better: false });
    let keep = options.millis(2000).max(Duration::from_millis(20));
    let note = format!(
        "Steady adds on 200 keys, with ten periods in a `keep` of {keep:?}. The rows are counted \
         in each period. Equal figures mean that they are flat."
    );
    report.table(options, title, unit, &note, |table| {
        server.runtime.block_on(rows(table, server, keep));
    });
    report.target(title, "stored", Against::Named(&[EARLIER]), 0.9);
}

fn hot_add(table: &mut Table, server: &Server, race: Race, rounds: usize) {
    let totals = server.runtime.block_on(Counting::<String>::start(server.builder()));
    let opening =
        async { totals.engine.history::<String>(&fresh_name(), Period::minute(), HOUR).await };
    let history = server.runtime.block_on(opening).expect("a name");
    let (key, began, mut calls) = (black_box("/post/0000000"), history.now(), [0; 2]);
    let [history_calls, total_calls] = &mut calls;
    let ours = Turn::new("`StoredHistory::add`", Role::Subject, || {
        let outcome = race.repeat(|| history.inc(key).expect("room"));
        *history_calls += outcome.calls;
        outcome.millions_a_second
    });
    let other = Turn::new(TOTAL, Role::Variant, || {
        let outcome = race.repeat(|| totals.counters.inc(key).expect("room"));
        *total_calls += outcome.calls;
        outcome.millions_a_second
    });
    table.take_turns(&threads_label(2), rounds, vec![ours, other]);
    server.runtime.block_on(async {
        totals.engine.flush().await.expect("a flush");
        let stored = history.top(1, began..history.now()).await.expect("a ranking");
        assert_eq!(stored[0].1.cast_unsigned(), calls[0], "the store miscounted");
        totals.finish(calls[1]).await;
    });
}

async fn filled(engine: &Engine, keys: i64, periods: u32) -> StoredHistory<i64> {
    let history = engine.history(&fresh_name(), Period::hour(), 999 * HOUR).await.expect("a name");
    let now = history.now();
    for period in 0..periods {
        (1..=keys).for_each(|key| history.add_at(&key, key, now - period * HOUR).expect("room"));
        engine.flush().await.expect("a flush");
    }
    history
}

fn top(table: &mut Table, server: &Server, keys: i64, rounds: usize) {
    let runtime = &server.runtime;
    // Each has a schema of its own, so that the one period is alone in its table.
    let servers = [(); 2].map(|()| server.with_another_schema());
    let start = |server: &Server| runtime.block_on(on_request(server.builder()).start());
    let engines = servers.each_ref().map(|server| start(server).expect("an engine"));
    let few = runtime.block_on(filled(&engines[1], keys, 1));
    let (now, many) = (few.now() - HOUR / 3600, runtime.block_on(filled(&engines[0], keys, 100)));
    let turn = |name, role, history| {
        let history: &StoredHistory<i64> = history;
        let period =
            runtime.block_on(history.range(&keys, now - HOUR..now + HOUR)).expect("counts");
        let start = period.iter().rfind(|(_, count)| *count > 0).expect("a period with counts").0;
        Turn::new(name, role, move || {
            let began = Instant::now();
            let top = runtime.block_on(history.top(10, start..start + HOUR)).expect("a ranking");
            assert_eq!(top[0], (keys, keys));
            began.elapsed().as_secs_f64() * 1e3
        })
    };
    let turns = vec![
        turn("100 periods stored", Role::Subject, &many),
        turn(ONE_PERIOD, Role::Variant, &few),
    ];
    table.take_turns(&format!("{keys} keys"), rounds, turns);
    for engine in engines {
        runtime.block_on(engine.shutdown(PATIENCE)).expect("a clean shutdown");
    }
}

async fn rows(table: &mut Table, server: &Server, keep: Duration) {
    let period = Duration::from_millis(keep.as_millis() as u64 / 10);
    let engine = server.builder().flush_every(period / 2).start().await.expect("an engine");
    let history =
        engine.history::<i64>("steady", Period::every(period), keep).await.expect("a name");
    let (began, mut most) = (Instant::now(), [0; 7]);
    while let Some(most) = most.get_mut(began.elapsed().div_duration_f64(keep) as usize) {
        (0..200).for_each(|key| history.inc(&key).expect("room"));
        let count = "SELECT count(*) FROM hotcount_counters WHERE name = 'steady'";
        *most = server.number(count).await.max(*most);
        tokio::time::sleep(period / 4).await;
    }
    table.record("stored", "from 5 to 7 times `keep`", Role::Subject, most[5].max(most[6]) as f64);
    table.record("stored", EARLIER, Role::Variant, most[3].max(most[4]) as f64);
    engine.shutdown(PATIENCE).await.expect("a clean shutdown");
}
