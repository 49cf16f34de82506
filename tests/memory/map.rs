//! `CounterMap`'s calls on keys with no lifetime, on one thread.

use hotcount::{AddError, CompareError, CounterMap, Handle};

use crate::support::sorted;

#[test]
fn a_missing_key_reads_as_zero_and_is_not_created() {
    let map = CounterMap::<String>::default();
    assert_eq!((map.get("a"), map.remove("a"), map.contains_key("a")), (0, None, false));
    assert_eq!(map.compare_and_set("a", 1, 2), Err(CompareError::Found(0)));
    assert!(map.is_empty());
    map.add("a", 0).unwrap();
    assert!(map.contains_key("a") && !map.is_empty());
}

#[test]
fn keys_are_compared_exactly() {
    let (map, keys) = (CounterMap::<String>::new(), ["a", "A", "á", "a ", ""]);
    (1..).zip(keys).for_each(|(count, key)| map.add(key, count).unwrap());
    assert_eq!(keys.map(|key| map.get(key)), [1, 2, 3, 4, 5]);
}

#[test]
fn any_owned_key_takes_its_borrowed_form() {
    let map = CounterMap::<Vec<u8>>::builder().hasher(std::hash::RandomState::new()).build();
    map.inc(&b"\xff\0"[..]).unwrap();
    assert_eq!(map.drain(), [(vec![0xff, 0], 1)]);
}

#[test]
fn plain_adds_wrap_and_checked_ones_refuse() {
    let map = CounterMap::<u64>::new();
    assert_eq!(map.add_and_get(&7, i64::MAX), Ok(i64::MAX));
    assert!(matches!(map.add_and_get(&7, 1), Err(AddError::Overflow(_))));
    assert!(matches!(map.add_or_insert(&7, 1, 0), Err(AddError::Overflow(_))));
    map.inc(&7).unwrap();
    assert_eq!(map.get(&7), i64::MIN);
}

#[test]
fn conditional_writes_tell_a_stored_zero_from_a_missing_key() {
    let map = CounterMap::<u64>::new();
    assert_eq!([map.set_if_absent(&1, 0), map.set_if_absent(&1, 5)], [Ok(true), Ok(false)]);
    assert_eq!([map.add_or_insert(&1, 1, 100), map.add_or_insert(&2, 1, 100)], [Ok(1), Ok(100)]);
    assert_eq!([map.swap(&2, 0), map.swap(&3, 9)], [Ok(100), Ok(0)]);
    assert_eq!(map.compare_and_set(&4, 0, 8), Ok(()));
    assert_eq!(map.compare_and_set(&4, 0, 9), Err(CompareError::Found(8)));
    assert_eq!(sorted(map.snapshot()), [(1, 1), (2, 0), (3, 9), (4, 8)]);
}

#[test]
fn top_gives_the_highest_first_for_any_n() {
    let map = CounterMap::<i64>::new();
    (-100..100).for_each(|key| map.set(&key, key).unwrap());
    map.set(&i64::MIN, i64::MIN).unwrap();
    let all = Vec::from_iter((-100..100).rev().chain([i64::MIN]).map(|key| (key, key)));
    for n in [0, 1, 2, 7, 100, 201, 202, usize::MAX] {
        assert_eq!(map.top(n), all[..n.min(201)]);
    }
}

#[test]
fn a_full_map_refuses_new_keys_by_every_call_and_keeps_counting() {
    let map = CounterMap::<u64>::builder().max_keys(1).build();
    map.inc(&1).unwrap();
    let full = map.inc(&2).unwrap_err();
    assert!(full.to_string().contains("limit is 1"));
    assert_eq!(map.set(&2, 1), Err(full));
    assert_eq!(map.swap(&2, 1), Err(full));
    assert_eq!(map.set_if_absent(&2, 1), Err(full));
    assert_eq!(map.handle(&2).unwrap_err(), full);
    assert_eq!(map.add_and_get(&2, 1), Err(AddError::Full(full)));
    assert_eq!(map.compare_and_set(&2, 0, 1), Err(CompareError::Full(full)));
    map.inc(&1).unwrap();
    assert_eq!(map.drain(), [(1, 2)]);
    assert_eq!(map.inc(&2), Ok(()));
}

#[test]
fn a_limit_of_zero_refuses_every_key() {
    let map = CounterMap::<u64>::builder().max_keys(0).build();
    assert!(map.inc(&1).is_err() && map.is_empty());
}

#[test]
fn a_handle_keeps_its_place_until_its_last_clone_drops() {
    let map = CounterMap::<u64>::builder().max_keys(1).build();
    let handle = map.handle(&1).unwrap();
    let clone = handle.clone();
    assert_eq!((map.remove(&1), map.len()), (Some(0), 0));
    drop(handle);
    assert!(map.inc(&2).is_err());
    clone.add(3);
    assert_eq!(map.remove(&1), Some(3));
    drop(clone);
    assert_eq!(map.inc(&2), Ok(()));
}

#[test]
fn a_handles_adds_outlive_it() {
    let map = CounterMap::<u64>::new();
    map.handle(&1).unwrap().add(5);
    assert_eq!(map.get(&1), 5);
}

#[test]
fn a_handle_outlives_its_map_harmlessly() {
    fn shareable<T: Clone + Send + Sync + 'static>(handle: T) -> T {
        handle
    }

    let map = CounterMap::<String>::new();
    let [live, removed]: [Handle; 2] = ["a", "b"].map(|key| shareable(map.handle(key).unwrap()));
    map.remove("b");
    drop(map);
    for handle in [live, removed] {
        handle.inc();
        assert_eq!(handle.get(), 0);
    }
}
