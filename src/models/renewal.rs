//! A shard that its owner renews in place, as a limit's is, while another thread recalls it.

use std::sync::Arc;

use super::harness::{explore, race};
use super::keys::{A, Fixed};
use crate::ManualClock;
use crate::keyed::clock::Time;
use crate::keyed::table::{Entry, Locked, Settings, Step, Table, Value};

/// Units that are neither taken nor lent. A grant is an allowance of them.
#[derive(Default)]
struct Free(i64);

impl Value for Free {
    type Grant = i64;

    fn settle(&mut self, allowance: &i64, taken: i64) {
        self.0 += allowance - taken;
    }
}

type Units = Table<u64, Free, Fixed>;

fn take_one(entry: &mut Entry<Free>) -> i64 {
    let taken = entry.value.0.min(1);
    entry.value.0 -= taken;
    taken
}

fn take(table: &Units) -> i64 {
    let step = |allowance: &i64, taken: i64| match taken < *allowance {
        true => Step::Write(taken + 1, Some(1)),
        false => Step::Answer(None),
    };
    let locked = || table.modify(table.hashed(A), |entry| take_one(entry));
    let lend = |entry: &mut Locked<'_, Free>, _: &Option<i64>| Some(take_one(entry));
    let taken = table.write(A, |allowance, taken, _| step(allowance, taken), |_| locked(), lend);
    let renew = || table.renew(A, |entry| take_one(entry), |entry, _, _| take_one(entry));
    taken.or_else(renew).or_else(locked).unwrap()
}

fn take_the_rest(table: &Units) -> i64 {
    let take_all = |entry: &mut Locked<'_, Free>| {
        entry.recall(|_| true);
        std::mem::take(&mut entry.value.0)
    };
    table.modify(table.hashed(A), take_all).unwrap()
}

#[test]
fn every_unit_is_taken_once_around_a_renewal() {
    explore([(0, 5), (1, 4), (2, 3), (3, 2)], || {
        let mut settings = Settings::new(Fixed::default());
        settings.time = Time::Custom(Arc::new(ManualClock::new()));
        let table = Arc::new(Units::new(settings));
        table.upsert(table.hashed(A), |entry| entry.value.0 = 6).unwrap();
        take(&table);
        race(&table, |table| take(table) + take(table) + take(table), take_the_rest)
    });
}
