//! A batch's transaction. It holds the whole database's write lock, so no row is ever busy.

use std::sync::Arc;

use async_trait::async_trait;
use sqlx::{AssertSqlSafe, SqliteConnection};
use tokio::sync::MutexGuard;

use super::errors::{self, code, failed, fault};
use super::statements::{self, NOW, Source, json};
use crate::store::contract::{Batch, Refusal};
use crate::store::logic::encoding::{encode_writer, millis};
use crate::store::logic::ledger::Entry;
use crate::store::logic::plan::{Changes, Found, Lookup, Update};
use crate::store::sql::{EntryChange, Fault, Table, Transaction};
use crate::store::{Error, ErrorKind};

pub struct WriteTransaction<'a> {
    /// sqlx's own transaction rolls back on drop without closing a database that is in memory.
    open: Option<Open>,
    batches: &'a [&'a Batch],
    _turn: MutexGuard<'a, ()>,
}

type Open = sqlx::Transaction<'static, sqlx::Sqlite>;

fn ended() -> Error {
    Error::new(ErrorKind::Unavailable, "the transaction has ended")
}

impl<'a> WriteTransaction<'a> {
    pub fn new(open: Open, batches: &'a [&'a Batch], turn: MutexGuard<'a, ()>) -> Self {
        Self { open: Some(open), batches, _turn: turn }
    }

    fn connection(&mut self) -> Result<&mut SqliteConnection, Error> {
        self.open.as_deref_mut().ok_or_else(ended)
    }

    async fn execute(&mut self, statement: &'static str) -> Result<(), Fault> {
        sqlx::query(statement).execute(self.connection()?).await.map(drop).map_err(fault)
    }

    /// Runs a statement that takes the name as `?1` and a list as `?2`.
    async fn for_each(
        &mut self,
        table: &Table,
        statement: String,
        list: String,
    ) -> Result<u64, Fault> {
        let query = sqlx::query(AssertSqlSafe(statement)).bind(&table.name).bind(list);
        Ok(query.execute(self.connection()?).await.map_err(fault)?.rows_affected())
    }

    async fn update(&mut self, table: &Table, updates: &[Update<'_>]) -> Result<(), Fault> {
        if table.column.is_none() {
            let list = json(updates.iter().map(|update| (update.key, update.new)));
            let upsert = "INSERT INTO hotcount_counters (name, key, value) \
                SELECT ?1, value ->> 0, value ->> 1 FROM json_each(?2) WHERE true \
                ON CONFLICT (name, key) DO UPDATE SET value = excluded.value";
            return self.for_each(table, upsert.into(), list).await.map(drop);
        }
        let source = Source::new(table);
        let Source { from, value, .. } = &source;
        // Each row gets an update of its own, relative to its current value, to keep what one row's
        // trigger adds to a later row.
        let statement = format!(
            "UPDATE {from} SET {value} = coalesce(t.{value}, 0) - ?3 + ?2 WHERE {}",
            source.matches("?1")
        );
        let statement = Arc::<str>::from(statement);
        for Update { key, old, new } in updates {
            let query = sqlx::query(AssertSqlSafe(statement.clone()))
                .bind(key)
                .bind(new)
                .bind(old.value().unwrap_or(0));
            match query.execute(self.connection()?).await {
                Ok(done) if done.rows_affected() == 1 => {}
                // A trigger skipped the row.
                Ok(_) => return Err(Fault::Refused(Refusal::Unstorable)),
                Err(error) if code(&error) == Some(errors::ERROR) => {
                    // If the statement still compiles, a function in a trigger failed on this row.
                    let explain = sqlx::query(AssertSqlSafe(format!("EXPLAIN {statement}")));
                    explain.persistent(false).execute(self.connection()?).await.map_err(fault)?;
                    return Err(Fault::Refused(Refusal::Unstorable));
                }
                Err(error) => return Err(fault(error)),
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Transaction for WriteTransaction<'_> {
    async fn entries(&mut self) -> Result<Vec<Option<Entry>>, Fault> {
        let mut entries = Vec::with_capacity(self.batches.len());
        for batch in self.batches {
            let query =
                sqlx::query_as("SELECT batch, receipt FROM hotcount_ledger WHERE writer = ?");
            let query = query.bind(encode_writer(batch.writer));
            let row = query.fetch_optional(self.connection()?).await.map_err(fault)?;
            entries.push(row.map(|(number, receipt)| Entry { number, receipt }));
        }
        Ok(entries)
    }

    async fn lock(&mut self, table: &Table, lookup: &Lookup<'_>) -> Result<Found, Fault> {
        Ok(statements::look_up(self.connection()?, table, lookup).await?)
    }

    async fn write(&mut self, table: &Table, changes: &Changes<'_>) -> Result<(), Fault> {
        if !changes.updates.is_empty() {
            self.update(table, &changes.updates).await?;
        }
        if !changes.deletes.is_empty() {
            let delete = "DELETE FROM hotcount_counters \
                WHERE name = ?1 AND key IN (SELECT value FROM json_each(?2))";
            self.for_each(table, delete.into(), json(&changes.deletes)).await?;
        }
        // With one writer at a time, a new request cannot meet a duplicate.
        let requests: Vec<_> =
            changes.new_requests.iter().chain(&changes.changed_requests).collect();
        if !requests.is_empty() {
            let upsert = format!(
                "INSERT INTO hotcount_requests (name, key, id, record, expires_at) \
                 SELECT ?1, value ->> 0, value ->> 1, value ->> 2, {NOW} + {} \
                 FROM json_each(?2) WHERE true ON CONFLICT (name, key, id) DO UPDATE \
                 SET record = excluded.record, expires_at = max(expires_at, excluded.expires_at)",
                millis(changes.keep_requests)
            );
            self.for_each(table, upsert, json(requests.iter().map(|r| (r.key, r.id, &r.record))))
                .await?;
        }
        Ok(())
    }

    async fn savepoint(&mut self) -> Result<(), Fault> {
        self.execute("SAVEPOINT part").await
    }

    async fn release_savepoint(&mut self) -> Result<(), Fault> {
        self.execute("RELEASE part").await
    }

    async fn roll_back_to_savepoint(&mut self) -> Result<bool, Fault> {
        // `RAISE(ROLLBACK)` and `ON CONFLICT ROLLBACK` leave no savepoint to return to.
        Ok(self.execute("ROLLBACK TO part; RELEASE part").await.is_ok())
    }

    async fn commit(&mut self, changes: &[EntryChange]) -> Result<(), Fault> {
        const ADVANCE: &str =
            "UPDATE hotcount_ledger SET batch = batch + 1, receipt = ? WHERE writer = ?";
        const TOUCH: &str =
            "UPDATE hotcount_ledger SET expires_at = expires_at + 1 WHERE writer = ?";
        for (batch, change) in self.batches.iter().zip(changes) {
            let query = match change {
                EntryChange::Nothing => continue,
                EntryChange::Advance(receipt) => sqlx::query(ADVANCE).bind(receipt),
                EntryChange::Touch => sqlx::query(TOUCH),
            };
            query
                .bind(encode_writer(batch.writer))
                .execute(self.connection()?)
                .await
                .map_err(fault)?;
        }
        self.open.take().ok_or_else(ended)?.commit().await.map_err(|error| match code(&error) {
            Some(errors::BUSY | errors::CONSTRAINT) => fault(error),
            _ => Fault::unconfirmed(failed(error)),
        })
    }

    async fn close(&mut self) {
        if let Some(open) = self.open.take() {
            let _ = open.rollback().await;
        }
    }
}
