//! What `Stock` promises, and `StockMap` with it for each key.

use std::sync::Arc;
use std::thread;

use hotcount::{OwnedReservation, Reservation, Stock};
use rand::RngExt;

use crate::shelf::{Shelf, on_both_shelves};
use crate::support::{
    BURST, MAX_UNITS, Worker, in_life_and_twice_at_exit, meanwhile, one_of, seeded, together,
};

on_both_shelves!(
    a_take_is_all_or_nothing,
    a_reservation_returns_unless_committed,
    a_reservation_may_end_on_another_thread,
    a_panic_returns_a_reservation,
    put_refuses_overflow_and_counts_reserved_units,
    idle_threads_hide_no_units,
    a_restock_reaches_a_thread_that_kept_being_refused,
    exiting_threads_strand_no_units,
    it_behaves_like_a_plain_integer,
    racing_buyers_of_mixed_sizes_get_every_unit,
    units_are_conserved_under_racing_calls,
    no_take_fails_while_enough_is_left,
);

fn a_take_is_all_or_nothing<S: Shelf>() {
    let shelf = S::holding(3);
    let taken = [2, 2, u64::MAX, 1, 1, 0].map(|units| shelf.take(units));
    assert_eq!(taken, [true, false, false, true, false, true]);
    assert_eq!(shelf.left(), 0);
}

fn a_reservation_returns_unless_committed<S: Shelf>() {
    let shelf = S::holding(5);
    let (kept, returned) = (shelf.hold(2).unwrap(), shelf.hold(3).unwrap());
    assert!(shelf.hold(1).is_none() && !shelf.take(1));
    S::commit(kept);
    assert_eq!(shelf.left(), 0);
    drop(returned);
    assert_eq!(shelf.left(), 3);
}

fn a_reservation_may_end_on_another_thread<S: Shelf>() {
    let shelf = S::holding(10_000);
    let mut returned = Vec::from_iter((0..1000).map(|_| shelf.hold(2).unwrap()));
    let kept = returned.split_off(600);
    thread::scope(|scope| {
        scope.spawn(move || kept.into_iter().for_each(S::commit));
        scope.spawn(move || drop(returned));
    });
    assert_eq!(shelf.left(), 9200);
    // With no reservation open, the limit is exactly what is left.
    assert!(shelf.restock(MAX_UNITS - 9200) && !shelf.restock(1));
}

fn a_panic_returns_a_reservation<S: Shelf>() {
    let shelf = S::holding(1);
    let checkout = || {
        let _held = shelf.hold(1).unwrap();
        std::panic::resume_unwind(Box::new("the payment failed"));
    };
    assert!(thread::scope(|scope| scope.spawn(checkout).join()).is_err());
    assert_eq!(shelf.left(), 1);
}

fn put_refuses_overflow_and_counts_reserved_units<S: Shelf>() {
    let shelf = S::holding(MAX_UNITS - 1);
    assert_eq!([2, u64::MAX, 1, 0].map(|units| shelf.restock(units)), [false, false, true, true]);
    assert!((0..BURST).all(|_| shelf.take(1)));
    assert!(!shelf.restock(BURST + 1) && shelf.restock(BURST));

    let mut held = Vec::from_iter((0..BURST).map(|_| shelf.hold(1).unwrap()));
    assert!(!shelf.restock(1));
    S::commit(held.pop().unwrap());
    assert!(shelf.restock(1) && !shelf.restock(1));
    drop(held);
    assert_eq!(shelf.left(), MAX_UNITS);
}

fn idle_threads_hide_no_units<S: Shelf>() {
    let (shelf, workers) = (Arc::new(S::holding(100_000)), [(); 8].map(|()| Worker::new()));
    for worker in &workers {
        let shelf = Arc::clone(&shelf);
        worker.run(move || assert!((0..BURST).all(|_| shelf.take(1))));
    }
    let left = 100_000 - 8 * BURST;
    assert_eq!(shelf.left(), left);
    assert!(shelf.take(left));
    for worker in &workers {
        let shelf = Arc::clone(&shelf);
        assert!(!worker.run(move || shelf.take(1)));
    }
}

fn a_restock_reaches_a_thread_that_kept_being_refused<S: Shelf>() {
    let shelf = S::holding(1);
    let held = shelf.hold(1);
    assert!((0..BURST).all(|_| !shelf.take(1)));
    thread::scope(|scope| drop(scope.spawn(move || drop(held))));
    assert!(shelf.take(1));
    assert!((0..BURST).all(|_| !shelf.take(1)));
    assert_eq!(together(1, |_| shelf.restock(1)), [true]);
    assert!(shelf.take(1));
}

fn exiting_threads_strand_no_units<S: Shelf>() {
    let shelf = Arc::new(S::holding(100_000));
    together(4, |_| {
        let shelf = Arc::clone(&shelf);
        in_life_and_twice_at_exit(move || (0..BURST).for_each(|_| _ = shelf.take(1)));
    });
    assert!(shelf.take(100_000 - 12 * BURST));
    assert_eq!(shelf.left(), 0);
}

