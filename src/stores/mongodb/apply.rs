//! A batch's transaction, and what to do when it conflicts.
//!
//! MongoDB has no queue for a document. A transaction fails at once if it writes one that another
//! has locked, or that another has changed since it began, and the error does not say which. So:
//!
//! 1. A retry first locks the keys that others write most. Otherwise a slow or large batch
//!    would lose every race against quick ones.
//! 2. When retries have not helped, dry runs of ever smaller subsets find the keys that are locked, and
//!    those are deferred.
//! 3. If the rest still conflicts, a random half is deferred, until something commits.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use mongodb::Database;
use mongodb::bson::DateTime;

use super::failure::Fault;
use super::stalled::StallCheck;
use super::transaction::Transaction;
use super::{holds, ledger, rows};
use crate::shards::random;
use crate::stores::contract::{Applied, Batch, Outcome, Work};
use crate::stores::logic::encoding::encode_key;
use crate::stores::logic::ledger::{conclude, judge};
use crate::stores::logic::plan::{self, Changes, Found, Outcomes, Unit};
use crate::stores::logic::search::Search;

/// Retries go on for this long before anything is deferred, plus several times the slowest try:
/// the rival may be a batch like this one, and a try that conflicts does only some of the work.
const RETRY_TIME: Duration = Duration::from_millis(100);
const SLOWEST_TRIES: u32 = 20;

/// The longest time for retries. Added to the search for locked keys, it is well within the engine's
/// default timeout.
const MAX_RETRY_TIME: Duration = Duration::from_secs(2);

/// The longest pause before a retry, as a multiple of the slowest try. It is long because a
/// conflict costs the server about as much as a commit.
const PAUSE_IN_TRIES: u32 = 6;

/// The fewest tries before a search. Two tell which keys are hot, and the third locks those first.
const FEWEST_TRIES: usize = 3;

/// The most keys that a retry locks first. They are few enough to lock within a few milliseconds.
const MOST_LOCKED_FIRST: usize = 64;

/// How long to search for locked keys. What is left by then is deferred, if some key is known to be
/// free.
const SEARCH_TIME: Duration = Duration::from_secs(2);

pub async fn apply(
    database: &Database,
    stall_check: &StallCheck,
    batch: &Batch,
) -> Result<Applied, Fault> {
    let (units, aside) = plan::units(batch, encode_key);
    let mut writing = BatchWrite {
        database,
        stall_check,
        batch,
        units: units.iter().collect(),
        aside,
        contention: HashMap::new(),
    };
    match writing.retry_conflicts(FEWEST_TRIES).await {
        Err(Fault::Conflict) => {}
        ended => return ended,
    }
    // If the batch is a replay, the ledger can answer it without touching its locked keys.
    if let Some(applied) = ledger::verdict(database, batch).await? {
        return Ok(applied);
    }
    if !batch.may_defer {
        return writing.retry_conflicts(1).await;
    }
    writing.defer_locked().await?;
    loop {
        match writing.retry_conflicts(1).await {
            Err(Fault::Conflict) if !writing.units.is_empty() => writing.defer_half(),
            ended => return ended,
        }
    }
}

/// Applies several names' buffered adds in one transaction. `None` if it conflicts.
pub async fn apply_together(
    database: &Database,
    batches: &[&Batch],
) -> Result<Option<Vec<Applied>>, Fault> {
    let mut transaction = Transaction::begin(database).await?;
    match write_together(&mut transaction, batches).await {
        Ok(replies) => transaction.commit().await.map(|()| Some(replies)),
        Err(Fault::Conflict) => {
            transaction.roll_back().await;
            Ok(None)
        }
        Err(fault) => Err(fault),
    }
}

