//! A `Stock` whose allowances are gathered while their owners take from them.

use std::sync::Arc;

use super::harness::{explore, race, spawn};
use crate::Stock;
use crate::counters::units::MAX_UNITS;

/// `units` left, half of them in this thread's allowance.
fn lent(units: u64) -> Stock {
    let stock = Stock::new(units + 1);
    stock.try_take(1).unwrap();
    stock
}

fn take(units: u64) -> impl Fn(&Stock) -> bool {
    move |stock| stock.try_take(units).is_ok()
}

#[test]
fn the_last_unit_is_sold_once() {
    explore([(true, false), (false, true)], || {
        // Leaves one unit, in this thread's allowance.
        let stock = Arc::new(lent(2));
        Stock::take_all(&[(&stock, 1)]).unwrap();
        let sold = race(&stock, take(1), take(1));
        assert_eq!(stock.available(), 0);
        sold
    });
}

#[test]
fn gathering_refuses_nobody_when_there_is_enough() {
    explore([((true, true), 0)], || {
        let stock = Arc::new(lent(4));
        (race(&stock, take(1), take(3)), stock.available())
    });
}

#[test]
fn gathering_against_a_local_take_and_a_put() {
    explore([(true, true, 0), (true, false, 4), (false, true, 1)], || {
        let stock = Arc::new(lent(4));
        let (gatherer, putter) = (spawn(&stock, take(4)), spawn(&stock, |s| s.put(1).unwrap()));
        let local = take(1)(&stock);
        putter.join().unwrap();
        (local, gatherer.join().unwrap(), stock.available())
    });
}

#[test]
fn available_counts_no_unit_twice_while_units_move() {
    explore([1, 4], || race(&Arc::new(lent(4)), take(3), Stock::available).1);
}

#[test]
fn a_reservation_counts_toward_the_limit_of_put() {
    explore([false], || {
        let stock = Arc::new(lent(MAX_UNITS));
        let putter = spawn(&stock, |stock| stock.put(1).is_ok());
        let reservation = stock.reserve(1).unwrap();
        let put = putter.join().unwrap();
        drop(reservation);
        assert_eq!(stock.available(), MAX_UNITS);
        put
    });
}

#[test]
fn only_a_committed_reservation_makes_room_for_put() {
    explore([(false, MAX_UNITS - 1), (true, MAX_UNITS)], || {
        let stock = Arc::new(lent(MAX_UNITS));
        let (returned, kept) = (stock.reserve(2).unwrap(), stock.reserve(1).unwrap());
        let settle = |_: &Stock| {
            drop(returned);
            kept.commit();
        };
        let ((), put) = race(&stock, settle, |stock| {
            assert!(stock.put(2).is_err());
            stock.put(1).is_ok()
        });
        (put, stock.available())
    });
}

#[test]
fn put_counts_a_returning_reservation_once() {
    explore([true], || {
        let stock = Arc::new(lent(MAX_UNITS - 1));
        let reservation = stock.reserve(1).unwrap();
        race(&stock, |_| drop(reservation), |stock| stock.put(1).is_ok()).1
    });
}

#[test]
fn units_returned_beside_a_spent_allowance_do_not_wrap_the_ceiling() {
    explore([(true, u64::MAX - 2)], || {
        let stock = Stock::new(u64::MAX);
        stock.try_take(1).unwrap();
        drop(stock.reserve(2).unwrap());
        (take(1)(&stock), stock.available())
    });
}

#[test]
fn opposite_carts_do_not_deadlock_and_one_wins() {
    explore([(true, false), (false, true)], || {
        let stocks = Arc::new((lent(2), lent(2)));
        let sold = race(
            &stocks,
            |(a, b)| Stock::take_all(&[(a, 2), (b, 2)]).is_ok(),
            |(a, b)| Stock::take_all(&[(b, 1), (a, 2), (b, 1)]).is_ok(),
        );
        assert_eq!((stocks.0.available(), stocks.1.available()), (0, 0));
        sold
    });
}

#[test]
fn a_failing_cart_hides_nothing() {
    explore([((true, false), 1, 1)], || {
        let stocks = Arc::new([lent(2), lent(2)]);
        // Spends the allowance, which leaves the ceiling too high to refuse the cart unlocked.
        stocks[1].try_take(1).unwrap();
        let cart = |[a, b]: &[Stock; 2]| Stock::take_all(&[(a, 2), (b, 2)]).is_ok();
        (race(&stocks, |[a, _]| take(1)(a), cart), stocks[0].available(), stocks[1].available())
    });
}
