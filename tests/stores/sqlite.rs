//! SQLite's files, memory, loose types and pools.

use hotcount::Engine;
use hotcount::store::{self, Column, ErrorKind};

use crate::support::{Db, fails};

#[tokio::test]
async fn a_url_creates_a_file_in_wal_mode() {
    let db = Db::sqlite();
    store::connect(db.url.trim_end_matches("?mode=rwc")).await.unwrap();
    assert_eq!(db.run("PRAGMA journal_mode").await, ["wal"]);
    let nowhere = db.url.replace("test.db", "no/such/directory.db");
    fails(store::connect(&nowhere).await, ErrorKind::Unavailable, "unable to open");
    fails(store::connect("sqlite://").await, ErrorKind::Invalid, "sqlite://path");
}

#[tokio::test]
async fn memory_is_shared_by_clones_only() {
    let first = store::connect("sqlite::memory:").await.unwrap();
    let second = store::connect("sqlite::memory:").await.unwrap();
    for (store, expected) in [(first.clone(), 1), (first, 2), (second, 1)] {
        let engine = Engine::builder(store).start().await.unwrap();
        let views = engine.counters::<String>("views").await.unwrap();
        assert_eq!(views.add_and_get("/", 1).await.unwrap(), expected);
    }
}

#[cfg(feature = "unstable-store")]
#[tokio::test]
async fn memory_outlives_dropped_futures() {
    let mut writer = crate::support::direct::Writer::connect("sqlite::memory:", None).await;
    crate::batches::drop_at_every_step(&mut writer).await;
}

#[tokio::test]
async fn the_users_pool_works_and_text_in_a_column_is_left_alone() {
    let db = Db::sqlite();
    db.run(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER);
         INSERT INTO t VALUES (1, 'many'), (2, 1.5), (3, 4)",
    )
    .await;
    let pool = sqlx::SqlitePool::connect(&db.url).await.unwrap();
    let engine = Engine::builder(store::sqlite::from_sqlx_0_9_pool(pool)).start().await.unwrap();
    let counters = engine.counters_in::<i64>("n", Column::new("t", "n")).await.unwrap();
    for id in [1, 2] {
        fails(counters.add_and_get(&id, 1).await, ErrorKind::Unstorable, "");
    }
    assert_eq!(counters.add_and_get(&3, 1).await.unwrap(), 5);
    assert_eq!(counters.top(9).await.unwrap(), [(3, 5)]);
    assert_eq!(db.run("SELECT CAST(n AS TEXT) FROM t").await, ["many", "1.5", "5"]);
    assert_eq!(db.run("PRAGMA journal_mode").await, ["delete"]);
}
