//! Seeded sequences of keys, laid out in order so that fetching the next one costs little.

use std::fmt::Write;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;

use crate::race::BATCH;

#[derive(Clone, Copy)]
pub enum Shape {
    OneKey,
    Zipf(u64),
    Uniform(u64),
    /// Nine calls in ten go to one key, which changes every 50,000 calls.
    Moving(u64),
}

impl Shape {
    pub fn label(self) -> String {
        match self {
            Self::OneKey => "one hot key".to_owned(),
            Self::Zipf(keys) => format!("Zipf 0.99, {keys} keys"),
            Self::Uniform(keys) => format!("uniform, {keys} keys"),
            Self::Moving(_) => "a hot key that moves".to_owned(),
        }
    }

    /// Every key that can come up.
    pub fn keys(self) -> impl Iterator<Item = u64> {
        match self {
            Self::OneKey => 0..1,
            Self::Zipf(keys) | Self::Uniform(keys) | Self::Moving(keys) => 0..keys,
        }
    }

    pub fn draw(self, calls: usize) -> Vec<u64> {
        let mut random = SmallRng::seed_from_u64(1);
        let calls = 0..calls as u64;
        match self {
            Self::OneKey => vec![0; BATCH],
            Self::Zipf(keys) => {
                let zipf = Zipf::new(keys as f64, 0.99).expect("a valid distribution");
                calls.map(|_| random.sample(zipf) as u64 - 1).collect()
            }
            Self::Uniform(keys) => calls.map(|_| random.random_range(0..keys)).collect(),
            Self::Moving(keys) => calls
                .map(|call| match random.random_ratio(9, 10) {
                    true => call / 50_000 % keys,
                    false => random.random_range(0..keys),
                })
                .collect(),
        }
    }

    /// Gives `work` every key, and a stream of them.
    pub fn with_numbers(self, calls: usize, work: impl FnOnce(&[&u64], &[u64])) {
        let keys: Vec<u64> = self.keys().collect();
        work(&keys.iter().collect::<Vec<_>>(), &self.draw(calls));
    }

    /// Gives `work` every key, and a stream of them, as text.
    pub fn with_text(self, calls: usize, work: impl FnOnce(&[&str], &[&str])) {
        let texts = [as_text(self.keys()), as_text(self.draw(calls).into_iter())];
        let [keys, stream] = [0, 1].map(|which| texts[which].lines().collect::<Vec<_>>());
        work(&keys, &stream);
    }
}

/// The keys as lines of text, each of 13 bytes.
pub fn as_text(keys: impl Iterator<Item = u64>) -> String {
    keys.fold(String::new(), |mut text, key| {
        writeln!(text, "/post/{key:07}").expect("a string takes any text");
        text
    })
}

/// A thread's endless way through a stream of at least `BATCH` keys, from a start of its own.
pub fn batches<T>(stream: &[T], thread: usize, threads: usize) -> impl Iterator<Item = &[T]> {
    let batches = stream.chunks_exact(BATCH);
    let start = batches.len() * thread / threads;
    batches.cycle().skip(start)
}