async fn write_together(
    transaction: &mut Transaction,
    batches: &[&Batch],
) -> Result<Vec<Applied>, Fault> {
    let (mut verdicts, mut next) = (Vec::new(), Vec::new());
    for (&batch, entry) in batches.iter().zip(ledger::entries(transaction, batches).await?) {
        let verdict = judge(batch, entry.as_ref())?;
        next.extend(verdict.is_none().then(|| (batch, plan::units(batch, encode_key))));
        verdicts.push(verdict);
    }
    let units: Vec<Vec<_>> = next.iter().map(|(_, (units, _))| units.iter().collect()).collect();
    let lookups: Vec<_> = units.iter().map(|units| plan::lookup(units)).collect();
    let names: Vec<&str> = next.iter().map(|(batch, _)| &*batch.name.name).collect();
    let asked: Vec<_> = names.iter().copied().zip(&lookups).collect();
    let found = rows::read(transaction.session(), &asked).await?;

    let (mut all_changes, mut receipts, mut replies) = (Vec::new(), Vec::new(), Vec::new());
    for (((batch, (_, rejected)), units), found) in next.iter().zip(&units).zip(&found) {
        let (changes, outcomes) = plan::changes(batch, None, units, found);
        let (receipt, reply) = conclude(batch, [&outcomes[..], rejected].concat());
        all_changes.push(changes);
        receipts.push((*batch, receipt));
        replies.push(reply);
    }
    let written: Vec<_> = names.into_iter().zip(&all_changes).collect();
    rows::write_counters(transaction, &written).await?;
    ledger::advance_all(transaction, &receipts).await?;
    let mut replies = replies.into_iter();
    Ok(verdicts.into_iter().filter_map(|verdict| verdict.or_else(|| replies.next())).collect())
}

struct BatchWrite<'a> {
    database: &'a Database,
    stall_check: &'a StallCheck,
    batch: &'a Batch,
    units: Vec<&'a Unit<'a>>,
    /// The outcomes of the keys that are not among the units.
    aside: Outcomes,
    /// For each key, its value at the last read, and how often it had changed between two reads.
    contention: HashMap<&'a str, (i64, u32)>,
}

impl<'a> BatchWrite<'a> {
    async fn retry_conflicts(&mut self, fewest_tries: usize) -> Result<Applied, Fault> {
        let (first, mut slowest, mut tries) = (Instant::now(), Duration::ZERO, 0);
        loop {
            let began = Instant::now();
            match self.try_once(tries > 0).await {
                Ok(Some(applied)) => return Ok(applied),
                Ok(None) | Err(Fault::Conflict) => tries += 1,
                Err(fault) => return Err(fault),
            }
            slowest = slowest.max(began.elapsed());
            let retry_time = (RETRY_TIME + slowest * SLOWEST_TRIES).min(MAX_RETRY_TIME);
            if tries >= fewest_tries && first.elapsed() > retry_time {
                return Err(Fault::Conflict);
            }
            // Look for stalled transactions now, and not when the retries end, since a short
            // timeout may come first.
            self.stall_check.end_stalled(self.database.client()).await;
            // The pause is random, so that conflicting transactions fall out of step, and long
            // enough for one of them to commit.
            let longest = (slowest * PAUSE_IN_TRIES).min(2 * RETRY_TIME).as_micros() as usize;
            tokio::time::sleep(Duration::from_micros(random::below(longest + 1) as u64)).await;
        }
    }

