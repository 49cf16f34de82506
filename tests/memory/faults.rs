//! Faults that other counters have had in the field, each with the values that showed it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hotcount::{Clock, Counter, CounterMap, ManualClock, Pick, Sequence, Window};

use crate::shelf::{Shelf, on_both_shelves};
use crate::support::{BURST, MINUTE, Worker, meanwhile, sorted, together};

/// What two threads take while eight add 100,000 each, plus what is left.
fn drain_race(add: impl Fn() + Sync, take: impl Fn() -> i64 + Sync) -> i64 {
    meanwhile(2, &take, || drop(together(8, |_| (0..100_000).for_each(|_| add())))) + take()
}

#[test]
fn drain_race_on_a_counter() {
    let fixed = |pick| Counter::with_shards(16, pick).unwrap();
    for counter in [Counter::new(), fixed(Pick::PerThread), fixed(Pick::Random)] {
        assert_eq!(drain_race(|| counter.inc(), || counter.take()), 800_000);
    }
}

#[test]
fn drain_race_on_a_map() {
    let map = CounterMap::<u64>::new();
    let drain = || map.drain().iter().map(|(_, count)| count).sum();
    assert_eq!(drain_race(|| map.inc(&7).unwrap(), drain), 800_000);
}

#[test]
fn creation_race() {
    let map = CounterMap::<u64>::new();
    together(16, |_| (0..300).for_each(|key| map.inc(&key).unwrap()));
    assert_eq!(map.len(), 300);
    assert_eq!(sorted(map.snapshot()), Vec::from_iter((0..300).map(|key| (key, 16))));
}

#[test]
fn stale_handle() {
    let map = CounterMap::<u64>::new();
    let handle = map.handle(&7).unwrap();
    handle.add(1);
    assert_eq!(map.drain(), [(7, 1)]);
    assert_eq!(map.remove(&7), None);
    handle.add(2);
    assert_eq!(map.drain(), [(7, 2)]);
}

#[test]
fn cardinality() {
    let map = CounterMap::<u64>::builder().max_keys(10_000).build();
    let outcomes = together(2, |thread| {
        let keys = thread * 500_000..(thread + 1) * 500_000;
        keys.fold([0, 0], |[accepted, refused], key| match map.inc(&key) {
            Ok(()) => [accepted + 1, refused],
            Err(_) => [accepted, refused + 1],
        })
    });
    let [accepted, refused] = [0, 1].map(|kind| outcomes[0][kind] + outcomes[1][kind]);
    assert_eq!((accepted, refused), (10_000, 990_000));
    assert_eq!((map.len(), map.snapshot().len()), (10_000, 10_000));
}

fn false_sold_out<S: Shelf>() {
    let (shelf, workers) = (Arc::new(S::holding(100_000)), [(); 8].map(|()| Worker::new()));
    for worker in &workers {
        let shelf = Arc::clone(&shelf);
        worker.run(move || assert!((0..BURST).all(|_| shelf.take(1))));
    }
    // No call places units in a shard. The nearest is to sell down to eight while eight idle
    // threads hold allowances.
    assert!((8..100_000 - 8 * BURST).all(|_| shelf.take(1)));
    assert!(shelf.take(8));
    assert_eq!(shelf.left(), 0);
}

fn oversell<S: Shelf>() {
    let shelf = S::holding(100);
    let sold = together(16, |_| (0..10_000 / 16).filter(|_| shelf.take(1)).count());
    assert_eq!((sold.iter().sum::<usize>(), shelf.left()), (100, 0));
}

/// A reservation is consumed by its release, so a second release can only find it gone.
fn double_release<S: Shelf>() {
    let shelf = S::holding(1);
    let order = std::sync::Mutex::new(shelf.hold(1));
    assert_eq!(shelf.left(), 0);
    together(2, |_| drop(order.lock().unwrap().take()));
    assert_eq!(shelf.left(), 1);
}

on_both_shelves!(false_sold_out, oversell, double_release);

#[test]
fn tickets() {
    let sequence = Sequence::gapless(1);
    let tickets = together(16, |_| [(); 100].map(|()| sequence.next().unwrap()));
    assert_eq!(sorted(tickets.into_iter().flatten()), Vec::from_iter(1..=1600));
}

#[test]
fn lone_caller() {
    for gap in [10, 11, 19].map(Duration::from_secs) {
        let clock = ManualClock::new();
        let window = Window::<u64>::builder(Duration::from_secs(10)).clock(clock.clone()).build();
        let is_admitted = |_: &u32| {
            clock.advance(gap);
            window.try_add(&7, 1, 1).is_ok()
        };
        assert_eq!((0..1000).filter(is_admitted).count(), 1000, "{gap:?}");
    }
}

fn allowed(window: &Window<u64>) -> usize {
    (0..1000).filter(|_| window.try_add(&7, 1, 10).is_ok()).count()
}

/// A step of the wall clock shows on a monotonic one as no time at all.
#[test]
fn clock_step() {
    for builder in [Window::builder(MINUTE), Window::builder(MINUTE).fixed()] {
        let clock = ManualClock::new();
        let window = builder.clock(clock.clone()).build();
        assert_eq!([allowed(&window), allowed(&window)], [10, 0]);
        clock.advance(2 * MINUTE);
        assert_eq!(allowed(&window), 10);
    }
}

#[test]
fn clock_step_on_an_injected_wall_clock_admits_nothing_extra() {
    struct Wall(Arc<AtomicU64>);
    impl Clock for Wall {
        fn now(&self) -> Duration {
            Duration::from_secs(self.0.load(Ordering::Relaxed))
        }
    }

    for builder in [Window::builder(MINUTE), Window::builder(MINUTE).fixed()] {
        let seconds = Arc::new(AtomicU64::new(7200));
        let window = builder.clock(Wall(Arc::clone(&seconds))).build();
        let allowed_at = |time| {
            seconds.store(time, Ordering::Relaxed);
            allowed(&window)
        };
        assert_eq!([7200, 3600, 7320].map(allowed_at), [10, 0, 10]);
    }
}
