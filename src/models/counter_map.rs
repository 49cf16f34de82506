//! A `CounterMap`'s keys beginning and ending while a thread writes its own shard.

use std::sync::Arc;
use std::time::Duration;

use super::harness::{explore, race};
use super::keys::{A, B, Fixed};
use crate::{CounterMap, CounterMapBuilder, ManualClock};

pub(super) type Map = CounterMap<u64, Fixed>;

/// Longer than a shard takes to cool.
pub(super) const MINUTE: Duration = Duration::from_secs(60);

pub(super) fn builder(clock: &ManualClock) -> CounterMapBuilder<u64, Fixed> {
    CounterMap::builder().clock(clock.clone()).hasher(Fixed::default())
}

/// `A` at 3, of which 2 lie in this thread's shard.
pub(super) fn cached(builder: CounterMapBuilder<u64, Fixed>) -> Arc<Map> {
    let map = Arc::new(builder.build());
    map.add(A, 1).unwrap();
    map.add(A, 2).unwrap();
    map
}

pub(super) fn add_four(map: &Map) {
    map.add(A, 4).unwrap();
}

/// A map whose only place is taken by the expired key `A`.
fn full_of_expired() -> Arc<Map> {
    let clock = ManualClock::new();
    let map = Arc::new(builder(&clock).max_keys(1).build());
    map.set_with_ttl(A, 1, MINUTE).unwrap();
    clock.advance(MINUTE);
    map
}

#[test]
fn remove_against_a_cached_writer() {
    explore([(Some(3), 4, 1), (Some(7), 0, 0)], || {
        let map = cached(builder(&ManualClock::new()));
        let ((), removed) = race(&map, add_four, |map| map.remove(A));
        (removed, map.get(A), map.len())
    });
}

#[test]
fn remove_against_a_cached_writer_of_a_key_with_a_lifetime() {
    explore([(Some(3), 4, Some(MINUTE)), (Some(7), 0, None)], || {
        let map = cached(builder(&ManualClock::new()).ttl(MINUTE));
        let ((), removed) = race(&map, add_four, |map| map.remove(A));
        (removed, map.get(A), map.ttl(A))
    });
}

#[test]
fn drain_against_a_cached_writer() {
    explore([(vec![(*A, 3)], 4), (vec![(*A, 7)], 0)], || {
        let map = cached(builder(&ManualClock::new()));
        let ((), drained) = race(&map, add_four, Map::drain);
        (drained, map.get(A))
    });
}

#[test]
fn swap_against_a_cached_writer() {
    explore([(3, 14), (7, 10)], || {
        let map = cached(builder(&ManualClock::new()));
        let ((), old) = race(&map, add_four, |map| map.swap(A, 10).unwrap());
        (old, map.get(A))
    });
}

#[test]
fn expiry_against_a_cached_writer() {
    // The add ends with the old life or counts in the new one; the old 3 never come back.
    explore([10, 14], || {
        let clock = ManualClock::new();
        let map = cached(builder(&clock).ttl(MINUTE));
        race(&map, add_four, move |map| {
            clock.advance(MINUTE);
            map.add_and_get(A, 10).unwrap();
        });
        map.get(A)
    });
}

#[test]
fn an_add_after_expire_starts_a_new_life() {
    explore([(3, 4), (7, 0), (3, 0)], || {
        let map = cached(builder(&ManualClock::new()));
        let ((), last) = race(&map, add_four, |map| map.get_and_expire(A, Duration::ZERO));
        let left = map.get(A);
        add_four(&map);
        assert_eq!(map.get(A), left + 4);
        (last.unwrap(), left)
    });
}

#[test]
fn unsharding_against_a_cached_writer() {
    explore([7], || {
        let clock = ManualClock::new();
        let map = cached(builder(&clock));
        clock.advance(MINUTE);
        let ((), hot) = race(&map, add_four, Map::hot_keys);
        assert_eq!(hot, []);
        map.get(A)
    });
}

#[test]
fn remove_against_the_lending_of_a_shard() {
    explore([None, Some(1), Some(3)], || {
        let map = Arc::new(builder(&ManualClock::new()).build());
        let add_twice = |map: &Map| [1, 2].map(|delta| map.add(A, delta).unwrap());
        let (_, removed) = race(&map, add_twice, |map| map.remove(A));
        assert_eq!(removed.unwrap_or(0) + map.get(A), 3);
        removed
    });
}

#[test]
fn a_key_is_created_once() {
    explore([(true, 14), (false, 4)], || {
        let map = Arc::new(builder(&ManualClock::new()).max_keys(1).build());
        let ((), created) = race(&map, add_four, |map| map.set_if_absent(A, 10).unwrap());
        assert_eq!(map.len(), 1);
        (created, map.get(A))
    });
}

#[test]
fn the_last_place_goes_to_one_key() {
    explore([(true, false), (false, true)], || {
        let map = Arc::new(builder(&ManualClock::new()).max_keys(1).build());
        let admitted = race(&map, |map| map.inc(A).is_ok(), |map| map.inc(B).is_ok());
        assert_eq!((map.len(), map.get(A) + map.get(B)), (1, 1));
        admitted
    });
}

#[test]
fn two_writers_of_one_new_key_share_the_place_of_an_expired_one() {
    explore([(Some(1), Some(2)), (Some(2), Some(1))], || {
        let next = |map: &Map| map.add_and_get(B, 1).ok();
        race(&full_of_expired(), next, next)
    });
}

#[test]
fn a_new_key_gets_the_place_that_another_thread_is_freeing() {
    explore([true], || race(&full_of_expired(), Map::len, |map| map.set(B, 1).is_ok()).1);
}
