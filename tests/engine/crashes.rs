//! Engines that crash one after another on one journal. In the end no add that was older than two
//! flush intervals at a crash may be missing, and none may count twice.
//!
//! A crash copies the journal as it is at that instant, and cuts the engine's link for good. Each add to
//! a key is another power of four, so the digits of the stored value tell how often each one counted.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hotcount::store::Column;
use hotcount::{Period, StoredCounters, StoredHistory};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;
use tokio::time::Instant;

use crate::link::{Fault, Link, NEVER};
use crate::simulation::for_each_seed;
use crate::support::{HOUR, Rig, SECOND, copy_journals, journals, wait};

const INTERVAL: Duration = Duration::from_millis(200);
const NAMES: [&str; 3] = ["views", "column", "history"];
const ADDS_PER_KEY: usize = 30;
const KEYS_AT_ONCE: usize = 4;

struct Add {
    name: usize,
    key: String,
    digit: usize,
    made: Instant,
    may_be_lost: bool,
}

struct World {
    database: Link,
    dice: StdRng,
    /// The folder of the next engine.
    folder: Arc<TempDir>,
    adds: Vec<Add>,
    /// For each name and each of its current keys, how many adds there have been.
    turns: [[usize; KEYS_AT_ONCE]; 3],
}

struct Process {
    rig: Rig,
    column: StoredCounters<String>,
    history: StoredHistory<String>,
    folder: Arc<TempDir>,
    first_add: usize,
    /// When it crashed, and its journals at that instant.
    crash: Arc<Mutex<Option<(Instant, TempDir)>>>,
}

impl Process {
    /// Crashes as it makes the request after this many more. That request may reach the store.
    fn crash_after(&self, mut requests: usize, arrives: bool) {
        let (crash, folder) = (Arc::clone(&self.crash), Arc::clone(&self.folder));
        self.rig.link.plan().before_request = Some(Box::new(move || {
            let mut crash = crash.lock();
            if crash.is_some() {
                return Some(Fault::Slow(NEVER, 0));
            }
            requests = requests.checked_sub(1).unwrap_or_else(|| {
                *crash = Some((Instant::now(), copy_journals(folder.path())));
                0
            });
            crash
                .as_ref()
                .map(|_| if arrives { Fault::Slow(0, NEVER) } else { Fault::Slow(NEVER, 0) })
        }));
    }

    fn has_crashed(&self) -> bool {
        self.crash.lock().is_some()
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let (database, dice) = (Link::default(), StdRng::seed_from_u64(seed));
        let folder = Arc::new(TempDir::new().unwrap());
        Self { database, dice, folder, adds: Vec::new(), turns: Default::default() }
    }

    /// The journals arrive only after the start, so that their replay meets the faults that follow.
    async fn start(&mut self) -> Process {
        let folder = Arc::new(TempDir::new().unwrap());
        let rig = Rig::on(self.database.another(), |builder| {
            builder.journal(folder.path()).flush_every(INTERVAL).timeout(SECOND).max_batch_keys(3)
        })
        .await;
        let column = rig.engine.counters_in("column", Column::new("t", "n")).await.unwrap();
        let history = rig.engine.history("history", Period::day(), 100 * HOUR).await.unwrap();
        for journal in journals(self.folder.path()) {
            fs::rename(&journal, folder.path().join(journal.file_name().unwrap())).unwrap();
        }
        Process { rig, column, history, folder, first_add: self.adds.len(), crash: Arc::default() }
    }

    fn add(&mut self, process: &Process) {
        let (name, lane) = (self.dice.random_range(0..3), self.dice.random_range(0..KEYS_AT_ONCE));
        let turn = self.turns[name][lane];
        self.turns[name][lane] += 1;
        let (key, digit) = (format!("{lane}-{}", turn / ADDS_PER_KEY), turn % ADDS_PER_KEY);
        let delta = 1 << (2 * digit);
        match name {
            0 => process.rig.views.add(&key, delta),
            1 => process.column.add(&key, delta),
            _ => process.history.add(&key, delta),
        }
        .unwrap();
        if name == 0 && self.dice.random_bool(0.1) {
            // The key's buffered adds then travel on the calls lane.
            let (views, key) = (process.rig.views.clone(), key.clone());
            tokio::spawn(async move { views.add_and_get(&key, 0).await });
        }
        self.adds.push(Add { name, key, digit, made: Instant::now(), may_be_lost: false });
    }

    /// Adds for this long, or until the process crashes.
    async fn work(&mut self, process: &Process, millis: u64) {
        let until = Instant::now() + Duration::from_millis(millis);
        while Instant::now() < until && !process.has_crashed() {
            self.add(process);
            wait(self.dice.random_range(1..40)).await;
        }
    }

    /// Crashes the process now, unless it has crashed already.
    async fn bury(&mut self, process: Process) {
        process.crash_after(0, false);
        let mut crash = process.crash.lock();
        let now = || (Instant::now(), copy_journals(process.folder.path()));
        let (when, folder) = crash.get_or_insert_with(now);
        let is_recent = |add: &Add| add.made + 2 * INTERVAL > *when;
        self.adds[process.first_add..].iter_mut().for_each(|add| add.may_be_lost |= is_recent(add));
        self.folder = Arc::new(copy_journals(folder.path()));
    }

    /// A power cut can leave a part of a write that was not synced.
    fn tear(&mut self, journal: &Path) {
        let mut bytes = fs::read(journal).unwrap();
        let start = self.dice.random_range(0..bytes.len());
        bytes.extend_from_within(start..bytes.len().min(start + 90));
        fs::write(journal, bytes).unwrap();
    }

