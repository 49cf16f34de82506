//! Three members whose primary is killed under load, and a database that is restored from a copy.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use hotcount::store::ErrorKind::{OutcomeUnknown, Unavailable};
use mongodb::bson::doc;
use tokio::task::{JoinSet, block_in_place};
use tokio::time::sleep;

use crate::common::servers::OwnServer;
use crate::common::snapshot::lost_adds_are_stored_again;
use crate::common::time::PATIENCE;
use crate::support::Db;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs MongoDB"]
async fn killed_primaries_lose_and_double_nothing() {
    let server = OwnServer::start("mongodb_three");
    let db = Db::at(server.variable("HOTCOUNT_TEST_MONGODB_THREE")).await;
    let (stop, orders) = (Arc::<AtomicBool>::default(), Arc::<AtomicI64>::default());
    let (mut engines, mut callers) = (Vec::new(), JoinSet::new());
    for _ in 0..2 {
        let builder = db.builder().await.flush_every(Duration::from_millis(20));
        let engine = builder.start().await.unwrap();
        let counters = engine.counters::<String>(&db.name).await.unwrap();
        for _ in 0..4 {
            let (counters, stop, orders) = (counters.clone(), stop.clone(), orders.clone());
            callers.spawn(async move {
                let mut tickets = Vec::new();
                while !stop.load(SeqCst) {
                    let id = orders.fetch_add(1, SeqCst).to_string();
                    counters.add("views", 1).unwrap();
                    tickets.push(loop {
                        match counters.add_once(&id, "tickets", 1).await {
                            Err(error) if matches!(error.kind(), OutcomeUnknown | Unavailable) => {}
                            answer => break answer.unwrap(),
                        }
                    });
                }
                tickets
            });
        }
        engines.push(engine);
    }
    let more_orders = async || {
        let (goal, began) = (orders.load(SeqCst) + 100, Instant::now());
        while orders.load(SeqCst) < goal {
            assert!(began.elapsed() < PATIENCE, "the orders have stopped");
            sleep(Duration::from_millis(20)).await;
        }
    };
    more_orders().await;
    block_in_place(|| server.crash());
    more_orders().await;
    // The first primary comes back, and must drop what it alone had before it can make a majority.
    block_in_place(|| {
        server.restart();
        server.crash();
    });
    more_orders().await;

    stop.store(true, SeqCst);
    let mut tickets = callers.join_all().await.concat();
    for engine in engines {
        engine.shutdown(PATIENCE).await.unwrap();
    }
    let orders = orders.load(SeqCst);
    tickets.sort_unstable();
    assert!(tickets.iter().copied().eq(1..=orders), "{tickets:?}");
    assert_eq!([db.value("views").await, db.value("tickets").await], [Some(orders); 2]);
}

#[tokio::test]
#[ignore = "needs MongoDB"]
async fn a_database_that_is_restored_from_a_copy_gets_its_adds_again() {
    let db = Db::empty().await;
    let copy = async |from: &str, to: &str| {
        for name in ["counters", "ledger"] {
            let out = doc! { "$out": format!("hotcount_{name}{to}") };
            db.collection(&format!("{name}{from}")).aggregate([out]).await.unwrap();
        }
    };
    let store = hotcount::store::connect(&db.url).await.unwrap();
    lost_adds_are_stored_again(
        store,
        true,
        async || copy("", "_copy").await,
        async || copy("_copy", "").await,
    )
    .await;
}
