//! The one timed loop that every contestant goes through.

use std::sync::Barrier;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

/// Calls between two looks at the phase.
pub const BATCH: usize = 1000;

const WARMING: u8 = 0;
const TIMING: u8 = 1;
const DONE: u8 = 2;

#[derive(Clone, Copy)]
pub struct Race {
    pub threads: usize,
    pub warm_up: Duration,
    pub timed: Duration,
}

pub struct Outcome {
    /// Warm-up included, for checking the count.
    pub calls: u64,
    pub millions_a_second: f64,
}

impl Race {
    /// Each thread makes a worker, which does `BATCH` calls each time it is run.
    pub fn run<W: FnMut()>(self, worker: impl Fn(usize) -> W + Sync) -> Outcome {
        let (phase, started) = (AtomicU8::new(WARMING), Barrier::new(self.threads + 1));
        let run_thread = |thread| {
            let mut work = worker(thread);
            started.wait();
            let mut batches_during = |wanted| {
                let mut batches = 0;
                while phase.load(Relaxed) == wanted {
                    batch(&mut work);
                    batches += 1;
                }
                batches
            };
            (batches_during(WARMING), batches_during(TIMING), Instant::now())
        };
        thread::scope(|scope| {
            let spawn = |thread| scope.spawn(move || run_thread(thread));
            let threads: Vec<_> = (0..self.threads).map(spawn).collect();
            started.wait();
            thread::sleep(self.warm_up);
            let start = Instant::now();
            phase.store(TIMING, Relaxed);
            thread::sleep(self.timed);
            phase.store(DONE, Relaxed);
            let (mut warming, mut timed, mut end) = (0, 0, start);
            for thread in threads {
                let tally: (u64, u64, Instant) = thread.join().expect("a contestant panicked");
                (warming, timed, end) = (warming + tally.0, timed + tally.1, end.max(tally.2));
            }
            let seconds = (end - start).as_secs_f64();
            let millions_a_second = (timed * BATCH as u64) as f64 / seconds / 1e6;
            Outcome { calls: (warming + timed) * BATCH as u64, millions_a_second }
        })
    }

    /// Runs the same call on every thread.
    pub fn repeat(self, call: impl Fn() + Sync + Copy) -> Outcome {
        self.run(|_| {
            move || {
                // A local copy stays in registers.
                let call = call;
                (0..BATCH).for_each(|_| call());
            }
        })
    }
}

/// Not inlined, so that each contestant's loop is compiled by itself and shows in a profile.
#[inline(never)]
fn batch(work: &mut impl FnMut()) {
    work();
}

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// 1, 2, 4… and the core count; then on to `beyond` threads if that is more.
pub fn thread_counts(beyond: usize) -> Vec<usize> {
    let doubling = (0..).map(|power| 1 << power);
    let mut counts: Vec<_> = doubling.take_while(|n| *n <= cores().max(beyond).max(2)).collect();
    counts.push(cores());
    counts.sort_unstable();
    counts.dedup();
    counts
}

pub fn threads_label(threads: usize) -> String {
    let plural = if threads == 1 { "" } else { "s" };
    let mark = if threads > cores() { " (oversubscribed)" } else { "" };
    format!("{threads} thread{plural}{mark}")
}
