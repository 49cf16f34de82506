//! `take_all` over several items, on separate stocks and on the keys of one map.

use std::hash::BuildHasher;

use hotcount::{CartRefused, Stock, StockMap};
use rand::RngExt;

use crate::support::{BURST, Colliding, meanwhile, seeded, together};

trait Shop: Sync {
    fn buy(&self, cart: &[(usize, u64)]) -> Result<(), CartRefused>;
    fn buy_one(&self, item: usize) -> bool;
    fn left(&self, item: usize) -> u64;
}

impl Shop for Vec<Stock> {
    fn buy(&self, cart: &[(usize, u64)]) -> Result<(), CartRefused> {
        Stock::take_all(&Vec::from_iter(cart.iter().map(|(item, units)| (&self[*item], *units))))
    }

    fn buy_one(&self, item: usize) -> bool {
        self[item].try_take(1).is_ok()
    }

    fn left(&self, item: usize) -> u64 {
        self[item].available()
    }
}

impl<S: BuildHasher + Sync> Shop for StockMap<usize, S> {
    fn buy(&self, cart: &[(usize, u64)]) -> Result<(), CartRefused> {
        self.take_all(&Vec::from_iter(cart.iter().map(|(item, units)| (item, *units))))
    }

    fn buy_one(&self, item: usize) -> bool {
        self.try_take(&item, 1).is_ok()
    }

    fn left(&self, item: usize) -> u64 {
        self.available(&item)
    }
}

/// The last shop has all its keys behind one lock.
fn shops(units: &[u64]) -> [Box<dyn Shop>; 3] {
    let (spread, colliding) = (StockMap::new(), StockMap::builder().hasher(Colliding(0)).build());
    for (item, units) in units.iter().enumerate() {
        spread.put(&item, *units).unwrap();
        colliding.put(&item, *units).unwrap();
    }
    let stocks = Vec::from_iter(units.iter().copied().map(Stock::new));
    [Box::new(stocks), Box::new(spread), Box::new(colliding)]
}

#[test]
fn a_cart_is_all_or_nothing_and_names_the_short_line() {
    for shop in shops(&[5, 1, 5]) {
        assert_eq!(shop.buy(&[]), Ok(()));
        assert_eq!(shop.buy(&[(2, 1), (0, 1), (1, 2)]).unwrap_err().line(), 2);
        assert_eq!([0, 1, 2].map(|item| shop.left(item)), [5, 1, 5]);
        assert_eq!(shop.buy(&[(2, 5), (0, 0), (1, 1)]), Ok(()));
        assert_eq!([0, 1, 2].map(|item| shop.left(item)), [5, 0, 0]);
    }
}

#[test]
fn an_item_listed_twice_counts_as_its_sum() {
    for shop in shops(&[5, 5]) {
        assert_eq!(shop.buy(&[(0, 1), (1, 3), (0, 1), (1, 3)]).unwrap_err().line(), 1);
        assert_eq!(shop.buy(&[(0, u64::MAX), (0, 2)]).unwrap_err().line(), 0);
        assert_eq!(shop.buy(&[(1, 3), (0, 1), (1, 2)]), Ok(()));
        assert_eq!([shop.left(0), shop.left(1)], [4, 0]);
    }
}

#[test]
fn a_cart_gathers_allowances() {
    for shop in shops(&[10_000, 10_000]) {
        together(2, |item| assert!((0..BURST).all(|_| shop.buy_one(item as usize))));
        assert_eq!(shop.buy(&[(0, 10_000 - BURST), (1, 10_000 - BURST)]), Ok(()));
        assert!(!shop.buy_one(0) && !shop.buy_one(1));
    }
}

#[test]
fn carts_in_any_order_neither_deadlock_nor_lose_units() {
    for shop in shops(&[3000; 5]) {
        let bought = together(4, |thread| {
            let (mut rng, mut bought) = (seeded(thread), [0; 5]);
            for _ in 0..800 {
                let cart = [(); 3].map(|()| (rng.random_range(0..5), rng.random_range(0..4)));
                if shop.buy(&cart).is_ok() {
                    cart.iter().for_each(|(item, units)| bought[*item] += units);
                }
                bought[cart[0].0] += u64::from(shop.buy_one(cart[0].0));
            }
            bought
        });
        for item in 0..5 {
            let sold: u64 = bought.iter().map(|bought| bought[item]).sum();
            assert_eq!(sold + shop.left(item), 3000);
        }
    }
}

#[test]
fn a_failing_cart_never_makes_another_buyer_see_sold_out() {
    // The short item lies between the others, so one of them is locked first in either order.
    for shop in shops(&[3000, 0, 3000]) {
        let grab_everything = || {
            assert!(shop.buy(&[(0, shop.left(0)), (2, shop.left(2)), (1, 1)]).is_err());
            0
        };
        meanwhile(1, grab_everything, || {
            assert!((0..3000).all(|_| shop.buy_one(0) && shop.buy_one(2)));
        });
    }
}
