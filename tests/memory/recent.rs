//! `get_recent`: how old its sum may be, and what makes it sum again.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use hotcount::{Counter, CounterMap, Handle, ManualClock};

use crate::support::{MINUTE, NANO, SECOND, Worker, every_counter, meanwhile};

const ANY_AGE: Duration = Duration::MAX;

/// One counter of each construction, with shards, at 100.
fn hot_counters() -> Vec<Counter> {
    let counters = every_counter();
    for counter in &counters {
        while format!("{counter:?}").contains("shards: 0") {
            counter.inc();
        }
        counter.set(100);
    }
    counters
}

/// Key 7 at 100, which is also its cached sum.
fn cached_key() -> (CounterMap<u64>, Handle, ManualClock) {
    let clock = ManualClock::new();
    let map = CounterMap::builder().clock(clock.clone()).build();
    let handle = map.handle(&7).unwrap();
    handle.add(100);
    assert_eq!(handle.get_recent(ANY_AGE), 100);
    (map, handle, clock)
}

#[test]
fn a_cold_counter_is_read_exactly() {
    let counter = Counter::new();
    for count in 1..10 {
        counter.inc();
        assert_eq!(counter.get_recent(ANY_AGE), count);
    }
}

#[test]
fn a_sum_is_reused_unless_the_age_is_zero() {
    for counter in hot_counters() {
        assert_eq!(counter.get_recent(ANY_AGE), 100);
        counter.inc();
        assert_eq!([ANY_AGE, Duration::ZERO].map(|age| counter.get_recent(age)), [100, 101]);
    }
    let (_map, handle, _clock) = cached_key();
    handle.inc();
    assert_eq!([ANY_AGE, Duration::ZERO].map(|age| handle.get_recent(age)), [100, 101]);
}

#[test]
fn an_idle_threads_add_is_included_once_it_is_older_than_the_age() {
    let (worker, map) = (Worker::new(), CounterMap::<u64>::new());
    let (counters, handle) = (Arc::new(hot_counters()), map.handle(&7).unwrap());
    handle.add(100);
    // Ages on both sides of the coarse clock's tick.
    for (expected, millis) in (101..).zip([1, 3, 9, 25, 50]) {
        let age = Duration::from_millis(millis);
        let read = || {
            let sums = counters.iter().map(|counter| counter.get_recent(age));
            Vec::from_iter(sums.chain([handle.get_recent(age)]))
        };
        read();
        let shared = (Arc::clone(&counters), handle.clone());
        worker.run(move || (shared.0.iter().for_each(Counter::inc), shared.1.inc()));
        sleep(age + NANO);
        assert_eq!(read(), vec![expected; counters.len() + 1], "{age:?}");
    }
}

#[test]
fn a_handles_sum_ages_by_the_maps_clock() {
    let (map, handle, clock) = cached_key();
    map.inc(&7).unwrap();
    clock.advance(SECOND);
    assert_eq!(map.handle(&7).unwrap().get_recent(SECOND), 100);
    clock.advance(NANO);
    assert_eq!([MINUTE, SECOND, MINUTE].map(|age| handle.get_recent(age)), [100, 101, 101]);
}

#[test]
fn every_reset_of_a_counter_ends_its_cached_sum() {
    let resets: [fn(&Counter); 5] = [
        |counter| counter.set(0),
        |counter| _ = counter.swap(0),
        |counter| _ = counter.take(),
        |counter| counter.compare_and_set(100, 0).unwrap(),
        |counter| _ = counter.add_and_get(-100),
    ];
    for (index, reset) in resets.iter().enumerate() {
        for counter in hot_counters() {
            assert_eq!(counter.get_recent(ANY_AGE), 100);
            reset(&counter);
            assert_eq!(counter.get_recent(ANY_AGE), 0, "reset {index}");
        }
    }
}

#[test]
fn every_reset_of_a_key_ends_its_cached_sum() {
    let resets: [fn(&CounterMap<u64>, &ManualClock); 11] = [
        |map, _| map.set(&7, 0).unwrap(),
        |map, _| _ = map.swap(&7, 0),
        |map, _| map.set_with_ttl(&7, 0, MINUTE).unwrap(),
        |map, _| map.compare_and_set(&7, 100, 0).unwrap(),
        |map, _| _ = map.add_and_get(&7, -100),
        |map, _| _ = map.add_or_insert(&7, -100, 5),
        |map, _| _ = map.remove(&7),
        |map, _| _ = map.drain(),
        |map, _| _ = map.expire(&7, Duration::ZERO),
        |map, clock| _ = (map.expire(&7, SECOND), clock.advance(SECOND)),
        |map, clock| _ = (map.expire(&7, SECOND), clock.advance(SECOND), map.len()),
    ];
    for (index, reset) in resets.iter().enumerate() {
        for added_since in [0, 3] {
            let (map, handle, clock) = cached_key();
            reset(&map, &clock);
            (0..added_since).for_each(|_| handle.inc());
            assert_eq!(handle.get_recent(ANY_AGE), added_since, "reset {index}");
        }
    }
}

#[test]
fn a_handle_reads_zero_once_its_map_is_dropped() {
    let (map, handle, _clock) = cached_key();
    drop(map);
    assert_eq!(handle.get_recent(ANY_AGE), 0);
}

#[test]
fn racing_readers_never_bring_back_a_sum_from_before_a_reset() {
    let counter = hot_counters().remove(0);
    let (map, handle, _clock) = cached_key();
    let read = || (counter.get_recent(ANY_AGE), handle.get_recent(ANY_AGE));
    let reset = |value| {
        counter.set(value);
        map.set(&7, value).unwrap();
        assert_eq!(read(), (value, value));
    };
    meanwhile(2, || read().0, || (0..5000).for_each(reset));
}

#[test]
fn a_comparison_that_fails_makes_it_sum_again() {
    for counter in hot_counters() {
        assert_eq!(counter.get_recent(ANY_AGE), 100);
        counter.inc();
        assert_eq!((counter.compare_and_set(100, 0), counter.get_recent(ANY_AGE)), (Err(101), 101));
    }
    let (map, handle, _) = cached_key();
    handle.inc();
    assert!(map.compare_and_set(&7, 100, 0).is_err());
    assert_eq!(handle.get_recent(ANY_AGE), 101);
}
