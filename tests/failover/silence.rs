//! Connections that fall silent without closing, while new ones work.

use std::time::Duration;

use hotcount::EngineBuilder;
use tokio::task::JoinSet;

use crate::client::{Client, TIMEOUT};
use crate::deployment::{Store, behind_a_relay};
use crate::load::Load;
use crate::pools::Pool;
use crate::servers::variable;
use crate::support::{PATIENCE, side_by_side, until};

fn every_store_and_pool() -> impl Iterator<Item = (Store, Pool)> {
    Store::enabled().flat_map(|store| Pool::all_for(store).iter().map(move |&pool| (store, pool)))
}

#[test]
#[ignore = "needs the server of each enabled store"]
fn black_holes_lose_no_add_and_no_pool_slot() {
    /// More than a pool has slots, so that losing one in each freeze would empty it.
    const FREEZES: usize = 12;

    side_by_side(every_store_and_pool(), async |(store, pool)| {
        let direct = variable(store.variable());
        let (relay, url) = behind_a_relay(&direct);
        let (connection, own_pool) = pool.connect(store, &url).await;
        // A batch is three queries to ClickHouse, whose test server is slow.
        let timeout = if store == Store::ClickHouse { 3 * TIMEOUT } else { TIMEOUT };
        let client = Client::start_with(connection, |builder| {
            builder.timeout(timeout).flush_every(Duration::from_millis(100))
        })
        .await;
        let mut load = Load::on(&client).await;
        for _ in 0..FREEZES {
            relay.freeze_open();
            load.wait_for_progress().await;
        }
        // The other drivers reuse their newest connection first, so a frozen one may lie idle.
        if !matches!(store, Store::MongoDB | Store::ClickHouse) {
            until("the frozen connections to be closed", async || relay.frozen() == 0).await;
        }
        load.finish().await.assert_stored_exactly(&client, &direct).await;
        own_pool.assert_every_slot_works().await;
    });
}

#[test]
#[ignore = "needs the server of each enabled store"]
fn dead_idle_connections_cost_one_timeout_in_all() {
    const CALLS: i64 = 12;

    side_by_side(every_store_and_pool(), async |(store, pool)| {
        let direct = variable(store.variable());
        let (relay, url) = behind_a_relay(&direct);
        let (connection, _) = pool.connect(store, &url).await;
        // Long enough that a call on a live connection does not time out on a busy machine.
        let patient = |builder: EngineBuilder| builder.timeout(3 * TIMEOUT);
        let client = Client::start_with(connection.clone(), patient).await;
        // One engine's reads use only part of a pool, so it takes several engines to fill it.
        let mut others = Vec::new();
        for _ in 0..5 {
            others.push(Client::start_with(connection.clone(), patient).await);
        }
        let warm = if store == Store::Redis { 1 } else { 6 };
        until("a warm pool", async || {
            let read = |other: Client| async move { other.read_at_once().await };
            others.iter().cloned().map(read).collect::<JoinSet<_>>().join_all().await;
            relay.forwarded() >= warm
        })
        .await;
        for other in others {
            other.engine.shutdown(PATIENCE).await.unwrap();
        }
        tokio::time::sleep(TIMEOUT).await;

        relay.freeze_open();
        let mut failures = Vec::new();
        for _ in 0..CALLS {
            failures.extend(client.counters.get_fresh("views").await.err());
            client.counters.inc("views").unwrap();
            failures.extend(client.engine.flush().await.err());
            // The second failure is a call that began just before the first one's deadline.
            assert!(failures.len() <= 2, "{failures:#?}");
        }
        client.flush().await.unwrap();
        assert_eq!(client.stored_at(&direct, ["views"]).await, [CALLS]);
    });
}
