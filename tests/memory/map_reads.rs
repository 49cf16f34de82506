//! Keys that are read so often that their readers hold views of them.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

use hotcount::{CounterMap, ManualClock};

use crate::support::{BURST, MINUTE, OnePartition, SECOND, Worker, meanwhile, together};

/// Reads the key until this thread has a view of it, and returns the last reading.
fn read_often(map: &CounterMap<u64>, key: u64) -> i64 {
    (0..BURST).fold(0, |_, _| map.get(&key))
}

#[test]
fn a_key_that_is_read_often_is_read_while_its_partition_is_locked() {
    static IN_STEP: Barrier = Barrier::new(2);

    /// A new key is cloned under its partition's lock, and `Key(0)` keeps that for two steps.
    #[derive(PartialEq, Eq, Hash)]
    struct Key(u64);
    impl Clone for Key {
        fn clone(&self) -> Self {
            if self.0 == 0 {
                IN_STEP.wait();
                IN_STEP.wait();
            }
            Self(self.0)
        }
    }

    let builder = CounterMap::builder().clock(ManualClock::new());
    let map = builder.hasher(OnePartition::default()).build();
    together(1, |_| (0..BURST).for_each(|_| map.inc(&Key(7)).unwrap()));
    // This does the tidying that is due, which the reads would otherwise take the lock for.
    assert_eq!(map.hot_keys().len(), 1);
    let read = || (0..10 * BURST).all(|_| map.get(&Key(7)) == BURST as i64);
    assert!(read());
    std::thread::scope(|threads| {
        threads.spawn(|| map.set(&Key(0), 1));
        IN_STEP.wait();
        let is_exact = read();
        IN_STEP.wait();
        assert!(is_exact);
    });
}

#[test]
fn a_view_follows_every_change_to_its_key() {
    let (clock, worker) = (ManualClock::new(), Worker::new());
    let map = Arc::new(CounterMap::<u64>::builder().clock(clock.clone()).build());
    let check = |expected: i64, change: &dyn Fn()| {
        read_often(&map, 7);
        change();
        assert_eq!((map.get(&7), read_often(&map, 7)), (expected, expected));
    };
    let add_elsewhere = |adds: i64| {
        let map = Arc::clone(&map);
        worker.run(move || (0..adds).for_each(|_| map.inc(&7).unwrap()));
    };
    check(1, &|| map.inc(&7).unwrap());
    check(2, &|| map.inc(&7).unwrap());
    check(1002, &|| add_elsewhere(1000));
    check(1003, &|| add_elsewhere(1));
    check(5, &|| map.set(&7, 5).unwrap());
    check(5, &|| {
        clock.advance(MINUTE);
        assert!(map.hot_keys().is_empty());
    });
    let handle = map.handle(&7).unwrap();
    check(1005, &|| (0..1000).for_each(|_| handle.inc()));
    check(0, &|| assert_eq!(map.remove(&7), Some(1005)));
    check(1, &|| handle.inc());
    drop(handle);
    check(2, &|| add_elsewhere(1));
    check(0, &|| assert_eq!(map.drain(), [(7, 2)]));
    check(3, &|| map.add(&7, 3).unwrap());
    check(3, &|| assert!(map.expire(&7, SECOND)));
    check(0, &|| clock.advance(SECOND));
    check(4, &|| map.add(&7, 4).unwrap());
}

#[test]
fn a_thread_has_a_shard_only_while_it_adds_about_as_often_as_it_reads() {
    let map = CounterMap::<u64>::builder().clock(ManualClock::new()).build();
    let mut added = 0;
    for (reads_per_add, hot) in [(0, vec![7]), (200, vec![]), (1, vec![7])] {
        for _ in 0..3000 {
            map.inc(&7).unwrap();
            added += 1;
            assert!((0..reads_per_add).all(|_| map.get(&7) == added));
        }
        assert_eq!(map.hot_keys(), hot, "at {reads_per_add} reads for each add");
    }
}

#[test]
fn reads_lie_between_the_adds_finished_and_begun_while_views_and_shards_come_and_go() {
    let clock = ManualClock::new();
    let map = CounterMap::<u64>::builder().clock(clock.clone()).build();
    let [begun, finished] = [(); 2].map(|()| [(); 20].map(|()| AtomicI64::new(0)));
    let has_read = AtomicBool::new(false);
    let read = || {
        for key in 0..20 {
            for _ in 0..300 {
                let at_least = finished[key].load(SeqCst);
                let count = map.get(&(key as u64));
                assert!((at_least..=begun[key].load(SeqCst)).contains(&count));
            }
        }
        has_read.store(true, SeqCst);
        0
    };
    let add = |_| {
        for round in (0..).take_while(|round| *round < 200 || !has_read.load(SeqCst)).take(2000) {
            let key = round % 20;
            for _ in 0..300 {
                begun[key].fetch_add(1, SeqCst);
                map.inc(&(key as u64)).unwrap();
                finished[key].fetch_add(1, SeqCst);
            }
            clock.advance(SECOND / 2);
        }
    };
    meanwhile(2, read, || drop(together(2, add)));
    assert!((0..20).all(|key| map.get(&(key as u64)) == finished[key].load(SeqCst)));
}

#[test]
fn adds_to_cold_keys_survive_writers_that_end_the_bias() {
    // The clock stands still, so locks are biased again and again.
    let builder = CounterMap::<u64>::builder().clock(ManualClock::new());
    let map = builder.hasher(OnePartition::default()).build();
    let take = || {
        std::thread::yield_now();
        (0..3000).step_by(97).filter_map(|key| map.remove(&key)).sum::<i64>()
    };
    let add = |_| (0..150_000).for_each(|call| map.inc(&(call % 3000)).unwrap());
    let taken = meanwhile(1, take, || drop(together(2, add)));
    assert_eq!(taken + map.drain().iter().map(|(_, count)| count).sum::<i64>(), 300_000);
}
