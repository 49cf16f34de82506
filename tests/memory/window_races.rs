//! `Window`'s limit under racing threads.

use std::sync::Arc;

use crate::support::{BURST, MINUTE, SECOND, in_life_and_twice_at_exit, together};
use crate::window::window;

#[test]
fn racing_threads_are_admitted_exactly_up_to_the_limit() {
    for (sliding, limit) in [(false, 1), (false, 6000), (true, 100), (true, 6000)] {
        let (window, clock) = window(MINUTE, sliding);
        for _ in 0..5 {
            let room = limit - window.get(&7);
            let admitted = together(4, |thread| {
                let amount = (1 + thread).min(limit);
                let calls =
                    (0..limit + BURST).take_while(|_| window.try_add(&7, amount, limit).is_ok());
                let admitted = calls.count() as u64 * amount;
                assert!(window.get(&7) + amount > limit, "refused below the limit");
                assert!((0..BURST).all(|_| window.try_add(&7, amount, limit).is_err()));
                admitted
            });
            assert_eq!((admitted.iter().sum::<u64>(), window.get(&7)), (room, limit));
            clock.advance(40 * SECOND);
        }
    }
}

#[test]
fn each_racer_is_held_to_its_own_limit() {
    for _ in 0..5 {
        let (window, _clock) = window(MINUTE, false);
        let admitted = together(3, |thread| {
            let (limit, mut admitted) = (2000 * (thread + 1), 0);
            loop {
                let before = window.get(&7);
                if window.try_add(&7, 1, limit).is_err() {
                    assert!(window.get(&7) >= limit, "refused below {limit}");
                    return admitted;
                }
                assert!(before < limit, "admitted at {before} of {limit}");
                admitted += 1;
            }
        });
        assert_eq!((admitted.iter().sum::<u64>(), window.get(&7)), (6000, 6000));
    }
}

#[test]
fn periods_that_end_mid_race_admit_no_extra() {
    let (window, clock) = window(MINUTE, false);
    let admitted = together(3, |thread| {
        let mut admitted = 0;
        for call in 1..=20_000 {
            admitted += u64::from(window.try_add(&7, 1, 1000).is_ok());
            // The other threads use up a period no later than this one does alone.
            if thread == 0 && call % 2000 == 0 && call < 20_000 {
                clock.advance(MINUTE);
            }
        }
        admitted
    });
    assert_eq!(admitted.iter().sum::<u64>(), 10 * 1000);
}

#[test]
fn adds_from_exiting_threads_count() {
    let window = Arc::new(window(MINUTE, true).0);
    together(4, |_| {
        let window = Arc::clone(&window);
        in_life_and_twice_at_exit(move || (0..BURST).for_each(|_| _ = window.add(&7, 1)));
    });
    assert_eq!(window.get(&7), 12 * BURST);
    assert_eq!(window.try_add(&7, 1, 12 * BURST + 1), Ok(()));
}
