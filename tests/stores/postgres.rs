//! PostgreSQL's types, settings, TLS and pools.

use hotcount::Engine;
use hotcount::store::ErrorKind::{Invalid, MissingRow, Overflow, Unavailable, Unstorable};
use hotcount::store::{self, Column};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use tokio::task::JoinSet;

use crate::support::{Db, fails, variable};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn narrow_columns_overflow_one_key_at_a_time() {
    let db = Db::postgres().await;
    db.run(
        "CREATE SCHEMA \"My Shop\"; CREATE DOMAIN natural2 AS smallint CHECK (VALUE >= 0);
         CREATE TABLE \"My Shop\".t (id smallint PRIMARY KEY, wide integer, narrow natural2);
         INSERT INTO \"My Shop\".t VALUES (1, NULL, 0), (2, 2147483640, 32760), (3, 0, 0)",
    )
    .await;
    let (engine, rejects) = db.engine_with_rejects().await;
    for name in ["wide", "narrow"] {
        let column = Column::new("t", name).in_schema("My Shop");
        let counters = engine.counters_in::<i64>(name, column).await.unwrap();
        for (key, delta) in [(1, 3), (2, 10), (40_000, 1)] {
            counters.add(&key, delta).unwrap();
        }
        engine.flush().await.unwrap();
        rejects.expect(&[("2", Overflow), ("40000", MissingRow)]);
        assert_eq!(counters.get_fresh(&1).await.unwrap(), 3);
        fails(counters.set(&3, 1 << 31).await, Overflow, "");
        if name == "narrow" {
            fails(counters.set(&3, -1).await, Unstorable, "");
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_uuid_is_canonical_text_or_sixteen_bytes() {
    const ID: &str = "abababab-abab-abab-abab-abababababab";
    let db = Db::postgres().await;
    db.run(&format!("CREATE TABLE t (id uuid PRIMARY KEY, n int); INSERT INTO t VALUES ('{ID}')"))
        .await;
    let engine = db.engine().await;
    let texts = engine.counters_in::<String>("texts", Column::new("t", "n")).await.unwrap();
    let bytes = engine.counters_in::<Vec<u8>>("bytes", Column::new("t", "n")).await.unwrap();
    assert_eq!(texts.add_and_get(ID, 1).await.unwrap(), 1);
    assert_eq!(bytes.add_and_get(&[0xab; 16], 1).await.unwrap(), 2);
    fails(texts.add_and_get(&ID.to_uppercase(), 1).await, MissingRow, "");
    fails(texts.add_and_get("nonsense", 1).await, MissingRow, "");
    fails(bytes.add_and_get(&[0xab; 15], 1).await, MissingRow, "");
    assert_eq!(texts.top(9).await.unwrap(), [(ID.into(), 2)]);
    assert_eq!(bytes.scan(Some(&[0; 16]), 9).await.unwrap(), [(vec![0xab; 16], 2)]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_checks_the_server_and_errors_hide_the_password() {
    let db = Db::postgres().await;
    let url = db.through("HOTCOUNT_TEST_POSTGRES_TLS").replace("postgres://", "postgresql://");
    let engine = Engine::builder(store::connect(&url).await.unwrap()).start().await.unwrap();
    let views = engine.counters::<String>("views").await.unwrap();
    assert_eq!(views.add_and_get("/", 1).await.unwrap(), 1);

    let (untrusted, _) = url.split_once("&sslrootcert").unwrap();
    fails(store::connect(untrusted).await, Unavailable, "certificate");
    fails(store::connect(&url.replace("verify-full", "disable")).await, Invalid, "pg_hba");
    let wrong = store::connect(&url.replacen('@', "hunter2@", 1)).await;
    assert!(!format!("{wrong:?}").contains("hunter2"));
    fails(wrong, Invalid, "password authentication failed");

    // The server would quote these back, as a database's name and a user's.
    let plain = variable("HOTCOUNT_TEST_POSTGRES");
    for slip in
        [plain.replacen('?', "&password=hunter2?", 1), plain.replacen('@', "%3Ahunter2@", 1)]
    {
        let error = store::connect(&slip).await.unwrap_err();
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_share_two_pooled_connections() {
    let db = Db::postgres().await;
    let url = db.through("HOTCOUNT_TEST_PGBOUNCER");
    let options = url.parse::<PgConnectOptions>().unwrap().extra_float_digits(None);
    let own_pool = store::postgres::from_sqlx_0_9_pool(sqlx::PgPool::connect_lazy_with(options));
    let by_url = async || store::connect(&url).await.unwrap();
    let mut replicas = JoinSet::new();
    for store in [own_pool, by_url().await, by_url().await] {
        replicas.spawn(async move {
            let engine = Engine::builder(store).start().await.unwrap();
            let views = engine.counters::<String>("views").await.unwrap();
            for round in 1..=100 {
                views.add("/", 1).unwrap();
                engine.flush().await.unwrap();
                assert!(views.get_fresh("/").await.unwrap() >= round);
            }
        });
    }
    replicas.join_all().await;
    assert_eq!(db.number("SELECT value FROM hotcount_counters").await, 300);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_users_pool_keeps_its_settings() {
    let db = Db::postgres().await;
    let options = db.url.parse::<PgConnectOptions>().unwrap().options([
        ("default_transaction_isolation", "serializable"),
        ("standard_conforming_strings", "off"),
        ("bytea_output", "escape"),
    ]);
    let pool = PgPoolOptions::new().max_connections(1).connect_lazy_with(options);
    let settings = async || {
        let all = "SELECT name || setting FROM pg_settings UNION ALL SELECT pg_backend_pid()::text";
        sqlx::query_scalar::<_, String>(all).fetch_all(&pool).await.unwrap()
    };
    let before = settings().await;
    let store = store::postgres::from_sqlx_0_9_pool(pool.clone());
    let engine = Engine::builder(store).start().await.unwrap();
    let views = engine.counters::<String>("\\'").await.unwrap();
    views.set("\\'", i64::MAX).await.unwrap();
    (0..1000).for_each(|key| views.add(&key.to_string(), 1).unwrap());
    views.add("\\'", 1).unwrap();
    engine.flush().await.unwrap();
    assert_eq!(views.top(1).await.unwrap(), [("\\'".into(), i64::MAX)]);
    assert_eq!(views.scan(None, 2000).await.unwrap().len(), 1001);
    assert_eq!(settings().await, before);
}
