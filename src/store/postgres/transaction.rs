//! A batch's transaction. Statements queue up in a script until a reply is needed.

use std::collections::HashMap;

use async_trait::async_trait;
use sqlx::postgres::PgRow;

use super::errors::{failed, fault, statement_error};
use super::literal::{expiry, integer_column, integers, text, text_column, texts};
use super::session::{Session, field, nullable};
use super::statements::{self, BY_INDEX, FEW, Source};
use crate::store::contract::{Batch, Refusal, Work};
use crate::store::faults::damaged;
use crate::store::sql::format::spell_writer;
use crate::store::sql::{Changes, Entry, Fault, Found, Lookup, Pace, Request, Table, Transaction};

/// How long a paused client can keep its locks.
const STALL: &str = "'3s'";

/// A script this long may draw a reply that overfills the socket's buffers.
const LONG_SCRIPT: usize = 8192;

pub struct Script<'a> {
    session: Session<'a>,
    table: &'a Table,
    batch: &'a Batch,
    queued: String,
    entry: Option<Entry>,
    by_index: bool,
}

impl<'a> Script<'a> {
    pub fn begin(session: Session<'a>, table: &'a Table, batch: &'a Batch, pace: Pace) -> Self {
        let keys = match &batch.work {
            Work::Adds(adds) => adds.len(),
            Work::Calls(calls) => calls.len(),
        };
        // In milliseconds. Long enough to queue behind a few other replicas' batches of this size.
        let wait = match pace {
            Pace::Together if batch.may_defer => (100 + keys / 10).min(900),
            // In parts, this is for the ledger entry, which an earlier attempt may still hold.
            _ => 2000,
        };
        let mut queued = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {wait}; \
             SET LOCAL idle_in_transaction_session_timeout = {STALL}; \
             SELECT 'entry', batch, CASE batch WHEN {} THEN receipt ELSE '' END \
             FROM hotcount_ledger WHERE writer = '{}' FOR UPDATE;",
            batch.number,
            spell_writer(batch.writer)
        );
        if pace == Pace::InParts {
            queued += "SET CONSTRAINTS ALL IMMEDIATE;";
            if batch.may_defer {
                queued += "SET LOCAL lock_timeout = 10;";
            }
        }
        Self { session, table, batch, queued, entry: None, by_index: false }
    }

    fn queue(&mut self, statement: &str) {
        self.queued += statement;
        self.queued.push(';');
    }

    fn expect_lookups(&mut self, count: usize) {
        if count > FEW && !std::mem::replace(&mut self.by_index, true) {
            self.queued += BY_INDEX;
        }
    }

    /// Queues a statement whose reply grows with its length.
    fn queue_query(&mut self, statement: &str) {
        if statement.len() > LONG_SCRIPT {
            // A server that is blocked on sending is not idle, so only this would time it out.
            self.queue(&format!("SET LOCAL tcp_user_timeout = {STALL}"));
        }
        self.queue(statement);
    }

    async fn send(&mut self) -> Result<Vec<PgRow>, Fault> {
        let script = std::mem::take(&mut self.queued);
        let mut rows = self.session.run(script).await.map_err(fault)?;
        if let Some(row) = rows.first()
            && nullable(row, 0)? == Some("entry")
        {
            self.entry = Some(Entry { number: field(row, 1)?, receipt: field(row, 2)? });
            rows.remove(0);
        }
        Ok(rows)
    }

    /// Inserts or updates rows of hotcount's own table, locking them in the order given.
    fn upsert(&self, keys: &[&str], values: &str, set: &str) -> String {
        let row = format!("{}, {}, {values}", text(&self.table.name), text_column(keys));
        format!(
            "INSERT INTO hotcount_counters AS t (name, key, value) {} \
             ON CONFLICT (name, key) DO UPDATE SET value = {set}",
            rows(keys.len(), &row)
        )
    }

    fn queue_requests(&mut self, requests: &[Request<'_>], on_conflict: &str) {
        if requests.is_empty() {
            return;
        }
        let (keys, (ids, records)): (Vec<_>, (Vec<_>, Vec<_>)) =
            requests.iter().map(|request| (request.key, (request.id, &*request.record))).unzip();
        let columns = [keys, ids, records].map(|column| text_column(&column)).join(", ");
        let row = format!("{}, {columns}, {}", text(&self.table.name), expiry(self.batch.keep_ids));
        self.queue(&format!(
            "INSERT INTO hotcount_requests (name, key, id, record, expires_at) {} {on_conflict}",
            rows(requests.len(), &row)
        ));
    }

    async fn commit_entry(&mut self, assignments: &str) -> Result<(), Fault> {
        let writer = spell_writer(self.batch.writer);
        self.queue(&format!(
            "UPDATE hotcount_ledger SET {assignments} WHERE writer = '{writer}'; COMMIT"
        ));
        match self.session.finish(std::mem::take(&mut self.queued)).await {
            Ok(_) => Ok(()),
            Err(error) if statement_error(&error).is_some() => Err(fault(error)),
            Err(error) => Err(Fault::unconfirmed(failed(error))),
        }
    }

    async fn update_column(&mut self, keys: &[&str], values: Vec<i64>) -> Result<(), Fault> {
        if std::mem::take(&mut self.by_index) {
            // The user's triggers should get the plans that they always get.
            self.queue("SET LOCAL enable_seqscan TO DEFAULT");
        }
        let source = Source::new(self.table);
        let (new, key) = match keys {
            [key] => (integer_column(&values), text(key)),
            _ => {
                let new = format!("u.v FROM unnest({}, {}) u(k, v)", texts(keys), integers(values));
                (new, "u.k".into())
            }
        };
        let (Source { from, value, .. }, matches) = (&source, source.matches(&key));
        self.queue_query(&format!("UPDATE {from} SET {value} = {new} WHERE {matches} RETURNING 1"));
        // A trigger can skip a row without a word.
        let skipped = self.send().await?.len() != keys.len();
        if skipped { Err(Fault::Refused(Refusal::Unstorable)) } else { Ok(()) }
    }
}

