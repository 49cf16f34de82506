//! Holds: a checkout on one hot item beside plain SQL, and a hold among many open ones.

use std::time::{Duration, Instant};

use hotcount::{Engine, StoredStock};
use tokio::task::JoinSet;

use super::plain::{CART_ITEMS, Plain, cart};
use super::server::Server;
use super::{Bench, MICROSECONDS};
use crate::database::engine::{CALLERS, PATIENCE, fresh_name, unique};
use crate::database::{CALLS, turn};
use crate::output::{Against, Report, Role, Turn, Unit, median};

const UNITS: u64 = 1 << 40;
const HOUR: Duration = Duration::from_secs(3600);
const PLAIN: &str = "sorted `FOR UPDATE`";
const NONE_OPEN: &str = "no other hold";

pub fn measure(report: &mut Report, bench: &Bench<'_>) {
    let Bench { options, server, rounds, .. } = bench;
    let (title, cases) = ("A checkout", [("1 replica", 1), ("3 replicas", 3)]);
    let note = format!(
        "{CALLERS} buyers each hold a cart and then confirm it. Every cart has the hot item, and two \
         of {CART_ITEMS} others. Plain SQL takes one prepared statement for each of the two steps."
    );
    report.table(options, title, Unit { name: "orders a second", ..CALLS }, &note, |table| {
        for (case, replicas) in cases {
            let ours = |name, role, in_own_transaction| {
                let orders = move || checkouts(server, replicas, in_own_transaction, turn(options));
                Turn::new(name, role, move || server.runtime.block_on(orders()))
            };
            let turns = vec![
                ours("`hold` and `confirm`", Role::Subject, false),
                bench.plain(PLAIN, Plain::Checkout),
                ours("confirmed in the buyer's transaction", Role::Variant, true),
            ];
            table.take_turns(case, *rounds, turns);
        }
    });
    cases.iter().for_each(|(case, _)| report.target(title, case, Against::Named(&[PLAIN]), 5.0));

    let (title, open) = ("A lone hold", options.scale(100_000, 100));
    report.table(options, title, MICROSECONDS, "Three lines, one call at a time.", |table| {
        // Each has a schema of its own, so that the open holds are in one table only.
        let servers = [(); 2].map(|()| server.with_another_schema());
        let [busy, idle] =
            servers.each_ref().map(|server| server.runtime.block_on(open_stock(server, "sale")));
        server.runtime.block_on(fill(&busy.1, open));
        let name = format!("{open} others open");
        let lone = |name, role, stock| {
            Turn::new(name, role, move || {
                server.runtime.block_on(latency(stock, options.scale(200, 3)))
            })
        };
        let turns =
            vec![lone(&name, Role::Subject, &busy.1), lone(NONE_OPEN, Role::Variant, &idle.1)];
        table.take_turns("p50", *rounds, turns);
        assert_eq!(server.runtime.block_on(busy.1.held(&0)).expect("a sum"), open);
        for (engine, _) in [busy, idle] {
            server.runtime.block_on(engine.shutdown(PATIENCE)).expect("a clean shutdown");
        }
    });
    report.target(title, "p50", Against::Named(&[NONE_OPEN]), 0.5);
}

async fn open_stock(server: &Server, name: &str) -> (Engine, StoredStock<i64>) {
    let engine = server.builder().timeout(PATIENCE).start().await.expect("an engine");
    let stock = engine.stock::<i64>(name).await.expect("a name");
    let seed = |item| {
        let stock = stock.clone();
        async move { stock.set_if_absent(&item, UNITS).await.expect("stock") }
    };
    (0..=CART_ITEMS).map(seed).collect::<JoinSet<_>>().join_all().await;
    (engine, stock)
}

/// Returns the id of a new order, whose cart is now held.
async fn hold(stock: &StoredStock<i64>) -> String {
    let (order, items) = (format!("order-{}", unique()), cart(&mut rand::rng()));
    stock.hold(&order, &items.each_ref().map(|item| (item, 1)), HOUR).await.expect("a hold");
    order
}

async fn checkouts(
    server: &Server,
    replicas: usize,
    in_own_transaction: bool,
    time: Duration,
) -> f64 {
    let (name, mut shops) = (fresh_name(), Vec::new());
    for _ in 0..replicas {
        shops.push((open_stock(server, &name).await, server.pool()));
    }
    let start = Instant::now();
    let buyers = shops.iter().cycle().take(CALLERS).cloned().map(|((_, stock), pool)| async move {
        let mut orders = 0;
        while orders == 0 || start.elapsed() < time {
            let order = hold(&stock).await;
            if in_own_transaction {
                let mut transaction = pool.begin().await.expect("a transaction");
                let confirm = hotcount::store::postgres::confirm_with_sqlx_0_9;
                confirm(&mut transaction, &stock, &order).await.expect("a confirm");
                transaction.commit().await.expect("a commit");
            } else {
                stock.confirm(&order).await.expect("a confirm");
            }
            orders += 1;
        }
        orders
    });
    let orders: u64 = buyers.collect::<JoinSet<u64>>().join_all().await.iter().sum();
    let (seconds, ((_, stock), _)) = (start.elapsed().as_secs_f64(), &shops[0]);
    let left = stock.scan(None, 10_000).await.expect("the stock");
    assert_eq!(left.iter().map(|(_, units)| UNITS - units).sum::<u64>(), 3 * orders);
    assert_eq!(stock.held(&0).await.expect("a sum"), 0);
    for ((engine, _), pool) in shops {
        engine.shutdown(PATIENCE).await.expect("a clean shutdown");
        pool.close().await;
    }
    orders as f64 / seconds
}

async fn fill(stock: &StoredStock<i64>, holds: u64) {
    let buyer = |first: u64| {
        let stock = stock.clone();
        async move {
            for _ in (first..holds).step_by(CALLERS) {
                hold(&stock).await;
            }
        }
    };
    (0..CALLERS as u64).map(buyer).collect::<JoinSet<()>>().join_all().await;
}

/// The median time of a hold, in microseconds. Each is cancelled, so that none stays open.
async fn latency(stock: &StoredStock<i64>, calls: usize) -> f64 {
    let mut times = Vec::new();
    for _ in 0..calls {
        let start = Instant::now();
        let order = hold(stock).await;
        times.push(start.elapsed().as_secs_f64() * 1e6);
        assert!(stock.cancel(&order).await.expect("a cancel"));
    }
    median(times)
}
