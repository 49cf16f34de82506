//! Checking the total after every add, with a read that may be a little old.

use std::hint::black_box;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use hotcount::Counter;

use super::check;
use super::counters::Contestant;
use crate::output::{Role, Turn};
use crate::race::Race;

pub const FETCH_ADD: &str = "one atomic's `fetch_add`";

fn turn<C: Contestant>(
    name: &'static str,
    role: Role,
    race: Race,
    add_and_read: impl Fn(&C) -> i64 + Copy + Sync + 'static,
) -> Turn<'static> {
    Turn::new(name, role, move || {
        let padded = CachePadded::new(C::new());
        let counter = &*padded;
        let outcome = race.repeat(move || _ = black_box(add_and_read(counter)));
        check(name, counter, outcome.calls);
        outcome.millions_a_second
    })
}

pub fn turns(race: Race) -> Vec<Turn<'static>> {
    vec![
        turn("`inc`, then `get_recent(50 ms)`", Role::Subject, race, |counter: &Counter| {
            counter.inc();
            counter.get_recent(Duration::from_millis(50))
        }),
        turn("`inc`, then `get`", Role::Variant, race, |counter: &Counter| {
            counter.inc();
            counter.get()
        }),
        turn(FETCH_ADD, Role::Plain, race, |word: &AtomicI64| word.fetch_add(1, Relaxed)),
    ]
}
