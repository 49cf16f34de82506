//! An import of existing counts, beside the bare upserts that it replaces.

use std::time::Instant;

use super::Bench;
use super::flushing::{BARE_TABLE, BARE_UPSERT};
use super::server::Server;
use crate::database::engine::{Counting, on_request};
use crate::output::{Against, Report, Role, Turn, Unit};
use crate::streams::as_text;

const BARE: &str = "`unnest` upserts of 10,000";

pub fn measure(report: &mut Report, Bench { options, server, rounds, .. }: &Bench<'_>) {
    let (title, count) = ("An import", options.scale(2_000_000, 100));
    let (case, unit) =
        (format!("{count} new keys"), Unit { name: "seconds", more_is_better: false });
    report.table(options, title, unit, "13-byte keys in order, into an empty table.", |table| {
        let text = as_text(0..count);
        let keys = &Vec::from_iter(text.lines());
        // Each turn has a schema of its own, which is dropped after it.
        let ours =
            Turn::new("`import`", Role::Subject, || import(&server.with_another_schema(), keys));
        let bare = Turn::new(BARE, Role::Plain, || upsert(&server.with_another_schema(), keys));
        table.take_turns(&case, *rounds, vec![ours, bare]);
    });
    report.target(title, &case, Against::Named(&[BARE]), 0.7);
}

fn import(server: &Server, keys: &[&str]) -> f64 {
    server.runtime.block_on(async {
        let counting = Counting::<String>::start(on_request(server.builder())).await;
        let start = Instant::now();
        let mut import = counting.counters.import("old").await.expect("an import");
        for key in keys {
            import.add(key, 1).await.expect("a batch");
        }
        import.finish().await.expect("a batch");
        let seconds = start.elapsed().as_secs_f64();
        counting.finish(keys.len() as u64).await;
        seconds
    })
}

fn upsert(server: &Server, keys: &[&str]) -> f64 {
    server.runtime.block_on(async {
        server.execute(BARE_TABLE).await;
        let (mut connection, start) = (server.connect().await, Instant::now());
        for keys in keys.chunks(10_000) {
            let query = sqlx::query(BARE_UPSERT).bind(keys).bind(vec![1_i64; keys.len()]);
            query.execute(&mut connection).await.expect("an upsert");
        }
        let seconds = start.elapsed().as_secs_f64();
        assert_eq!(server.number("SELECT SUM(n)::bigint FROM bare").await, keys.len() as i64);
        seconds
    })
}
