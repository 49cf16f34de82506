//! Acknowledged calls, apart from the rules for request ids.

use super::Subject;
use super::subject::{all, kind, text};
use crate::stores::contract::{Answer, Applied, Call, Kind, Outcome, Refusal, Work};
use crate::stores::{Error, ErrorKind};

pub async fn set_and_remove(subject: &Subject) -> Result<(), Error> {
    let (_, counters) = subject.counters::<String>().await?;
    assert_eq!(counters.remove("k").await?, None);
    assert!(counters.set_if_absent("k", 0).await?);
    assert!(!counters.set_if_absent("k", 9).await?);
    counters.set("k", -7).await?;
    assert_eq!(counters.get("k").await?, -7);
    counters.add("k", 2)?;
    assert_eq!(counters.remove("k").await?, Some(-5));
    assert_eq!((counters.get("k").await?, counters.scan(None, 10).await?), (0, vec![]));
    assert!(counters.set_if_absent("k", 9).await?);
    assert_eq!(subject.stored("k").await?, 9);
    Ok(())
}

pub async fn other_replicas_adds_land_on_top_of_a_reset(subject: &Subject) -> Result<(), Error> {
    let (engine, adder) = subject.counters::<String>().await?;
    let (_, resetter) = subject.counters::<String>().await?;
    adder.add("set", 5)?;
    adder.add("removed", 5)?;
    resetter.set("set", 100).await?;
    resetter.set("removed", 100).await?;
    assert_eq!(resetter.remove("removed").await?, Some(100));
    engine.flush().await?;
    assert_eq!(resetter.get_many(&["set", "removed"]).await?, [105, 5]);
    Ok(())
}

pub async fn one_replica_seeds_a_key(subject: &Subject) -> Result<(), Error> {
    let replicas = [subject.stock().await?, subject.stock().await?, subject.stock().await?];
    for round in 0..10 {
        let seeds = replicas.iter().cloned().zip(0..).map(|(stock, units)| async move {
            Ok(stock.set_if_absent(&round.to_string(), units).await?.then_some(units))
        });
        let winners: Vec<_> = all(seeds).await?.into_iter().flatten().collect();
        assert_eq!(winners, [replicas[0].available(&round.to_string()).await?]);
    }
    Ok(())
}

pub async fn stock_is_refused_only_when_short(subject: &Subject) -> Result<(), Error> {
    let stock = subject.stock().await?;
    assert_eq!(kind(stock.take("early", "sku", 1).await), Err(ErrorKind::Insufficient));
    stock.take("nothing", "sku", 0).await?;
    // Neither of those takes has given the key a value.
    assert!(stock.set_if_absent("sku", 5).await?);
    assert_eq!(kind(stock.take("six", "sku", 6).await), Err(ErrorKind::Insufficient));
    stock.take("five", "sku", 5).await?;
    assert!(!stock.set_if_absent("sku", 5).await?);
    assert_eq!(stock.available("sku").await?, 0);
    Ok(())
}

pub async fn a_restock_on_another_replica_is_seen(subject: &Subject) -> Result<(), Error> {
    let (seller, supplier) = (subject.stock().await?, subject.stock().await?);
    for id in ["a", "b", "c"] {
        assert_eq!(kind(seller.take(id, "sku", 1).await), Err(ErrorKind::Insufficient));
    }
    supplier.put("delivery", "sku", 2).await?;
    seller.take("d", "sku", 1).await?;
    assert_eq!(supplier.available("sku").await?, 1);
    Ok(())
}

pub async fn a_refused_call_does_not_spoil_its_batch(subject: &Subject) -> Result<(), Error> {
    let bare = subject.bare(Kind::Counters).await?;
    let add = |delta| Call::Add { id: None, delta };
    let work = vec![
        (text("gone"), vec![add(1), Call::Remove]),
        (text("k"), vec![add(1), add(i64::MAX), add(2)]),
    ];
    let Applied::Receipt(mut receipt) = bare.apply(1, Work::Calls(work)).await? else {
        panic!("the writer's first batch got no receipt");
    };
    receipt.0.sort_by(|a, b| a.0.cmp(&b.0));
    let (value, refused) = (Answer::Value, Answer::Refused(Refusal::Overflow));
    let expected = [
        (text("gone"), Outcome::Answered(vec![value(1), value(1)])),
        (text("k"), Outcome::Answered(vec![value(1), refused, value(3)])),
    ];
    assert_eq!(receipt.0, expected);
    assert_eq!(bare.store.scan(&bare.name, "", None, 10).await?, [(text("k"), 3)]);
    Ok(())
}
