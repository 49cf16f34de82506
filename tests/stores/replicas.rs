//! Replicas that write the same rows at once, on the databases that lock rows.

use hotcount::store::Key;
use hotcount::store::contract::{Answer, Call, Outcome, Work};
use tokio::task::JoinSet;

use crate::direct::{adds, writer_at};
use crate::support::Db;

on_mysql!(replicas_create_and_share_keys);

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_create_and_share_keys_without_a_deadlock() {
    let db = Db::postgres().await;
    create_and_share_keys(&db).await;
    let deadlocks = "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()";
    assert_eq!(db.number(deadlocks).await, 0);
}

#[cfg(feature = "mysql")]
async fn replicas_create_and_share_keys(db: Db) {
    create_and_share_keys(&db).await;
}

async fn create_and_share_keys(db: &Db) {
    let mut replicas = JoinSet::new();
    for replica in 0..4 {
        let mut writer = writer_at(&db.url, None).await;
        writer.next.may_defer = false;
        replicas.spawn(async move {
            for round in 0..20 {
                // Half of the keys are new, and two replicas send each request id.
                let keys = round * 25..round * 25 + 50;
                let call = Call::Add { id: Some(round.to_string()), delta: 1 };
                let calls = keys.clone().map(|key| (Key::Integer(key), vec![call.clone()]));
                let work = if replica < 2 { adds(keys) } else { Work::Calls(calls.collect()) };
                for (_, outcome) in writer.apply(work).await {
                    assert!(matches!(outcome, Outcome::Answered(a) if matches!(a[..], [Answer::Value(_)])));
                }
            }
        });
    }
    replicas.join_all().await;
    assert_eq!(db.number("SELECT sum(value) FROM hotcount_counters").await, 3 * 20 * 50);
}
