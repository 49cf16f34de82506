//! Logins, TLS, and the user's own pool.

use hotcount::Engine;
use hotcount::store::ErrorKind::{Invalid, Overflow};
use hotcount::store::{self, Column};
use sqlx::mysql::{MySqlConnectOptions, MySqlPoolOptions};
use sqlx::{AssertSqlSafe, Executor, MySqlPool, Row};

use super::{is_mariadb, user};
use crate::common::errors::{everything_in, fails};
use crate::lasting::{break_and_mend, counting_into_a_column};
use crate::support::{Db, wrong_authority};

on_mysql!(
    tls_checks_the_server,
    a_certificate_is_checked_whenever_the_url_asks_for_it,
    a_jdbc_url_logs_in,
    a_revoked_privilege_is_named_and_adds_wait_for_it,
    a_first_login_needs_no_tls_and_errors_hide_the_password,
    the_users_pool_keeps_its_settings,
    a_connection_that_turns_read_only_is_replaced,
);

async fn count_once(url: &str) {
    let engine =
        Engine::builder(store::connect(url).await.unwrap()).no_journal().start().await.unwrap();
    let views = engine.counters::<String>("views").await.unwrap();
    assert_eq!(views.add_and_get("/", 1).await.unwrap(), 1);
}

fn tls_url(db: &Db) -> String {
    db.through(if is_mariadb(db) { "HOTCOUNT_TEST_MARIADB_TLS" } else { "HOTCOUNT_TEST_MYSQL_TLS" })
}

async fn a_certificate_is_checked_whenever_the_url_asks_for_it(db: Db) {
    let url = tls_url(&db);
    let (base, right) = (url.split_once('?').unwrap().0, url.split_once("ssl-ca=").unwrap().1);
    for query in [
        &format!("ssl-ca={}", wrong_authority()),
        &format!("ssl_ca={}&ssl_check_hostname=false", wrong_authority()),
        "ssl-mode=verify_ca&sslMode=DISABLED",
        "sslMode=VERIFY_IDENTITY",
        "sslaccept=strict",
        "tls=true",
        r#"ssl={"rejectUnauthorized":true}"#,
        "useSSL=true&verifyServerCertificate=true",
        "ssl_verify_identity=1",
    ] {
        fails(store::connect(&format!("{base}?{query}")).await, Invalid, "certificate");
    }
    for query in [
        &format!("ssl_ca={right}&tls=true"),
        "tls=skip-verify&parseTime=true&allowNativePasswords=true",
        "useSSL=true&useUnicode=true&allowPublicKeyRetrieval=true&enabledTLSProtocols=TLSv1.2",
        "sslMode=REQUIRED&schema=public",
    ] {
        store::connect(&format!("{base}?{query}")).await.expect(query);
    }
}

async fn a_jdbc_url_logs_in(db: Db) {
    let url = user(&db, &[("ALL", "*")]).await;
    let (place, name) = (url.split_once('@').unwrap().1, db.name());
    count_once(&format!("jdbc:mysql://{place}&user={name}&password=hunter2")).await;
}

async fn a_revoked_privilege_is_named_and_adds_wait_for_it(db: Db) {
    db.engine().await;
    db.run("CREATE TABLE t (id integer PRIMARY KEY, score integer)").await;
    let own =
        ["format", "names", "counters", "ledger", "requests"].map(|t| format!("hotcount_{t}"));
    let tables = own.iter().map(String::as_str).chain(["t"]);
    let url = user(&db, &Vec::from_iter(tables.map(|table| ("ALL", table)))).await;
    let (counting, user) = (counting_into_a_column(&db, &url).await, db.name());
    let scripts = [
        format!("REVOKE UPDATE ON t FROM {user}@'127.0.0.1'"),
        format!("GRANT UPDATE ON t TO {user}@'127.0.0.1'"),
    ];
    break_and_mend(&db, counting, scripts.each_ref().map(String::as_str), "command denied").await;
}

async fn tls_checks_the_server(db: Db) {
    let url = tls_url(&db);
    count_once(&url).await;
    let (untrusted, _) = url.split_once("&ssl-ca").unwrap();
    fails(store::connect(untrusted).await, Invalid, "certificate");
    let misnamed = format!("{url}&tls-sni-servername=other.invalid");
    fails(store::connect(&misnamed).await, Invalid, "certificate");
    fails(store::connect(&url.replace("verify_identity", "disabled")).await, Invalid, "TLS");
}

async fn a_first_login_needs_no_tls_and_errors_hide_the_password(db: Db) {
    // MySQL has not cached a new user's password, so this takes its RSA exchange.
    let url = user(&db, &[("ALL", "*")]).await;
    count_once(&url).await;
    for (slip, cause) in [
        (url.replace("hunter2", "hunter2x"), "password is wrong"),
        // The server would quote these back, as a user's name and a database's.
        (url.replace(":hunter2", "%3Ahunter2"), "password is wrong"),
        (db.url.replacen('?', "&password=hunter2?", 1), "does not exist"),
    ] {
        let refused = store::connect(&slip).await;
        assert!(!everything_in(refused.as_ref().unwrap_err()).contains("hunter2"), "{refused:?}");
        fails(refused, Invalid, cause);
    }
    let nowhere = store::connect(&db.url.replace(db.name(), "")).await.unwrap();
    fails(Engine::builder(nowhere).no_journal().start().await, Invalid, "no database");
}

