//! One face for a `Stock` and for a key of a `StockMap`, which promise the same.

use hotcount::{KeyReservation, Reservation, Stock, StockMap};

pub trait Shelf: Send + Sync + 'static {
    type Held<'a>: Send;

    fn holding(units: u64) -> Self;
    fn take(&self, units: u64) -> bool;
    /// A cart that lists this one item on every line.
    fn take_lines(&self, lines: &[u64]) -> bool;
    fn restock(&self, units: u64) -> bool;
    fn left(&self) -> u64;
    fn hold(&self, units: u64) -> Option<Self::Held<'_>>;
    fn commit(held: Self::Held<'_>);
}

impl Shelf for Stock {
    type Held<'a> = Reservation<'a>;

    fn holding(units: u64) -> Self {
        Self::new(units)
    }

    fn take(&self, units: u64) -> bool {
        self.try_take(units).is_ok()
    }

    fn take_lines(&self, lines: &[u64]) -> bool {
        Self::take_all(&Vec::from_iter(lines.iter().map(|units| (self, *units)))).is_ok()
    }

    fn restock(&self, units: u64) -> bool {
        self.put(units).is_ok()
    }

    fn left(&self) -> u64 {
        self.available()
    }

    fn hold(&self, units: u64) -> Option<Reservation<'_>> {
        self.reserve(units).ok()
    }

    fn commit(held: Reservation<'_>) {
        held.commit();
    }
}

const ITEM: &u64 = &7;

impl Shelf for StockMap<u64> {
    type Held<'a> = KeyReservation<'a, u64>;

    fn holding(units: u64) -> Self {
        let map = Self::new();
        map.put(ITEM, units).unwrap();
        map
    }

    fn take(&self, units: u64) -> bool {
        self.try_take(ITEM, units).is_ok()
    }

    fn take_lines(&self, lines: &[u64]) -> bool {
        self.take_all(&Vec::from_iter(lines.iter().map(|units| (ITEM, *units)))).is_ok()
    }

    fn restock(&self, units: u64) -> bool {
        self.put(ITEM, units).is_ok()
    }

    fn left(&self) -> u64 {
        self.available(ITEM)
    }

    fn hold(&self, units: u64) -> Option<Self::Held<'_>> {
        self.reserve(ITEM, units).ok()
    }

    fn commit(held: Self::Held<'_>) {
        held.commit();
    }
}

/// Makes two tests of each function that is generic over a [`Shelf`].
macro_rules! on_both_shelves {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn on_a_stock() {
                super::$test::<hotcount::Stock>();
            }

            #[test]
            fn on_a_stock_map() {
                super::$test::<hotcount::StockMap<u64>>();
            }
        }
    )*};
}

pub(crate) use on_both_shelves;
