//! The latency of acknowledged calls made one at a time.

use std::time::Instant;

use hdrhistogram::Histogram;
use rand::SeedableRng;

use super::plain::Plain;
use super::server::Server;
use crate::database::engine::{Counting, on_request};
use crate::output::{Role, Table};
use crate::streams::as_text;

pub const STATEMENT: &str = "`UPDATE … RETURNING`";

/// Times calls one after another until `done`, and returns how many it made.
async fn time_calls(
    table: &mut Table,
    name: &str,
    role: Role,
    done: impl Fn(u64) -> bool,
    mut call: impl AsyncFnMut(),
) -> u64 {
    let mut histogram = Histogram::<u64>::new(3).expect("a valid precision");
    while histogram.is_empty() || !done(histogram.len()) {
        let start = Instant::now();
        call().await;
        histogram.record(start.elapsed().as_micros() as u64).expect("a growing histogram");
    }
    for (case, quantile) in &crate::output::QUANTILES[..2] {
        table.record(case, name, role, histogram.value_at_quantile(*quantile) as f64);
    }
    histogram.len()
}

pub async fn lone_caller(
    table: &mut Table,
    server: &Server,
    calls: u64,
    other_keys: u64,
    rounds: usize,
) {
    let counting =
        std::sync::Arc::new(Counting::<String>::start(on_request(server.builder())).await);
    Plain::reset(server).await;
    let (mut connection, mut random) = (server.connect().await, SeedableRng::seed_from_u64(0));
    let (enough, mut adds) = (|made| made >= calls, 0);
    for _ in 0..rounds {
        let mut ours =
            async || _ = counting.counters.add_and_get("ticket", 1).await.expect("a value");
        adds += time_calls(table, "`add_and_get`", Role::Subject, enough, &mut ours).await;
        let plain =
            async || Plain::Returning.once(&mut connection, &mut random).await.expect("a row");
        time_calls(table, STATEMENT, Role::Plain, enough, plain).await;

        let (text, counting) = (as_text(0..other_keys), counting.clone());
        let flushing =
            tokio::spawn(async move { counting.flush(&text.lines().collect::<Vec<_>>()).await });
        let name = format!("`add_and_get`, flushing {other_keys} keys");
        adds += other_keys
            + time_calls(table, &name, Role::Variant, |_| flushing.is_finished(), &mut ours).await;
        flushing.await.expect("a flush");
    }
    Plain::Returning.stored(server, (calls * rounds as u64).cast_signed()).await;
    std::sync::Arc::into_inner(counting).expect("the last reference").finish(adds).await;
}
