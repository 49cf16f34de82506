//! Upkeep on a table of the user's.

use hotcount::store::{Column, ErrorKind};

use crate::common::errors::fails;
use crate::common::time::HOUR;
use crate::support::Db;

on_all!(an_import_and_a_scan_by_prefix_reach_a_column, deleting_a_name_spares_its_column);

async fn an_import_and_a_scan_by_prefix_reach_a_column(db: Db) {
    db.run("CREATE TABLE pages (id varchar(20) PRIMARY KEY, n integer CHECK (n < 9))").await;
    let (engine, rejects) = db.engine_with_rejects().await;
    let column = Column::new("pages", "n").insert_missing();
    let views = engine.counters_in::<String>("views", column).await.unwrap();
    for _ in 0..2 {
        let mut import = views.import("old").await.unwrap();
        for page in 0..2500 {
            import
                .add(&format!("{}{page}", if page % 2 == 0 { "a" } else { "A" }), 1)
                .await
                .unwrap();
        }
        import.add("refused", 9).await.unwrap();
        import.finish().await.unwrap();
    }
    rejects.expect(&[("refused", ErrorKind::Unstorable)]);
    assert_eq!(db.number("SELECT sum(n) FROM pages").await, 2500);

    let first = views.scan_prefix("a99", None, 4).await.unwrap();
    let rest = views.scan_prefix("a99", Some(&first[3].0), 4).await.unwrap();
    let pages = Vec::from_iter(first.into_iter().chain(rest).map(|(page, _)| page));
    assert_eq!(pages, ["a990", "a992", "a994", "a996", "a998"]);
}

async fn deleting_a_name_spares_its_column(db: Db) {
    db.run(
        "CREATE TABLE items (id integer PRIMARY KEY, n integer); INSERT INTO items VALUES (1, 5)",
    )
    .await;
    let (engine, column) = (db.engine().await, Column::new("items", "n"));
    let stock = engine.stock_in::<i64>("sale", column.clone()).await.unwrap();
    stock.hold("o", &[(&1, 2)], HOUR).await.unwrap();
    assert!(engine.names().await.unwrap()[0].column.as_ref().unwrap().ends_with(r#""items"."n""#));
    fails(engine.delete("sale").await, ErrorKind::Invalid, "open holds");

    stock.confirm("o").await.unwrap();
    assert!(engine.delete("sale").await.unwrap());
    assert_eq!(db.number("SELECT count(*) FROM hotcount_holds").await, 0);
    let counters = engine.counters_in::<i64>("sale", column).await.unwrap();
    assert_eq!(counters.get(&1).await.unwrap(), 3);
}
