//! Scenarios for acknowledged calls, through three copies of the flash sale.

use std::os::unix::process::ExitStatusExt;
use std::thread;
use std::time::Duration;

use crate::database::Database;
use crate::process::wait_for;
use crate::shop::{BUYERS, Receipts, STOCK, Shop, TILLS};

const SIGKILL: i32 = 9;

fn left(database: &dyn Database) -> usize {
    database.totals("flash_sale")["sku-1"].try_into().expect("the stock should not be negative")
}

/// Every unit went to one buyer, and the buyers hold the tickets 1, 2, 3… once each.
#[track_caller]
pub fn assert_sold_out_exactly(database: &dyn Database, receipts: &[Receipts]) {
    let mut tickets: Vec<usize> = receipts.iter().flat_map(Receipts::values).copied().collect();
    assert_eq!((tickets.len(), left(database)), (STOCK, 0), "sold and left");
    tickets.sort_unstable();
    assert!(tickets.iter().copied().eq(1..=STOCK), "{tickets:?}");
    assert_eq!(database.totals("flash_sale_tickets")["sku-1"], STOCK as i64);
}

pub fn a_killed_replica_loses_no_sale(database: &dyn Database) {
    let open = |copy| Shop::open(database.url(), database.dir(), copy);
    let [mut a, mut b, mut killed] = ["a", "b", "c"].map(open);
    killed.wait_for_sales(50);
    killed.process.signal("KILL");
    assert_eq!(killed.process.wait().signal(), Some(SIGKILL));
    let (a, b, confirmed) = (a.finish(), b.finish(), killed.receipts());

    // Only its open orders may have a unit and no receipt.
    let (sold, taken) = (a.len() + b.len() + confirmed.len(), STOCK - left(database));
    assert!((sold..=sold + TILLS).contains(&taken), "{sold} sold, {taken} taken");

    // Its successor repeats every order, with the same ids.
    let repeated = open("c").finish();
    assert!(confirmed.iter().all(|(order, ticket)| repeated.get(order) == Some(ticket)));
    assert_sold_out_exactly(database, &[a, b, repeated]);
}

/// `meanwhile` gets the other two while the first is stopped with the stock locked.
pub fn a_paused_replica_sells_nothing_twice(
    database: &dyn Database,
    meanwhile: impl FnOnce(&mut [Shop; 2]),
) {
    let open = |copy| Shop::open(database.url(), database.dir(), copy);
    // Alone so far, so the lock can only be its own.
    let mut paused = open("a");
    paused.wait_for_sales(1);
    wait_for("a pause inside a transaction", || {
        // Many tries while it runs little, so that its buyers last.
        (0..20).find(|_| {
            paused.process.signal("CONT");
            paused.process.signal("STOP");
            // Twice, since a commit that it had sent may still be running.
            database.stock_is_locked() && {
                thread::sleep(Duration::from_millis(300));
                database.stock_is_locked()
            }
        })
    });
    let mut others = ["b", "c"].map(open);
    meanwhile(&mut others);
    paused.process.signal("CONT");
    let [b, c] = others.each_mut().map(Shop::finish);
    assert_sold_out_exactly(database, &[paused.finish(), b, c]);
}

/// For a server that takes the lock back from a paused client.
pub fn a_paused_replica_does_not_hold_up_the_others(database: &dyn Database) {
    a_paused_replica_sells_nothing_twice(database, |others| {
        for shop in others {
            shop.wait_for_sales(BUYERS / 2);
        }
    });
}
