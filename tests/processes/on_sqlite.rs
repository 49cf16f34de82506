//! The scenarios that need no server.

use crate::process::wait_for;
use crate::sqlite::Sqlite;
use crate::{sales, views};

scenarios! {
    on Sqlite::new() =>
    views::a_signal_flushes_everything,
    views::a_kill_loses_only_the_unflushed,
    checkout::a_kill_and_a_pause_lose_no_unit,
    limits::a_kill_and_a_pause_across_a_periods_end_pass_no_limit,
    views::two_copies_converge,
    views::the_page_limit_counts_stored_pages,
    sales::a_killed_replica_loses_no_sale,
}

#[test]
fn a_failed_shutdown_is_replayed_once() {
    let database = Sqlite::new();
    views::a_failed_shutdown_is_replayed_once(&database, |job| database.while_locked(job));
}

/// No server can take SQLite's lock from a paused process, so the others must wait it out.
#[test]
fn a_paused_replica_sells_nothing_twice() {
    sales::a_paused_replica_sells_nothing_twice(&Sqlite::new(), |others| {
        for shop in others {
            wait_for("the lock to be felt", || shop.output().contains("locked").then_some(()));
            assert!(shop.receipts().is_empty());
        }
    });
}
