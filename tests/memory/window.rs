//! `Window` by example, and at the ends of its ranges.

use std::sync::Arc;
use std::time::Duration;

use hotcount::{ManualClock, Window, WindowError};

use crate::support::{BURST, MAX_UNITS, MINUTE, NANO, SECOND};

pub fn window(period: Duration, sliding: bool) -> (Window<u64>, ManualClock) {
    let clock = ManualClock::new();
    let builder = Window::builder(period).clock(clock.clone());
    (if sliding { builder } else { builder.fixed() }.build(), clock)
}

fn wait(result: Result<(), WindowError>) -> Option<Duration> {
    result.unwrap_err().retry_after()
}

#[test]
fn a_fixed_period_starts_with_the_first_add() {
    let (window, clock) = window(MINUTE, false);
    clock.advance(45 * SECOND);
    window.try_add(&7, 10, 10).unwrap();
    clock.advance(MINUTE - NANO);
    assert_eq!((wait(window.try_add(&7, 1, 10)), window.get(&7)), (Some(NANO), 10));
    clock.advance(NANO);
    assert_eq!((window.get(&7), window.try_add(&7, 10, 10)), (0, Ok(())));
}

#[test]
fn a_sliding_count_fades_evenly_and_rounds_up() {
    let (window, clock) = window(MINUTE, true);
    window.add(&7, 9).unwrap();
    clock.advance(59 * SECOND);
    window.add(&7, 1).unwrap();
    assert_eq!(wait(window.try_add(&7, 1, 10)), Some(7 * SECOND));
    let after = |seconds| {
        clock.advance(seconds * SECOND);
        window.get(&7)
    };
    assert_eq!([1, 5, 1, 24, 28, 1].map(after), [10, 10, 9, 5, 1, 0]);
}

#[test]
fn a_key_starts_afresh_one_period_after_its_last_add_hot_or_cold() {
    for calls in [1, BURST] {
        let (window, clock) = window(MINUTE, true);
        for _ in 0..2 {
            clock.advance(20 * SECOND);
            (0..calls).for_each(|_| window.try_add(&7, 1, 100_000).unwrap());
        }
        // Neither a call that counts nothing nor a refusal keeps the key going.
        clock.advance(SECOND);
        window.try_add(&7, 0, 100_000).unwrap();
        clock.advance(MINUTE - SECOND - NANO);
        assert_eq!(wait(window.try_add(&7, 5, 5)), Some(NANO));
        clock.advance(NANO);
        assert_eq!((window.get(&7), window.try_add(&7, 5, 5)), (0, Ok(())));
    }
}

#[test]
fn the_default_window_slides_on_the_real_clock() {
    let window = Window::<String>::new(1000 * MINUTE);
    window.try_add("ada", 10, 10).unwrap();
    assert!(wait(window.try_add("ada", 10, 10)) > Some(999 * MINUTE));
    assert!(format!("{window:?}").contains("sliding: true"));
    assert_eq!((window.get("ada"), window.get("bob"), window.len()), (10, 0, 1));
}

#[test]
fn an_amount_over_the_whole_limit_is_refused_for_good_and_creates_nothing() {
    let (window, _clock) = window(MINUTE, true);
    for (amount, limit) in [(11, 10), (1, 0), (MAX_UNITS + 1, u64::MAX)] {
        assert_eq!(window.try_add(&7, amount, limit), Err(WindowError::TooLarge));
    }
    assert_eq!(WindowError::TooLarge.retry_after(), None);
    assert!(window.is_empty());
}

#[test]
fn an_amount_of_zero_gets_the_same_answer_hot_or_cold() {
    let (window, _clock) = window(MINUTE, false);
    window.add(&7, 20).unwrap();
    let cold = window.try_add(&7, 0, 10);
    assert!((0..BURST).all(|_| window.try_add(&7, 1, 10).is_err()));
    assert_eq!(window.try_add(&7, 0, 10), cold);
}

