//! Setting up, and the stored format.

use hotcount::store::{self, Column, ErrorKind};
use tokio::task::JoinSet;

use crate::common::errors::fails;
use crate::support::Db;

on_all!(
    version_1_opens,
    a_newer_format_is_refused,
    first_starts_may_race,
    own_migrations_work_with_set_up_off,
    a_name_and_a_column_keep_their_kind,
);

/// The files in `golden` stand for databases in the field. Never edit them.
async fn load_first_release(db: &Db) {
    db.run(db.pick(
        include_str!("golden/sqlite-1.sql"),
        include_str!("golden/postgres-1.sql"),
        include_str!("golden/mysql-1.sql"),
    ))
    .await;
}

async fn version_1_opens(db: Db) {
    load_first_release(&db).await;
    let engine = db.builder().await.create_tables(false).start().await.unwrap();

    let views = engine.counters::<String>("views").await.unwrap();
    assert_eq!(views.add_once("r-1", "/home", 2).await.unwrap(), 40);
    assert_eq!(views.add_and_get("/home", 1).await.unwrap(), 43);
    let blobs = engine.counters::<Vec<u8>>("blobs").await.unwrap();
    assert_eq!(blobs.top(9).await.unwrap(), [(vec![0, 255], 7)]);
    let likes = engine.counters_in::<i64>("likes", Column::new("posts", "likes")).await.unwrap();
    assert_eq!(likes.get(&1).await.unwrap(), 5);

    let sale = engine.stock::<i64>("sale").await.unwrap();
    sale.put("p-1", &-3, 10).await.unwrap();
    sale.take("o-1", &-3, 2).await.unwrap();
    fails(sale.take("o-2", &-3, 1).await, ErrorKind::Released, "");
    assert_eq!(sale.available(&-3).await.unwrap(), 8);

    #[cfg(feature = "unstable-store")]
    {
        use hotcount::store::Key;
        use hotcount::store::contract::{Answer, Outcome, Refusal};

        use crate::direct::{adds, writer_at};

        let mut writer = writer_at(&db.url, None).await;
        (writer.next.writer, writer.next.number) = (0xab, 6);
        let answers = vec![Answer::Value(4), Answer::Yes, Answer::Refused(Refusal::IdReused)];
        let outcomes =
            [Outcome::Deferred, Outcome::rejected(Refusal::MissingRow), Outcome::Answered(answers)];
        let receipt: Vec<_> = (1..).map(Key::Integer).zip(outcomes).collect();
        assert_eq!(writer.apply(adds([1])).await, receipt);
    }
}

#[cfg(feature = "uuid-1")]
mod c57d80a {
    use hotcount::store::{self, Column};

    use crate::common::released::{self, Today};
    use crate::support::Db;

    on_all!(what_it_stored_opens);

    async fn what_it_stored_opens(db: Db) {
        let today = Today::with_time_to_spare().await;
        super::load_first_release(&db).await;
        let dump = db.pick(
            include_str!("golden/sqlite-1-c57d80a.sql"),
            include_str!("golden/postgres-1-c57d80a.sql"),
            include_str!("golden/mysql-1-c57d80a.sql"),
        );
        db.run(&today.fill_in(dump)).await;
        let engine = released::open(store::connect(&db.url).await.unwrap()).await;
        released::check_counts(&engine, today).await;
        released::check_limits(&engine).await;
        released::check_holds(&engine).await;

        let column = Column::new("downloads", "n").by_columns(&["version", "country"]);
        let downloads = engine.counters_in::<(i32, String)>("downloads", column).await.unwrap();
        assert_eq!(downloads.top(9).await.unwrap(), [((1, "ca".into()), 8)]);
    }
}

async fn a_newer_format_is_refused(db: Db) {
    db.run(
        "CREATE TABLE hotcount_format (version integer); INSERT INTO hotcount_format VALUES (2)",
    )
    .await;
    for create in [true, false] {
        let started = db.builder().await.create_tables(create).start().await;
        fails(started, ErrorKind::NewerFormat, "format version 2");
    }
    assert_eq!(tables(&db).await, 1);
}

async fn first_starts_may_race(db: Db) {
    let mut starts = JoinSet::new();
    for _ in 0..8 {
        let url = db.url.clone();
        starts.spawn(async move {
            let engine =
                hotcount::Engine::builder(store::connect(&url).await?).no_journal().start().await?;
            engine.counters::<String>("views").await?.add_and_get("/", 1).await
        });
    }
    let mut values: Vec<_> = starts.join_all().await.into_iter().map(Result::unwrap).collect();
    values.sort_unstable();
    assert_eq!(values, [1, 2, 3, 4, 5, 6, 7, 8]);
    assert_eq!(db.number("SELECT count(*) FROM hotcount_format").await, 1);
}

async fn own_migrations_work_with_set_up_off(db: Db) {
    let started = db.builder().await.create_tables(false).start().await;
    fails(started, ErrorKind::Invalid, "tables are missing");
    assert_eq!(tables(&db).await, 0);

    let ddl = match db.pick("sqlite", "postgres", "mysql") {
        #[cfg(feature = "sqlite")]
        "sqlite" => store::sqlite::DDL,
        #[cfg(feature = "postgres")]
        "postgres" => store::postgres::DDL,
        #[cfg(feature = "mysql")]
        "mysql" => store::mysql::DDL,
        _ => unreachable!(),
    };
    db.run(&ddl.repeat(2)).await;
    let engine = db.builder().await.create_tables(false).start().await.unwrap();
    engine.counters::<String>("views").await.unwrap().add("/home", 3).unwrap();
    engine.flush().await.unwrap();
    let plain = r#"SELECT value FROM hotcount_counters WHERE name = 'views' AND "key" = '/home'"#;
    assert_eq!(db.number(plain).await, 3);

    db.run("DROP TABLE hotcount_requests").await;
    let started = db.builder().await.create_tables(false).start().await;
    fails(started, ErrorKind::Invalid, "(hotcount_requests)");
}

async fn a_name_and_a_column_keep_their_kind(db: Db) {
    db.run("CREATE TABLE products (id integer PRIMARY KEY, stock integer)").await;
    let column = Column::new("products", "stock");
    let first = db.engine().await;
    first.stock_in::<i64>("sale", column.clone()).await.unwrap();
    first.counters::<String>("views").await.unwrap();

    let second = db.engine().await;
    fails(second.stock::<String>("views").await, ErrorKind::Mismatch, "recorded as counters");
    fails(second.counters::<i64>("views").await, ErrorKind::Mismatch, "text keys");
    fails(second.stock::<i64>("sale").await, ErrorKind::Mismatch, "products");
    let schema = db.run(db.pick("SELECT 'main'", "SELECT 'public'", "SELECT DATABASE()")).await;
    let (table, value) =
        db.pick(("PRODUCTS", "stock"), ("products", "stock"), ("products", "STOCK"));
    let respelled = Column::new(table, value).in_schema(&schema[0]);
    fails(second.counters_in::<i64>("bypass", respelled).await, ErrorKind::Mismatch, "\"sale\"");
    second.stock_in::<i64>("another sale", column).await.unwrap();
}

async fn tables(db: &Db) -> i64 {
    db.number(db.pick(
        "SELECT count(*) FROM sqlite_schema",
        "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'",
        "SELECT count(*) FROM information_schema.tables WHERE table_schema = DATABASE()",
    ))
    .await
}
