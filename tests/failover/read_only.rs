//! A spell on a server that answers reads and refuses writes.

use std::time::{Duration, Instant};

use crate::client::Client;
use crate::deployment::{Deployment, Store, behind_a_relay};
use crate::pools::Pool;
use crate::support::{pause, side_by_side, until};

/// Long enough for several of the engine's retries.
const SPELL: Duration = Duration::from_secs(3);

#[test]
#[ignore = "needs the server of each enabled store"]
fn a_read_only_server_is_unhealthy_until_writes_resume() {
    side_by_side(Store::enabled(), async |store| {
        let deployment = Deployment::start(store);
        let cases = Pool::all_for(store).iter().map(|&pool| (store, pool));
        side_by_side(cases, async |(store, pool)| sit_out_a_spell(&deployment, store, pool).await);
    });
}

async fn sit_out_a_spell(deployment: &Deployment, store: Store, pool: Pool) {
    let (relay, url) = behind_a_relay(&deployment.primary_url());
    let (connection, own_pool) = pool.connect(store, &url).await;
    let client = Client::start(connection).await;
    let is_healthy = || client.engine.stats().unreachable_for.is_none();
    client.store("views", 1).await;
    assert!(is_healthy());

    deployment.turn_read_only(&relay);
    client.counters.add("views", 100).unwrap();
    let refusal = client.engine.flush().await.expect_err("a flush to a read-only server");
    let began = Instant::now();
    until("a read to succeed", async || {
        let reads = client.read_at_once().await;
        assert!(!is_healthy(), "healthy after {reads} reads, though writes fail: {refusal}");
        pause().await;
        // A Redis replica refuses hotcount's reads too, so that they are never stale.
        (reads > 0 || store == Store::Redis) && began.elapsed() > SPELL
    })
    .await;

    deployment.turn_writable(&relay);
    // The reads go on, and so keep the connections to the standby in use.
    until("the engine to store its buffer unasked", async || {
        client.read_at_once().await;
        client.engine.stats().pending_keys == 0
    })
    .await;
    until("good health", async || is_healthy()).await;
    let ticket = client.ticket("first").await;
    let stored = client.stored_at(&deployment.primary_url(), ["views", "tickets"]).await;
    assert_eq!(stored, [101, ticket.is_some().into()]);
    assert_eq!((client.losses(), client.engine.stats().rejects), (0, 0));
    own_pool.assert_every_slot_works().await;
}