#[test]
fn a_full_window_refuses_new_keys_until_one_goes_idle() {
    let clock = ManualClock::new();
    let window = Window::<u64>::builder(MINUTE).max_keys(1).clock(clock.clone()).build();
    (0..BURST).for_each(|_| window.add(&1, 1).unwrap());
    clock.advance(2 * MINUTE - NANO);
    let full = window.add(&2, 1).unwrap_err();
    assert_eq!(window.try_add(&2, 1, 10), Err(WindowError::Full(full)));
    clock.advance(NANO);
    assert_eq!((window.try_add(&2, 1, 10), window.len()), (Ok(()), 1));
}

#[test]
fn calls_on_another_key_free_idle_ones() {
    let clock = ManualClock::new();
    let window = Window::<Arc<u64>>::builder(SECOND).clock(clock.clone()).build();
    let (idle, busy) = (Vec::from_iter((1..=500).map(Arc::new)), Arc::new(0));
    idle.iter().for_each(|key| window.add(key, 1).unwrap());
    clock.advance(2 * SECOND);
    // Tidying is random; this bound is a hundred times what it usually needs.
    let freed = (0..5000).any(|_| {
        (0..1000).for_each(|_| window.add(&busy, 1).unwrap());
        idle.iter().all(|key| Arc::strong_count(key) == 1)
    });
    assert!(freed);
}

#[test]
fn a_period_of_zero_is_a_nanosecond() {
    for sliding in [false, true] {
        let (window, clock) = window(Duration::ZERO, sliding);
        window.try_add(&7, 1, 1).unwrap();
        assert_eq!(wait(window.try_add(&7, 1, 1)), Some(NANO));
        clock.advance(NANO);
        assert_eq!(window.try_add(&7, 1, 1), Ok(()));
    }
}

#[test]
fn a_period_of_duration_max_never_ends() {
    for sliding in [false, true] {
        let (window, clock) = window(Duration::MAX, sliding);
        assert_eq!((0..3000).filter(|_| window.try_add(&7, 1, 2000).is_ok()).count(), 2000);
        clock.advance(Duration::MAX);
        assert!(wait(window.try_add(&7, 1, 2000)) > Some(1_000_000 * MINUTE));
        assert_eq!(window.get(&7), 2000);
    }
}

#[test]
fn counts_stop_at_i64_max() {
    for sliding in [false, true] {
        let (window, clock) = window(MINUTE, sliding);
        for _ in 0..3 {
            (0..BURST).for_each(|_| window.add(&7, 1).unwrap());
            (0..BURST).for_each(|_| window.add(&7, u64::MAX).unwrap());
            assert_eq!(window.get(&7), MAX_UNITS);
            assert!(wait(window.try_add(&7, 1, u64::MAX)).is_some());
            clock.advance(MINUTE);
        }
    }
}

#[test]
fn remaining_and_reset_after_follow_the_count() {
    for is_fixed in [false, true] {
        let (clock, second) = (ManualClock::new(), Duration::from_secs(1));
        let builder = Window::<u64>::builder(10 * second).clock(clock.clone());
        let window = if is_fixed { builder.fixed() } else { builder }.build();
        assert_eq!((window.remaining(&1, 10), window.reset_after(&1)), (10, Duration::ZERO));
        window.try_add(&1, 3, 10).unwrap();
        clock.advance(4 * second);
        window.try_add(&1, 3, 10).unwrap();
        assert_eq!((window.remaining(&1, 10), window.remaining(&1, 5)), (4, 0));
        let wait = window.reset_after(&1);
        assert_eq!(wait, if is_fixed { 6 * second } else { 10 * second });
        clock.advance(wait - Duration::from_nanos(1));
        assert!(window.remaining(&1, 10) < 10);
        clock.advance(Duration::from_nanos(1));
        assert_eq!((window.remaining(&1, 10), window.reset_after(&1)), (10, Duration::ZERO));
    }
}
