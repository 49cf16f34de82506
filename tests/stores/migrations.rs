//! Changes to the user's table, under a running engine and between two runs.

use std::time::Duration;

use hotcount::Unflushed;
use hotcount::store::Column;
use hotcount::store::ErrorKind::{Invalid, Mismatch, Overflow};

use crate::common::errors::fails;
use crate::support::Db;

on_all!(
    widened_column,
    new_rows_wait_while_another_column_needs_a_value,
    a_renamed_column_keeps_its_request_ids_and_saved_counts,
    only_the_recorded_column_can_be_renamed,
);

async fn widened_column(db: Db) {
    db.run("CREATE TABLE t (id integer PRIMARY KEY, n integer)").await;
    db.run("INSERT INTO t VALUES (1, 2147483647)").await;
    let (engine, rejects) = db.engine_with_rejects().await;
    let counters = engine.counters_in::<i64>("a", Column::new("t", "n")).await.unwrap();
    let called = engine.counters_in::<i64>("b", Column::new("t", "n")).await.unwrap();
    // SQLite's integers all have 64 bits.
    if let Some(change) = db.pick(None, Some("ALTER n TYPE"), Some("MODIFY n")) {
        fails(called.add_and_get(&1, 1).await, Overflow, "");
        db.run(&format!("ALTER TABLE t {change} bigint")).await;
    }
    counters.add(&1, 3).unwrap();
    engine.flush().await.unwrap();
    rejects.expect(&[]);
    assert_eq!(called.add_and_get(&1, 1).await.unwrap(), 2_147_483_651);
}

async fn new_rows_wait_while_another_column_needs_a_value(db: Db) {
    let create = |more| format!("CREATE TABLE t (id integer PRIMARY KEY, n integer {more})");
    db.run(&create("")).await;
    let (engine, rejects) = db.engine_with_rejects().await;
    let column = Column::new("t", "n").insert_missing();
    let counters = engine.counters_in::<i64>("n", column).await.unwrap();
    db.run(&format!("DROP TABLE t; {}", create(", shop integer NOT NULL"))).await;
    counters.add(&1, 3).unwrap();
    fails(engine.flush().await, Invalid, "shop");
    db.run(&format!("DROP TABLE t; {}", create(", shop integer"))).await;
    engine.flush().await.unwrap();
    rejects.expect(&[]);
    assert_eq!(db.number("SELECT n FROM t").await, 3);
}

async fn a_renamed_column_keeps_its_request_ids_and_saved_counts(db: Db) {
    db.run("CREATE TABLE posts (id integer PRIMARY KEY, views integer)").await;
    db.fill("posts", 1).await;
    let (old, before) = (Column::new("posts", "views"), db.engine().await);
    let views = before.counters_in::<i64>("views", old.clone()).await.unwrap();
    assert_eq!(views.add_once("id", &1, 1).await.unwrap(), 1);
    db.run(
        "ALTER TABLE posts RENAME TO articles; ALTER TABLE articles RENAME COLUMN views TO n;
         ALTER TABLE articles RENAME COLUMN id TO article",
    )
    .await;
    views.add(&1, 40).unwrap();
    let unstored = before.shutdown(Duration::from_millis(300)).await.unwrap_err();
    let saved = Unflushed::from_bytes(&unstored.unflushed().to_bytes()).unwrap();

    let new = Column::new("articles", "n").by("article");
    let open = async |engine: &hotcount::Engine, column| engine.counters_in("views", column).await;
    fails(open(&db.engine().await, new.clone()).await, Mismatch, "renamed_from");
    for _ in 0..2 {
        let after = db.engine().await;
        fails(after.replay(&saved).await, Invalid, "no table");
        let views: hotcount::StoredCounters<i64> =
            open(&after, new.clone().renamed_from(old.clone())).await.unwrap();
        after.replay(&saved).await.unwrap();
        assert_eq!(views.add_once("id", &1, 1).await.unwrap(), 1);
        assert_eq!(db.number("SELECT n FROM articles").await, 41);
    }
    open(&db.engine().await, new).await.unwrap();
}

async fn only_the_recorded_column_can_be_renamed(db: Db) {
    db.run("CREATE TABLE t (id integer PRIMARY KEY, a integer, b integer, units integer)").await;
    let [a, b, units] = ["a", "b", "units"].map(|name| Column::new("t", name));
    let first = db.engine().await;
    first.counters_in::<i64>("n", a.clone()).await.unwrap();
    first.stock_in::<i64>("sale", units.clone()).await.unwrap();
    first.counters::<i64>("own").await.unwrap();
    let engine = db.engine().await;
    for (name, column) in [
        ("n", b.clone().renamed_from(Column::new("t", "c"))),
        ("n", b.clone().renamed_from(a.clone().by("other"))),
        ("n", units.renamed_from(a.clone())),
        ("own", b.clone().renamed_from(a.clone())),
    ] {
        fails(engine.counters_in::<i64>(name, column).await, Mismatch, "");
    }
    let twice = b.renamed_from(Column::new("t", "c").renamed_from(a));
    engine.counters_in::<i64>("n", twice).await.unwrap();
}
