//! A service is replaced twice while its store is down.

use std::time::Duration;

use hotcount::Engine;
use hotcount::store::connect_lazy;

use crate::client::{Client, TIMEOUT};
use crate::deployment::{Store, address, behind_a_relay};
use crate::servers::variable;
use crate::support::{PATIENCE, side_by_side, until};

#[test]
#[ignore = "needs the server of each enabled store"]
fn deploys_during_an_outage_count_each_add_once() {
    side_by_side(Store::enabled(), async |store| {
        let (direct, folder) = (variable(store.variable()), tempfile::tempdir().unwrap());
        let (relay, url) = behind_a_relay(&direct);
        let name = format!("deploy_{:016x}", rand::random::<u64>());
        let deploy = async || {
            let builder = Engine::builder(connect_lazy(&url).unwrap()).journal(folder.path());
            Client::open(builder.timeout(3 * TIMEOUT), name.clone()).await
        };
        let mut client = deploy().await;
        client.store("views", 1).await;

        relay.refuse_new();
        relay.cut_open();
        // The second of these engines never reaches the store.
        for views in [10, 100] {
            client.counters.add("views", views).unwrap();
            let unstored = client.engine.shutdown(Duration::from_millis(100)).await.unwrap_err();
            assert!(unstored.journal().is_some(), "{unstored}");
            client = deploy().await;
        }
        client.counters.add("views", 1000).unwrap();

        relay.forward_new_to(address(&direct));
        client.flush().await.unwrap();
        until("the replays", async || client.engine.stats().journal_bytes == 0).await;
        client.engine.shutdown(PATIENCE).await.unwrap();
        assert_eq!(client.stored_at(&direct, ["views"]).await, [1111]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    });
}
