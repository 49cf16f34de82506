//! The scenarios on Redis, Valkey and a Cluster. No client holds a lock there, so the scenario of
//! one that is paused with a lock does not apply.

use crate::cutter::{Cutter, contains};
use crate::database::Database;
use crate::kills::{self, Kill};
use crate::redis::Redis;
use crate::servers::{OwnServer, variable};
use crate::shop::Shop;
use crate::{outages, sales};

fn url_variable(server: &str) -> String {
    format!("HOTCOUNT_TEST_{}", server.to_uppercase())
}

fn shared(server: &str) -> Redis {
    Redis::on(&variable(&url_variable(server)))
}

fn own(server: &'static str) -> (OwnServer, Redis) {
    let own = OwnServer::start(server);
    let database = Redis::on(&own.variable(&url_variable(server)));
    (own, database)
}

fn behind_a_cutter(database: &Redis) -> (Cutter, String) {
    let cutter = Cutter::before(database.port(), |_, reply| contains(reply, b"$7\r\nreceipt\r\n"));
    let [from, to] = [database.port(), cutter.port].map(|port| format!(":{port}?"));
    (cutter, database.url().replace(&from, &to))
}

fn a_failed_shutdown_is_replayed_once_on(server: &'static str) {
    let (server, database) = own(server);
    outages::a_shutdown_during_a_crash_is_replayed_once(&database, &server);
}

scenarios! {
    #[ignore = "needs Redis"]
    on shared("redis") =>
    views::a_signal_flushes_everything,
    kills::a_kill_during_an_outage_loses_no_older_view,
    views::a_kill_loses_only_the_unflushed,
    limits::a_kill_and_a_pause_across_a_periods_end_pass_no_limit,
}

scenarios! {
    #[ignore = "needs a Redis Cluster"]
    on shared("cluster") =>
    views::two_copies_converge,
    sales::a_killed_replica_loses_no_sale,
}

scenarios! {
    #[ignore = "needs Valkey"]
    on shared("valkey") =>
    views::the_page_limit_counts_stored_pages,
}

#[test]
#[ignore = "needs Valkey"]
fn a_failed_shutdown_is_replayed_once() {
    a_failed_shutdown_is_replayed_once_on("valkey");
}

#[test]
#[ignore = "needs a Redis Cluster"]
fn a_shutdown_with_one_node_down_is_replayed_once() {
    a_failed_shutdown_is_replayed_once_on("cluster");
}

#[test]
#[ignore = "needs a Redis Cluster"]
fn a_kill_with_one_node_down_loses_no_older_view() {
    let (server, database) = own("cluster");
    kills::only_the_last_two_intervals_can_be_lost(
        &database,
        database.url(),
        Kill::During,
        |job| {
            server.crash();
            job();
            server.restart();
        },
    );
}

#[test]
#[ignore = "needs Redis"]
fn views_are_accepted_through_a_crash_of_the_server() {
    let (server, database) = own("redis");
    // The default user takes any password.
    let url = database.url().replace("://", "://default:hunter2@");
    outages::views_are_accepted_through_a_crash(&database, &url, &server);
}

#[test]
#[ignore = "needs Redis"]
fn cut_replies_neither_lose_nor_double_a_view() {
    let database = shared("redis");
    let (cutter, url) = behind_a_cutter(&database);
    outages::cut_replies_neither_lose_nor_double_a_view(&database, &url, &cutter);
}

#[test]
#[ignore = "needs Redis"]
fn cut_replies_neither_lose_nor_double_a_sale() {
    let database = shared("redis");
    let (cutter, url) = behind_a_cutter(&database);
    let mut shops = ["a", "b", "c"].map(|copy| Shop::open(&url, database.dir(), copy));
    shops.iter().for_each(|shop| shop.wait_for_sales(1));
    // Fewer than the shared scenario asks for: here every reply but a handshake's is a commit's,
    // so about a hundred commits are cut before five other replies have been.
    cutter.cut(5);
    sales::assert_sold_out_exactly(&database, &shops.each_mut().map(Shop::finish));
    assert!(shops.iter().any(|shop| shop.output().contains("OutcomeUnknown")));
}

#[test]
#[ignore = "needs Redis"]
fn a_kill_a_pause_and_cut_replies_lose_no_held_unit() {
    let database = shared("redis");
    let (cutter, url) = behind_a_cutter(&database);
    crate::checkout::faults_lose_no_unit(&database, &url, || cutter.cut(2));
}
