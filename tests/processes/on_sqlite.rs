//! The scenarios that need no server.

use std::fs;
use std::time::Duration;

use hotcount::{Engine, Period, store};

use crate::database::{Database, Totals};
use crate::kills::{self, Kill};
use crate::process::wait_for;
use crate::service::{OFTEN, Service};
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

#[test]
fn a_kill_during_an_outage_loses_no_older_view() {
    let database = Sqlite::new();
    let outage = |job: &mut dyn FnMut()| database.while_locked(job);
    kills::only_the_last_two_intervals_can_be_lost(&database, database.url(), Kill::During, outage);
}

#[test]
fn a_file_of_saved_counts_is_replayed_once() {
    let (database, runtime) = (Sqlite::new(), tokio::runtime::Runtime::new().unwrap());
    let (engine, views, history) = runtime.block_on(async {
        let store = store::connect(database.url()).await.unwrap();
        let engine = Engine::builder(store).no_journal().start().await.unwrap();
        let views = engine.counters::<String>("views").await.unwrap();
        let minute = Duration::from_secs(60);
        let (name, period) = (format!("views_by_{}", Period::every(minute)), Period::every(minute));
        let history = engine.history::<String>(&name, period, 60 * minute).await.unwrap();
        (engine, views, history)
    });
    let unstored = database.while_locked(|| {
        views.add("/a", 7).and(history.add("/a", 7)).unwrap();
        runtime.block_on(engine.shutdown(Duration::ZERO)).unwrap_err()
    });
    let (name, saved) = ("unflushed-views-1.json", unstored.unflushed().to_bytes());
    let (path, expected) = (database.dir().join(name), Totals::from([("/a".into(), 7)]));
    let start_with = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        Service::start(database.url(), database.dir(), OFTEN)
    };

    let log = start_with(&saved[..saved.len() / 2]).log();
    assert!(path.exists() && log.contains("warning") && log.contains(name), "{log}");
    // The second time stands for a crash between the replay and the file's removal.
    for _ in 0..2 {
        assert_eq!(start_with(&saved).histories()[0], expected);
        assert_eq!((&database.totals("views"), path.exists()), (&expected, false));
    }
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
