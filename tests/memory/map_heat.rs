//! How a `CounterMap`'s keys turn hot, cool down and are freed.

use std::sync::Arc;

use hotcount::{CounterMap, ManualClock};

use crate::support::{BURST, SECOND, Worker, sorted, together};

fn clocked<K: std::hash::Hash + Eq>() -> (Arc<CounterMap<K>>, ManualClock) {
    let clock = ManualClock::new();
    (Arc::new(CounterMap::builder().clock(clock.clone()).build()), clock)
}

#[test]
fn a_busy_key_heats_cools_and_heats_again_with_its_count_intact() {
    let ((map, clock), worker) = (clocked::<u64>(), Worker::new());
    map.inc(&1).unwrap();
    for round in 1..=3 {
        assert_eq!(map.hot_keys(), [0_u64; 0]);
        let shared = Arc::clone(&map);
        worker.run(move || (0..BURST).for_each(|_| shared.inc(&7).unwrap()));
        clock.advance(SECOND);
        assert_eq!(map.hot_keys(), [7]);
        clock.advance(SECOND);
        assert_eq!((map.hot_keys(), map.get(&7)), (vec![], round * BURST as i64));
    }
}

#[test]
fn a_slow_key_never_heats() {
    let (map, clock) = clocked::<u64>();
    for _ in 0..10 {
        for _ in 0..200 {
            map.inc(&7).unwrap();
            clock.advance(SECOND / 10);
        }
        assert_eq!(map.hot_keys(), [0_u64; 0]);
    }
}

#[test]
fn a_key_that_slows_to_a_trickle_cools() {
    // Heat is measured every so many adds, so look at several points of that cycle.
    for adds in (50..200).step_by(10) {
        let (map, clock) = clocked::<u64>();
        (0..BURST).for_each(|_| map.inc(&7).unwrap());
        for _ in 0..adds {
            clock.advance(SECOND / 10);
            map.inc(&7).unwrap();
        }
        assert_eq!(map.hot_keys(), [0_u64; 0], "after {adds} adds at ten a second");
    }
}

#[test]
fn the_busiest_key_is_listed_first_and_each_only_once() {
    let (map, clock) = clocked::<u64>();
    for _ in 0..1000 {
        for (key, adds) in [(1, 4), (2, 16), (3, 1)] {
            (0..adds).for_each(|_| map.inc(&key).unwrap());
        }
        clock.advance(SECOND / 1000);
    }
    assert_eq!(map.hot_keys()[..2], [2, 1]);
    together(3, |_| (1..=3).for_each(|key| (0..2 * BURST).for_each(|_| map.inc(&key).unwrap())));
    assert_eq!(sorted(map.hot_keys()), [1, 2, 3]);
}

#[test]
fn handles_and_locked_calls_do_not_make_a_key_hot() {
    let (map, _clock) = clocked::<u64>();
    let handle = map.handle(&7).unwrap();
    for _ in 0..BURST {
        handle.inc();
        map.add_and_get(&7, 1).unwrap();
    }
    assert_eq!((map.hot_keys(), map.get(&7)), (vec![], 2 * BURST as i64));
}

#[test]
fn more_hot_keys_than_a_thread_can_cache_all_count() {
    let (map, _clock) = clocked::<u64>();
    (0..5000).for_each(|key| (0..270).for_each(|_| map.inc(&key).unwrap()));
    let hot = map.hot_keys().len();
    // How many fit depends on how the hasher's seed spreads them.
    assert!((1..=4096).contains(&hot), "{hot} hot keys");
    (0..5000).for_each(|key| map.inc(&key).unwrap());
    assert_eq!(sorted(map.drain()), Vec::from_iter((0..5000).map(|key| (key, 271))));
}

#[test]
fn dropping_the_map_frees_keys_that_idle_threads_have_cached() {
    let ((map, _clock), workers) = (clocked::<Arc<u64>>(), [Worker::new(), Worker::new()]);
    let keys = [1, 2, 3].map(Arc::new);
    for worker in &workers {
        let (map, keys) = (Arc::clone(&map), keys.clone());
        worker.run(move || keys.iter().for_each(|k| (0..BURST).for_each(|_| map.inc(k).unwrap())));
    }
    assert_eq!(map.hot_keys().len(), 3);
    map.remove(&keys[0]);
    drop(map);
    assert_eq!(keys.each_ref().map(Arc::strong_count), [1, 1, 1]);
}

#[test]
fn a_handle_keeps_no_other_key_alive() {
    let ((map, _clock), [held, other]) = (clocked::<Arc<u64>>(), [1, 2].map(Arc::new));
    let handle = map.handle(&held).unwrap();
    map.inc(&other).unwrap();
    drop(map);
    assert_eq!(Arc::strong_count(&other), 1);
    drop(handle);
    assert_eq!(Arc::strong_count(&held), 1);
}

#[test]
fn a_new_map_inherits_nothing_from_a_dropped_one() {
    for _ in 0..20 {
        let (map, _clock) = clocked::<u64>();
        (0..BURST).for_each(|_| map.inc(&7).unwrap());
        assert_eq!(map.get(&7), BURST as i64);
    }
}
