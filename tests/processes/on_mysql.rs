//! The scenarios on MySQL and on MariaDB.

use crate::cutter::{Cutter, contains};
use crate::database::Database;
use crate::mysql::MySql;
use crate::outages;
use crate::servers::{OwnServer, variable};

fn url_variable(server: &str) -> String {
    format!("HOTCOUNT_TEST_{}", server.to_uppercase())
}

fn fresh(server: &str) -> MySql {
    MySql::on(variable(&url_variable(server)))
}

fn behind_a_cutter(database: &MySql) -> (Cutter, String) {
    // The first reply to a batch's last script. The server runs the rest unheard.
    let cutter = Cutter::before(database.port, |request, _| contains(request, b"SET batch = "));
    let place = |port| format!(":{port}/");
    let url = database.url().replace(&place(database.port), &place(cutter.port));
    (cutter, url)
}

/// Two scenarios share a server, since a new one takes seconds to set up.
fn no_view_is_lost_to_a_crash_of_the_server(server: &'static str) {
    let own = OwnServer::start(server);
    let fresh = || MySql::on(own.variable(&url_variable(server)));
    let database = fresh();
    outages::views_are_accepted_through_a_crash(&database, database.url(), &own);
    outages::a_shutdown_during_a_crash_is_replayed_once(&fresh(), &own);
}

fn cut_replies_neither_lose_nor_double_a_view(server: &str) {
    let database = fresh(server);
    let (cutter, url) = behind_a_cutter(&database);
    outages::cut_replies_neither_lose_nor_double_a_view(&database, &url, &cutter);
}

fn cut_replies_neither_lose_nor_double_a_sale(server: &str) {
    let database = fresh(server);
    let (cutter, url) = behind_a_cutter(&database);
    outages::cut_replies_neither_lose_nor_double_a_sale(&database, &url, &cutter);
}

macro_rules! on_server {
    (#[$ignore:meta] $server:ident) => {
        mod $server {
            const SERVER: &str = stringify!($server);

            scenarios! {
                #[$ignore]
                on super::fresh(SERVER) =>
                views::a_signal_flushes_everything,
                views::a_kill_loses_only_the_unflushed,
                limits::a_kill_and_a_pause_across_a_periods_end_pass_no_limit,
                views::two_copies_converge,
                views::the_page_limit_counts_stored_pages,
                sales::a_killed_replica_loses_no_sale,
                sales::a_paused_replica_does_not_hold_up_the_others,
            }

            #[test]
            #[$ignore]
            fn no_view_is_lost_to_a_crash_of_the_server() {
                super::no_view_is_lost_to_a_crash_of_the_server(SERVER);
            }

            #[test]
            #[$ignore]
            fn cut_replies_neither_lose_nor_double_a_view() {
                super::cut_replies_neither_lose_nor_double_a_view(SERVER);
            }

            #[test]
            #[$ignore]
            fn a_kill_a_pause_and_cut_replies_lose_no_held_unit() {
                let database = super::fresh(SERVER);
                let (cutter, url) = super::behind_a_cutter(&database);
                crate::checkout::faults_lose_no_unit(&database, &url, || cutter.cut(20));
            }

            #[test]
            #[$ignore]
            fn cut_replies_neither_lose_nor_double_a_sale() {
                super::cut_replies_neither_lose_nor_double_a_sale(SERVER);
            }
        }
    };
}

scenarios! {
    #[ignore = "needs MySQL"]
    on fresh("mysql") =>
    kills::a_kill_during_an_outage_loses_no_older_view,
}

on_server! { #[ignore = "needs MySQL"] mysql }
on_server! { #[ignore = "needs MariaDB"] mariadb }
