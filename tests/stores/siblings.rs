//! Several counters on one row of the user's table.

use hotcount::store::Column;
use hotcount::store::ErrorKind::{MissingRow, Unstorable};
use hotcount::{Engine, StoredCounters};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::task::JoinSet;

use crate::support::Db;

on_all!(
    replicas_with_different_keys_for_each_counter_lose_nothing,
    a_new_row_gets_each_counters_first_delta,
    one_counters_fault_spares_the_others,
);

const COLUMNS: [&str; 3] = ["views", "likes", "shares"];

async fn create(db: &Db, constraint: &str) {
    let columns = COLUMNS.map(|name| format!("{name} integer NOT NULL DEFAULT 0")).join(",");
    db.run(&format!("CREATE TABLE t (id integer PRIMARY KEY, {columns} {constraint})")).await;
}

async fn open(engine: &Engine, options: fn(Column) -> Column) -> Vec<StoredCounters<i32>> {
    let mut counters = Vec::new();
    for name in COLUMNS {
        counters.push(engine.counters_in(name, options(Column::new("t", name))).await.unwrap());
    }
    counters
}

/// The first sibling, by name, has the last row. If it locked that before the others locked theirs,
/// it could deadlock with a replica that holds the first row.
#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn one_transaction_locks_all_of_their_rows_before_it_writes() {
    let db = Db::postgres().await;
    create(&db, "").await;
    db.fill("t", 3).await;
    db.run(
        "CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           IF EXISTS (SELECT FROM t WHERE xmax = 0 AND views + likes + shares = 0)
           THEN RAISE 'a row is not locked yet'; END IF; RETURN new; END $$;
         CREATE TRIGGER guard BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION guard()",
    )
    .await;
    let engine = db.engine().await;
    let counters = open(&engine, |column| column).await;
    [1, 3, 2].iter().zip(&counters).for_each(|(key, counters)| counters.inc(key).unwrap());
    engine.flush().await.unwrap();
    assert_eq!(db.number("SELECT sum(views + likes + shares) FROM t").await, 3);

    // A missing row does not split them up.
    [(0, 1), (0, 9), (1, 2), (2, 3)].iter().for_each(|(at, key)| counters[*at].inc(key).unwrap());
    engine.flush().await.unwrap();
    assert_eq!(db.number("SELECT count(DISTINCT xmin::text) FROM t").await, 1);
}

async fn replicas_with_different_keys_for_each_counter_lose_nothing(db: Db) {
    create(&db, "").await;
    db.fill("t", 20).await;
    let mut replicas = JoinSet::new();
    for seed in 0..3 {
        let (engine, mut random) = (db.engine().await, StdRng::seed_from_u64(seed));
        let counters = open(&engine, Column::insert_missing).await;
        replicas.spawn(async move {
            for round in 0..20 {
                // The later rounds reach rows that do not exist yet.
                for counters in counters.iter().cycle().take(15) {
                    counters.inc(&random.random_range(1..=10 + 2 * round)).unwrap();
                }
                engine.flush().await.unwrap();
            }
        });
    }
    replicas.join_all().await;
    for column in COLUMNS {
        assert_eq!(db.number(&format!("SELECT sum({column}) FROM t")).await, 300);
    }
}

async fn a_new_row_gets_each_counters_first_delta(db: Db) {
    create(&db, "").await;
    let engine = db.engine().await;
    for (counters, delta) in open(&engine, Column::insert_missing).await.iter().zip([100, 20, 3]) {
        counters.add(&1, delta).unwrap();
    }
    engine.flush().await.unwrap();
    assert_eq!(db.number("SELECT sum(views + likes + shares) FROM t").await, 123);
}

async fn one_counters_fault_spares_the_others(db: Db) {
    create(&db, ", CHECK (likes < 5)").await;
    db.fill("t", 1).await;
    let (engine, rejects) = db.engine_with_rejects().await;
    let counters = open(&engine, |column| column).await;
    counters.iter().for_each(|counters| counters.add(&1, 7).unwrap());
    counters[0].inc(&2).unwrap();
    engine.flush().await.unwrap();
    rejects.expect(&[("1", Unstorable), ("2", MissingRow)]);
    assert_eq!(db.number("SELECT views + likes + shares FROM t").await, 14);
}
