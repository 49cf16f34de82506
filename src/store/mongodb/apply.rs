//! A batch's transaction, and what to do when it conflicts.
//!
//! MongoDB has no queue for a document. A transaction fails at once if it writes one that another
//! holds, or that another has changed since it began, and the error does not say which. So:
//!
//! 1. A retry first takes hold of the keys that others write most. Otherwise a slow or large batch
//!    would lose every race against quick ones.
//! 2. When retries have not helped, rehearsals of ever smaller parts find the keys that are held,
//!    and those are deferred.
//! 3. If the rest still conflicts, a random half is deferred, until something commits.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use mongodb::Database;
use mongodb::bson::DateTime;

use super::failure::Fault;
use super::ledger;
use super::stalled::Watch;
use super::step::{self, Item, Outcomes};
use super::transaction::Transaction;
use crate::shards::random;
use crate::store::contract::{Applied, Batch, Outcome, Receipt};

/// Retries go on for this long before anything is deferred, plus several times the slowest attempt:
/// the rival may be a batch like this one, and an attempt that conflicts does only part of the work.
const PATIENCE: Duration = Duration::from_millis(100);
const SLOWEST_ATTEMPTS: u32 = 20;

/// With the search, well within the engine's default timeout.
const MOST_PATIENCE: Duration = Duration::from_secs(2);

/// The longest pause before a retry. A conflict costs the server about as much as a commit.
const PAUSE_IN_ATTEMPTS: u32 = 6;

/// Two reads tell which keys are hot, and the third try takes those first.
const FEWEST_TRIES: usize = 3;

/// Few enough to take hold of within a few milliseconds.
const MOST_LOCKED_FIRST: usize = 64;

/// How long to search for held keys. What is left by then is deferred, once some key can go.
const SEARCH: Duration = Duration::from_secs(2);

pub async fn apply(database: &Database, watch: &Watch, batch: &Batch) -> Result<Applied, Fault> {
    let (items, aside) = step::items(&batch.work);
    let mut work = Attempts { database, batch, items, aside };
    match work.insist(FEWEST_TRIES).await {
        Err(Fault::Conflict) => {}
        ended => return ended,
    }
    // A replay needs none of its keys.
    if let Some(applied) = ledger::verdict(database, batch).await? {
        return Ok(applied);
    }
    watch.end_stalled(database.client()).await;
    if !batch.may_defer {
        return work.insist(1).await;
    }
    work.defer_held().await?;
    loop {
        match work.insist(1).await {
            Err(Fault::Conflict) if !work.items.is_empty() => {
                let [kept, others] = halves(std::mem::take(&mut work.items));
                work.items = kept;
                work.defer(others);
            }
            ended => return ended,
        }
    }
}

struct Attempts<'a> {
    database: &'a Database,
    batch: &'a Batch,
    items: Vec<Item<'a>>,
    /// The outcomes of the keys that are not among the items.
    aside: Outcomes,
}

impl<'a> Attempts<'a> {
    async fn insist(&mut self, fewest_tries: usize) -> Result<Applied, Fault> {
        let (first, mut slowest, mut tries) = (Instant::now(), Duration::ZERO, 0);
        loop {
            let began = Instant::now();
            match self.attempt(tries > 0).await {
                Ok(Some(applied)) => return Ok(applied),
                Ok(None) | Err(Fault::Conflict) => tries += 1,
                Err(fault) => return Err(fault),
            }
            slowest = slowest.max(began.elapsed());
            let patience = (PATIENCE + slowest * SLOWEST_ATTEMPTS).min(MOST_PATIENCE);
            if tries >= fewest_tries && first.elapsed() > patience {
                return Err(Fault::Conflict);
            }
            // At random, so that rivals fall out of step, and long enough for one of them to commit.
            let longest = (slowest * PAUSE_IN_ATTEMPTS).min(2 * PATIENCE).as_micros() as usize;
            tokio::time::sleep(Duration::from_micros(random::below(longest + 1) as u64)).await;
        }
    }

