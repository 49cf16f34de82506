//! A store that goes back to a snapshot under a running engine.

use hotcount::store::Connection;

use super::time::{PATIENCE, builder};

/// Enough to fall in every part of a Redis store.
const KEYS: usize = 64;

/// Stores 400 for each key, with `take_snapshot` at 160. After `go_back`, one more must make 401.
/// With `has_calls`, some of the adds travel with acknowledged calls.
pub async fn lost_adds_are_stored_again(
    store: Connection,
    has_calls: bool,
    take_snapshot: impl AsyncFn(),
    go_back: impl AsyncFn(),
) {
    let engine = builder(store.clone()).start().await.unwrap();
    let views = engine.counters::<String>("views").await.unwrap();
    let keys = Vec::from_iter((0..KEYS).map(|key| key.to_string()));
    let keys = Vec::from_iter(keys.iter().map(String::as_str));
    for round in 1..=5 {
        // Batches of changing sizes leave the parts of a Redis store at different numbers.
        for batch in keys.chunks(5 + 3 * round) {
            batch.iter().for_each(|key| views.add(key, 80).unwrap());
            if has_calls {
                assert_eq!(views.add_and_get(batch[0], 0).await.unwrap(), 80 * round as i64);
            }
            engine.flush().await.unwrap();
        }
        if round == 2 {
            take_snapshot().await;
        }
    }

    go_back().await;
    keys.iter().for_each(|key| views.inc(key).unwrap());
    engine.flush().await.unwrap();
    assert_eq!(views.get_fresh(keys[1]).await.unwrap(), 401);
    engine.shutdown(PATIENCE).await.unwrap();
    let stats = engine.stats();
    assert!(stats.went_back_in_time > 0 && stats.rejects == 0, "{stats:?}");

    let witness = builder(store).start().await.unwrap();
    assert_eq!(witness.names().await.unwrap().len(), 1);
    let views = witness.counters::<String>("views").await.unwrap();
    assert_eq!(views.get_many(&keys).await.unwrap(), [401; KEYS]);
}
