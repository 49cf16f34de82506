//! A limit that three real processes share.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use crate::database::Database;
use crate::process::{Process, example, wait_for};

const LIMIT: usize = 1500;
const MICROS: u64 = 1_000_000;

struct Caller {
    process: Process,
    output: PathBuf,
}

impl Caller {
    fn start(database: &dyn Database, name: &str) -> Self {
        let (output, mut command) = (database.dir().join(name), example("shared_limit"));
        command.args(["--store", database.url(), "--limit", &LIMIT.to_string(), "--receipts"]);
        // The work makes the limit last to the end of a period, so that faults meet unspent leases.
        command.args(["--seconds", "600", "--work-micros", "1200"]);
        command.stdout(File::create(&output).unwrap());
        let caller = Self { process: Process(command.spawn().unwrap()), output };
        caller.wait_for_more();
        caller
    }

    /// The seconds in which each admitted call began and ended. The store is on this machine's clock.
    fn admitted(&self) -> Vec<[u64; 2]> {
        let receipt = |line: &str| {
            let (began, ended) =
                line.strip_prefix("admitted ")?.strip_suffix('\n')?.split_once(' ')?;
            Some([began, ended].map(|time| time.parse::<u64>().unwrap() / MICROS))
        };
        fs::read_to_string(&self.output)
            .unwrap()
            .split_inclusive('\n')
            .filter_map(receipt)
            .collect()
    }

    fn wait_for_more(&self) {
        let enough = self.admitted().len() + 300;
        wait_for("admitted calls", || (self.admitted().len() >= enough).then_some(()));
    }
}

fn sleep_until_part_of_a_second(millis: u32) {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().subsec_millis();
    sleep(Duration::from_millis(((1000 + millis - now) % 1000).into()));
}

pub fn a_kill_and_a_pause_across_a_periods_end_pass_no_limit(database: &dyn Database) {
    let [steady, paused, killed] = ["a", "b", "c"].map(|name| Caller::start(database, name));
    sleep_until_part_of_a_second(400);
    killed.process.signal("KILL");
    let successor = Caller::start(database, "d");
    for _ in 0..2 {
        sleep_until_part_of_a_second(400);
        paused.process.signal("STOP");
        sleep(Duration::from_millis(1300));
        paused.process.signal("CONT");
        paused.wait_for_more();
    }
    let mut by_second = BTreeMap::<u64, usize>::new();
    let calls =
        [steady, paused, killed, successor].into_iter().flat_map(|caller| caller.admitted());
    // A call that spans the end of a period may have been counted in either.
    for [second, _] in calls.filter(|[began, ended]| began == ended) {
        *by_second.entry(second).or_default() += 1;
    }
    assert!(by_second.values().all(|admitted| *admitted <= LIMIT), "{by_second:?}");
    let stored = database.totals("shared_limit");
    assert!(stored.values().all(|used| *used <= LIMIT as i64), "{stored:?}");
    // The latest period is the surest to still have its row.
    let (second, admitted) = by_second.pop_last().unwrap();
    assert!(stored[&format!("{second}000:tenant")] >= admitted as i64, "{stored:?}");
}