/// The connection's id and settings, and its user variables where the server lists them.
async fn state(pool: &MySqlPool, mariadb: bool) -> Vec<Vec<Option<Vec<u8>>>> {
    let mut script = "SELECT CONNECTION_ID(), @hotcount_sql_mode; \
        SET @limit = @@sql_select_limit, sql_select_limit = 9999; \
        SHOW SESSION VARIABLES WHERE Variable_name NOT IN \
          ('timestamp', 'statement_id', 'gtid_executed', 'last_gtid', 'rand_seed1', 'rand_seed2'); \
        SET sql_select_limit = @limit; SELECT @limit, 0;"
        .to_owned();
    if mariadb {
        script += "SELECT variable_name, 0 FROM information_schema.user_variables \
            WHERE variable_value IS NOT NULL LIMIT 99";
    }
    let rows = pool.fetch_all(sqlx::raw_sql(AssertSqlSafe(script))).await.unwrap();
    rows.iter().map(|row| vec![row.get_unchecked(0), row.get_unchecked(1)]).collect()
}

async fn the_users_pool_keeps_its_settings(db: Db) {
    db.run(
        "CREATE TABLE счёт (ключ varchar(9) CHARACTER SET utf8mb4 PRIMARY KEY, n tinyint);
         INSERT INTO счёт VALUES ('ж', 0), ('', 0)",
    )
    .await;
    let mariadb = is_mariadb(&db);
    let mode = if mariadb { "ORACLE,EMPTY_STRING_IS_NULL" } else { "PAD_CHAR_TO_FULL_LENGTH" };
    let habits = [
        format!("SET NAMES gbk, sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,{mode}', autocommit = 0"),
        "SET NAMES latin1, character_set_results = NULL, sql_mode = '', completion_type = 'CHAIN', \
         sql_select_limit = 1, sql_safe_updates = 1, time_zone = '-11:00'; \
         SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE"
            .into(),
        "SET collation_connection = utf16_bin, completion_type = 'RELEASE', wait_timeout = 777; \
         SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED"
            .into(),
    ];
    for (round, habit) in (1..).zip(habits) {
        let options = db.url.parse::<MySqlConnectOptions>().unwrap().found_rows(false);
        let pool = MySqlPoolOptions::new().max_connections(1).connect_lazy_with(options);
        pool.execute(sqlx::raw_sql(AssertSqlSafe(habit))).await.unwrap();
        let before = state(&pool, mariadb).await;
        // With autocommit off, this leaves a transaction open.
        pool.execute("DO (SELECT 1 FROM mysql.servers LIMIT 1)").await.unwrap();

        let store = store::mysql::from_sqlx_0_9_pool(pool.clone());
        let engine = Engine::builder(store).no_journal().start().await.unwrap();
        let views = engine.counters::<String>("ж\\'").await.unwrap();
        views.set("ж\\'", i64::MAX).await.unwrap();
        (0..1000).for_each(|key| views.add(&"x".repeat(key), 1).unwrap());
        views.add("ж\\'", 1).unwrap();
        let column = Column::new("счёт", "n").by("ключ");
        let own = engine.counters_in::<String>("own", column).await.unwrap();
        own.add("ж", 2).unwrap();
        own.add("", 1).unwrap();
        engine.flush().await.unwrap();
        fails(own.add_and_get("ж", 127).await, Overflow, "");
        assert_eq!(own.top(9).await.unwrap(), [("ж".into(), 2 * round), ("".into(), round)]);
        assert_eq!(views.top(1).await.unwrap(), [("ж\\'".into(), i64::MAX)]);
        assert_eq!(views.scan(None, 2000).await.unwrap().len(), 1001);
        assert_eq!(db.number("SELECT sum(n) FROM счёт").await, 3 * round);
        engine.shutdown(std::time::Duration::from_secs(30)).await.unwrap();
        let after = state(&pool, mariadb).await;
        assert_eq!(after.iter().find(|row| !before.contains(row)), None);
        pool.close().await;
    }
}

async fn a_connection_that_turns_read_only_is_replaced(db: Db) {
    let pool = MySqlPoolOptions::new().max_connections(1).connect_lazy(&db.url).unwrap();
    let store = store::mysql::from_sqlx_0_9_pool(pool.clone());
    let engine = Engine::builder(store).no_journal().start().await.unwrap();
    let views = engine.counters::<String>("views").await.unwrap();
    pool.execute("SET SESSION TRANSACTION READ ONLY").await.unwrap();
    assert_eq!(views.add_and_get("/", 1).await.unwrap(), 1);
}
