//! PostgreSQL's row locks.

use std::time::{Duration, Instant};

use hotcount::store::contract::Outcome;
use hotcount::store::{Column, ErrorKind, Key};
use sqlx::{Connection, Executor, PgConnection};

use crate::common::errors::fails;
use crate::direct::{adds, writer_at};
use crate::support::Db;

const TABLE: &str = "CREATE TABLE t (id integer PRIMARY KEY, n integer);
    INSERT INTO t SELECT generate_series(1, 2000)";

async fn hold(db: &Db, statement: &'static str) -> PgConnection {
    let mut holder = PgConnection::connect(&db.url).await.unwrap();
    holder.execute("BEGIN").await.unwrap();
    holder.execute(statement).await.unwrap();
    holder
}

async fn poll_until_it_waits_for_a_lock(db: &Db, attempt: &mut (impl Future + Unpin)) {
    let waiting = "SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND wait_event_type = 'Lock'";
    while db.number(waiting).await == 0 {
        assert!(tokio::time::timeout(Duration::from_millis(20), &mut *attempt).await.is_err());
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_locked_row_is_deferred_while_the_rest_commit() {
    let db = Db::postgres().await;
    db.run(TABLE).await;
    let own = "SELECT sum(value) FROM hotcount_counters";
    for (column, lock, sum) in [
        (Some(Column::new("t", "n")), "UPDATE t SET n = 0 WHERE id = 50", "SELECT sum(n) FROM t"),
        // A row that is still being inserted cannot be seen, only waited for.
        (None, "INSERT INTO hotcount_counters VALUES ('own', '50', 0)", own),
    ] {
        let mut writer = writer_at(&db.url, column).await;
        let mut holder = hold(&db, lock).await;
        assert_eq!(writer.apply(adds(1..=100)).await, [(Key::Integer(50), Outcome::Deferred)]);
        assert_eq!(db.number(sum).await, 99);

        writer.next.may_defer = false;
        fails(writer.store.apply(&writer.next).await, ErrorKind::Unavailable, "lock");
        holder.execute("COMMIT").await.unwrap();
        assert_eq!(writer.apply(adds([50])).await, []);
        assert_eq!(db.number(sum).await, 100);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn many_locked_rows_cost_one_wait() {
    let db = Db::postgres().await;
    let mut writer = writer_at(&db.url, None).await;
    writer.apply(adds(1..=2000)).await;
    let _holder = hold(&db, "UPDATE hotcount_counters SET value = 0 WHERE key::int % 2 = 0").await;
    assert_eq!(writer.apply(adds(1..=2000)).await.len(), 1000);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_large_batch_of_new_keys_adds_to_a_row_that_a_rival_inserts_meanwhile() {
    let db = Db::postgres().await;
    let mut writer = writer_at(&db.url, None).await;
    writer.next.may_defer = false;
    let mut rival = hold(&db, "INSERT INTO hotcount_counters VALUES ('own', '500', 7)").await;
    let mut attempt = Box::pin(writer.apply(adds(1..=2000)));
    poll_until_it_waits_for_a_lock(&db, &mut attempt).await;
    rival.execute("COMMIT").await.unwrap();
    assert_eq!(attempt.await, []);
    assert_eq!(db.number("SELECT value FROM hotcount_counters WHERE key = '500'").await, 8);

    // Half of these are stored, and then none of the next.
    assert_eq!(writer.apply(adds(1001..=3000)).await, []);
    assert_eq!(writer.apply(adds(-2000..0)).await, []);
    assert_eq!(db.number("SELECT sum(value) FROM hotcount_counters").await, 7 + 3 * 2000);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_paused_client_loses_its_locks() {
    let db = Db::postgres().await;
    let mut paused = writer_at(&db.url, None).await;
    let mut other = writer_at(&db.url, None).await;
    paused.next.work = adds([1]);

    // The first script waits behind this lock, and the future is not polled again until the end.
    let mut holder = hold(&db, "LOCK hotcount_counters").await;
    paused.next.may_defer = false;
    let mut attempt = paused.store.apply(&paused.next);
    poll_until_it_waits_for_a_lock(&db, &mut attempt).await;
    holder.execute("COMMIT").await.unwrap();
    let holding = "SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND state = 'idle in transaction'";
    let released = Instant::now();
    while db.number(holding).await == 0 {
        assert!(released.elapsed() < Duration::from_secs(15), "the row was never held");
    }

    let began = Instant::now();
    while !other.apply(adds([1])).await.is_empty() {
        assert!(began.elapsed() < Duration::from_secs(15));
    }
    attempt.await.unwrap_err();
    assert_eq!(db.number("SELECT value FROM hotcount_counters").await, 1);
}
