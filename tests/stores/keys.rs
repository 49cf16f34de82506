//! Awkward keys, names, ids and values in hotcount's own table.

use hotcount::store::ErrorKind;

use crate::support::Db;

on_all!(text_is_kept_byte_for_byte, the_longest_key_and_id_fit, values_use_all_64_bits);

const AWKWARD: [&str; 18] = [
    "",
    "a",
    "A",
    "á",
    "a ",
    " a",
    "NULL",
    "1",
    "01",
    "'",
    "\"",
    "\\",
    "\\'",
    "{a,b}",
    "$$",
    "\n\t",
    "счёт 🦀",
    "'); DROP TABLE hotcount_counters; --",
];

async fn text_is_kept_byte_for_byte(db: Db) {
    let engine = db.engine().await;
    let counters = engine.counters::<String>("it's a \\ \"name\"").await.unwrap();
    for (key, value) in AWKWARD.into_iter().zip(1..) {
        counters.add(key, value).unwrap();
    }
    engine.flush().await.unwrap();
    for (key, value) in AWKWARD.into_iter().zip(1..) {
        for _ in 0..2 {
            assert_eq!(counters.add_once(&format!("{key}'"), key, 100).await.unwrap(), value + 100);
        }
        assert_eq!(counters.get_fresh(key).await.unwrap(), value + 100);
    }
    let mut scanned: Vec<String> = Vec::new();
    while let Some((key, _)) = counters.scan(scanned.last().map(|k| &**k), 1).await.unwrap().pop() {
        scanned.push(key);
    }
    let mut sorted = AWKWARD;
    sorted.sort_unstable();
    assert_eq!(scanned, sorted);
    for (key, value) in AWKWARD.into_iter().zip(1..) {
        assert_eq!(counters.remove(key).await.unwrap(), Some(value + 100));
        assert_eq!(counters.remove(key).await.unwrap(), None);
    }
    assert_eq!(db.number("SELECT count(*) FROM hotcount_counters").await, 0);
}

async fn the_longest_key_and_id_fit(db: Db) {
    // Random, so that compression cannot help them into an index entry.
    let word = || (0..128).map(|_| rand::random_range('!'..='~')).collect::<String>();
    let key: Vec<u8> = (0..1024).map(|_| rand::random()).collect();
    let counters = db.engine().await;
    let counters = counters.counters::<Vec<u8>>(&word()).await.unwrap();
    assert_eq!(counters.add_once(&word(), &key, 5).await.unwrap(), 5);
    assert_eq!(counters.top(9).await.unwrap(), [(key, 5)]);
}

async fn values_use_all_64_bits(db: Db) {
    let (engine, rejects) = db.engine_with_rejects().await;
    let counters = engine.counters::<String>("edges").await.unwrap();
    counters.set("high", i64::MAX).await.unwrap();
    counters.set("low", i64::MIN).await.unwrap();
    for (key, delta) in [("high", 1), ("low", -1), ("fine", 1), ("nul\0", 1)] {
        counters.add(key, delta).unwrap();
    }
    engine.flush().await.unwrap();
    let overflow = ErrorKind::Overflow;
    rejects.expect(&[("high", overflow), ("low", overflow), ("nul\0", ErrorKind::Unstorable)]);
    let top = [("high".into(), i64::MAX), ("fine".into(), 1), ("low".into(), i64::MIN)];
    assert_eq!(counters.top(9).await.unwrap(), top);
    assert_eq!(counters.get_fresh("nul\0").await.unwrap(), 0);
}
