//! The user's own client, with settings that stand for a server's unhelpful defaults.

use hotcount::store::clickhouse::from_clickhouse_0_15_client;

use crate::common::direct::CLEAN;
use crate::common::time::builder;
use crate::support::{Database, views_writer};

const UNHELPFUL: &str = "async_insert=1 wait_for_async_insert=0 max_block_size=7 \
    max_insert_block_size=7 min_insert_block_size_rows=7 min_insert_block_size_bytes=1 \
    max_insert_block_size_bytes=100 use_strict_insert_block_limits=1 max_insert_threads=4 \
    insert_deduplicate=0 deduplicate_insert=disable deduplicate_insert_select=disable \
    insert_deduplication_token=same use_query_cache=1 query_cache_system_table_handling=ignore \
    query_cache_nondeterministic_function_handling=save max_query_size=2000 limit=1 offset=1 \
    aggregate_functions_null_for_empty=1 prefer_column_name_to_alias=1 \
    session_timezone=Asia/Tokyo";

fn unhelpful(database: &Database) -> hotcount::store::Connection {
    let settings = UNHELPFUL.split(' ').map(|pair| pair.split_once('=').unwrap());
    let client = database.client.clone().with_validation(false);
    from_clickhouse_0_15_client(settings.fold(client, |c, (name, to)| c.with_setting(name, to)))
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn the_largest_batch_is_one_part_and_reads_are_fresh_and_whole() {
    let database = Database::new().await;
    let engine = builder(unhelpful(&database)).start().await.unwrap();
    let views = engine.counters::<String>("views").await.unwrap();
    database.run("SYSTEM STOP MERGES hotcount_counters").await;
    let keys: Vec<_> = (0..10_000).map(|key| format!("{key:01024}")).collect();
    let some: Vec<_> = keys[..1000].iter().map(String::as_str).collect();
    assert_eq!(views.get_fresh(some[0]).await.unwrap(), 0);
    assert_eq!(views.top(3).await.unwrap(), []);

    // An engine would work up to this size.
    let adds: Vec<_> = keys.iter().map(|key| (key.as_str(), 2)).collect();
    assert_eq!(views_writer(&unhelpful(&database), 1).await.add(1, &adds).await, CLEAN);
    let parts = "SELECT rows FROM system.parts WHERE database = currentDatabase() AND rows > 1";
    assert_eq!(database.rows::<u64>(parts).await, [10_002]);
    assert_eq!(views.get_fresh(some[0]).await.unwrap(), 2);
    assert_eq!(views.top(3).await.unwrap().len(), 3);
    assert_eq!(views.get_many(&some).await.unwrap(), [2; 1000]);
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn racing_attempts_are_still_deduplicated() {
    let database = Database::new().await;
    let writer = views_writer(&unhelpful(&database), 1).await;
    for number in 1..=5 {
        let attempt = || writer.add(number, &[("k", 1)]);
        assert_eq!(tokio::join!(attempt(), attempt(), attempt()), (CLEAN, CLEAN, CLEAN));
    }
    assert_eq!(database.value("k").await, 5);
}
