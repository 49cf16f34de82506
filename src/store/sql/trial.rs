//! Tells one row's fault from the whole table's, by trying other rows.
//!
//! An error's code cannot tell: a trigger may fail in the same way for one row or for all. If the
//! fault is the table's, every key would be rejected for it, when they should all wait for its mending.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::dialect::{Database, Fault, Listing, WriteMode};
use super::step::{is_turned_away, write_part};
use super::table::Table;
use crate::store::contract::{Batch, Call, Work};
use crate::store::logic::plan;
use crate::store::{Error, Key};

/// How many of the table's own rows are tried, beside the batch's first, middle and last key.
const STORED_ROWS: i64 = 3;

/// Whether some row takes an add of 1. Each trial is rolled back.
pub async fn some_row_works(
    db: &impl Database,
    table: &Table,
    batch: &Batch,
) -> Result<bool, Error> {
    let stored = match db.list(table, Listing::After(None), STORED_ROWS).await {
        Err(error) if error.is_transient() => return Err(error),
        listed => listed.unwrap_or_default(),
    };
    let count = batch.work.key_count();
    let sampled = [0, count / 2, count.saturating_sub(1)].map(|at| batch.work.keys().nth(at));
    let keys: BTreeSet<Key> = (stored.iter().filter_map(|(texts, _)| table.join(texts).ok()))
        .chain(sampled.into_iter().flatten().cloned())
        .collect();
    for key in keys {
        if takes_an_add(db, table, batch, key).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn takes_an_add(
    db: &impl Database,
    table: &Table,
    batch: &Batch,
    key: Key,
) -> Result<bool, Error> {
    // The trial of a call has a request id, so that it needs all the tables that a call needs.
    let id = Some(format!("hotcount-trial-{:032x}", batch.writer));
    let work = match batch.work {
        Work::Adds(_) => Work::Adds(vec![(key, 1)]),
        Work::Calls(_) => Work::Calls(vec![(key, vec![Call::Add { id, delta: 1 }])]),
    };
    let trial = Batch { name: Arc::clone(&batch.name), work, ..*batch };
    let (units, _) = plan::units(&trial, |key| table.encode(key));
    let Some(unit) = units.first() else { return Ok(false) };

    let batches = [&trial];
    let mut transaction = db.begin(&batches, WriteMode::InParts).await?;
    let result = write_part(&mut *transaction, table, &trial, &[unit]).await;
    transaction.close().await;
    match result {
        Ok(outcomes) => Ok(!outcomes.iter().any(|(_, outcome)| is_turned_away(outcome))),
        Err(Fault::Failed(error)) => Err(error),
        Err(_) => Ok(false),
    }
}
