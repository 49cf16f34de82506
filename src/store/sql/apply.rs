//! The transactions that apply batches: all keys together, and in parts if one is locked or refused.

use std::time::{Duration, Instant};

use super::dialect::{Database, EntryChange, Fault, Transaction, WriteMode};
use super::table::Table;
use crate::store::Error;
use crate::store::contract::{Applied, Batch, Outcome};
use crate::store::logic::ledger::{conclude, is_replay, judge};
use crate::store::logic::plan::{self, Outcomes, Unit};
use crate::store::logic::search::Search;

/// How long to search for the keys at fault. What is left by then is deferred, so that a batch full
/// of bad keys makes progress instead of timing out for ever.
const SEARCH_TIME: Duration = Duration::from_secs(1);

/// However slow the database, the search goes on until it has settled this many keys.
const FEWEST_SETTLED_KEYS: usize = 8;

pub async fn apply(db: &impl Database, table: &Table, batch: &Batch) -> Result<Applied, Error> {
    let (units, rejected) = plan::units(batch, |key| table.encode(key));
    let attempt = Attempt { table, batch, units: units.iter().collect(), rejected };
    let batches = [batch];

    let mut transaction = db.begin(&batches, WriteMode::Whole).await?;
    let result = attempt.write_whole(&mut *transaction).await;
    transaction.close().await;
    drop(transaction);
    match result {
        Ok(Some(applied)) => return Ok(applied),
        Err(Fault::Failed(error)) => return Err(error),
        Ok(None) | Err(Fault::Locked | Fault::Refused(_)) => {}
    }

    let (mut search, deadline) = (None, Instant::now() + SEARCH_TIME);
    loop {
        let mut transaction = db.begin(&batches, WriteMode::InParts).await?;
        let result = attempt.write_in_parts(&mut *transaction, &mut search, deadline).await;
        transaction.close().await;
        if let Some(applied) = result? {
            return Ok(applied);
        }
    }
}

/// Applies several names' batches in one transaction. `None` if a row is locked or refused.
pub async fn apply_together(
    db: &impl Database,
    tables: &[&Table],
    batches: &[&Batch],
) -> Result<Option<Vec<Applied>>, Error> {
    let mut transaction = db.begin(batches, WriteMode::Whole).await?;
    let result = each_in_turn(&mut *transaction, tables, batches).await;
    transaction.close().await;
    match result {
        Ok(replies) => Ok(Some(replies)),
        Err(Fault::Locked | Fault::Refused(_)) => Ok(None),
        Err(Fault::Failed(error)) => Err(error),
    }
}

async fn each_in_turn(
    transaction: &mut dyn Transaction,
    tables: &[&Table],
    batches: &[&Batch],
) -> Result<Vec<Applied>, Fault> {
    let (entries, mut changes, mut replies) = (transaction.entries().await?, vec![], vec![]);
    for ((table, batch), entry) in tables.iter().zip(batches).zip(entries) {
        let (change, reply) = match judge(batch, entry.as_ref())? {
            Some(reply) if is_replay(&reply) => (EntryChange::Touch, reply),
            Some(reply) => (EntryChange::Nothing, reply),
            None => {
                let (units, mut outcomes) = plan::units(batch, |key| table.encode(key));
                outcomes.extend(write(transaction, table, batch, &Vec::from_iter(&units)).await?);
                let (receipt, reply) = conclude(batch, outcomes);
                (EntryChange::Advance(receipt), reply)
            }
        };
        changes.push(change);
        replies.push(reply);
    }
    transaction.commit(&changes).await.map(|()| replies)
}

/// Locks the units' rows, decides, and writes them.
async fn write(
    transaction: &mut dyn Transaction,
    table: &Table,
    batch: &Batch,
    units: &[&Unit<'_>],
) -> Result<Outcomes, Fault> {
    if units.is_empty() {
        return Ok(Vec::new());
    }
    if let Some(deltas) = plan::deltas(units)
        && transaction.add(table, &deltas).await?
    {
        return Ok(Vec::new());
    }
    let found = transaction.lock(table, &plan::lookup(units)).await?;
    let column = table.column.as_ref().map(|column| column.limits);
    let (changes, outcomes) = plan::changes(batch, column, units, &found);
    transaction.write(table, &changes).await?;
    Ok(outcomes)
}

struct Attempt<'a> {
    table: &'a Table,
    batch: &'a Batch,
    units: Vec<&'a Unit<'a>>,
    rejected: Outcomes,
}