    /// Tries the batch in one transaction. Returns `None` if the ledger changed meanwhile.
    async fn try_once(&mut self, is_retry: bool) -> Result<Option<Applied>, Fault> {
        let mut transaction = Transaction::begin(self.database).await?;
        match self.write(&mut transaction, is_retry).await {
            Ok(Some(applied)) => transaction.commit().await.map(|()| Some(applied)),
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
    ) -> Result<Option<Applied>, Fault> {
        let (batch, units) = (self.batch, self.units.clone());
        let (changes, mut outcomes) = self.write_counters(transaction, &units, is_retry).await?;
        outcomes.extend_from_slice(&self.aside);
        let (receipt, applied) = conclude(batch, outcomes);
        let Some(now) = ledger::advance(transaction, batch, &receipt).await? else {
            return Ok(None);
        };
        rows::write_requests(transaction, &batch.name.name, &changes, now).await?;
        Ok(Some(applied))
    }

    async fn write_counters(
        &mut self,
        transaction: &mut Transaction,
        units: &[&'a Unit<'a>],
        hottest_first: bool,
    ) -> Result<(Changes<'a>, Outcomes), Fault> {
        if matches!(self.batch.work, Work::Holds(_)) {
            return Ok((Changes::default(), holds::write(transaction, self.batch, units).await?));
        }
        let name = &*self.batch.name.name;
        if hottest_first {
            rows::lock(transaction, name, &self.hottest(units)).await?;
        }
        let found =
            rows::read(transaction.session(), &[(name, &plan::lookup(units))]).await?.remove(0);
        self.note_values(units, &found);
        let (changes, outcomes) = plan::changes(self.batch, None, units, &found);
        rows::write_counters(transaction, &[(name, &changes)]).await?;
        Ok((changes, outcomes))
    }

    fn note_values(&mut self, units: &[&'a Unit<'a>], found: &Found) {
        for (unit, cell) in units.iter().zip(&found.cells) {
            let value = cell.value().unwrap_or(0);
            let (seen, changes) = self.contention.entry(&unit.encoded).or_insert((value, 0));
            *changes += u32::from(std::mem::replace(seen, value) != value);
        }
    }

    /// The keys to lock first. Ties stay in order, so a retry that is behind a rival with
    /// the same keys fails at its first statement.
    fn hottest(&self, units: &[&'a Unit<'a>]) -> Vec<&'a str> {
        let mut keys: Vec<_> = units.iter().map(|unit| &*unit.encoded).collect();
        keys.sort_by_cached_key(|key| {
            Reverse(self.contention.get(key).map_or(0, |contention| contention.1))
        });
        keys.truncate(MOST_LOCKED_FIRST);
        keys
    }

    /// Finds the units whose documents others have locked, and defers them.
    async fn defer_locked(&mut self) -> Result<(), Fault> {
        // The search starts at a random key, so that running out of time does not always leave out
        // the same ones.
        let start = random::below(self.units.len().max(1));
        self.units.rotate_left(start);
        let (began, mut search) = (Instant::now(), Search::new(&self.units, Vec::new()));
        while let Some(subset) = search.next_subset() {
            match self.dry_run(&subset).await {
                Ok(()) => search.succeeded(subset),
                Err(Fault::Conflict) => search.failed(subset, &Outcome::Deferred),
                Err(fault) => return Err(fault),
            }
            let (worked, _) = search.progress();
            if began.elapsed() > if worked == 0 { 2 * SEARCH_TIME } else { SEARCH_TIME } {
                search.defer_untried();
            }
        }
        let (mut units, deferred) = search.finish();
        // Every replica writes in this order, so that of two rivals the one ahead never fails.
        units.sort_unstable_by_key(|unit| unit.key);
        self.units = units;
        self.aside.extend(deferred);
        Ok(())
    }

    async fn dry_run(&mut self, subset: &[&'a Unit<'a>]) -> Result<(), Fault> {
        let mut transaction = Transaction::begin_dry_run(self.database).await?;
        let result = async {
            let (changes, _) = self.write_counters(&mut transaction, subset, true).await?;
            let name = &self.batch.name.name;
            rows::write_requests(&mut transaction, name, &changes, DateTime::now()).await
        };
        let result = result.await;
        transaction.roll_back().await;
        result
    }

    /// Defers a random half, so that no key is always the one left out. A lone unit is deferred.
    fn defer_half(&mut self) {
        let mut deferred = self.units.split_off(self.units.len() / 2);
        if !self.units.is_empty() && random::below(2) == 0 {
            std::mem::swap(&mut self.units, &mut deferred);
        }
        self.aside.extend(deferred.into_iter().map(|unit| (unit.key.clone(), Outcome::Deferred)));
    }
}
