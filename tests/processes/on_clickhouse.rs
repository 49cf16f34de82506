//! The scenarios on ClickHouse. It holds no stock, so there are no sales.

use crate::clickhouse::{ClickHouse, VARIABLE};
use crate::cutter::{Cutter, contains};
use crate::database::Database;
use crate::outages;
use crate::servers::OwnServer;

fn own_server() -> (OwnServer, ClickHouse) {
    let server = OwnServer::start("clickhouse");
    let database = ClickHouse::on(&server.variable(VARIABLE));
    (server, database)
}

scenarios! {
    #[ignore = "needs ClickHouse"]
    on ClickHouse::new() =>
    views::a_signal_flushes_everything,
    kills::a_kill_during_an_outage_loses_no_older_view,
    views::a_kill_loses_only_the_unflushed,
    views::two_copies_converge,
    views::the_page_limit_counts_stored_pages,
}

#[test]
#[ignore = "needs ClickHouse"]
fn a_failed_shutdown_is_replayed_once() {
    let (server, database) = own_server();
    outages::a_shutdown_during_a_crash_is_replayed_once(&database, &server);
}

#[test]
#[ignore = "needs ClickHouse"]
fn views_are_accepted_through_a_crash_of_the_server() {
    let (server, database) = own_server();
    outages::views_are_accepted_through_a_crash(&database, database.url(), &server);
}

#[test]
#[ignore = "needs ClickHouse"]
fn cut_replies_neither_lose_nor_double_a_view() {
    let database = ClickHouse::new();
    let cutter = Cutter::before(database.port, |request, _| contains(request, b"ARRAY JOIN"));
    let url =
        database.url().replace(&format!(":{}/", database.port), &format!(":{}/", cutter.port));
    outages::cut_replies_neither_lose_nor_double_a_view(&database, &url, &cutter);
}