    fn damage(&mut self, journal: &Path) {
        let mut bytes = fs::read(journal).unwrap();
        let at = self.dice.random_range(0..bytes.len() - 1);
        match self.dice.random() {
            true => bytes.truncate(at),
            false => bytes[at] ^= 1,
        }
        fs::write(journal, bytes).unwrap();
        self.adds.iter_mut().for_each(|add| add.may_be_lost = true);
    }

    async fn make_trouble(&mut self, process: &Process) {
        let (rig, millis) = (&process.rig, self.dice.random_range(0..2500));
        match self.dice.random_range(0..4) {
            0 => rig.set_down(true),
            1 => rig.link.plan().black_hole = true,
            2 => rig.lock_row(&format!("0-{}", self.turns[0][0] / ADDS_PER_KEY)),
            _ => rig.link.plan().dice = Some(StdRng::seed_from_u64(self.dice.random())),
        }
        self.work(process, millis).await;
        rig.set_down(false);
        rig.unlock_rows();
        let plan = &mut *rig.link.plan();
        (plan.black_hole, plan.dice) = (false, None);
    }

    /// Promotes a standby that is behind, during an outage that outlasts any late copy of a batch.
    async fn fail_over(&mut self, process: &Process) {
        let standby = self.database.database().clone();
        let millis = self.dice.random_range(0..6000);
        self.work(process, millis).await;
        process.rig.set_down(true);
        self.work(process, 1000).await;
        *self.database.database() = standby;
        process.rig.set_down(false);
        // The engine must live until it has noticed.
        self.work(process, 5000).await;
    }

    /// Starts a last engine, and checks each add. Returns how many journals it could not replay whole.
    async fn check(mut self) -> u64 {
        let last = self.start().await;
        wait(10_000).await;
        last.rig.engine.shutdown(HOUR).await.unwrap();
        assert_eq!(journals(last.folder.path()), [] as [&Path; 0]);
        assert_eq!(last.rig.rejects(), []);
        let rows = NAMES.map(|name| self.database.rows(name));
        for Add { name, key, digit, may_be_lost, .. } in &self.adds {
            let is_key = |text: String| text.rsplit(':').next() == Some(key);
            let rows = rows[*name].iter().filter(|(stored, _)| is_key(stored.to_string()));
            let times = rows.map(|(_, value)| value).sum::<i64>() >> (2 * digit) & 3;
            let what = format!("add {digit} to {key} of {}", NAMES[*name]);
            assert!(times == 1 || times == 0 && *may_be_lost, "{what} counts {times} times");
        }
        last.rig.engine.stats().failed_journals
    }
}

/// Leaves a journal of an outage, and crashes at one request of the way back from it.
async fn crash_in_catching_up(
    world: &mut World,
    is_silent: bool,
    step: usize,
    arrives: bool,
) -> bool {
    let process = world.start().await;
    world.work(&process, 300).await;
    process.rig.set_down(!is_silent);
    process.rig.link.plan().black_hole = is_silent;
    world.work(&process, 1500).await;
    assert!(process.rig.engine.stats().journalled_keys > 0);
    process.rig.set_down(false);
    process.rig.link.plan().black_hole = false;
    process.crash_after(step, arrives);
    while !process.has_crashed() && process.rig.engine.stats().journalled_keys > 0 {
        world.work(&process, 50).await;
    }
    let has_crashed = process.has_crashed();
    world.bury(process).await;
    has_crashed
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_request_of_catching_up_loses_and_doubles_nothing() {
    for (is_silent, arrives) in [(false, false), (false, true), (true, true)] {
        for step in 0.. {
            let mut world = World::new(step as u64);
            let has_crashed = crash_in_catching_up(&mut world, is_silent, step, arrives).await;
            assert_eq!(world.check().await, 0);
            if !has_crashed {
                assert!(step > 3, "catching up took only {step} requests");
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_request_of_a_replay_loses_and_doubles_nothing() {
    for step in 0.. {
        let mut world = World::new(step as u64);
        crash_in_catching_up(&mut world, step % 3 == 0, 1, true).await;
        let process = world.start().await;
        process.crash_after(step, step % 2 == 0);
        wait(6000).await;
        let has_crashed = process.has_crashed();
        world.bury(process).await;
        assert_eq!(world.check().await, 0);
        if !has_crashed {
            return assert!(step > 10, "the replay took only {step} requests");
        }
    }
}

#[test]
fn crashes_torn_writes_and_failovers_lose_and_double_nothing() {
    for_each_seed(20, async |seed| {
        let mut world = World::new(seed);
        for _ in 0..4 {
            let process = world.start().await;
            if world.dice.random() {
                world.fail_over(&process).await;
            }
            process.crash_after(world.dice.random_range(0..150), world.dice.random());
            for _ in 0..world.dice.random_range(1..6) {
                world.make_trouble(&process).await;
            }
            world.bury(process).await;
            for journal in journals(world.folder.path()) {
                if world.dice.random() {
                    world.tear(&journal);
                }
            }
            // Lets the dead engine's last requests arrive.
            wait(1000).await;
        }
        assert_eq!(world.check().await, 0);
    });
}

#[test]
fn a_damaged_journal_is_reported_and_doubles_nothing() {
    for_each_seed(60, async |seed| {
        let mut world = World::new(seed);
        let step = world.dice.random_range(0..4);
        crash_in_catching_up(&mut world, seed % 2 == 0, step, seed % 3 == 0).await;
        let found = journals(world.folder.path());
        found.iter().for_each(|journal| world.damage(journal));
        assert_eq!(world.check().await, found.len() as u64);
    });
}
