//! Small concurrent histories, each of which some order of calls on a plain integer must explain.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use hotcount::{Counter, CounterMap};
use rand::RngExt;
use rand::rngs::StdRng;

use crate::shelf::{Shelf, on_both_shelves};
use crate::support::{one_of, seeded, together};

const THREADS: u64 = 3;
const ROUNDS: u64 = 200;
const STEPS: usize = 4;

/// Enough calls for a thread to be given a shard or an allowance.
const WARM_UP: u64 = 140;

/// A call with what it returned.
#[derive(Clone, Copy, Debug)]
enum Call {
    Take(u64, bool),
    Put(u64),
    AddAndGet(i64, i64),
    Swap(i64, i64),
    Set(i64),
    CompareAndSet(i64, i64, Result<(), i64>),
}

impl Call {
    /// The next value of a plain integer, if that would have answered the same.
    fn after(self, value: i64) -> Option<i64> {
        match self {
            Self::Take(units, true) => Some(value - units.cast_signed()).filter(|left| *left >= 0),
            Self::Take(units, false) => (value < units.cast_signed()).then_some(value),
            Self::Put(units) => Some(value + units.cast_signed()),
            Self::AddAndGet(delta, sum) => (value + delta == sum).then_some(sum),
            Self::Swap(new, old) | Self::CompareAndSet(old, new, Ok(())) => {
                (value == old).then_some(new)
            }
            Self::Set(new) => Some(new),
            Self::CompareAndSet(old, _, Err(found)) => {
                (value == found && found != old).then_some(value)
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Event {
    began: u64,
    call: Call,
    ended: u64,
}

fn is_linearizable(events: &[Event], first: i64, last: i64) -> bool {
    let Some(soonest_end) = events.iter().map(|event| event.ended).min() else {
        return first == last;
    };
    (0..events.len()).filter(|index| events[*index].began < soonest_end).any(|index| {
        let mut rest = events.to_vec();
        let next = rest.swap_remove(index).call.after(first);
        next.is_some_and(|next| is_linearizable(&rest, next, last))
    })
}

#[derive(Default)]
struct History {
    ticks: AtomicU64,
    arrived: AtomicU64,
    events: Mutex<Vec<Event>>,
}

impl History {
    fn record(&self, call: impl FnOnce() -> Call) {
        let began = self.ticks.fetch_add(1, SeqCst);
        let call = call();
        let ended = self.ticks.fetch_add(1, SeqCst);
        self.events.lock().unwrap().push(Event { began, call, ended });
    }

    /// A `Barrier` wakes its threads too far apart for such short runs to overlap.
    fn start_together(&self) {
        self.arrived.fetch_add(1, SeqCst);
        // Bounded, so that a busy machine costs overlap and not time.
        for spins in 1..20_000 {
            if self.arrived.load(SeqCst) == THREADS {
                return;
            } else if spins % 5000 == 0 {
                std::thread::yield_now();
            }
        }
    }
}

/// Each round has a new subject, which every thread warms up and then races on.
fn check<T: Sync>(
    make: impl Fn(u64) -> T,
    warm_up: impl Fn(&T, &mut StdRng) + Sync,
    step: impl Fn(&T, i64, &mut StdRng, &History) + Sync,
    read: impl Fn(&T) -> i64 + Sync,
) {
    for round in 0..ROUNDS {
        let (subject, history) = (make(round), History::default());
        let (warm, first) = (std::sync::Barrier::new(THREADS as usize), std::sync::OnceLock::new());
        together(THREADS, |thread| {
            let mut rng = seeded(round * THREADS + thread);
            warm_up(&subject, &mut rng);
            warm.wait();
            let first = *first.get_or_init(|| read(&subject));
            history.start_together();
            (0..STEPS).for_each(|_| step(&subject, first, &mut rng, &history));
        });
        let (first, last) = (first.into_inner().unwrap(), read(&subject));
        let events = history.events.into_inner().unwrap();
        let explained = is_linearizable(&events, first, last);
        assert!(explained, "round {round}, from {first} to {last}: {events:#?}");
    }
}

#[test]
fn the_checker_tells_a_false_refusal_from_a_racing_one() {
    let put = Event { began: 0, call: Call::Put(1), ended: 2 };
    let refusal = |began| Event { began, call: Call::Take(1, false), ended: 4 };
    assert!(is_linearizable(&[put, refusal(1)], 0, 1));
    assert!(!is_linearizable(&[put, refusal(3)], 0, 1));
    assert!(!is_linearizable(&[put, refusal(1)], 0, 0));
}

fn takes_puts_and_reservations<S: Shelf>() {
    let warm_up = |shelf: &S, rng: &mut StdRng| {
        // A thread ends up cold, with an allowance, or used to being refused.
        let (calls, units) = one_of(rng, &[(0, 0), (WARM_UP, 1), (WARM_UP, 1), (WARM_UP, 9999)]);
        (0..calls).for_each(|_| _ = shelf.take(units));
    };
    let step = |shelf: &S, first: i64, rng: &mut StdRng, history: &History| {
        let all = first.cast_unsigned();
        let units = one_of(rng, &[1, 1, 2, all / 2, all.saturating_sub(2), all, all + 1]);
        match rng.random_range(0..6) {
            0 => history.record(|| {
                assert!(shelf.restock(units));
                Call::Put(units)
            }),
            1 => history.record(|| Call::Take(units + 1, shelf.take_lines(&[units, 1]))),
            2 => {
                let mut held = None;
                history.record(|| {
                    held = shelf.hold(units);
                    Call::Take(units, held.is_some())
                });
                match (held, rng.random()) {
                    (Some(held), true) => S::commit(held),
                    (Some(held), false) => history.record(|| {
                        drop(held);
                        Call::Put(units)
                    }),
                    (None, _) => {}
                }
            }
            _ => history.record(|| Call::Take(units, shelf.take(units))),
        }
    };
    let make = |round| S::holding([3, 500, 1000, 2000][round as usize % 4]);
    check(make, warm_up, step, |shelf| shelf.left().cast_signed());
}

on_both_shelves!(takes_puts_and_reservations);

#[test]
fn a_counters_locked_calls() {
    let step = |counter: &Counter, _, rng: &mut StdRng, history: &History| {
        let (kind, old, new) =
            (rng.random_range(0..5), rng.random_range(0..3), rng.random_range(0..3));
        history.record(|| match kind {
            0 => Call::AddAndGet(new, counter.add_and_get(new).unwrap()),
            1 => Call::Swap(new, counter.swap(new)),
            2 => Call::Swap(0, counter.take()),
            3 => Call::CompareAndSet(old, new, counter.compare_and_set(old, new)),
            _ => {
                counter.set(new);
                Call::Set(new)
            }
        });
    };
    let make = |round| crate::support::every_counter().swap_remove(round as usize % 7);
    check(make, |counter, _| (0..600).for_each(|_| counter.inc()), step, Counter::get);
}

#[test]
fn a_keys_locked_calls() {
    let step = |map: &CounterMap<u64>, _, rng: &mut StdRng, history: &History| {
        let (kind, old, new) =
            (rng.random_range(0..4), rng.random_range(0..3), rng.random_range(0..3));
        history.record(|| match kind {
            0 => Call::AddAndGet(new, map.add_and_get(&7, new).unwrap()),
            1 => Call::Swap(new, map.swap(&7, new).unwrap()),
            2 => Call::Swap(0, map.remove(&7).unwrap_or(0)),
            _ => {
                let result = map.compare_and_set(&7, old, new).map_err(|error| match error {
                    hotcount::CompareError::Found(found) => found,
                    other => panic!("{other}"),
                });
                Call::CompareAndSet(old, new, result)
            }
        });
    };
    let warm_up = |map: &CounterMap<u64>, _: &mut StdRng| {
        (0..WARM_UP).for_each(|_| map.inc(&7).unwrap());
    };
    check(|_| CounterMap::new(), warm_up, step, |map| map.get(&7));
}
