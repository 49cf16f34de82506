//! Faults that other counters have had in the field.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Subject;
use super::subject::{TIMEOUT, all, builder, kind, together};
use crate::shards::random;
use crate::stores::{Error, ErrorKind, Key};

async fn sell_100_to_10_000(subject: &Subject, selling: usize) -> Result<(), Error> {
    let replicas = [subject.stock().await?, subject.stock().await?, subject.stock().await?];
    replicas[2].set_if_absent("sku", 100).await?;
    let buyers = (0..10_000).map(|buyer| {
        let stock = replicas[buyer % selling].clone();
        async move { kind(stock.take(&format!("order-{buyer}"), "sku", 1).await) }
    });
    let results = together(buyers).await;
    let count = |wanted| results.iter().filter(|result| **result == wanted).count();
    assert_eq!((count(Ok(())), count(Err(ErrorKind::Insufficient))), (100, 9900));
    for stock in replicas {
        assert_eq!(stock.available("sku").await?, 0);
    }
    Ok(())
}

pub async fn oversell(subject: &Subject) -> Result<(), Error> {
    sell_100_to_10_000(subject, 3).await
}

pub async fn oversell_on_one_replica(subject: &Subject) -> Result<(), Error> {
    sell_100_to_10_000(subject, 1).await
}

pub async fn double_release(subject: &Subject) -> Result<(), Error> {
    let stock = subject.stock().await?;
    stock.set_if_absent("sku", 1).await?;
    stock.take("order", "sku", 1).await?;
    assert!(stock.release("order", "sku").await?);
    assert!(!stock.release("order", "sku").await?);
    assert_eq!(stock.available("sku").await?, 1);
    Ok(())
}

pub async fn tickets(subject: &Subject) -> Result<(), Error> {
    let replicas = [subject.counters::<String>().await?.1, subject.counters().await?.1];
    let callers = (0..16).map(|caller| {
        let dispenser = replicas[caller % 2].clone();
        async move {
            let mut tickets = Vec::new();
            for turn in 0..50 {
                tickets.push(dispenser.add_and_get("next", 1).await?);
                tickets.push(dispenser.add_once(&format!("{caller}-{turn}"), "next", 1).await?);
            }
            Ok(tickets)
        }
    });
    let mut tickets = all(callers).await?.concat();
    tickets.sort_unstable();
    assert_eq!(tickets, Vec::from_iter(1..=1600));
    Ok(())
}

/// Three replicas each add 1 to every key and flush, `rounds` times. Returns the stored values.
async fn flush_in_rounds(subject: &Subject, keys: i64, rounds: usize) -> Result<Vec<i64>, Error> {
    let replicas =
        [subject.counters::<i64>().await?, subject.counters().await?, subject.counters().await?];
    let reader = replicas[0].1.clone();
    all(replicas.map(|(engine, counters)| async move {
        let mut keys = Vec::from_iter(0..keys);
        for _ in 0..rounds {
            (1..keys.len()).for_each(|index| keys.swap(index, random::below(index + 1)));
            keys.iter().try_for_each(|key| counters.inc(key))?;
            engine.flush().await?;
        }
        Ok(())
    }))
    .await?;
    Ok(reader.scan(None, 10_000).await?.into_iter().map(|(_, value)| value).collect())
}

pub async fn batch_deadlock(subject: &Subject) -> Result<(), Error> {
    assert_eq!(flush_in_rounds(subject, 1000, 50).await?, [150; 1000]);
    Ok(())
}

pub async fn pooler(subject: &Subject) -> Result<(), Error> {
    assert_eq!(flush_in_rounds(subject, 1, 100).await?, [300]);
    Ok(())
}

pub async fn double_seeding(subject: &Subject) -> Result<(), Error> {
    let (seeder, seeded) = subject.counters::<String>().await?;
    seeded.add("k", 100)?;
    seeder.flush().await?;
    let replicas =
        [subject.counters::<String>().await?, subject.counters().await?, subject.counters().await?];
    for (_, counters) in &replicas {
        counters.add("k", 1)?;
        assert_eq!(counters.get("k").await?, 101);
    }
    all(replicas.map(|(engine, _)| async move { engine.flush().await })).await?;
    assert_eq!(subject.stored("k").await?, 103);
    Ok(())
}

pub async fn shutdown_with_a_live_clone(subject: &Subject) -> Result<(), Error> {
    let (engine, counters) = subject.counters::<String>().await?;
    counters.add("k", 42)?;
    engine.clone().shutdown(TIMEOUT).await.expect("the store is up");
    assert_eq!(kind(counters.add("k", 1)), Err(ErrorKind::ShutDown));
    assert_eq!(subject.stored("k").await?, 42);
    Ok(())
}

pub async fn poison_key(subject: &Subject) -> Result<(), Error> {
    let rejects = Arc::new(Mutex::new(Vec::new()));
    let reported = Arc::clone(&rejects);
    let engine = builder(subject.connect().await?)
        .on_reject(move |add| reported.lock().push((add.key.clone(), add.delta, add.cause.kind())))
        .start()
        .await?;
    let counters = engine.counters::<i64>(&subject.name).await?;
    counters.add(&30, i64::MAX)?;
    counters.add(&60, i64::MIN)?;
    engine.flush().await?;
    (0..100).try_for_each(|key| counters.add(&key, if key == 60 { -1 } else { 1 }))?;
    engine.flush().await?;
    let overflow = |key, delta| (Key::Integer(key), delta, ErrorKind::Overflow);
    assert_eq!(*rejects.lock(), [overflow(30, 1), overflow(60, -1)]);
    let rows = counters.scan(None, 1000).await?;
    assert_eq!(rows.iter().filter(|(_, value)| *value == 1).count(), 98);

    counters.add(&30, -1)?;
    engine.flush().await?;
    assert_eq!(counters.get_fresh(&30).await?, i64::MAX - 1);
    assert_eq!(rejects.lock().len(), 2);
    Ok(())
}

pub async fn reset_order(subject: &Subject) -> Result<(), Error> {
    let (engine, counters) = subject.counters::<String>().await?;
    counters.add("k", 5)?;
    counters.set("k", 0).await?;
    engine.flush().await?;
    assert_eq!((counters.get("k").await?, subject.stored("k").await?), (0, 0));
    Ok(())
}

pub async fn collation(subject: &Subject) -> Result<(), Error> {
    let (engine, counters) = subject.counters::<String>().await?;
    let keys = ["a", "A", "á", "a "];
    keys.iter().zip(1..).try_for_each(|(key, delta)| counters.add(key, delta))?;
    engine.flush().await?;
    assert_eq!(counters.get_many(&keys).await?, [1, 2, 3, 4]);
    assert_eq!(counters.scan(None, 10).await?.len(), 4);
    Ok(())
}
