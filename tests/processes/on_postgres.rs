//! The scenarios on PostgreSQL, and the faults that only a server has.

use serde_json::json;

use crate::database::Database;
use crate::load::Load;
use crate::postgres::{OwnServer, Postgres};
use crate::process::wait_for;
use crate::proxy::Proxy;
use crate::service::{OFTEN, Service};
use crate::shop::{BUYERS, Shop};
use crate::{sales, views};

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
    let (server, database) = OwnServer::start();
    views::a_failed_shutdown_is_replayed_once(&database, |job| {
        server.run("crash-postgres");
        job();
        server.run("start-postgres");
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn views_are_accepted_through_a_crash_of_the_server() {
    let (server, database) = OwnServer::start();
    // The server trusts loopback, and never asks for it.
    let url = format!("{}&password=hunter2", database.url());
    let service = Service::start(&url, database.dir(), OFTEN);
    let load = Load::on(&[&service]);
    wait_for("flushes", || (service.metric("batches_total") >= 5.0).then_some(()));

    server.run("crash-postgres");
    load.wait_for_more(500);
    let mut client = service.client();
    assert_eq!(client.post("/views/new").json(202), json!({"page": "/new", "views": null}));
    for target in ["/views/new", "/top"] {
        let reply = client.get(target);
        reply.assert_error(503, "store");
        assert!(!reply.body.contains("hunter2"));
    }
    assert_eq!(client.get("/live.json").ok()["total"], json!(null));
    assert_eq!(service.metric("store_up"), 0.0);
    assert!(service.metric("pending_keys") > 0.0);
    wait_for("a failed request", || (service.metric("store_errors_total") > 0.0).then_some(()));

    server.run("start-postgres");
    load.wait_for_more(100);
    let mut expected = load.finish().accepted;
    expected.insert("/new".into(), 1);
    service.wait_to_show(&expected);
    let log = service.log();
    assert!(log.contains("WARN") && !log.contains("hunter2"), "{log}");
    service.stop();
    assert_eq!(database.totals("views"), expected);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn cut_replies_neither_lose_nor_double_a_view() {
    let database = Postgres::new();
    let proxy = Proxy::before(database.url());
    let service = Service::start(&proxy.url, database.dir(), OFTEN);
    let load = Load::on(&[&service]);
    proxy.cut(15);
    let expected = load.finish().accepted;
    service.wait_to_show(&expected);
    assert!(service.log().contains("OutcomeUnknown"), "{}", service.log());
    service.stop();
    assert_eq!(database.totals("views"), expected);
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
    let proxy = Proxy::before(database.url());
    let mut shops = ["a", "b", "c"].map(|copy| Shop::open(&proxy.url, database.dir(), copy));
    shops.iter().for_each(|shop| shop.wait_for_sales(1));
    proxy.cut(30);
    sales::assert_sold_out_exactly(&database, &shops.each_mut().map(Shop::finish));
    assert!(shops.iter().any(|shop| shop.output().contains("OutcomeUnknown")));
}
