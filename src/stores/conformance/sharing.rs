//! What only some stores can do: withdraw a batch, and apply several in one transaction. A store
//! whose capabilities lack one passes its cases at once.

use std::sync::Arc;

use super::Subject;
use super::subject::{Bare, CLEAN, HOUR, new_writer, text};
use crate::stores::Error;
use crate::stores::contract::{Applied, Batch, Kind, Name, Outcome, Receipt, Work};

fn adding(bare: &Bare, number: u64, delta: i64) -> Batch {
    bare.batch(number, Work::Adds(vec![(text("j"), delta), (text("k"), delta)]))
}

fn withdrawing(bare: &Bare, number: u64) -> Batch {
    Batch { withdrawn: true, ..adding(bare, number, 100) }
}

fn all_deferred() -> Applied {
    Applied::Receipt(Receipt(["j", "k"].map(|key| (text(key), Outcome::Deferred)).into()))
}

pub async fn a_withdrawal_and_its_batch_exclude_each_other(subject: &Subject) -> Result<(), Error> {
    let bare = subject.bare(Kind::Counters).await?;
    if !bare.store.capabilities().withdrawals {
        return Ok(());
    }
    for batch in [withdrawing(&bare, 1), adding(&bare, 1, 100), withdrawing(&bare, 1)] {
        assert_eq!(bare.store.apply(&batch).await?, all_deferred());
    }
    assert_eq!(bare.state().await?, (Some(1), None));
    for batch in [adding(&bare, 2, 100), withdrawing(&bare, 2)] {
        assert_eq!(bare.store.apply(&batch).await?, CLEAN);
    }
    assert_eq!(bare.state().await?, (Some(2), Some(100)));
    Ok(())
}

pub async fn batches_that_share_a_transaction_keep_their_own_entries(
    subject: &Subject,
) -> Result<(), Error> {
    let first = subject.bare(Kind::Counters).await?;
    if !first.store.capabilities().shared_transactions {
        return Ok(());
    }
    let mut all = Vec::new();
    for at in 0..5 {
        let name =
            Arc::new(Name { name: format!("{}-{at}", subject.name), ..(*first.name).clone() });
        let bare = Bare { name, writer: new_writer(), ..first.clone() };
        bare.store.open(&bare.name).await?;
        if at != 4 {
            bare.store.register(bare.writer, HOUR).await?;
        }
        all.push(bare);
    }
    all[1].store.apply(&adding(&all[1], 1, 7)).await?;
    // A new batch, a replay, a withdrawal, a gap and an unknown writer.
    let batches = [
        adding(&all[0], 1, 5),
        adding(&all[1], 1, 7),
        withdrawing(&all[2], 1),
        adding(&all[3], 2, 1),
        adding(&all[4], 1, 1),
    ];
    let replies = vec![CLEAN, CLEAN, all_deferred(), Applied::Gap, Applied::UnknownWriter];
    for _ in 0..2 {
        assert_eq!(first.store.apply_together(&batches.each_ref()).await?, Some(replies.clone()));
    }
    let states =
        [(Some(1), Some(5)), (Some(1), Some(7)), (Some(1), None), (Some(0), None), (None, None)];
    for ((bare, batch), (reply, state)) in
        all.iter().zip(&batches).zip(replies.into_iter().zip(states))
    {
        assert_eq!((bare.store.apply(batch).await?, bare.state().await?), (reply, state));
    }
    Ok(())
}

pub async fn many_names_flush_together_and_a_bad_key_spoils_no_other(
    subject: &Subject,
) -> Result<(), Error> {
    let (engine, mut names) = (subject.engine().await?, Vec::new());
    for at in 0..12 {
        names.push(engine.counters::<i64>(&format!("{}-{at}", subject.name)).await?);
    }
    for round in 1..=2 {
        names.iter().try_for_each(|name| name.inc(&1))?;
        names[7].add(&2, i64::MAX)?;
        engine.flush().await?;
        for name in &names {
            assert_eq!(name.get_fresh(&1).await?, round);
        }
    }
    assert_eq!(engine.stats().rejects, 1);
    Ok(())
}