    /// `None` if the ledger changed meanwhile.
    async fn attempt(&mut self, is_retry: bool) -> Result<Option<Applied>, Fault> {
        let mut transaction = Transaction::begin(self.database).await?;
        match self.write(&mut transaction, is_retry).await {
            Ok(Some(receipt)) => {
                transaction.commit().await.map(|()| Some(Applied::Receipt(receipt)))
            }
            // Replays are rare, so the work does not wait a round trip for the ledger's verdict.
            Ok(None) => {
                transaction.roll_back().await;
                ledger::verdict(self.database, self.batch).await
            }
            Err(Fault::Conflict) => {
                transaction.roll_back().await;
                Err(Fault::Conflict)
            }
            Err(fault) => Err(fault),
        }
    }

    /// `None` if the batch is not its writer's next.
    async fn write(
        &mut self,
        transaction: &mut Transaction,
        is_retry: bool,
    ) -> Result<Option<Receipt>, Fault> {
        let name = &self.batch.name.name;
        if is_retry {
            step::lock(transaction, name, &hottest(&self.items)).await?;
        }
        let mut decided = step::count(transaction, name, &mut self.items).await?;
        let mut receipt = Receipt(std::mem::take(&mut decided.outcomes));
        receipt.0.extend_from_slice(&self.aside);
        let Some(now) = ledger::advance(transaction, self.batch, &receipt).await? else {
            return Ok(None);
        };
        decided.remember(transaction, self.batch, now).await?;
        Ok(Some(receipt))
    }

    /// Halves each part that conflicts, down to single keys.
    async fn defer_held(&mut self) -> Result<(), Fault> {
        let began = Instant::now();
        let mut to_do = Vec::from(halves(std::mem::take(&mut self.items)));
        while let Some(mut part) = to_do.pop() {
            let allowed = if self.items.is_empty() { 2 * SEARCH } else { SEARCH };
            if part.is_empty() || began.elapsed() > allowed {
                self.defer(part);
                continue;
            }
            match self.rehearse(&mut part).await {
                Ok(()) => self.items.append(&mut part),
                Err(Fault::Conflict) if part.len() == 1 => self.defer(part),
                Err(Fault::Conflict) => to_do.extend(halves(part)),
                Err(fault) => return Err(fault),
            }
        }
        // In one order everywhere, so that of two rivals the one ahead is never the one to fail.
        self.items.sort_unstable_by_key(|item| item.key);
        Ok(())
    }

    async fn rehearse(&self, part: &mut [Item<'a>]) -> Result<(), Fault> {
        let name = &self.batch.name.name;
        let mut transaction = Transaction::rehearse(self.database).await?;
        let result = async {
            step::lock(&mut transaction, name, &hottest(part)).await?;
            let decided = step::count(&mut transaction, name, part).await?;
            decided.remember(&mut transaction, self.batch, DateTime::now()).await
        };
        let result = result.await;
        transaction.roll_back().await;
        result
    }

    fn defer(&mut self, items: Vec<Item<'a>>) {
        self.aside.extend(items.into_iter().map(|item| (item.key.clone(), Outcome::Deferred)));
    }
}

/// The keys to take hold of first. Ties stay in order, so a retry that is behind a rival with the
/// same keys fails at its first statement.
fn hottest<'a>(items: &'a [Item<'_>]) -> Vec<&'a str> {
    let mut hot: Vec<_> = items.iter().collect();
    hot.sort_by_key(|item| Reverse(item.heat));
    hot.into_iter().take(MOST_LOCKED_FIRST).map(|item| &*item.spelled).collect()
}

/// In random order, so that no key is always the one left out. A lone item comes second.
fn halves<T>(mut items: Vec<T>) -> [Vec<T>; 2] {
    let second = items.split_off(items.len() / 2);
    if items.is_empty() || random::below(2) == 0 { [items, second] } else { [second, items] }
}
