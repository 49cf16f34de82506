//! Carts, through three copies of the flash sale's checkout.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::Duration;

use hotcount::{Engine, HoldState, store};

use crate::database::{Database, block_on};
use crate::process::wait_for;
use crate::shop::{BUYERS, STOCK, Shop, TILLS};

const COPIES: [&str; 3] = ["a", "b", "c"];

fn sold(shop: &Shop) -> BTreeSet<String> {
    let order =
        |line: &str| Some(line.strip_prefix("cart for order ")?.strip_suffix('\n')?.to_owned());
    shop.output().split_inclusive('\n').filter_map(order).collect()
}

/// The rows of the shop's own table, in a SQL database.
async fn order_rows(url: &str) -> Option<BTreeSet<String>> {
    #[allow(unused_macros, reason = "only the SQL stores use it")]
    macro_rules! on {
        ($pool:ty) => {{
            let pool = <$pool>::connect(url).await.unwrap();
            let rows =
                sqlx::query_scalar("SELECT id FROM flash_sale_orders").fetch_all(&pool).await;
            pool.close().await;
            Some(rows.unwrap().into_iter().collect())
        }};
    }
    match url.split(':').next() {
        #[cfg(feature = "sqlite")]
        Some("sqlite") => on!(sqlx::SqlitePool),
        #[cfg(feature = "postgres")]
        Some("postgres") => on!(sqlx::PgPool),
        #[cfg(feature = "mysql")]
        Some("mysql" | "mariadb") => on!(sqlx::MySqlPool),
        _ => None,
    }
}

pub fn a_kill_and_a_pause_lose_no_unit(database: &dyn Database) {
    faults_lose_no_unit(database, database.url(), || {});
}

/// The copies reach the database by `url`, and `more_faults` runs while all three are selling.
pub fn faults_lose_no_unit(database: &dyn Database, url: &str, more_faults: impl FnOnce()) {
    let flags = ["--checkout", "--hold-ms", "1500"];
    let mut shops = COPIES.map(|copy| Shop::open_with(url, database.dir(), copy, &flags));
    shops.iter().for_each(|shop| wait_for("sales", || (!sold(shop).is_empty()).then_some(())));
    more_faults();
    let [steady, paused, killed] = &mut shops;
    killed.process.signal("KILL");
    paused.process.signal("STOP");
    // The pause outlasts that copy's holds.
    sleep(Duration::from_secs(2));
    paused.process.signal("CONT");
    for shop in [steady, paused] {
        assert!(shop.process.wait().success(), "{}", shop.output());
    }

    let (told, mut books) =
        (BTreeSet::from_iter(shops.iter().flat_map(sold)), database.totals("flash_sale"));
    block_on(async {
        let engine = Engine::builder(store::connect(database.url()).await.unwrap())
            .no_journal()
            .start()
            .await
            .unwrap();
        let (stock, mut confirmed) =
            (engine.stock::<String>("flash_sale").await.unwrap(), BTreeSet::new());
        for order in COPIES.iter().flat_map(|copy| (0..BUYERS).map(move |n| format!("{copy}-{n}")))
        {
            let hold = stock.find_hold(&order).await.unwrap();
            let Some(hold) = hold.filter(|hold| hold.state() == HoldState::Confirmed) else {
                continue;
            };
            hold.lines()
                .iter()
                .for_each(|(item, units)| *books.get_mut(item).unwrap() += *units as i64);
            confirmed.insert(order);
        }
        // Only the killed copy's open orders may be confirmed with no word of it.
        assert!(told.is_subset(&confirmed) && confirmed.len() <= told.len() + TILLS);
        assert!(order_rows(database.url()).await.is_none_or(|rows| rows == confirmed));
    });
    assert_eq!(Vec::from_iter(books.into_values()), [STOCK as i64; 3], "confirmed and available");
}
