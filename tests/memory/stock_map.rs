//! What `StockMap` adds to a stock: keys that come and go.

use std::sync::Arc;
use std::thread;

use hotcount::{AddError, StockMap};

use crate::support::{BURST, Colliding, MAX_UNITS, Worker, meanwhile, together};

#[test]
fn only_an_accepted_put_creates_a_key() {
    let shop = StockMap::<String>::default();
    assert!(shop.try_take("hat", 1).is_err() && shop.reserve("hat", 1).is_err());
    assert!(shop.try_take("hat", 0).is_ok() && shop.take_all(&[("hat", 0)]).is_ok());
    shop.reserve("hat", 0).unwrap().commit();
    assert!(matches!(shop.put("hat", MAX_UNITS + 1), Err(AddError::Overflow(_))));
    assert_eq!((shop.available("hat"), shop.remove("hat")), (0, None));
    assert!(shop.is_empty());
    shop.put("hat", 0).unwrap();
    assert_eq!(shop.len(), 1);
}

#[test]
fn a_sold_out_key_keeps_its_place_until_removed() {
    let shop = StockMap::<String>::builder().max_keys(1).build();
    shop.put("hat", 1).unwrap();
    shop.try_take("hat", 1).unwrap();
    assert!(matches!(shop.put("scarf", 1), Err(AddError::Full(_))));
    assert_eq!(shop.put("hat", 2), Ok(()));
    assert_eq!(shop.remove("hat"), Some(2));
    assert_eq!(shop.put("scarf", 1), Ok(()));
}

#[test]
fn a_snapshot_has_allowances_and_sold_out_keys_but_no_reserved_units() {
    let shop = StockMap::<u8>::new();
    for (key, units) in [(1, 100 * BURST), (2, 0), (3, 5)] {
        shop.put(&key, units).unwrap();
    }
    (0..BURST).for_each(|_| shop.try_take(&1, 1).unwrap());
    let _held = shop.reserve(&3, 2).unwrap();
    let mut all = shop.snapshot();
    all.sort_unstable();
    assert_eq!(all, [(1, 99 * BURST), (2, 0), (3, 3)]);
}

#[test]
fn remove_takes_an_idle_threads_allowance_along() {
    let (shop, worker) = (Arc::new(StockMap::<u64>::new()), Worker::new());
    let buy = || {
        let shop = Arc::clone(&shop);
        worker.run(move || (0..BURST).filter(|_| shop.try_take(&7, 1).is_ok()).count() as u64)
    };
    shop.put(&7, 10_000).unwrap();
    assert_eq!(buy(), BURST);
    assert_eq!(shop.remove(&7), Some(10_000 - BURST));
    assert_eq!(buy(), 0);
    shop.put(&7, 3).unwrap();
    assert_eq!(buy(), 3);
}

#[test]
fn a_removed_keys_reservations_are_void() {
    let shop = StockMap::<String>::new();
    shop.put("hat", 5).unwrap();
    let [first, second, third] = [(); 3].map(|()| shop.reserve("hat", 1).unwrap());
    assert_eq!(shop.remove("hat"), Some(2));
    drop(first);
    assert!(shop.is_empty());

    shop.put("hat", MAX_UNITS).unwrap();
    let fresh = shop.reserve("hat", 4).unwrap();
    drop(second);
    third.commit();
    assert_eq!(shop.available("hat"), MAX_UNITS - 4);
    assert!(shop.put("hat", 1).is_err());
    drop(fresh);
    assert_eq!(shop.available("hat"), MAX_UNITS);
}

#[test]
fn an_owned_reservation_moves_to_a_spawned_thread() {
    let shop = Arc::new(StockMap::<String>::new());
    shop.put("hat", 5).unwrap();
    let [kept, returned] = [2, 3].map(|n| Arc::clone(&shop).reserve_owned("hat", n).unwrap());
    assert_eq!([kept.units(), returned.units()], [2, 3]);
    assert!(Arc::clone(&shop).reserve_owned("hat", 1).is_err());
    thread::spawn(move || (kept.commit(), drop(returned))).join().unwrap();
    assert_eq!((shop.available("hat"), Arc::strong_count(&shop)), (3, 1));
}

#[test]
fn hot_keys_with_one_hash_keep_their_own_units() {
    let shop = StockMap::<u64>::builder().hasher(Colliding(0)).build();
    (1..=4).for_each(|key| shop.put(&key, key * 1000).unwrap());
    let buy = |key| (0..3000).filter(|_| shop.try_take(&key, 1).is_ok()).count();
    let sold = together(3, |_| [1, 2, 3, 4].map(buy));
    let sold = [0, 1, 2, 3].map(|item| sold.iter().map(|sold| sold[item]).sum::<usize>());
    assert_eq!(sold, [1000, 2000, 3000, 4000]);
}

#[test]
fn a_unit_is_sold_or_removed_but_never_both() {
    let shop = StockMap::<u64>::new();
    let mut removed = 0;
    let sold = meanwhile(
        2,
        || shop.try_take(&7, 1).is_ok().into(),
        || {
            for _ in 0..100 {
                shop.put(&7, 5000).unwrap();
                (0..BURST).for_each(|_| removed += u64::from(shop.try_take(&7, 1).is_ok()));
                removed += shop.remove(&7).unwrap();
            }
        },
    );
    assert_eq!(sold.cast_unsigned() + removed, 500_000);
}
