//! A thread that reads a `CounterMap`'s key through its view while the key changes.

use std::sync::Arc;

use loom::sync::mpsc::{Sender, channel};
use loom::thread::JoinHandle;

use super::counter_map::{MINUTE, Map, add_four, builder, cached};
use super::harness::{explore, explore_up_to, race, sampled, spawn};
use super::keys::A;
use crate::ManualClock;

/// `A` at 3, with no shard, and a view of it in this thread.
fn viewed(clock: &ManualClock) -> Arc<Map> {
    let map = Arc::new(builder(clock).build());
    map.set(A, 3).unwrap();
    assert_eq!(sampled(|| map.get(A)), 3);
    map
}

/// Starts a thread that runs `read` with a view of `A` at 3, once the sender tells it to. The
/// caller then runs first, which lets loom find the races within a few preemptions.
fn spawn_reader<R: 'static>(
    map: &Arc<Map>,
    read: impl FnOnce(&Map) -> R + 'static,
) -> (JoinHandle<R>, Sender<()>) {
    let [(has_view, wait_for_view), (start, wait_for_start)] = [(); 2].map(|()| channel());
    let reader = spawn(map, move |map| {
        assert_eq!(sampled(|| map.get(A)), 3);
        has_view.send(()).unwrap();
        wait_for_start.recv().unwrap();
        read(map)
    });
    wait_for_view.recv().unwrap();
    (reader, start)
}

fn get(map: &Map) -> i64 {
    map.get(A)
}

#[test]
fn a_view_against_an_add_to_the_row_and_one_to_a_new_shard() {
    explore([3, 7, 11], || {
        let map = viewed(&ManualClock::new());
        let (read, _) = race(&map, get, |map| [add_four(map), add_four(map)]);
        assert_eq!(map.get(A), 11);
        read
    });
}

#[test]
fn a_view_against_a_swap() {
    explore([3, 10], || {
        let map = viewed(&ManualClock::new());
        let (reader, start) = spawn_reader(&map, get);
        start.send(()).unwrap();
        assert_eq!(map.swap(A, 10), Ok(3));
        reader.join().unwrap()
    });
}

#[test]
fn a_view_is_never_negative_beside_an_add_to_a_shard_and_a_reset() {
    explore_up_to(2, [0, 3, 7], || {
        let map = cached(builder(&ManualClock::new()));
        let (reader, start) = spawn_reader(&map, get);
        start.send(()).unwrap();
        add_four(&map);
        assert_eq!(map.swap(A, 0), Ok(7));
        reader.join().unwrap()
    });
}

#[test]
fn an_add_to_a_view_against_a_drain() {
    explore([(vec![(*A, 3)], 4), (vec![(*A, 7)], 0)], || {
        let map = viewed(&ManualClock::new());
        let ((), drained) = race(&map, add_four, Map::drain);
        (drained, map.get(A))
    });
}

#[test]
fn a_view_never_counts_a_shard_that_has_been_lent_again() {
    // The old base of 1 is never summed with the new life's shard, which is at 0.
    explore_up_to(2, [0, 3, 10], || {
        let map = cached(builder(&ManualClock::new()));
        let (reader, start) = spawn_reader(&map, get);
        start.send(()).unwrap();
        map.remove(A);
        // The new life of `A` takes the same shard, as any key with its tag would.
        map.add(A, 10).unwrap();
        reader.join().unwrap()
    });
}

#[test]
fn reads_do_not_go_down_when_a_recall_misses_an_add() {
    explore_up_to(1, [(3, 3), (3, 7), (7, 7)], || {
        let clock = ManualClock::new();
        let map = cached(builder(&clock));
        clock.advance(MINUTE);
        let (reader, start_reader) = spawn_reader(&map, |map| (get(map), get(map)));
        let (start_writer, wait_for_start) = channel();
        let recaller = spawn(&map, move |map| {
            [start_reader, start_writer].iter().for_each(|start| start.send(()).unwrap());
            map.hot_keys()
        });
        wait_for_start.recv().unwrap();
        add_four(&map);
        recaller.join().unwrap();
        reader.join().unwrap()
    });
}

#[test]
fn a_view_against_a_handle_and_a_removal() {
    explore_up_to(2, [0, 3, 7], || {
        let map = Arc::new(builder(&ManualClock::new()).build());
        let handle = map.handle(A).unwrap();
        handle.add(3);
        assert_eq!(sampled(|| map.get(A)), 3);
        let add_and_remove = move |map: &Map| {
            handle.add(4);
            map.remove(A)
        };
        let (read, removed) = race(&map, get, add_and_remove);
        assert_eq!((removed, map.get(A)), (Some(7), 0));
        read
    });
}

#[test]
fn a_view_against_the_end_of_a_new_lifetime() {
    explore([0, 3], || {
        let clock = ManualClock::new();
        let map = viewed(&clock);
        let (read, ()) = race(&map, get, move |map| {
            map.expire(A, MINUTE);
            clock.advance(MINUTE);
        });
        assert_eq!(map.get(A), 0);
        read
    });
}