fn it_behaves_like_a_plain_integer<S: Shelf>() {
    let worker = Worker::new();
    for seed in 0..12 {
        let mut rng = seeded(seed);
        let mut left = one_of(&mut rng, &[0, 50, 5000, MAX_UNITS]);
        let shelf = Arc::new(S::holding(left));
        let mut open: Vec<(S::Held<'_>, u64)> = Vec::new();
        for step in 0..300 {
            let at = format!("seed {seed}, step {step}");
            let room = MAX_UNITS - left - open.iter().map(|held| held.1).sum::<u64>();
            let sizes = [0, 1, 1, 2, 7, 3000, left / 2, left, left + 1, room, room + 1, u64::MAX];
            let units = one_of(&mut rng, &sizes);
            let (fits, rest) = (units <= left, left.checked_sub(units).unwrap_or(left));
            match rng.random_range(0..8) {
                0 => {
                    assert_eq!(shelf.take(units), fits, "{at}");
                    left = rest;
                }
                1 => {
                    assert_eq!(shelf.take_lines(&[units / 2, units - units / 2]), fits, "{at}");
                    left = rest;
                }
                2 => {
                    let held = shelf.hold(units);
                    assert_eq!(held.is_some(), fits, "{at}");
                    open.extend(held.map(|held| (held, units)));
                    left = rest;
                }
                3 | 4 => {
                    assert_eq!(shelf.restock(units), units <= room, "{at}");
                    left += if units <= room { units } else { 0 };
                }
                5 | 6 => match open.pop() {
                    Some((held, _)) if rng.random() => S::commit(held),
                    Some((_, units)) => left += units,
                    None => {}
                },
                _ => {
                    let shelf = Arc::clone(&shelf);
                    let burst = move || (0..BURST).filter(|_| shelf.take(1)).count() as u64;
                    let taken = if rng.random() { worker.run(burst) } else { burst() };
                    assert_eq!(taken, left.min(BURST), "{at}");
                    left -= taken;
                }
            }
            assert_eq!(shelf.left(), left, "{at}");
        }
    }
}

fn racing_buyers_of_mixed_sizes_get_every_unit<S: Shelf>() {
    for units in [1, 100, 5000, 100_000] {
        let shelf = S::holding(units);
        let bought = together(4, |thread| {
            let (size, mut bought) = (1 + 3 * thread, 0);
            while bought <= units && shelf.take(size) {
                bought += size;
            }
            assert!(shelf.left() < size, "{size} refused with {} left", shelf.left());
            bought
        });
        assert_eq!(bought.iter().sum::<u64>(), units);
    }
}

fn units_are_conserved_under_racing_calls<S: Shelf>() {
    let shelf = S::holding(5000);
    let changes = together(4, |thread| {
        let (mut rng, mut change) = (seeded(thread), 0);
        for _ in 0..10_000 {
            let units = one_of(&mut rng, &[1, 1, 1, 1, 2, 9]);
            let taken = match rng.random_range(0..500) {
                0 => {
                    assert!(shelf.restock(1000));
                    change += 1000;
                    false
                }
                1..20 => shelf.take_lines(&[0, units]),
                20..60 => shelf.hold(units).map(S::commit).is_some(),
                60..100 => {
                    drop(shelf.hold(units));
                    false
                }
                _ => shelf.take(units),
            };
            change -= i64::from(taken) * units.cast_signed();
        }
        change
    });
    assert_eq!(shelf.left().cast_signed(), 5000 + changes.iter().sum::<i64>());
}

fn no_take_fails_while_enough_is_left<S: Shelf>() {
    // Exactly what the three threads can have out at once, so any hidden unit is a refusal.
    let shelf = S::holding(3 * 500);
    let look = || {
        assert!(shelf.left() <= 1500, "a unit was counted twice");
        assert!(!shelf.take(1501) && !shelf.take_lines(&[1500, 1]));
        0
    };
    let borrow_and_return = |_| {
        for _ in 0..20 {
            assert!((0..500).all(|_| shelf.take(1)));
            assert!(shelf.restock(500));
        }
    };
    meanwhile(1, look, || drop(together(3, borrow_and_return)));
    assert_eq!(shelf.left(), 1500);
}

#[test]
fn a_stock_may_be_static_or_default() {
    static SEATS: Stock = Stock::new(2);
    assert_eq!((SEATS.available(), Stock::default().available()), (2, 0));
}

#[test]
fn a_stock_may_start_above_the_limit_of_put() {
    let stock = Stock::new(u64::MAX);
    assert!(stock.put(1).is_err());
    assert!((0..BURST).all(|_| stock.try_take(1).is_ok()));
    drop(stock.reserve(u64::MAX - BURST).unwrap());
    assert_eq!(stock.available(), u64::MAX - BURST);
}

#[test]
fn an_owned_reservation_moves_to_a_spawned_thread() {
    fn crosses_an_await<T: Send + Sync>(_: &T) {}

    let stock = Arc::new(Stock::new(6));
    let borrowed: Reservation<'_> = stock.reserve(1).unwrap();
    let [kept, returned]: [OwnedReservation; 2] =
        [2, 3].map(|units| Arc::clone(&stock).reserve_owned(units).unwrap());
    crosses_an_await(&(&borrowed, &kept));
    assert_eq!([borrowed.units(), kept.units(), returned.units()], [1, 2, 3]);
    assert!(Arc::clone(&stock).reserve_owned(1).is_err());
    thread::spawn(move || (kept.commit(), drop(returned))).join().unwrap();
    assert_eq!((stock.available(), Arc::strong_count(&stock)), (3, 1));
}
