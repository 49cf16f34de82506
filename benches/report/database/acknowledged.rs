//! Calls that are committed when they return.

use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use rand::SeedableRng;
use tokio::task::JoinSet;

use super::buffered::{Counting, PATIENCE};
use super::flushing::{flush, on_request};
use super::plain::Plain;
use super::server::{Server, unique};
use crate::output::{Role, Table};
use crate::streams::as_text;

pub const CALLERS: usize = 512;
pub const STATEMENT: &str = "`UPDATE … RETURNING`";

#[derive(Clone, Copy)]
pub enum Call {
    AddAndGet,
    Take,
}

/// Calls a second from `CALLERS` tasks, spread over engines with connections of their own.
pub async fn rate(server: &Server, call: Call, replicas: usize, time: Duration) -> f64 {
    const UNITS: u64 = 1 << 40;
    let (name, mut engines) = (unique(), Vec::new());
    for _ in 0..replicas {
        let engine = server.builder().start().await.expect("an engine");
        let counters = engine.counters::<i64>(&format!("counters-{name}")).await.expect("a name");
        let stock = engine.stock::<i64>(&format!("stock-{name}")).await.expect("a name");
        stock.set_if_absent(&0, UNITS).await.expect("stock");
        engines.push((engine, counters, stock));
    }
    let start = Instant::now();
    let callers =
        engines.iter().cycle().take(CALLERS).cloned().map(|(_, counters, stock)| async move {
            let mut calls = 0;
            while calls == 0 || start.elapsed() < time {
                match call {
                    Call::AddAndGet => _ = counters.add_and_get(&0, 1).await.expect("a value"),
                    Call::Take => {
                        stock.take(&format!("order-{}", unique()), &0, 1).await.expect("a unit")
                    }
                }
                calls += 1;
            }
            calls
        });
    let calls: u64 = callers.collect::<JoinSet<u64>>().join_all().await.iter().sum();
    let seconds = start.elapsed().as_secs_f64();
    let (_, counters, stock) = &engines[0];
    let stored = counters.get_fresh(&0).await.expect("a value").cast_unsigned();
    assert_eq!(stored + UNITS - stock.available(&0).await.expect("units"), calls);
    for (engine, ..) in engines {
        engine.shutdown(PATIENCE).await.expect("a clean shutdown");
    }
    calls as f64 / seconds
}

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
    let counting = std::sync::Arc::new(Counting::<String>::start(on_request(server)).await);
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
            tokio::spawn(async move { flush(&counting, &text.lines().collect::<Vec<_>>()).await });
        let name = format!("`add_and_get`, flushing {other_keys} keys");
        adds += other_keys
            + time_calls(table, &name, Role::Variant, |_| flushing.is_finished(), &mut ours).await;
        flushing.await.expect("a flush");
    }
    Plain::Returning.stored(server, (calls * rounds as u64).cast_signed()).await;
    std::sync::Arc::into_inner(counting).expect("the last reference").finish(adds).await;
}
