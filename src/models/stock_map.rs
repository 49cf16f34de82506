//! A `StockMap` whose shards are recalled while their owners take from them.

use std::sync::Arc;

use super::harness::{explore, race, spawn};
use super::keys::{A, B, Fixed};
use crate::counters::units::MAX_UNITS;
use crate::{ManualClock, StockMap};

type Shop = StockMap<u64, Fixed>;

/// `units` of `A` left, half of them in this thread's allowance.
fn lent(units: u64) -> Arc<Shop> {
    let shop = StockMap::builder().clock(ManualClock::new()).hasher(Fixed::default()).build();
    shop.put(A, units).unwrap();
    shop.try_take(A, 0).unwrap();
    Arc::new(shop)
}

fn take(units: u64) -> impl Fn(&Shop) -> bool {
    move |shop| shop.try_take(A, units).is_ok()
}

#[test]
fn the_last_unit_is_sold_once() {
    explore([(true, false), (false, true)], || {
        // Leaves one unit, in this thread's allowance.
        let shop = lent(2);
        shop.take_all(&[(A, 1)]).unwrap();
        let sold = race(&shop, take(1), take(1));
        assert_eq!(shop.available(A), 0);
        sold
    });
}

#[test]
fn gathering_refuses_nobody_when_there_is_enough() {
    explore([((true, true), 0)], || {
        let shop = lent(4);
        (race(&shop, take(1), take(3)), shop.available(A))
    });
}

#[test]
fn gathering_against_a_local_take_and_a_put() {
    explore([(true, true, 0), (true, false, 4), (false, true, 1)], || {
        let shop = lent(4);
        let gatherer = spawn(&shop, |shop| shop.take_all(&[(A, 4)]).is_ok());
        let putter = spawn(&shop, |shop| shop.put(A, 1).unwrap());
        let local = take(1)(&shop);
        putter.join().unwrap();
        (local, gatherer.join().unwrap(), shop.available(A))
    });
}

#[test]
fn a_put_ends_cached_refusals() {
    explore([(false, true), (true, false)], || {
        let shop = lent(0);
        let (during, ()) = race(&shop, |s| take(1)(s) || take(1)(s), |s| s.put(A, 1).unwrap());
        (during, take(1)(&shop))
    });
}

#[test]
fn remove_against_a_local_take() {
    explore([(true, Some(3)), (false, Some(4))], || race(&lent(4), take(1), |s| s.remove(A)));
}

#[test]
fn only_a_take_makes_room_for_put() {
    explore([(false, MAX_UNITS - 1), (true, MAX_UNITS)], || {
        let shop = lent(MAX_UNITS);
        let reserve_and_take = |shop: &Shop| {
            let _returned = shop.reserve(A, 2).unwrap();
            assert!(take(1)(shop));
        };
        let ((), put) = race(&shop, reserve_and_take, |shop| {
            assert!(shop.put(A, 2).is_err());
            shop.put(A, 1).is_ok()
        });
        (put, shop.available(A))
    });
}

#[test]
fn a_reservation_returns_nothing_to_a_later_life() {
    explore([(Some(3), 10), (Some(4), 10)], || {
        let shop = lent(4);
        let reservation = shop.reserve(A, 1).unwrap();
        let replace = |shop: &Shop| {
            let removed = shop.remove(A);
            shop.put(A, 10).unwrap();
            removed
        };
        (race(&shop, |_| drop(reservation), replace).1, shop.available(A))
    });
}

#[test]
fn opposite_carts_do_not_deadlock_and_one_wins() {
    explore([(true, false), (false, true)], || {
        let shop = lent(2);
        shop.put(B, 2).unwrap();
        let sold = race(
            &shop,
            |shop| shop.take_all(&[(A, 2), (B, 2)]).is_ok(),
            |shop| shop.take_all(&[(B, 1), (A, 2), (B, 1)]).is_ok(),
        );
        assert_eq!((shop.available(A), shop.available(B)), (0, 0));
        sold
    });
}

#[test]
fn a_failing_cart_hides_nothing() {
    explore([((true, false), 1)], || {
        let shop = lent(2);
        (race(&shop, take(1), |shop| shop.take_all(&[(A, 2), (B, 1)]).is_ok()), shop.available(A))
    });
}
