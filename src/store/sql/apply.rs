//! A batch's transaction: all keys together, and in parts if one of them is locked or refused.

use std::time::{Duration, Instant};

use super::step::{self, Item, Outcomes};
use super::{Database, Entry, Fault, Pace, Table, Transaction};
use crate::store::Error;
use crate::store::contract::{Applied, Batch, Outcome, Receipt, Refusal};

/// How long to search for the keys at fault. What is left by then is deferred, so that a batch full
/// of bad keys makes progress instead of timing out for ever.
const SEARCH: Duration = Duration::from_secs(1);

/// However slow the database, the search goes on until it has settled this many keys.
const AT_LEAST: usize = 8;

pub async fn apply(db: &impl Database, table: &Table, batch: &Batch) -> Result<Applied, Error> {
    let (items, rejected) = step::items(table, &batch.work);
    let attempt = Attempt { table, batch, items: items.iter().collect(), rejected };

    let mut transaction = db.begin(table, batch, Pace::Together).await?;
    let result = attempt.together(&mut *transaction).await;
    transaction.close().await;
    drop(transaction);
    match result {
        Ok(Some(applied)) => return Ok(applied),
        Err(Fault::Failed(error)) => return Err(error),
        Ok(None) | Err(Fault::Locked | Fault::Refused(_)) => {}
    }

    let mut search = Search { deadline: Instant::now() + SEARCH, known: Vec::new() };
    loop {
        let mut transaction = db.begin(table, batch, Pace::InParts).await?;
        let result = attempt.in_parts(&mut *transaction, &mut search).await;
        transaction.close().await;
        if let Some(applied) = result? {
            return Ok(applied);
        }
    }
}

fn is_replay(applied: &Applied) -> bool {
    matches!(applied, Applied::Receipt(_) | Applied::Superseded)
}

struct Attempt<'a> {
    table: &'a Table,
    batch: &'a Batch,
    items: Vec<&'a Item<'a>>,
    rejected: Outcomes,
}

/// What outlives a transaction that a trigger rolled back.
struct Search<'a> {
    deadline: Instant,
    /// The parts to go through, last first. Empty before the first transaction.
    known: Vec<Part<'a>>,
}

struct Part<'a> {
    items: Vec<&'a Item<'a>>,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Untried,
    Worked,
    Locked,
    Refused(Refusal),
}

impl<'a> Attempt<'a> {
    /// `None` for a replay, whose work must be rolled back before it can be confirmed.
    async fn together(&self, transaction: &mut dyn Transaction) -> Result<Option<Applied>, Fault> {
        // Replays are rare, so the work does not wait a round trip for the ledger's verdict.
        let outcomes = step::run(transaction, self.table, &self.items).await?;
        match self.verdict(transaction.entry().await?)? {
            Some(applied) => Ok(Some(applied).filter(|applied| !is_replay(applied))),
            None => self.commit(transaction, outcomes).await.map(Some),
        }
    }

    /// Halves each part that fails, down to single keys. `None` asks for another transaction.
    async fn in_parts(
        &self,
        transaction: &mut dyn Transaction,
        search: &mut Search<'a>,
    ) -> Result<Option<Applied>, Fault> {
        if let Some(applied) = self.verdict(transaction.entry().await?)? {
            // The earlier attempt's commit is visible here before a synchronous standby has it, if
            // the server restarted meanwhile. A later commit waits for the standby to have both.
            if is_replay(&applied) {
                transaction.confirm().await?;
            }
            return Ok(Some(applied));
        }
        let mut to_do = std::mem::take(&mut search.known);
        if to_do.is_empty() {
            to_do = self.first_parts(transaction).await?;
        }
        let (mut done, mut outcomes) = (Vec::<Part<'a>>::new(), Vec::new());
        let mut settled = 0;
        while let Some(mut part) = to_do.pop() {
            let late =
                settled >= AT_LEAST && self.batch.may_defer && Instant::now() > search.deadline;
            let aside = match part.state {
                State::Locked if !self.batch.may_defer => return Err(Fault::Locked),
                State::Locked => Some(Outcome::Deferred),
                State::Untried if late => Some(Outcome::Deferred),
                State::Refused(refusal) => Some(Outcome::Rejected(refusal)),
                State::Untried | State::Worked => None,
            };
            if let Some(outcome) = aside {
                settled += part.items.len();
                outcomes.extend(part.items.iter().map(|item| (item.key.clone(), outcome.clone())));
                done.push(part);
                continue;
            }
            let state = match self.try_part(transaction, &part.items).await {
                Ok(more) => {
                    settled += part.items.len();
                    outcomes.extend(more);
                    done.push(Part { state: State::Worked, ..part });
                    continue;
                }
                Err(Fault::Locked) if self.batch.may_defer => State::Locked,
                Err(Fault::Refused(refusal)) => State::Refused(refusal),
                Err(fault) => return Err(fault),
            };
            if part.items.len() > 1 {
                let second = part.items.split_off(part.items.len() / 2);
                to_do.extend(
                    [second, part.items].map(|items| Part { items, state: State::Untried }),
                );
            } else {
                to_do.push(Part { state, ..part });
            }
            if !transaction.undo().await? {
                to_do.extend(done.into_iter().rev());
                search.known = to_do;
                return Ok(None);
            }
        }
        self.commit(transaction, outcomes).await.map(Some)
    }

    /// Sets aside the rows that others hold, in one statement however many they are.
    async fn first_parts(&self, transaction: &mut dyn Transaction) -> Result<Vec<Part<'a>>, Fault> {
        let keys: Vec<_> = self.items.iter().map(|item| &*item.spelled).collect();
        let mut busy = transaction.busy(&keys).await?;
        busy.sort_unstable();
        let mut parts = [State::Untried, State::Locked].map(|state| Part { items: vec![], state });
        for (position, item) in self.items.iter().enumerate() {
            parts[usize::from(busy.binary_search(&position).is_ok())].items.push(item);
        }
        Ok(parts.into_iter().rev().filter(|part| !part.items.is_empty()).collect())
    }

    async fn try_part(
        &self,
        transaction: &mut dyn Transaction,
        items: &[&Item<'_>],
    ) -> Result<Outcomes, Fault> {
        transaction.mark().await?;
        let outcomes = step::run(transaction, self.table, items).await?;
        transaction.keep().await?;
        Ok(outcomes)
    }

    /// The reply, unless the batch is its writer's next.
    fn verdict(&self, entry: Option<Entry>) -> Result<Option<Applied>, Error> {
        let Some(entry) = entry else { return Ok(Some(Applied::UnknownWriter)) };
        Ok(match self.batch.number.checked_sub(entry.number) {
            None => Some(Applied::Superseded),
            Some(0) => {
                Some(Applied::Receipt(Receipt::from_json(&entry.receipt, self.table.key_type)?))
            }
            Some(1) => None,
            Some(_) => Some(Applied::Gap),
        })
    }

    async fn commit(
        &self,
        transaction: &mut dyn Transaction,
        mut outcomes: Outcomes,
    ) -> Result<Applied, Fault> {
        outcomes.extend_from_slice(&self.rejected);
        let receipt = Receipt(outcomes);
        transaction.commit(&receipt.to_json()).await?;
        Ok(Applied::Receipt(receipt))
    }
}
