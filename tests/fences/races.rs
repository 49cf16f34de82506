//! One thread adds to a hot key while another keeps removing it.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use hotcount::CounterMap;

const DURATION: Duration = Duration::from_millis(400);

/// Long enough for the key to turn hot again.
const BETWEEN_REMOVALS: Duration = Duration::from_micros(10);

#[derive(Default)]
#[repr(align(128))]
struct Line(AtomicU64);

fn assert_no_add_is_lost(map: &CounterMap<u64>, add: impl Fn() + Sync) {
    // Both threads write these lines. An add's store then queues behind cache misses, and stays
    // unseen for long enough that a remover with no fence overlooks it.
    let contended: [Line; 4] = Default::default();
    let contend = || black_box(&contended).iter().for_each(|line| line.0.store(1, Relaxed));
    let start = Instant::now();
    let write = || {
        let mut added = 0;
        while start.elapsed() < DURATION {
            for _ in 0..1000 {
                contend();
                add();
            }
            added += 1000;
        }
        added
    };
    let (added, removed) = thread::scope(|scope| {
        let (writer, mut removed) = (scope.spawn(write), 0);
        while !writer.is_finished() {
            let paused = Instant::now();
            while paused.elapsed() < BETWEEN_REMOVALS {
                contend();
            }
            removed += map.remove(&7).unwrap_or(0);
        }
        (writer.join().unwrap(), removed)
    });
    assert_eq!(removed + map.get(&7), added);
}

/// A key with a lifetime takes another way through its gate.
fn maps() -> [CounterMap<u64>; 2] {
    [CounterMap::new(), CounterMap::builder().ttl(Duration::from_secs(3600)).build()]
}

#[test]
fn remove_loses_no_add_by_key() {
    for map in maps() {
        assert_no_add_is_lost(&map, || map.inc(&7).unwrap());
    }
}

#[test]
fn remove_loses_no_add_by_handle() {
    for map in maps() {
        let handle = map.handle(&7).unwrap();
        assert_no_add_is_lost(&map, || handle.inc());
    }
}
