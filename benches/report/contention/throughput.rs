//! Calls a second on one counter, in each mix of work.

use std::hint::black_box;
use std::sync::{Barrier, Mutex};
use std::thread;

use crossbeam_utils::CachePadded;

use super::counters::{Contestant, Trial};
use super::{check, most_threads};
use crate::output::{Role, Turn};
use crate::race::{BATCH, Outcome, Race};

pub const IDLE_THREADS: usize = 256;

/// Enough for an idle thread to be given a shard, which is the harder case for hotcount.
pub const IDLE_ADDS: usize = 2000;

#[derive(Clone, Copy)]
pub enum Mix {
    Writes,
    /// One call in this many is a read.
    Reads(usize),
    Work,
    AfterIdleThreads,
}

pub struct Throughput {
    pub race: Race,
    pub mix: Mix,
    pub turns: Vec<Turn<'static>>,
}

impl Trial for Throughput {
    fn with<C: Contestant>(&mut self, name: &'static str, role: Role) {
        let (race, mix) = (self.race, self.mix);
        self.turns.push(Turn::new(name, role, move || {
            let counter = CachePadded::new(C::new());
            let (outcome, adds) = run(&*counter, race, mix);
            check(name, &*counter, adds);
            outcome.millions_a_second
        }));
    }
}

/// FNV-1a over a request's path: a chain of 32 multiplications.
fn handle_request() {
    let path = black_box(b"/blog/2024/counting-at-scale.htm");
    black_box(path.iter().fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| {
        (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
    }));
}

/// Also returns how many adds were made.
pub fn run<C: Contestant>(counter: &C, race: Race, mix: Mix) -> (Outcome, u64) {
    let outcome = match mix {
        Mix::Writes => race.run(|thread| {
            let add = counter.adder(thread);
            move || (0..BATCH).for_each(|_| add())
        }),
        Mix::Reads(one_in) => race.run(|thread| {
            let add = counter.adder(thread);
            move || {
                for _ in 0..BATCH / one_in {
                    (1..one_in).for_each(|_| add());
                    black_box(counter.get());
                }
            }
        }),
        Mix::Work => race.run(|thread| {
            let add = counter.adder(thread);
            move || {
                for _ in 0..BATCH {
                    handle_request();
                    add();
                }
            }
        }),
        Mix::AfterIdleThreads => return after_idle_threads(counter, race),
    };
    let reads = if let Mix::Reads(one_in) = mix { outcome.calls / one_in as u64 } else { 0 };
    let adds = outcome.calls - reads;
    (outcome, adds)
}

fn after_idle_threads<C: Contestant>(counter: &C, race: Race) -> (Outcome, u64) {
    let (meeting, one_at_a_time) = (Barrier::new(IDLE_THREADS + 1), Mutex::new(()));
    thread::scope(|scope| {
        for _ in 0..IDLE_THREADS {
            scope.spawn(|| {
                let (add, turn) = (counter.adder(most_threads() - 1), one_at_a_time.lock());
                (0..IDLE_ADDS).for_each(|_| add());
                drop(turn);
                meeting.wait();
                meeting.wait();
            });
        }
        meeting.wait();
        let (outcome, adds) = run(counter, race, Mix::Writes);
        meeting.wait();
        (outcome, adds + (IDLE_THREADS * IDLE_ADDS) as u64)
    })
}
