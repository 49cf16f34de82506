//! A scan that pauses, as it does after every two buckets in a model, while keys come and go.

use std::sync::Arc;

use super::counter_map::{Map, builder};
use super::harness::{explore, explore_up_to, race};
use crate::ManualClock;

/// Keys of the first partition, which hash to 1, 2, 3 and so on.
fn key(hash: u64) -> u64 {
    hash.wrapping_neg()
}

/// Three keys, which are all that the smallest table holds before it grows. The first lies in the
/// first two buckets, and growth would move it beyond them.
fn full() -> Arc<Map> {
    let map = builder(&ManualClock::new()).build();
    [5, 6, 7].into_iter().for_each(|hash| map.set(&key(hash), hash as i64).unwrap());
    Arc::new(map)
}

fn values(map: &Map) -> Vec<i64> {
    let mut values = Vec::from_iter(map.snapshot().into_iter().map(|(_, value)| value));
    values.sort_unstable();
    values
}

#[test]
fn a_scan_against_an_insert_that_grows_the_table() {
    explore([vec![5, 6, 7], vec![4, 5, 6, 7]], || {
        let map = full();
        let (seen, ()) = race(&map, values, |map| map.set(&key(4), 4).unwrap());
        assert_eq!(values(&map), [4, 5, 6, 7]);
        seen
    });
}

#[test]
fn a_scan_never_sees_two_lives_of_one_key() {
    explore([vec![], vec![5], vec![50]], || {
        let move_key = |map: &Map| {
            // Another key takes the first one's bucket, so that its next life lies further on.
            map.remove(&key(5));
            map.set(&key(1), 1).unwrap();
            map.remove(&key(6));
            map.set(&key(5), 50).unwrap();
        };
        let (seen, ()) = race(&full(), values, move_key);
        Vec::from_iter(seen.into_iter().filter(|value| value % 5 == 0))
    });
}

#[test]
fn a_drain_takes_a_key_that_was_inserted_during_a_scan() {
    explore([4], || {
        let insert_and_drain = |map: &Map| {
            map.set(&key(4), 4).unwrap();
            map.drain().len()
        };
        let map = full();
        let (_, drained) = race(&map, values, insert_and_drain);
        assert_eq!((map.len(), values(&map)), (0, vec![]));
        drained
    });
}

#[test]
fn a_second_scan_sees_a_key_that_was_inserted_during_the_first() {
    explore_up_to(2, [vec![4, 5, 6, 7]], || {
        let insert_and_scan = |map: &Map| {
            map.set(&key(4), 4).unwrap();
            values(map)
        };
        race(&full(), values, insert_and_scan).1
    });
}

#[test]
fn a_scan_against_a_drain_of_a_key_with_a_shard() {
    explore_up_to(2, [true, false], || {
        let map = full();
        // The second add goes to a shard of this thread's.
        [1, 2].into_iter().for_each(|delta| map.add(&key(7), delta).unwrap());
        let drain = |map: &Map| map.drain().into_iter().map(|(_, value)| value).sum::<i64>();
        let (seen, drained) = race(&map, values, drain);
        assert!(seen.iter().all(|value| [5, 6, 10].contains(value)), "{seen:?}");
        assert_eq!((drained, map.len()), (21, 0));
        seen.contains(&10)
    });
}
