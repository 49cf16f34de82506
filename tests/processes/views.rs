//! Scenarios for buffered adds, through the view counter.

use std::fs;
use std::time::Instant;

use crate::database::{Database, Totals};
use crate::load::Load;
use crate::process::wait_for;
use crate::service::{NEVER, OFTEN, Service, files};

pub fn a_signal_flushes_everything(database: &dyn Database) {
    let mut expected = Totals::new();
    for signal in ["TERM", "INT"] {
        let mut service = Service::start(database.url(), database.dir(), NEVER);
        service.wait_to_show(&expected);
        let load = Load::on(&[&service]);
        load.wait_for_more(300);
        assert_eq!(database.totals("views"), expected, "only the signal should flush");
        assert_eq!(service.end(signal), Some(0), "{}", service.log());
        for (page, views) in load.finish().accepted {
            *expected.entry(page).or_default() += views;
        }
        assert_eq!(database.totals("views"), expected);
    }
}

pub fn a_kill_loses_only_the_unflushed(database: &dyn Database) {
    let (mut at_least, mut at_most) = (Totals::new(), Totals::new());
    for _ in 0..3 {
        let mut service = Service::start(database.url(), database.dir(), OFTEN);
        let load = Load::on(&[&service]);
        load.wait_for_more(300);
        let (flushed, counted) = (load.books().accepted, Instant::now());
        wait_for("the service to report them flushed", || {
            let age = counted.elapsed().as_secs_f64();
            (service.metric("oldest_unflushed_seconds") < age).then_some(())
        });
        assert_eq!(service.end("KILL"), None);
        for (page, sent) in load.finish().sent {
            *at_least.entry(page.clone()).or_default() += flushed.get(&page).unwrap_or(&0);
            *at_most.entry(page).or_default() += sent;
        }
    }
    Service::recover(database.url(), database.dir()).stop();
    let stored = database.totals("views");
    for (page, most) in at_most {
        let (least, views) = (at_least[&page], *stored.get(&page).unwrap_or(&0));
        assert!((least..=most).contains(&views), "{page} has {views}, not {least} to {most}");
    }
}

pub fn two_copies_converge(database: &dyn Database) {
    let copies = [(); 2].map(|()| Service::start(database.url(), database.dir(), OFTEN));
    let load = Load::on(&copies.each_ref());
    load.wait_for_more(1500);
    let expected = load.finish().accepted;
    for copy in &copies {
        copy.wait_to_show(&expected);
        assert!(copy.metric("views_total") > 0.0);
        assert_eq!(copy.client().get("/live.json").ok()["total"], expected.values().sum::<i64>());
    }
    copies.into_iter().for_each(Service::stop);
    assert_eq!(database.totals("views"), expected);
}

pub fn the_page_limit_counts_stored_pages(database: &dyn Database) {
    let start = |limit| Service::start(database.url(), database.dir(), &["--max-pages", limit]);
    let post = |service: &Service, page: &str| {
        // A slow store makes a 503, which counts nothing.
        let status = || service.client().post(&format!("/views{page}")).status;
        wait_for("an answer", || Some(status()).filter(|&status| status != 503))
    };
    let first = start("3");
    assert!(["/a", "/b", "/c"].iter().all(|page| post(&first, page) < 300));
    first.stop();

    let second = start("2");
    assert_eq!(post(&second, "/d"), 409);
    assert!(["/a", "/b", "/c"].iter().all(|page| post(&second, page) < 300));
    second.client().post("/views/%00").assert_error(400, "NUL");
    second.stop();
    assert_eq!(database.totals("views"), ["/a", "/b", "/c"].map(|page| (page.into(), 2)).into());
}

/// `outage` runs its argument while the store takes no writes.
pub fn a_failed_shutdown_is_replayed_once(
    database: &dyn Database,
    outage: impl FnOnce(&mut dyn FnMut()),
) {
    let mut service = Service::start(database.url(), database.dir(), OFTEN);
    let load = Load::on(&[&service]);
    load.wait_for_more(100);
    outage(&mut || {
        load.wait_for_more(100);
        assert_eq!(service.end("TERM"), Some(1));
    });
    let expected = load.finish().accepted;
    assert_ne!(database.totals("views"), expected);

    // One for the totals, and one for the histories.
    let paths: [_; 2] = files(database.dir(), "journal").try_into().unwrap();
    let journals = paths.map(|path| (fs::read(&path).unwrap(), path));
    for (_, path) in &journals {
        let name = path.file_name().unwrap().to_str().unwrap();
        assert!(service.log().contains(name), "{}", service.log());
    }

    // The second time stands for a crash between the replay and the files' removal.
    for _ in 0..2 {
        journals.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
        let service = Service::recover(database.url(), database.dir());
        assert_eq!(service.histories().each_ref(), [&expected; 3], "{}", service.log());
        service.stop();
        assert_eq!(database.totals("views"), expected);
    }
}
