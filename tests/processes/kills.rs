//! Scenarios in which the view counter gets `kill -9` around an outage.

use std::thread;
use std::time::{Duration, Instant};

use crate::database::{Database, Totals};
use crate::deployment::{address, behind_a_relay};
use crate::load::Load;
use crate::process::wait_for;
use crate::service::{Service, files};

/// The default. It leaves a busy machine half a second to write the journal.
const FLUSH_EVERY: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(20);
/// They make fewer pages than the 1,000 that a ranking shows.
const MAX_VIEWS: usize = 1800;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kill {
    Before,
    During,
    /// Once the store has taken its first batch after the outage.
    JustAfter,
}

#[derive(Clone, Copy, Debug)]
pub enum Outage {
    Refused,
    Silent,
}

/// Every other view has a page of its own, which shows a double count even among views that may be
/// lost. The rest share pages, each of which spans several batches.
fn page(n: usize) -> String {
    if n.is_multiple_of(2) { format!("/once/{n}") } else { format!("/shared/{}", n / 100) }
}

/// The service reaches the database by `url`. `outage` runs its argument while that takes no writes.
pub fn only_the_last_two_intervals_can_be_lost(
    database: &dyn Database,
    url: &str,
    kill: Kill,
    outage: impl FnOnce(&mut dyn FnMut()),
) {
    let mut service = Service::start(url, database.dir(), &[]);
    let load = Load::of(&[&service], (0..MAX_VIEWS).map(page), PAUSE);
    wait_for("a flush", || (!database.totals("views").is_empty()).then_some(()));
    let mut killed = None;
    let mut kill_now = || {
        killed = Some(Instant::now());
        assert_eq!(service.end("KILL"), None);
    };
    match kill {
        Kill::Before => {
            thread::sleep(2 * FLUSH_EVERY);
            kill_now();
            outage(&mut || thread::sleep(FLUSH_EVERY));
        }
        Kill::During => outage(&mut || {
            thread::sleep(4 * FLUSH_EVERY);
            kill_now();
            assert!(!files(database.dir(), "journal").is_empty());
        }),
        Kill::JustAfter => {
            let mut before = Totals::new();
            outage(&mut || {
                thread::sleep(3 * FLUSH_EVERY);
                before = database.totals("views");
            });
            wait_for("a batch", || (database.totals("views") != before).then_some(()));
            kill_now();
        }
    }
    let (books, mut old) = (load.finish(), Totals::new());
    for (answered, page) in books.answers {
        *old.entry(page).or_default() += i64::from(answered + 2 * FLUSH_EVERY < killed.unwrap());
    }

    let next = Service::recover(url, database.dir());
    let (histories, log) = (next.histories(), next.log());
    next.stop();
    for (place, stored) in [database.totals("views")].iter().chain(&histories).enumerate() {
        for (page, &most) in &books.sent {
            let [least, views] = [&old, stored].map(|totals| *totals.get(page).unwrap_or(&0));
            let is_right = (least..=most).contains(&views);
            assert!(is_right, "{page} has {views} in name {place}, not {least} to {most}\n{log}");
        }
    }
}

/// Runs that scenario with a relay for its outage.
pub fn around(database: &dyn Database, kill: Kill, outage: Outage) {
    let (relay, url) = behind_a_relay(database.url());
    only_the_last_two_intervals_can_be_lost(database, &url, kill, |job| {
        match outage {
            Outage::Refused => (relay.refuse_new(), relay.cut_open()),
            Outage::Silent => (relay.freeze_new(), relay.freeze_open()),
        };
        job();
        if kill == Kill::JustAfter {
            // So that the kill tends to fall between a commit and its reply.
            relay.delay_replies(Duration::from_millis(50));
        }
        relay.forward_new_to(address(database.url()));
    });
}

pub fn a_kill_during_an_outage_loses_no_older_view(database: &dyn Database) {
    around(database, Kill::During, Outage::Refused);
}
