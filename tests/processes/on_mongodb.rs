//! The scenarios on MongoDB.

use std::path::Path;

use crate::cutter::{Cutter, contains};
use crate::database::{Database, Totals};
use crate::mongodb::{Mongo, VARIABLE};
use crate::process::wait_for;
use crate::servers::OwnServer;
use crate::{outages, views};

fn own_server() -> (OwnServer, Mongo) {
    let server = OwnServer::start("mongodb");
    let database = Mongo::on(&server.variable(VARIABLE));
    (server, database)
}

fn is_commit(request: &[u8], _reply: &[u8]) -> bool {
    contains(request, b"commitTransaction")
}

/// The driver repeats a commit once, so it takes two cutters in a row to leave a batch in doubt.
/// The second begins once this many `writers` are at work, since a start is not retried.
fn cutting_replies(database: &Mongo, writers: u64, scenario: fn(&dyn Database, &str, &Cutter)) {
    let (host, path) = database.url().rsplit_once('/').unwrap();
    let second = Cutter::before(host.rsplit_once(':').unwrap().1.parse().unwrap(), is_commit);
    let first = Cutter::before(second.port, is_commit);
    // A direct connection cannot go around the cutters, and polling reconnects in fewer replies.
    let options = "directConnection=true&serverMonitoringMode=poll";
    let url = format!("mongodb://127.0.0.1:{}/{path}&{options}", first.port);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_for("the writers", || (database.writers_at_work() >= writers).then_some(()));
            second.cut(3);
        });
        scenario(database, &url, &first);
    });
}

/// A killed service's transaction keeps its keys for seconds, in which its successor's batches defer
/// them. This ends it before each start, for a scenario that takes any batch to hold every key.
struct FreedAtEachStart(Mongo);

impl Database for FreedAtEachStart {
    fn url(&self) -> &str {
        self.0.end_all_transactions();
        self.0.url()
    }

    fn dir(&self) -> &Path {
        self.0.dir()
    }

    fn totals(&self, name: &str) -> Totals {
        self.0.totals(name)
    }

    fn stock_is_locked(&self) -> bool {
        self.0.stock_is_locked()
    }
}

scenarios! {
    #[ignore = "needs MongoDB"]
    on Mongo::new() =>
    views::a_signal_flushes_everything,
    kills::a_kill_during_an_outage_loses_no_older_view,
    views::two_copies_converge,
    views::the_page_limit_counts_stored_pages,
    sales::a_killed_replica_loses_no_sale,
    sales::a_paused_replica_does_not_hold_up_the_others,
}

#[test]
#[ignore = "needs MongoDB"]
fn a_kill_loses_only_the_unflushed() {
    let (_server, database) = own_server();
    views::a_kill_loses_only_the_unflushed(&FreedAtEachStart(database));
}

#[test]
#[ignore = "needs MongoDB"]
fn a_failed_shutdown_is_replayed_once() {
    let (server, database) = own_server();
    outages::a_shutdown_during_a_crash_is_replayed_once(&database, &server);
}

#[test]
#[ignore = "needs MongoDB"]
fn views_are_accepted_through_a_crash_of_the_server() {
    let (server, database) = own_server();
    outages::views_are_accepted_through_a_crash(&database, database.url(), &server);
}

#[test]
#[ignore = "needs MongoDB"]
fn cut_replies_neither_lose_nor_double_a_view() {
    let database = Mongo::new();
    cutting_replies(&database, 1, outages::cut_replies_neither_lose_nor_double_a_view);
}

#[test]
#[ignore = "needs MongoDB"]
fn cut_replies_neither_lose_nor_double_a_sale() {
    let database = Mongo::new();
    cutting_replies(&database, 6, outages::cut_replies_neither_lose_nor_double_a_sale);
}

/// The server is the test's own, so that it can end the killed copies' transactions. They would keep
/// the database from being dropped for a minute.
#[test]
#[ignore = "needs MongoDB"]
fn kills_and_pauses_pass_no_limit_and_lose_no_held_unit() {
    let (_server, database) = own_server();
    crate::checkout::a_kill_and_a_pause_lose_no_unit(&database);
    crate::limits::a_kill_and_a_pause_across_a_periods_end_pass_no_limit(&database);
    database.end_all_transactions();
}
