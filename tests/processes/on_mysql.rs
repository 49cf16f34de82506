//! The scenarios on MySQL and on MariaDB.

use crate::database::Database;
use crate::mysql::MySql;
use crate::proxy::{Proxy, contains};
use crate::servers::{OwnServer, variable};
use crate::shop::BUYERS;
use crate::{outages, sales, views};

fn url_variable(server: &str) -> String {
    format!("HOTCOUNT_TEST_{}", server.to_uppercase())
}

fn fresh(server: &str) -> MySql {
    MySql::on(variable(&url_variable(server)))
}

fn behind_a_proxy(database: &MySql) -> (Proxy, String) {
    // The first reply to a batch's last script. The server runs the rest unheard.
    let proxy = Proxy::before(database.port, |request, _| contains(request, b"SET batch = "));
    let place = |port| format!(":{port}/");
    let url = database.url().replace(&place(database.port), &place(proxy.port));
    (proxy, url)
}

fn a_signal_flushes_everything(server: &str) {
    views::a_signal_flushes_everything(&fresh(server));
}

fn a_kill_loses_only_the_unflushed(server: &str) {
    views::a_kill_loses_only_the_unflushed(&fresh(server));
}

fn two_copies_converge(server: &str) {
    views::two_copies_converge(&fresh(server));
}

fn the_page_limit_counts_stored_pages(server: &str) {
    views::the_page_limit_counts_stored_pages(&fresh(server));
}

/// Two scenarios share a server, since a new one takes seconds to set up.
fn no_view_is_lost_to_a_crash_of_the_server(server: &'static str) {
    let own = OwnServer::start(server);
    let fresh = || MySql::on(own.variable(&url_variable(server)));
    let database = fresh();
    outages::views_are_accepted_through_a_crash(&database, database.url(), &own);
    views::a_failed_shutdown_is_replayed_once(&fresh(), |job| {
        own.crash();
        job();
        own.restart();
    });
}

fn cut_replies_neither_lose_nor_double_a_view(server: &str) {
    let database = fresh(server);
    let (proxy, url) = behind_a_proxy(&database);
    outages::cut_replies_neither_lose_nor_double_a_view(&database, &url, &proxy);
}

fn a_killed_replica_loses_no_sale(server: &str) {
    sales::a_killed_replica_loses_no_sale(&fresh(server));
}

fn a_paused_replica_does_not_hold_up_the_others(server: &str) {
    sales::a_paused_replica_sells_nothing_twice(&fresh(server), |others| {
        for shop in others {
            shop.wait_for_sales(BUYERS / 2);
        }
    });
}

fn cut_replies_neither_lose_nor_double_a_sale(server: &str) {
    let database = fresh(server);
    let (proxy, url) = behind_a_proxy(&database);
    outages::cut_replies_neither_lose_nor_double_a_sale(&database, &url, &proxy);
}

macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        mod mysql {
            $(#[test]
            #[ignore = "needs MySQL"]
            fn $test() {
                super::$test("mysql");
            })*
        }
        mod mariadb {
            $(#[test]
            #[ignore = "needs MariaDB"]
            fn $test() {
                super::$test("mariadb");
            })*
        }
    };
}

on_both!(
    a_signal_flushes_everything,
    a_kill_loses_only_the_unflushed,
    two_copies_converge,
    the_page_limit_counts_stored_pages,
    no_view_is_lost_to_a_crash_of_the_server,
    cut_replies_neither_lose_nor_double_a_view,
    a_killed_replica_loses_no_sale,
    a_paused_replica_does_not_hold_up_the_others,
    cut_replies_neither_lose_nor_double_a_sale,
);
