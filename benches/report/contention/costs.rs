//! What one add, one read and one counter cost.

use std::hint::black_box;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use criterion::Criterion;
use crossbeam_utils::CachePadded;
use hdrhistogram::Histogram;

use super::check;
use super::counters::{Contestant, Trial};
use crate::heap;
use crate::output::{QUANTILES, Role, Table, Turn, median};
use crate::race::{BATCH, Race};

pub struct Latency<'a>(pub &'a mut Table, pub Race);

impl Latency<'_> {
    /// Times each call by itself, and returns how many were made.
    pub fn measure<F: Fn()>(
        &mut self,
        name: &str,
        role: Role,
        call: impl Fn(usize) -> F + Sync,
    ) -> u64 {
        let new = || Histogram::<u64>::new_with_max(1_000_000_000, 3).expect("valid bounds");
        let histograms: Vec<_> =
            (0..self.1.threads).map(|_| CachePadded::new(Mutex::new(new()))).collect();
        let outcome = self.1.run(|thread| {
            let (call, mut histogram) = (call(thread), histograms[thread].lock().unwrap());
            move || {
                for _ in 0..BATCH {
                    let start = Instant::now();
                    call();
                    histogram.saturating_record(start.elapsed().as_nanos() as u64);
                }
            }
        });
        let all = histograms.iter().fold(new(), |all, one| all + &*one.lock().unwrap());
        for (case, quantile) in QUANTILES {
            self.0.record(case, name, role, all.value_at_quantile(quantile) as f64);
        }
        outcome.calls
    }
}

impl Trial for Latency<'_> {
    fn with<C: Contestant>(&mut self, name: &'static str, role: Role) {
        let counter = CachePadded::new(C::new());
        let adds = self.measure(name, role, |thread| counter.adder(thread));
        check(name, &*counter, adds);
    }
}

pub struct Reads(pub Vec<Turn<'static>>, pub Duration);

impl Trial for Reads {
    fn with<C: Contestant>(&mut self, name: &'static str, role: Role) {
        let time = self.1;
        self.0.push(Turn::new(name, role, move || read_beside_two_writers::<C>(name, time)));
    }
}

fn read_beside_two_writers<C: Contestant>(name: &str, time: Duration) -> f64 {
    const READS_PER_SAMPLE: u32 = 100;
    let counter = CachePadded::new(C::new());
    let (done, adds) = (AtomicBool::new(false), AtomicU64::new(0));
    let write = |thread| {
        let (add, mut made) = (counter.adder(thread), 0);
        while !done.load(Relaxed) {
            (0..BATCH).for_each(|_| add());
            made += BATCH as u64;
        }
        adds.fetch_add(made, Relaxed);
    };
    let mut samples = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| write(0));
        scope.spawn(|| write(1));
        thread::sleep(time / 4);
        let began = Instant::now();
        while began.elapsed() < time || samples.is_empty() {
            let (before, start) = (counter.get(), Instant::now());
            (0..READS_PER_SAMPLE).for_each(|_| _ = black_box(counter.get()));
            let took = start.elapsed();
            // A sample counts only if a writer was running during it, where one can.
            if counter.get() != before || began.elapsed() > 4 * time {
                samples.push(took.as_nanos() as f64 / f64::from(READS_PER_SAMPLE));
            }
        }
        done.store(true, Relaxed);
    });
    check(name, &*counter, adds.into_inner());
    median(samples)
}

pub struct Size<'a>(pub &'a mut Table, pub Race);

pub const COLD: &str = "written ten times";

impl Trial for Size<'_> {
    fn with<C: Contestant>(&mut self, name: &'static str, role: Role) {
        let cold = heap::watch(|held| {
            let counter = Box::new(C::new());
            (0..10).for_each(|_| counter.adder(0)());
            check(name, &*counter, 10);
            held()
        });
        let hot = heap::watch(|held| {
            let counter = Box::new(C::new());
            super::throughput::run(&*counter, self.1, super::Mix::Writes);
            let with_counter = held();
            drop(counter);
            with_counter - held()
        });
        self.0.record(COLD, name, role, cold);
        self.0.record("hot on two threads", name, role, hot);
    }
}

pub struct SingleCalls<'a>(pub &'a mut Table, pub Duration);

impl SingleCalls<'_> {
    fn estimate(&self, id: &str, mut call: impl FnMut()) -> f64 {
        let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("criterion");
        // Comparing with an earlier run, as Criterion would, says nothing on a noisy machine.
        let _ = std::fs::remove_dir_all(&folder);
        let id: String = id.chars().filter(|c| c.is_ascii_alphanumeric() || *c == ' ').collect();
        Criterion::default()
            .output_directory(&folder)
            .warm_up_time(self.1 / 3)
            .measurement_time(self.1)
            .sample_size(20)
            .nresamples(2000)
            .bench_function(&id, |bencher| bencher.iter(&mut call));
        let estimates = std::fs::read(folder.join(id).join("new/estimates.json"));
        let estimates: serde_json::Value =
            serde_json::from_slice(&estimates.expect("Criterion's estimates")).expect("JSON");
        estimates["median"]["point_estimate"].as_f64().expect("a median")
    }
}

impl Trial for SingleCalls<'_> {
    fn with<C: Contestant>(&mut self, name: &'static str, role: Role) {
        let counter = C::new();
        let (add, mut adds) = (counter.adder(0), 0);
        let add_cost = self.estimate(&format!("add {name}"), || {
            add();
            adds += 1;
        });
        check(name, &counter, adds);
        let get_cost = self.estimate(&format!("get {name}"), || _ = black_box(counter.get()));
        self.0.record("add", name, role, add_cost);
        self.0.record("get", name, role, get_cost);
    }
}
