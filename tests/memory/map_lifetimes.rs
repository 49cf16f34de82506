//! When a `CounterMap`'s keys expire.

use std::time::Duration;

use hotcount::{CounterMap, ManualClock};

use crate::support::{BURST, MINUTE, NANO, SECOND};

fn lasting_a_minute() -> (CounterMap<u64>, ManualClock) {
    let clock = ManualClock::new();
    (CounterMap::builder().ttl(MINUTE).clock(clock.clone()).build(), clock)
}

#[test]
fn a_key_ends_on_the_nanosecond_and_adds_never_extend_it() {
    for adds in [1, BURST as i64] {
        let (map, clock) = lasting_a_minute();
        map.inc(&7).unwrap();
        clock.advance(MINUTE - NANO);
        (0..adds).for_each(|_| map.inc(&7).unwrap());
        assert_eq!((map.get(&7), map.ttl(&7)), (1 + adds, Some(NANO)));
        clock.advance(NANO);
        assert_eq!((map.get(&7), map.ttl(&7), map.contains_key(&7)), (0, None, false));
        map.inc(&7).unwrap();
        assert_eq!((map.get(&7), map.ttl(&7)), (1, Some(MINUTE)));
    }
}

#[test]
fn an_expired_key_shows_nowhere() {
    let (map, clock) = lasting_a_minute();
    (0..BURST).for_each(|_| map.inc(&7).unwrap());
    map.expire(&7, SECOND);
    clock.advance(SECOND);
    assert!(map.snapshot().is_empty() && map.top(1).is_empty() && map.hot_keys().is_empty());
    assert!(!map.expire(&7, MINUTE) && !map.persist(&7));
    assert!(map.drain().is_empty() && map.is_empty());
}

#[test]
fn a_handle_creates_its_key_again_with_the_maps_lifetime() {
    let (map, clock) = lasting_a_minute();
    let handle = map.handle(&7).unwrap();
    handle.add(5);
    map.expire(&7, SECOND);
    clock.advance(SECOND);
    assert_eq!(handle.get(), 0);
    handle.add(2);
    assert_eq!((handle.get(), map.ttl(&7)), (2, Some(MINUTE)));
}

#[test]
fn a_busy_handle_heeds_the_lifetime_of_its_keys_next_life() {
    let clock = ManualClock::new();
    let map = CounterMap::<u64>::builder().clock(clock.clone()).build();
    let handle = map.handle(&7).unwrap();
    (0..10 * BURST).for_each(|_| handle.inc());
    map.remove(&7);
    map.set_with_ttl(&7, 1, SECOND).unwrap();
    clock.advance(SECOND);
    handle.add(4);
    assert_eq!((map.get(&7), map.ttl(&7)), (4, None));
}

#[test]
fn only_set_and_swap_with_a_lifetime_replace_an_existing_one() {
    let (map, _clock) = lasting_a_minute();
    map.inc(&7).unwrap();
    map.set(&7, 1).unwrap();
    map.add_with_ttl(&7, 1, SECOND).unwrap();
    assert_eq!(map.add_and_get_with_ttl(&7, 1, SECOND), Ok(3));
    assert_eq!(map.set_if_absent_with_ttl(&7, 9, SECOND), Ok(false));
    assert_eq!(map.ttl(&7), Some(MINUTE));
    assert_eq!((map.swap_with_ttl(&7, 4, SECOND), map.ttl(&7)), (Ok(3), Some(SECOND)));
    assert_eq!((map.set_with_ttl(&7, 5, 2 * MINUTE), map.ttl(&7)), (Ok(()), Some(2 * MINUTE)));
    assert_eq!((map.get_and_expire(&7, SECOND), map.ttl(&7)), (Some(5), Some(SECOND)));
    assert_eq!((map.persist(&7), map.persist(&7), map.ttl(&7)), (true, false, None));
}

#[test]
fn a_full_map_gives_an_expired_keys_place_to_a_new_one() {
    let clock = ManualClock::new();
    let map = CounterMap::<u64>::builder().max_keys(100).ttl(SECOND).clock(clock.clone()).build();
    for wave in 0..10 {
        assert_eq!((0..150).filter(|key| map.inc(&(wave * 150 + key)).is_ok()).count(), 100);
        clock.advance(SECOND);
    }
}

#[test]
fn lifetimes_of_zero_and_of_duration_max_work() {
    let (map, clock) = lasting_a_minute();
    assert_eq!(map.add_and_get_with_ttl(&1, 5, Duration::ZERO), Ok(5));
    assert!(!map.contains_key(&1));
    map.set_with_ttl(&2, 5, Duration::MAX).unwrap();
    map.inc(&3).unwrap();
    clock.advance(Duration::MAX);
    assert_eq!(map.snapshot(), [(2, 5)]);
    assert!(map.ttl(&2).is_some());
}

#[test]
fn the_default_clock_measures_lifetimes_too() {
    let map = CounterMap::<u64>::builder().ttl(1000 * MINUTE).build();
    map.inc(&7).unwrap();
    assert!(map.ttl(&7).is_some_and(|left| left <= 1000 * MINUTE));
    assert!(map.expire(&7, Duration::ZERO) && map.is_empty());
}
