//! Whatever ends or resets a key, racing with writers that hold its shards or a handle.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

use hotcount::{CounterMap, ManualClock};

use crate::support::{
    BURST, MINUTE, SECOND, in_life_and_twice_at_exit, meanwhile, sorted, together,
};

const ADDS: i64 = 30_000;

/// Three writers: one by key, one by a lasting handle, and one whose handles come and go.
///
/// Each also calls `disturb` now and then, long after its key has turned hot again. That keeps the
/// races coming however the threads are scheduled. Returns the sum of what `disturb` returned.
fn write_beside(map: &CounterMap<u64>, disturb: impl Fn() -> i64 + Sync) -> i64 {
    let sums = together(3, |thread| {
        let (mut handle, mut sum) = (None, 0);
        for add in 0..ADDS {
            if thread == 0 || thread == 2 && add % 500 < 250 {
                handle = None;
                map.inc(&7).unwrap();
            } else {
                handle.get_or_insert_with(|| map.handle(&7).unwrap()).inc();
            }
            if add % 300 == 0 {
                sum += disturb();
            }
        }
        sum
    });
    sums.into_iter().sum()
}

fn assert_nothing_lost(map: &CounterMap<u64>, take: impl Fn() -> i64 + Sync) {
    let take = || {
        let taken = take();
        assert!(taken >= 0, "took {taken}");
        taken
    };
    assert_eq!(write_beside(map, take) + take(), 3 * ADDS);
    let mut taken = 0;
    let by_others = meanwhile(1, take, || taken = write_beside(map, || 0));
    assert_eq!(taken + by_others + take(), 3 * ADDS);
}

#[test]
fn remove_loses_no_add() {
    let map = CounterMap::builder().max_keys(1).build();
    assert_nothing_lost(&map, || map.remove(&7).unwrap_or(0));
    assert_eq!((map.len(), map.inc(&8)), (0, Ok(())));
}

#[test]
fn drain_loses_no_add() {
    let map = CounterMap::builder().ttl(MINUTE).clock(ManualClock::new()).build();
    assert_nothing_lost(&map, || map.drain().iter().map(|(_, count)| count).sum());
    assert!(map.is_empty());
}

#[test]
fn swap_loses_no_add() {
    let map = CounterMap::new();
    assert_nothing_lost(&map, || map.swap(&7, 0).unwrap());
}

#[test]
fn cooling_and_changing_lifetimes_lose_no_add() {
    let clock = ManualClock::new();
    let map = CounterMap::builder().clock(clock.clone()).build();
    write_beside(&map, || {
        map.expire(&7, 1000 * MINUTE);
        clock.advance(2 * SECOND);
        assert!(map.hot_keys().len() <= 1);
        map.persist(&7).into()
    });
    assert_eq!(map.get(&7), 3 * ADDS);
}

#[test]
fn expiry_drops_the_earlier_adds_and_keeps_the_later_ones() {
    let clock = ManualClock::new();
    let map = CounterMap::<u64>::builder().ttl(SECOND).clock(clock.clone()).build();
    let handle = map.handle(&7).unwrap();
    let (begun, finished) = (AtomicI64::new(0), AtomicI64::new(0));
    let add = || {
        // Runs of each kind, so that the key has shards as well as a handle.
        if begun.fetch_add(1, SeqCst) / 200 % 2 == 0 {
            map.inc(&7).unwrap()
        } else {
            handle.inc()
        }
        finished.fetch_add(1, SeqCst);
        0
    };
    meanwhile(2, add, || {
        for _ in 0..150 {
            let surely_before = finished.load(SeqCst);
            clock.advance(SECOND);
            let maybe_before = begun.load(SeqCst);
            (0..BURST).for_each(|_| _ = add());
            let at_least = finished.load(SeqCst) - maybe_before;
            let count = map.get(&7);
            let at_most = begun.load(SeqCst) - surely_before;
            assert!((at_least..=at_most).contains(&count), "{at_least} <= {count} <= {at_most}");
            assert_eq!(map.ttl(&7), Some(SECOND));
        }
    });
}

#[test]
fn reads_never_go_down_while_a_key_heats_and_cools() {
    let clock = ManualClock::new();
    let map = CounterMap::builder().clock(clock.clone()).build();
    let last = AtomicI64::new(0);
    let read = || {
        let count = map.get(&7);
        assert!(last.swap(count, SeqCst) <= count);
        0
    };
    let cool = || {
        clock.advance(2 * SECOND);
        map.hot_keys().len() as i64
    };
    meanwhile(1, read, || _ = write_beside(&map, cool));
    assert_eq!(map.get(&7), 3 * ADDS);
}

#[test]
fn add_and_get_gives_each_number_once() {
    let map = CounterMap::<u64>::new();
    let numbers = together(4, |_| [(); 1000].map(|()| map.add_and_get(&7, 1).unwrap()));
    assert_eq!(sorted(numbers.concat()), Vec::from_iter(1..=4000));
}

#[test]
fn one_racer_wins_set_if_absent() {
    let map = CounterMap::<u64>::new();
    let wins = together(8, |thread| {
        let won = (0..500).filter(|key| map.set_if_absent(key, thread as i64).unwrap());
        Vec::from_iter(won.map(|key| (key, thread as i64)))
    });
    assert_eq!(sorted(wins.concat()), sorted(map.snapshot()));
    assert_eq!(map.len(), 500);
}

#[test]
fn racers_that_exactly_fill_a_map_are_never_refused() {
    let clock = ManualClock::new();
    let map = CounterMap::<u64>::builder().max_keys(50).ttl(SECOND).clock(clock.clone()).build();
    for wave in 0..100 {
        together(3, |_| (0..50).for_each(|key| map.inc(&(wave * 50 + key)).unwrap()));
        assert!((0..50).all(|key| map.get(&(wave * 50 + key)) == 3));
        clock.advance(SECOND);
    }
}

#[test]
fn a_handle_counts_for_many_live_threads_in_each_life_of_its_key() {
    const THREADS: u64 = 48;
    let clock = ManualClock::new();
    let map = CounterMap::<u64>::builder().clock(clock.clone()).build();
    let (handle, in_step) = (map.handle(&7).unwrap(), Barrier::new(THREADS as usize));
    let remove = || _ = map.remove(&7);
    let expire = || {
        map.expire(&7, SECOND);
        clock.advance(SECOND);
    };
    let counts = together(THREADS, |_| {
        let counts = [&expire as &dyn Fn(), &remove, &expire, &remove].map(|end| {
            (0..2 * BURST).for_each(|_| handle.inc());
            let count = in_step.wait().is_leader().then(|| (map.get(&7), end()).0);
            in_step.wait();
            count
        });
        Vec::from_iter(counts.into_iter().flatten())
    });
    assert_eq!(counts.concat(), [(THREADS * 2 * BURST) as i64; 4]);
}

#[test]
fn adds_from_exiting_threads_count() {
    let map = Arc::new(CounterMap::<u64>::new());
    for _ in 0..3 {
        together(4, |_| {
            let (map, handle) = (Arc::clone(&map), map.handle(&8).unwrap());
            in_life_and_twice_at_exit(move || {
                for _ in 0..BURST {
                    handle.inc();
                    _ = map.inc(&7);
                }
            });
        });
    }
    let each = 3 * 4 * 3 * BURST as i64;
    assert_eq!(sorted(map.drain()), [(7, each), (8, each)]);
}
