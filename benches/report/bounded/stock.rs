//! Ways to sell units without overselling.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread;
use std::time::Instant;

use crossbeam_utils::CachePadded;
use hotcount::{Stock, StockMap};

use crate::output::{Role, Turn};
use crate::race::Race;

pub const CAS: &str = "one CAS loop";
pub const MUTEX: &str = "one mutex";

trait Shelf: Sync {
    fn with(units: u64) -> Self;
    fn take_one(&self) -> bool;
    fn left(&self) -> u64;
}

macro_rules! shelf {
    ($type:ty, |$units:ident| $new:expr, |$shelf:ident| $take:expr, $left:expr) => {
        impl Shelf for $type {
            fn with($units: u64) -> Self {
                $new
            }

            #[inline]
            fn take_one(&self) -> bool {
                let $shelf = self;
                $take
            }

            fn left(&self) -> u64 {
                let $shelf = self;
                $left
            }
        }
    };
}

fn one_item(units: u64) -> StockMap<u64> {
    let shop = StockMap::new();
    shop.put(&0, units).expect("room for the item");
    shop
}

fn take_locked(left: &mut u64) -> bool {
    left.checked_sub(1).map(|less| *left = less).is_some()
}

shelf!(Stock, |n| Self::new(n), |s| s.try_take(1).is_ok(), s.available());
shelf!(StockMap<u64>, |n| one_item(n), |s| s.try_take(&0, 1).is_ok(), s.available(&0));
shelf!(
    AtomicU64,
    |n| Self::new(n),
    |s| s.fetch_update(Relaxed, Relaxed, |n| n.checked_sub(1)).is_ok(),
    s.load(Relaxed)
);
shelf!(Mutex<u64>, |n| Self::new(n), |s| take_locked(&mut s.lock().unwrap()), *s.lock().unwrap());

fn plenty<S: Shelf>(race: Race) -> f64 {
    const UNITS: u64 = 1 << 50;
    let shelf = CachePadded::new(S::with(UNITS));
    let outcome = race.repeat(|| assert!(shelf.take_one()));
    assert_eq!(shelf.left(), UNITS - outcome.calls);
    outcome.millions_a_second
}

fn sale<S: Shelf>(threads: usize, buyers: usize) -> f64 {
    const UNITS: u64 = 1000;
    let (shelf, ready) = (CachePadded::new(S::with(UNITS)), AtomicUsize::new(0));
    let sell = || {
        // A sale is over in less time than a sleeping thread takes to wake.
        ready.fetch_add(1, Relaxed);
        while ready.load(Relaxed) < threads {
            std::hint::spin_loop();
        }
        let start = Instant::now();
        let sold = (0..buyers / threads).filter(|_| shelf.take_one()).count();
        (start, Instant::now(), sold as u64)
    };
    let sellers: Vec<_> = thread::scope(|scope| {
        let sellers: Vec<_> = (0..threads).map(|_| scope.spawn(sell)).collect();
        sellers.into_iter().map(|seller| seller.join().expect("a seller panicked")).collect()
    });
    assert_eq!((sellers.iter().map(|seller| seller.2).sum(), shelf.left()), (UNITS, 0));
    let (start, end) = sellers.iter().fold((sellers[0].0, sellers[0].1), |span, seller| {
        (span.0.min(seller.0), span.1.max(seller.1))
    });
    buyers as f64 / (end - start).as_secs_f64() / 1e6
}

/// A whole sale to this many buyers, or else a shelf that never runs out.
pub fn turns(race: Race, buyers: Option<usize>) -> Vec<Turn<'static>> {
    fn turn<S: Shelf>(
        name: &'static str,
        role: Role,
        race: Race,
        buyers: Option<usize>,
    ) -> Turn<'static> {
        Turn::new(name, role, move || match buyers {
            Some(buyers) => sale::<S>(race.threads, buyers),
            None => plenty::<S>(race),
        })
    }
    vec![
        turn::<Stock>("`Stock`", Role::Subject, race, buyers),
        turn::<AtomicU64>(CAS, Role::Plain, race, buyers),
        turn::<Mutex<u64>>(MUTEX, Role::Plain, race, buyers),
        turn::<StockMap<u64>>("`StockMap`, one key", Role::Variant, race, buyers),
    ]
}
