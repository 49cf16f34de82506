//! `CounterMap` against a `HashMap`, over seeded runs of every call.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use hotcount::{AddError, Clock, CompareError, CounterMap, Handle, ManualClock, RandomState};
use rand::RngExt;
use rand::rngs::StdRng;

use crate::support::{Colliding, NANO, SECOND, Worker, edgy, one_of, seeded, sorted};

const KEYS: u64 = 8;

struct Row {
    value: i64,
    deadline: Option<Duration>,
}

struct Run<S> {
    map: Arc<CounterMap<u64, S>>,
    clock: ManualClock,
    rng: StdRng,
    max_keys: usize,
    ttl: Option<Duration>,
    rows: HashMap<u64, Row>,
    handles: Vec<(u64, Handle)>,
}

impl<S: BuildHasher + Send + Sync + 'static> Run<S> {
    fn new(seed: u64, hasher: S) -> Self {
        let (clock, max_keys) = (ManualClock::new(), [usize::MAX, 4][seed as usize % 2]);
        let ttl = [None, Some(3 * SECOND)][seed as usize / 2 % 2];
        let builder = CounterMap::builder().max_keys(max_keys).clock(clock.clone());
        let builder = if let Some(ttl) = ttl { builder.ttl(ttl) } else { builder };
        let (map, rng) = (Arc::new(builder.hasher(hasher).build()), seeded(seed));
        Self { map, clock, rng, max_keys, ttl, rows: HashMap::new(), handles: Vec::new() }
    }

    /// The model's row, created at 0 if it is missing. `None` if there is no place for it.
    fn row(&mut self, key: u64, ttl: Option<Duration>) -> Option<&mut Row> {
        let has_place = |key: &u64| {
            self.rows.contains_key(key) || self.handles.iter().any(|(held, _)| held == key)
        };
        let fits = has_place(&key) || (0..KEYS).filter(has_place).count() < self.max_keys;
        let deadline = ttl.map(|ttl| self.clock.now() + ttl);
        fits.then(|| self.rows.entry(key).or_insert(Row { value: 0, deadline }))
    }

    fn add(&mut self, key: u64, delta: i64, ttl: Option<Duration>) -> bool {
        self.row(key, ttl).map(|row| row.value = row.value.wrapping_add(delta)).is_some()
    }

    fn plain_adds(&mut self, key: u64, delta: i64, ttl: Duration, worker: &Worker) {
        let (map, own_ttl) = (Arc::clone(&self.map), self.rng.random_bool(0.2));
        let times = one_of(&mut self.rng, &[1, 300]);
        // Under a lifetime of zero each add would start the key anew.
        let ttl = ttl.max(NANO);
        let add =
            move || if own_ttl { map.add_with_ttl(&key, delta, ttl) } else { map.add(&key, delta) };
        let burst = move || (0..times).all(|_| add().is_ok());
        let added = if self.rng.random() { worker.run(burst) } else { burst() };
        let ttl = if own_ttl { Some(ttl) } else { self.ttl };
        assert_eq!(added, self.add(key, delta.wrapping_mul(times), ttl));
    }

    fn checked_add(&mut self, key: u64, delta: i64, ttl: Duration) {
        let (got, ttl, initial) = match self.rng.random_range(0..3) {
            0 => (self.map.add_and_get(&key, delta), self.ttl, delta),
            1 => (self.map.add_and_get_with_ttl(&key, delta, ttl), Some(ttl), delta),
            _ => (self.map.add_or_insert(&key, delta, 42), self.ttl, 42),
        };
        let delta = if self.rows.contains_key(&key) { delta } else { initial };
        let Some(row) = self.row(key, ttl) else {
            return assert!(matches!(got, Err(AddError::Full(_))), "{got:?}");
        };
        match row.value.checked_add(delta) {
            Some(sum) => {
                assert_eq!(got, Ok(sum));
                row.value = sum;
            }
            None => assert!(matches!(got, Err(AddError::Overflow(_))), "{got:?}"),
        }
    }

    fn store(&mut self, key: u64, value: i64, ttl: Duration) {
        let (map, absent) = (Arc::clone(&self.map), !self.rows.contains_key(&key));
        let (kind, own_ttl) = (self.rng.random_range(0..3), self.rng.random());
        let deadline = Some(self.clock.now() + ttl);
        let row = self.row(key, if own_ttl { Some(ttl) } else { self.ttl });
        let old = row.as_ref().map(|row| row.value);
        match (kind, own_ttl) {
            (0, false) => assert_eq!(map.set(&key, value).is_ok(), old.is_some()),
            (0, true) => assert_eq!(map.set_with_ttl(&key, value, ttl).is_ok(), old.is_some()),
            (1, false) => assert_eq!(map.swap(&key, value).ok(), old),
            (1, true) => assert_eq!(map.swap_with_ttl(&key, value, ttl).ok(), old),
            (_, false) => assert_eq!(map.set_if_absent(&key, value).ok(), old.and(Some(absent))),
            (_, true) => {
                let stored = map.set_if_absent_with_ttl(&key, value, ttl);
                assert_eq!(stored.ok(), old.and(Some(absent)));
            }
        }
        if let Some(row) = row.filter(|_| kind < 2 || absent) {
            *row = Row { value, deadline: if own_ttl { deadline } else { row.deadline } };
        }
    }

    fn compare_and_set(&mut self, key: u64, new: i64) {
        let found = self.rows.get(&key).map_or(0, |row| row.value);
        let old = one_of(&mut self.rng, &[found, found, 0, 1]);
        let got = self.map.compare_and_set(&key, old, new);
        if old != found {
            assert_eq!(got, Err(CompareError::Found(found)));
        } else if let Some(row) = self.row(key, self.ttl) {
            assert_eq!(got, Ok(()));
            row.value = new;
        } else {
            assert!(matches!(got, Err(CompareError::Full(_))), "{got:?}");
        }
    }

    fn change_lifetime(&mut self, key: u64, ttl: Duration) {
        let (row, kind) = (self.rows.get_mut(&key), self.rng.random_range(0..3));
        let seen = row.as_deref();
        match kind {
            0 => assert_eq!(self.map.persist(&key), seen.is_some_and(|row| row.deadline.is_some())),
            1 => assert_eq!(self.map.expire(&key, ttl), seen.is_some()),
            _ => assert_eq!(self.map.get_and_expire(&key, ttl), seen.map(|row| row.value)),
        }
        if let Some(row) = row {
            row.deadline = (kind > 0).then(|| self.clock.now() + ttl);
        }
    }

    fn use_handles(&mut self, key: u64, delta: i64, worker: &Worker) {
        let index = self.rng.random_range(0..3);
        let Some((key, handle)) = self.handles.get(index).cloned() else {
            let handle = self.map.handle(&key).ok();
            assert_eq!(handle.is_some(), self.row(key, self.ttl).is_some());
            return self.handles.extend(handle.map(|handle| (key, handle)));
        };
        if self.rng.random_bool(0.3) {
            return drop(self.handles.swap_remove(index));
        }
        let times = one_of(&mut self.rng, &[1, 600]);
        let burst = move || (0..times).for_each(|_| handle.add(delta));
        if self.rng.random() {
            worker.run(burst)
        } else {
            burst()
        }
        assert!(self.add(key, delta.wrapping_mul(times), self.ttl));
    }

    fn pairs(&self) -> Vec<(u64, i64)> {
        sorted(self.rows.iter().map(|(key, row)| (*key, row.value)))
    }

    fn compare_whole_maps(&self) {
        assert_eq!(sorted(self.map.snapshot()), self.pairs());
        let highest = sorted(self.rows.values().map(|row| row.value)).into_iter().rev().take(3);
        assert!(self.map.top(3).into_iter().map(|(_, value)| value).eq(highest));
        assert!(self.map.hot_keys().iter().all(|key| self.rows.contains_key(key)));
        assert_eq!(self.map.len(), self.rows.len());
    }

    fn step(&mut self, worker: &Worker) {
        let (key, value) = (self.rng.random_range(0..KEYS), edgy(&mut self.rng));
        let span =
            one_of(&mut self.rng, &[Duration::ZERO, NANO, SECOND - NANO, SECOND, 3 * SECOND]);
        match self.rng.random_range(0..50) {
            0..12 => self.plain_adds(key, value, span, worker),
            12..17 => self.checked_add(key, value, span),
            17..23 => self.store(key, value, span),
            23..26 => self.compare_and_set(key, value),
            26..31 => self.change_lifetime(key, span),
            31..38 => self.use_handles(key, value, worker),
            38..42 => {
                assert_eq!(self.map.remove(&key), self.rows.remove(&key).map(|row| row.value))
            }
            42..47 => self.clock.advance(span),
            // Seldom, since these also free expired keys and would hide faults in lazy expiry.
            47..49 => self.compare_whole_maps(),
            _ => {
                assert_eq!(sorted(self.map.drain()), self.pairs());
                self.rows.clear();
            }
        }

        let now = self.clock.now();
        self.rows.retain(|_, row| row.deadline.is_none_or(|deadline| now < deadline));
        let value_of = |key| self.rows.get(key).map_or(0, |row| row.value);
        let row = self.rows.get(&key);
        assert_eq!(
            (self.map.get(&key), self.map.contains_key(&key)),
            (value_of(&key), row.is_some())
        );
        assert_eq!(self.map.ttl(&key), row.and_then(|row| Some(row.deadline? - now)));
        self.handles.iter().for_each(|(key, handle)| assert_eq!(handle.get(), value_of(key)));
    }
}

fn run<S: BuildHasher + Send + Sync + 'static>(hasher: impl Fn(u64) -> S) {
    let worker = Worker::new();
    for seed in 0..8 {
        // Shown only on a failure.
        println!("seed {seed}");
        let mut run = Run::new(seed, hasher(seed));
        (0..1200).for_each(|_| run.step(&worker));
        run.compare_whole_maps();
    }
}

#[test]
fn it_behaves_like_a_hash_map() {
    run(|_| RandomState::default());
}

#[test]
fn it_behaves_like_a_hash_map_when_every_key_collides() {
    run(|seed| Colliding(if seed < 4 { 0 } else { u64::MAX }));
}
