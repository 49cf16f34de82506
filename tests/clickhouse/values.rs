//! What a SummingMergeTree would do to values if left alone.

use hotcount::store::ErrorKind;

use crate::common::errors::fails;
use crate::support::Database;

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn a_counter_at_zero_survives_a_merge() {
    let database = Database::new().await;
    let engine = database.engine().await;
    let views = engine.counters::<String>("views").await.unwrap();
    for delta in [5, -5] {
        views.add("k", delta).unwrap();
        engine.flush().await.unwrap();
    }
    database.merge().await;
    assert_eq!(views.scan(None, 10).await.unwrap(), [("k".to_owned(), 0)]);
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn a_sum_beyond_64_bits_is_kept_reported_and_can_come_back() {
    let database = Database::new().await;
    let engine = database.engine().await;
    let views = engine.counters::<String>("views").await.unwrap();
    let flush = async |key: &str, delta| {
        views.add(key, delta).unwrap();
        engine.flush().await.unwrap();
        engine.stats().rejects
    };
    flush("k", i64::MAX).await;
    flush("other", 1).await;
    // As a writer would whose check had raced with the first.
    database.run("INSERT INTO hotcount_counters (name, key, value) SELECT 'views', 'k', 10").await;
    database.merge().await;

    assert_eq!(database.value("k").await, i128::from(i64::MAX) + 10);
    fails(views.get_fresh("k").await, ErrorKind::Overflow, "9223372036854775817");
    assert_eq!(views.top(2).await.unwrap(), [("k".into(), i64::MAX), ("other".into(), 1)]);
    assert_eq!([flush("k", 1).await, flush("k", -4).await, flush("k", -7).await], [1; 3]);
    assert_eq!(views.get_fresh("k").await.unwrap(), i64::MAX - 1);
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn keys_that_look_like_sql_or_like_the_ledger_are_plain_keys() {
    let database = Database::new().await;
    let engine = database.engine().await;
    let views = engine.counters::<String>("views").await.unwrap();
    let keys = ["?", "?fields", "{k:String}", "\\x41", "A", "'); --", "\0", "name:views", "\\"];
    keys.iter().zip(1..).for_each(|(key, delta)| views.add(key, delta).unwrap());
    engine.flush().await.unwrap();
    assert_eq!(views.get_many(&keys).await.unwrap(), Vec::from_iter(1..=9));
    let stored = "SELECT key FROM hotcount_counters WHERE name = 'views' ORDER BY value";
    assert_eq!(database.rows::<String>(stored).await, keys);
}
