//! The scenarios on PostgreSQL.

use sqlx::postgres::PgConnectOptions;

use crate::database::Database;
use crate::postgres::{Postgres, VARIABLE};
use crate::proxy::{Proxy, contains};
use crate::servers::OwnServer;
use crate::shop::BUYERS;
use crate::{outages, sales, views};

fn own_server() -> (OwnServer, Postgres) {
    let server = OwnServer::start("postgres");
    let database = Postgres::on(server.variable(VARIABLE));
    (server, database)
}

fn behind_a_proxy(database: &Postgres) -> (Proxy, String) {
    let port = database.url().parse::<PgConnectOptions>().unwrap().get_port();
    let proxy = Proxy::before(port, |_, reply| contains(reply, b"C\0\0\0\x0bCOMMIT\0"));
    let url = format!("{}&port={}&sslmode=disable", database.url(), proxy.port);
    (proxy, url)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_signal_flushes_everything() {
    views::a_signal_flushes_everything(&Postgres::new());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_kill_loses_only_the_unflushed() {
    views::a_kill_loses_only_the_unflushed(&Postgres::new());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_copies_converge() {
    views::two_copies_converge(&Postgres::new());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_page_limit_counts_stored_pages() {
    views::the_page_limit_counts_stored_pages(&Postgres::new());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_failed_shutdown_is_replayed_once() {
    let (server, database) = own_server();
    views::a_failed_shutdown_is_replayed_once(&database, |job| {
        server.crash();
        job();
        server.restart();
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn views_are_accepted_through_a_crash_of_the_server() {
    let (server, database) = own_server();
    // The server trusts loopback, and never asks for it.
    let url = format!("{}&password=hunter2", database.url());
    outages::views_are_accepted_through_a_crash(&database, &url, &server);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn cut_replies_neither_lose_nor_double_a_view() {
    let database = Postgres::new();
    let (proxy, url) = behind_a_proxy(&database);
    outages::cut_replies_neither_lose_nor_double_a_view(&database, &url, &proxy);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_killed_replica_loses_no_sale() {
    sales::a_killed_replica_loses_no_sale(&Postgres::new());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_paused_replica_does_not_hold_up_the_others() {
    sales::a_paused_replica_sells_nothing_twice(&Postgres::new(), |others| {
        for shop in others {
            shop.wait_for_sales(BUYERS / 2);
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn cut_replies_neither_lose_nor_double_a_sale() {
    let database = Postgres::new();
    let (proxy, url) = behind_a_proxy(&database);
    outages::cut_replies_neither_lose_nor_double_a_sale(&database, &url, &proxy);
}
