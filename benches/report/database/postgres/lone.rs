//! The latency of acknowledged calls made one at a time.

use rand::SeedableRng;

use super::plain::Plain;
use super::server::Server;
use crate::database::engine::{Counting, on_request};
use crate::database::latency::time_calls;
use crate::output::{Role, Table};
use crate::streams::as_text;

pub const STATEMENT: &str = "`UPDATE … RETURNING`";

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
