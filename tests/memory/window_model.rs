//! `Window` against its documented rule, worked out from a log of events.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use hotcount::WindowError;
use rand::RngExt;

use crate::support::{MAX_UNITS, Worker, one_of, seeded};
use crate::window::window;

/// In nanoseconds. The last is longer than a thread's allowance lasts.
const PERIODS: [u64; 4] = [7, 1_000_003, 60_000_000_000, 3_600_000_000_000];

/// Times are in nanoseconds.
struct Model {
    period: u64,
    sliding: bool,
    /// The time and amount of each event since the key last counted nothing.
    logs: HashMap<u64, Vec<(u64, u64)>>,
}

impl Model {
    fn count(&self, key: u64, now: u64) -> u128 {
        let Some(log @ [(origin, _), ..]) = self.logs.get(&key).map(Vec::as_slice) else {
            return 0;
        };
        if log.last().is_some_and(|(time, _)| now - time >= self.period) {
            return 0;
        }
        let period_of = |time: u64| (time - origin) / self.period;
        let sum = |periods_ago: u64| -> u128 {
            let events =
                log.iter().filter(|(time, _)| period_of(*time) + periods_ago == period_of(now));
            events.map(|(_, amount)| u128::from(*amount)).sum()
        };
        let in_view = if self.sliding { self.period - (now - origin) % self.period } else { 0 };
        sum(0) + (sum(1) * u128::from(in_view)).div_ceil(self.period.into())
    }

    fn add(&mut self, key: u64, now: u64, amount: u64) {
        if self.count(key, now) == 0 {
            self.logs.remove(&key);
        }
        let log = self.logs.entry(key).or_default();
        match log.last_mut() {
            Some((time, sum)) if *time == now => *sum += amount,
            _ => log.push((now, amount)),
        }
    }

    fn added_within(&self, span: u64, now: u64) -> usize {
        let last_adds = self.logs.values().filter_map(|log| log.last());
        last_adds.filter(|(time, _)| now - time < span).count()
    }

    /// Found by search, so that it shares no arithmetic with the library. Idle counts only fall.
    fn wait(&self, key: u64, now: u64, amount: u64, limit: u64) -> Duration {
        let (mut too_soon, mut enough) = (0, 2 * self.period);
        while too_soon + 1 < enough {
            let wait = too_soon.midpoint(enough);
            let fits = self.count(key, now + wait) + u128::from(amount) <= limit.into();
            *(if fits { &mut enough } else { &mut too_soon }) = wait;
        }
        Duration::from_nanos(enough)
    }
}

/// `calls` are the lengths of runs of equal calls. `scale` multiplies amounts and limits.
fn run(calls: &[u64], scale: u64, threads: u64) {
    let worker = Worker::new();
    for seed in 0..16 {
        let (period, sliding) = (PERIODS[seed as usize / 2 % 4], seed % 2 == 0);
        let (window, clock) = window(Duration::from_nanos(period), sliding);
        let (window, mut rng, mut now) = (Arc::new(window), seeded(seed), 0);
        let mut model = Model { period, sliding, logs: HashMap::new() };
        for step in 0..200 {
            let at = format!("seed {seed}, step {step}");
            let (key, calls) = (rng.random_range(0..2), one_of(&mut rng, calls));
            let amount = scale * one_of(&mut rng, &[1, 1, 1, 3]);
            let limit = scale * one_of(&mut rng, &[3, 10, 700, 2000, 2000, 5000]);
            let limit = rng.random_bool(0.9).then_some(limit);

            let shared = Arc::clone(&window);
            let call = move |_| match limit {
                Some(limit) => shared.try_add(&key, amount, limit),
                None => shared.add(&key, amount).map_err(WindowError::from),
            };
            let burst = move || Vec::from_iter((0..calls).map(call));
            let results =
                if rng.random_range(0..threads) == 1 { worker.run(burst) } else { burst() };

            let limit = limit.unwrap_or(MAX_UNITS);
            let room = u128::from(limit).saturating_sub(model.count(key, now)) as u64;
            let admitted = calls.min(room / amount);
            if admitted > 0 {
                model.add(key, now, admitted * amount);
            }
            let (oks, refusals) = results.split_at(admitted as usize);
            assert!(oks.iter().all(Result::is_ok), "{at}: refused below the limit");
            let exact = (admitted < calls).then(|| model.wait(key, now, amount, limit));
            for refusal in refusals {
                let wait = refusal.expect_err(&at).retry_after();
                // Another thread's adds may put the time off, but nothing brings it forward.
                let right =
                    if threads == 1 { wait == exact } else { wait.is_some() && wait <= exact };
                assert!(right, "{at}: told {wait:?}, not {exact:?}");
            }

            let exact = exact.map_or(0, |wait| wait.as_nanos() as u64);
            let spans = [1, period / 7, period / 2, period, exact, exact.saturating_sub(1)];
            let span = if rng.random_bool(0.3) { one_of(&mut rng, &spans) } else { 0 };
            clock.advance(Duration::from_nanos(span));
            now += span;
            let counts = [0, 1].map(|key| model.count(key, now));
            assert_eq!([0, 1].map(|key| u128::from(window.get(&key))), counts, "{at}");
            if step % 20 == 0 {
                let counting = counts.iter().filter(|count| **count > 0).count();
                let held = if sliding { model.added_within(2 * period, now) } else { counting };
                assert!((counting..=held).contains(&window.len()), "{at}");
            }
        }
    }
}

#[test]
fn single_calls_follow_the_rule() {
    run(&[1], 1, 1);
}

#[test]
fn hot_keys_follow_the_rule() {
    run(&[1, 1, 5, 300], 1, 1);
}

#[test]
fn hot_keys_follow_the_rule_beside_an_idle_thread() {
    run(&[1, 1, 5, 300], 1, 2);
}

#[test]
fn huge_amounts_follow_the_rule() {
    run(&[1, 1, 5, 200], 1 << 48, 1);
}