/// The source of an insert, from its columns.
fn rows(count: usize, columns: &str) -> String {
    if count == 1 { format!("VALUES ({columns})") } else { format!("SELECT {columns}") }
}

#[async_trait]
impl Transaction for Script<'_> {
    async fn entry(&mut self) -> Result<Option<Entry>, Fault> {
        if self.queued.starts_with("BEGIN") {
            self.send().await?;
        }
        Ok(self.entry.take())
    }

    async fn add(&mut self, deltas: &[(&str, i64)]) -> Result<bool, Fault> {
        if self.table.column.is_some() {
            return Ok(false);
        }
        let (keys, deltas): (Vec<_>, Vec<_>) = deltas.iter().copied().unzip();
        let sum = "coalesce(t.value, 0) + excluded.value";
        self.queue(&self.upsert(&keys, &integer_column(&deltas), sum));
        Ok(true)
    }

    async fn busy(&mut self, keys: &[&str]) -> Result<Vec<usize>, Fault> {
        self.expect_lookups(keys.len());
        self.queue_query(&Source::new(self.table).busy(keys));
        let rows = self.send().await?;
        rows.iter().map(|row| Ok(field::<usize>(row, 1)?.wrapping_sub(1))).collect()
    }

    async fn lock(&mut self, lookup: &Lookup<'_>) -> Result<Found, Fault> {
        self.expect_lookups(lookup.keys.len().max(lookup.requests.len()));
        self.queue_query(&match self.table.column {
            Some(_) => Source::new(self.table).values(&lookup.keys, Some("FOR NO KEY UPDATE")),
            // Only an insert can lock a key that has no row yet.
            None => self.upsert(&lookup.keys, "NULL", "t.value RETURNING 'own', key, value"),
        });
        if !lookup.requests.is_empty() {
            // A statement of its own, so that its snapshot is taken after the wait for the locks.
            self.queue_query(&statements::records(self.table, &lookup.requests));
        }
        let rows = self.send().await?;
        let mut found = statements::found(lookup, &rows)?;
        if self.table.column.is_none() {
            let mut cells = HashMap::with_capacity(lookup.keys.len());
            for row in rows.iter().take(lookup.keys.len()) {
                cells.insert(nullable(row, 1)?, statements::cell(row)?);
            }
            for (key, cell) in lookup.keys.iter().zip(&mut found.cells) {
                *cell = *cells.get(&Some(*key)).ok_or_else(|| damaged("key"))?;
            }
        }
        Ok(found)
    }

    async fn write(&mut self, changes: &Changes<'_>) -> Result<(), Fault> {
        if !changes.updates.is_empty() {
            let (keys, values): (Vec<_>, Vec<_>) =
                changes.updates.iter().map(|update| (update.key, update.new)).unzip();
            if self.table.column.is_some() {
                self.update_column(&keys, values).await?;
            } else {
                self.queue(&self.upsert(&keys, &integer_column(&values), "excluded.value"));
            }
        }
        if !changes.deletes.is_empty() {
            let source = Source::new(self.table);
            let rows = source.each("t.tableoid, t.ctid", &changes.deletes, "OFFSET 0");
            let found = format!("SELECT f.* FROM {rows}");
            let delete = statements::delete_found("hotcount_counters", &found);
            self.queue(&format!("{delete} SELECT WHERE false"));
        }
        self.queue_requests(&changes.new_requests, "");
        self.queue_requests(
            &changes.changed_requests,
            "ON CONFLICT (name, key, id) DO UPDATE SET record = excluded.record, \
             expires_at = greatest(hotcount_requests.expires_at, excluded.expires_at)",
        );
        Ok(())
    }

    async fn mark(&mut self) -> Result<(), Fault> {
        self.queue("SAVEPOINT part");
        Ok(())
    }

    async fn keep(&mut self) -> Result<(), Fault> {
        self.queue("RELEASE part");
        self.send().await.map(drop)
    }

    async fn undo(&mut self) -> Result<bool, Fault> {
        self.queued = "ROLLBACK TO part; RELEASE part;".into();
        self.by_index = false;
        Ok(true)
    }

    async fn commit(&mut self, receipt: &str) -> Result<(), Fault> {
        self.commit_entry(&format!("batch = {}, receipt = {}", self.batch.number, text(receipt)))
            .await
    }

    async fn confirm(&mut self) -> Result<(), Fault> {
        self.commit_entry("expires_at = expires_at + interval '1 microsecond'").await
    }

    async fn close(&mut self) {
        self.session.roll_back().await;
    }
}
