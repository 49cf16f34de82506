//! Faults that waiting does not mend, met while the engine runs.

use std::error::Error as _;
use std::time::Duration;

use hotcount::store::{Column, Error, ErrorKind};
use hotcount::{Engine, StoredCounters};

use crate::common::time::until;
use crate::support::Db;

on_all!(
    calls_stay_unhealthy_while_their_own_table_is_missing,
    a_renamed_column_is_named_and_adds_wait_for_it,
    a_damaged_request_record_is_named
);

pub async fn counting_into_a_column(db: &Db, url: &str) -> (Engine, StoredCounters<i64>) {
    db.fill("t", 2).await;
    let builder = Engine::builder(hotcount::store::connect(url).await.unwrap()).no_journal();
    let engine = builder.flush_every(Duration::from_millis(20)).start().await.unwrap();
    let counters = engine.counters_in("n", Column::new("t", "score")).await.unwrap();
    assert_eq!(counters.add_and_get(&2, 1).await.unwrap(), 1);
    (engine, counters)
}

#[track_caller]
fn assert_lasting(error: &Error, words: &str) {
    assert_eq!((error.kind(), error.is_retryable()), (ErrorKind::Invalid, false), "{error}");
    assert!(error.to_string().contains(words), "{words:?}: {error}");
}

/// Breaks the table with one script, checks that the error has these words, and mends it with another.
pub async fn break_and_mend(
    db: &Db,
    (engine, counters): (Engine, StoredCounters<i64>),
    [break_it, mend_it]: [&str; 2],
    words: &str,
) {
    db.run(break_it).await;
    counters.add(&1, 3).unwrap();
    for error in [engine.flush().await.err(), counters.add_once("id", &2, 1).await.err()] {
        let error = error.unwrap();
        assert_lasting(&error, words);
        assert!(error.source().unwrap().to_string().contains(words), "{error}");
    }
    assert!(engine.stats().unreachable_for.is_some());

    db.run(mend_it).await;
    until("recovery", async || engine.stats().unreachable_for.is_none()).await;
    assert_eq!(db.number("SELECT score FROM t WHERE id = 1").await, 3);
    assert_eq!((counters.add_once("id", &2, 1).await.unwrap(), engine.stats().rejects), (2, 0));
}

async fn a_renamed_column_is_named_and_adds_wait_for_it(db: Db) {
    db.run("CREATE TABLE t (id integer PRIMARY KEY, score integer)").await;
    let counting = counting_into_a_column(&db, &db.url).await;
    let scripts =
        ["ALTER TABLE t RENAME COLUMN score TO n", "ALTER TABLE t RENAME COLUMN n TO score"];
    let (engine, counters) = counting.clone();
    break_and_mend(&db, counting, scripts, "score").await;

    db.run(scripts[0]).await;
    counters.add(&1, 1).unwrap();
    let reads = [counters.get_fresh(&2).await.err(), counters.top(1).await.err()];
    for error in reads.into_iter().chain([engine.flush().await.err()]) {
        assert_lasting(&error.unwrap(), r#"into "t"."score""#);
    }
}

async fn a_damaged_request_record_is_named(db: Db) {
    let counters = db.engine().await.counters::<i64>("n").await.unwrap();
    counters.add_once("id", &1, 1).await.unwrap();
    db.run("UPDATE hotcount_requests SET record = 'edited'").await;
    assert_lasting(&counters.add_once("id", &1, 1).await.unwrap_err(), "damaged request record");
}

async fn calls_stay_unhealthy_while_their_own_table_is_missing(db: Db) {
    let engine = db.engine().await;
    let stock = engine.stock::<i64>("sale").await.unwrap();
    stock.set_if_absent(&1, 5).await.unwrap();
    db.run("ALTER TABLE hotcount_counters RENAME TO elsewhere").await;
    assert_lasting(&stock.take("id", &1, 1).await.unwrap_err(), "hotcount_counters");
    let errors = engine.stats().errors;
    // The engine's own retries must fail too, and not pass for a recovery.
    until("two more errors", async || engine.stats().errors >= errors + 2).await;
    assert!(engine.stats().unreachable_for.is_some());
    db.run("ALTER TABLE elsewhere RENAME TO hotcount_counters").await;
    until("recovery", async || engine.stats().unreachable_for.is_none()).await;
    assert_eq!(stock.available(&1).await.unwrap(), 5);
}
