// One version's part in a rolling deploy. The other version does the same, on the same names.

use std::time::Duration;

use tokio::sync::Barrier;

use super::in_turn::{PATIENCE, builder, pruner};
use super::version::store::{Column, ErrorKind};
use crate::{Database, Outcome, Served};

const ROUNDS: i64 = 20;
const KEYS: i64 = 50;
/// Fewer than the two versions ask for, and more than one does.
const UNITS: u64 = 31;

/// Each round starts when both versions reach `round_start`, so that their calls race.
pub async fn serve(database: &Database, replica: &str, round_start: &Barrier) -> Outcome<Served> {
    let flush_every = Duration::from_millis(20);
    let engine = builder(database).await?.flush_every(flush_every).start().await?;
    let pruner = pruner(database).await?;
    let views = engine.counters::<i64>("views").await?;
    let mut served = Served { shared_answers: Vec::new(), sold: 0 };
    for round in 0..ROUNDS {
        round_start.wait().await;
        (0..KEYS).try_for_each(|key| views.add(&key, key + 1))?;
        if database.has_columns {
            engine.counters_in::<i64>("likes", Column::new("posts", "likes")).await?.inc(&1)?;
        }
        if database.has_calls {
            served.shared_answers.push(views.add_once(&format!("shared-{round}"), &0, 1000).await?);
            let sale = engine.stock::<String>("sale").await?;
            sale.set_if_absent("sku", UNITS).await?;
            match sale.take(&format!("{replica}-{round}"), "sku", 1).await {
                Err(error) if error.kind() == ErrorKind::Insufficient => {}
                taken => served.sold += taken.map(|()| 1)?,
            }
        }
        engine.flush().await?;
        // The rounds must last through several passes of each pruner.
        tokio::time::sleep(flush_every).await;
    }
    pruner.shutdown(PATIENCE).await?;
    engine.shutdown(PATIENCE).await?;
    Ok(served)
}

/// `sold` is the number of takes that succeeded, in both versions together.
pub async fn check(database: &Database, sold: u64) -> Outcome {
    let engine = builder(database).await?.start().await?;
    let mut expected: Vec<_> = (0..KEYS).map(|key| (key, 2 * ROUNDS * (key + 1))).collect();
    if database.has_calls {
        expected[0].1 += 1000 * ROUNDS;
        let left = engine.stock::<String>("sale").await?.available("sku").await?;
        assert_eq!((sold, left), (UNITS, 0));
    }
    let mut stored = engine.counters::<i64>("views").await?.scan(None, 1000).await?;
    stored.sort_unstable();
    assert_eq!(stored, expected);
    if database.has_columns {
        let likes = engine.counters_in::<i64>("likes", Column::new("posts", "likes")).await?;
        assert_eq!(likes.get_fresh(&1).await?, 100 + 2 * ROUNDS);
    }
    Ok(engine.shutdown(PATIENCE).await?)
}