impl<'a> Attempt<'a> {
    /// Writes all keys at once. Returns `None` for a replay, whose work must be rolled back before
    /// it can be confirmed.
    async fn write_whole(
        &self,
        transaction: &mut dyn Transaction,
    ) -> Result<Option<Applied>, Fault> {
        // Replays are rare, so the work does not wait a round trip for the ledger's verdict.
        let outcomes = write(transaction, self.table, self.batch, &self.units).await?;
        match self.verdict(transaction).await? {
            Some(applied) => Ok(Some(applied).filter(|applied| !is_replay(applied))),
            None => self.commit(transaction, outcomes).await.map(Some),
        }
    }

    /// Tries parts under savepoints. `None` asks for another transaction, because a trigger rolled
    /// this one back; the search then goes on from what it has learnt.
    async fn write_in_parts(
        &self,
        transaction: &mut dyn Transaction,
        kept: &mut Option<Search<'a>>,
        deadline: Instant,
    ) -> Result<Option<Applied>, Fault> {
        if let Some(applied) = self.verdict(transaction).await? {
            if is_replay(&applied) {
                transaction.commit(&[EntryChange::Touch]).await?;
            }
            return Ok(Some(applied));
        }
        let mut search = match kept.take() {
            Some(search) => search,
            None => self.begin_search(transaction).await?,
        };
        let mut outcomes = Vec::new();
        while let Some(part) = search.next_part() {
            let outcome = match self.try_part(transaction, &part).await {
                Ok(more) => {
                    outcomes.extend(more);
                    None
                }
                Err(Fault::Locked) if self.batch.may_defer => Some(Outcome::Deferred),
                Err(Fault::Refused(refusal)) => Some(Outcome::Rejected(refusal)),
                Err(fault) => return Err(fault),
            };
            match &outcome {
                Some(outcome) => search.failed(part, outcome),
                None => search.succeeded(part),
            }
            let (worked, set_aside) = search.progress();
            if worked + set_aside >= FEWEST_SETTLED_KEYS
                && self.batch.may_defer
                && Instant::now() > deadline
            {
                search.defer_untried();
            }
            if outcome.is_some() && !transaction.roll_back_to_savepoint().await? {
                search.start_again();
                *kept = Some(search);
                return Ok(None);
            }
        }
        outcomes.extend(search.finish().1);
        self.commit(transaction, outcomes).await.map(Some)
    }

    /// Sets aside the rows that others hold, in one statement however many they are.
    async fn begin_search(&self, transaction: &mut dyn Transaction) -> Result<Search<'a>, Fault> {
        let keys: Vec<_> = self.units.iter().map(|unit| &*unit.encoded).collect();
        let busy =
            if keys.is_empty() { vec![] } else { transaction.busy(self.table, &keys).await? };
        if !busy.is_empty() && !self.batch.may_defer {
            return Err(Fault::Locked);
        }
        Ok(Search::new(&self.units, busy))
    }

    async fn try_part(
        &self,
        transaction: &mut dyn Transaction,
        units: &[&Unit<'_>],
    ) -> Result<Outcomes, Fault> {
        transaction.savepoint().await?;
        let outcomes = write(transaction, self.table, self.batch, units).await?;
        transaction.release_savepoint().await?;
        Ok(outcomes)
    }

    async fn verdict(&self, transaction: &mut dyn Transaction) -> Result<Option<Applied>, Fault> {
        Ok(judge(self.batch, transaction.entries().await?.pop().flatten().as_ref())?)
    }

    async fn commit(
        &self,
        transaction: &mut dyn Transaction,
        mut outcomes: Outcomes,
    ) -> Result<Applied, Fault> {
        outcomes.extend_from_slice(&self.rejected);
        let (receipt, applied) = conclude(self.batch, outcomes);
        transaction.commit(&[EntryChange::Advance(receipt)]).await.map(|()| applied)
    }
}
