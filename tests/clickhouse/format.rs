//! The stored format, and setting it up.

use hotcount::store::clickhouse::DDL;
use hotcount::store::contract::{Applied, Outcome, Receipt, Refusal};
use hotcount::store::{Column, ErrorKind};

use crate::common::direct::{CLEAN, text};
use crate::common::errors::fails;
use crate::common::released::{self, Today};
use crate::common::time::builder;
use crate::support::{Database, views_writer};

/// A database as the first release left it.
async fn first_release() -> Database {
    let database = Database::new().await;
    for statement in include_str!("format-1.sql").split_terminator(";\n") {
        database.run(statement).await;
    }
    database
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn what_c57d80a_stored_opens() {
    let (database, today) = (first_release().await, Today::with_time_to_spare().await);
    database.run(&today.fill_in(include_str!("format-1-c57d80a.sql"))).await;
    released::check_counts(&released::open(database.connect().await).await, today).await;
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn format_1_is_read_and_written() {
    let database = first_release().await;
    let connection = database.connect().await;
    let engine = builder(connection.clone()).create_tables(false).start().await.unwrap();
    let likes = engine.counters::<i64>("likes").await.unwrap();
    assert_eq!(likes.top(5).await.unwrap(), [(-12, 7)]);
    let hashes = engine.counters::<Vec<u8>>("hashes").await.unwrap();
    assert_eq!(hashes.top(5).await.unwrap(), [(vec![1, 255], 3)]);
    fails(engine.counters::<i64>("views").await, ErrorKind::Mismatch, "text keys");

    let writer = views_writer(&connection, 0xab).await;
    let rejected =
        Applied::Receipt(Receipt(vec![(text("full"), Outcome::rejected(Refusal::Overflow))]));
    assert_eq!(writer.add(2, &[("/home", 5), ("full", 1)]).await, rejected);
    assert_eq!(writer.add(3, &[("full", 1)]).await, rejected);
    assert_eq!(writer.add(4, &[("/home", 1)]).await, CLEAN);
    assert_eq!(database.value("/home").await, 43);
    let note = "SELECT CAST(max(note) AS String) FROM hotcount_counters WHERE endsWith(key, '00ab') \
        AND startsWith(key, 'writer:0000')";
    assert_eq!(database.rows::<String>(note).await, ["00000000000000000004 []"]);
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn a_table_that_cannot_serve_is_refused() {
    let database = Database::new().await;
    for (from, to, kind, words) in [
        ("format 1", "format 2", ErrorKind::NewerFormat, "version 2"),
        ("hotcount format 1", "", ErrorKind::Invalid, "format version"),
        ("Summing", "Replacing", ErrorKind::Invalid, "SummingMergeTree"),
        ("SummingMergeTree", "SummingMergeTree(value)", ErrorKind::Invalid, "only some columns"),
        ("SimpleAggregateFunction(max, String)", "String", ErrorKind::Invalid, "another type"),
        ("ORDER BY", "PARTITION BY name ORDER BY", ErrorKind::Invalid, "partitioned"),
        ("(name, key)", "name", ErrorKind::Invalid, "ordered"),
    ] {
        database.run(&DDL.replace(from, to)).await;
        fails(builder(database.connect().await).start().await, kind, words);
        database.run("DROP TABLE hotcount_counters").await;
    }
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn with_set_up_off_the_users_migration_makes_the_table() {
    let database = Database::new().await;
    let start = async || builder(database.connect().await).create_tables(false).start().await;
    fails(start().await, ErrorKind::Invalid, "hotcount_counters is missing");
    assert!(database.rows::<String>("SHOW TABLES").await.is_empty());
    database.run(DDL).await;
    database.run(DDL).await;
    start().await.unwrap().counters::<String>("views").await.unwrap();
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn first_starts_may_race_and_one_key_type_wins() {
    let database = Database::new().await;
    let (a, b, c) = tokio::join!(database.engine(), database.engine(), database.engine());
    for name in ["a", "b", "c", "d"] {
        let (text, number, bytes) = tokio::join!(
            a.counters::<String>(name),
            b.counters::<i64>(name),
            c.counters::<Vec<u8>>(name)
        );
        let errors = [text.err(), number.err(), bytes.err()].into_iter().flatten();
        assert_eq!(Vec::from_iter(errors.map(|error| error.kind())), [ErrorKind::Mismatch; 2]);
    }
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn a_name_whose_record_was_deleted_opens_anew() {
    let database = Database::new().await;
    database.engine().await.counters::<String>("views").await.unwrap();
    database.run("DELETE FROM hotcount_counters WHERE key = 'name:views'").await;
    database.engine().await.counters::<i64>("views").await.unwrap();
    let again = database.engine().await.counters::<String>("views").await;
    fails(again, ErrorKind::Mismatch, "integer keys");
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn a_users_column_is_unsupported() {
    let engine = Database::new().await.engine().await;
    let opened = engine.counters_in::<i64>("views", Column::new("posts", "views")).await;
    fails(opened, ErrorKind::Unsupported, "column");
}

#[tokio::test]
#[ignore = "needs ClickHouse"]
async fn a_renamed_table_is_named_and_adds_wait_for_it() {
    let database = Database::new().await;
    let engine = database.engine().await;
    engine.counters::<String>("views").await.unwrap().add("k", 3).unwrap();
    database.run("RENAME TABLE hotcount_counters TO elsewhere").await;
    let error = engine.flush().await.unwrap_err();
    assert!(!error.is_retryable() && std::error::Error::source(&error).is_some(), "{error}");
    fails(Err::<(), _>(error), ErrorKind::Invalid, "Unknown table");
    database.run("RENAME TABLE elsewhere TO hotcount_counters").await;
    engine.flush().await.unwrap();
    assert_eq!(database.value("k").await, 3);
}
