//! Scenarios for the faults that only a server has. The examples reach the database by `url`.

use serde_json::json;

use crate::cutter::Cutter;
use crate::database::Database;
use crate::load::Load;
use crate::process::wait_for;
use crate::servers::OwnServer;
use crate::service::{OFTEN, Service};
use crate::shop::Shop;
use crate::{sales, views};

/// If `url` has a password, it should be `hunter2`.
pub fn views_are_accepted_through_a_crash(database: &dyn Database, url: &str, server: &OwnServer) {
    let service = Service::start(url, database.dir(), OFTEN);
    let load = Load::on(&[&service]);
    wait_for("flushes", || (service.metric("batches_total") >= 5.0).then_some(()));

    server.crash();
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

    server.restart();
    load.wait_for_more(100);
    let mut expected = load.finish().accepted;
    expected.insert("/new".into(), 1);
    service.wait_to_show(&expected);
    let log = service.log();
    assert!(log.contains("WARN") && !log.contains("hunter2"), "{log}");
    service.stop();
    assert_eq!(database.totals("views"), expected);
}

pub fn a_shutdown_during_a_crash_is_replayed_once(database: &dyn Database, server: &OwnServer) {
    views::a_failed_shutdown_is_replayed_once(database, |job| {
        server.crash();
        job();
        server.restart();
    });
}

pub fn cut_replies_neither_lose_nor_double_a_view(
    database: &dyn Database,
    url: &str,
    cutter: &Cutter,
) {
    let service = Service::start(url, database.dir(), OFTEN);
    let load = Load::on(&[&service]);
    cutter.cut(15);
    let expected = load.finish().accepted;
    service.wait_to_show(&expected);
    assert!(service.log().contains("OutcomeUnknown"), "{}", service.log());
    service.stop();
    assert_eq!(database.totals("views"), expected);
}

pub fn cut_replies_neither_lose_nor_double_a_sale(
    database: &dyn Database,
    url: &str,
    cutter: &Cutter,
) {
    let mut shops = ["a", "b", "c"].map(|copy| Shop::open(url, database.dir(), copy));
    shops.iter().for_each(|shop| shop.wait_for_sales(1));
    cutter.cut(30);
    sales::assert_sold_out_exactly(database, &shops.each_mut().map(Shop::finish));
    assert!(shops.iter().any(|shop| shop.output().contains("OutcomeUnknown")));
}
