//! A batch's transaction. It holds the whole database's write lock, so no row is ever busy.

use std::sync::Arc;

use async_trait::async_trait;
use sqlx::{AssertSqlSafe, SqliteConnection};
use tokio::sync::MutexGuard;

use super::dialect::NOW;
use super::errors::{self, code, failed, fault};
use super::holds;
use super::statements::{self, json};
use crate::stores::contract::{Batch, Refusal};
use crate::stores::logic::encoding::{encode_writer, millis};
use crate::stores::logic::holds::Written;
use crate::stores::logic::ledger::Entry;
use crate::stores::logic::plan::{Changes, Found, Lookup, Update};
use crate::stores::sql::{
    EntryChange, Fault, ReadHolds, Table, Transaction, UserColumn, WriteMode, quoted,
};
use crate::stores::{Error, ErrorKind};

pub struct WriteTransaction<'a> {
    /// sqlx's own transaction rolls back on drop without closing a database that is in memory.
    open: Option<Open>,
    batches: &'a [&'a Batch],
    mode: WriteMode,
    _turn: MutexGuard<'a, ()>,
}

type Open = sqlx::Transaction<'static, sqlx::Sqlite>;

fn ended() -> Error {
    Error::new(ErrorKind::Unavailable, "the transaction has ended")
}

impl<'a> WriteTransaction<'a> {
    pub fn new(
        open: Open,
        batches: &'a [&'a Batch],
        mode: WriteMode,
        turn: MutexGuard<'a, ()>,
    ) -> Self {
        Self { open: Some(open), batches, mode, _turn: turn }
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
    ) -> Result<(), Fault> {
        let query = sqlx::query(AssertSqlSafe(statement)).bind(&table.name).bind(list);
        query.execute(self.connection()?).await.map(drop).map_err(fault)
    }

    async fn write_column(&mut self, table: &Table, changes: &Changes<'_>) -> Result<(), Fault> {
        let (updates, inserts) = changes.updates_and_inserts();
        for (statement, rows) in
            [(statements::update(table), updates), (statements::insert(table), inserts)]
        {
            let statement = Arc::<str>::from(statement);
            for Update { key, old, new } in rows {
                let query = sqlx::query(AssertSqlSafe(statement.clone()));
                let query = query.bind(json(table.split(key))).bind(new);
                let query = query.bind(old.value().unwrap_or(0));
                if query.execute(self.connection()?).await.map_err(fault)?.rows_affected() == 0 {
                    let reason =
                        "a trigger skipped the row, or another row has an equal key".into();
                    return Err(Fault::Refused(Refusal::Unstorable, reason));
                }
            }
        }
        Ok(())
    }

    /// How many rows of the table break a foreign key, if it has a deferred one. SQLite checks those
    /// only at the commit, which is too late to tell which key is at fault.
    async fn broken_references(&mut self, column: &UserColumn) -> Result<i64, Fault> {
        let query = format!(
            "SELECT CASE WHEN foreign_keys AND sql LIKE '%deferred%' \
               THEN (SELECT count(*) FROM pragma_foreign_key_check(?1, ?2)) ELSE 0 END \
             FROM pragma_foreign_keys, {}.sqlite_schema WHERE name = ?1",
            quoted(&column.schema)
        );
        let query =
            sqlx::query_scalar(AssertSqlSafe(query)).bind(&column.table).bind(&column.schema);
        query.fetch_one(self.connection()?).await.map_err(fault)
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
        match &table.column {
            _ if changes.updates.is_empty() => {}
            Some(column) if self.mode == WriteMode::InSubsets => {
                let before = self.broken_references(column).await?;
                self.write_column(table, changes).await?;
                if self.broken_references(column).await? > before {
                    let reason = "SQLite: a deferred FOREIGN KEY constraint failed".into();
                    return Err(Fault::Refused(Refusal::Unstorable, reason));
                }
            }
            Some(_) => self.write_column(table, changes).await?,
            None => {
                let list = json(changes.updates.iter().map(|update| (update.key, update.new)));
                let upsert = "INSERT INTO hotcount_counters (name, key, value) \
                    SELECT ?1, value ->> 0, value ->> 1 FROM json_each(?2) WHERE true \
                    ON CONFLICT (name, key) DO UPDATE SET value = excluded.value";
                self.for_each(table, upsert.into(), list).await?;
            }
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

    async fn read_holds(
        &mut self,
        name: &str,
        orders: &[&str],
        _: bool,
    ) -> Result<ReadHolds, Fault> {
        let rows = holds::read(self.connection()?, name, orders).await.map_err(fault)?;
        Ok(ReadHolds::from_rows(&rows)?)
    }

    async fn write_holds(
        &mut self,
        name: &str,
        holds: &[Written<'_>],
        _: bool,
    ) -> Result<(), Fault> {
        holds::write(self.connection()?, name, holds).await.map_err(fault)
    }

    async fn savepoint(&mut self) -> Result<(), Fault> {
        self.execute("SAVEPOINT subset").await
    }

    async fn release_savepoint(&mut self) -> Result<(), Fault> {
        self.execute("RELEASE subset").await
    }

    async fn roll_back_to_savepoint(&mut self) -> Result<bool, Fault> {
        // `RAISE(ROLLBACK)` and `ON CONFLICT ROLLBACK` leave no savepoint to return to.
        Ok(self.execute("ROLLBACK TO subset; RELEASE subset").await.is_ok())
    }

    async fn commit(&mut self, changes: &[EntryChange]) -> Result<(), Fault> {
        const ADVANCE: &str = "UPDATE hotcount_ledger SET batch = ?, receipt = ? WHERE writer = ?";
        const TOUCH: &str =
            "UPDATE hotcount_ledger SET expires_at = expires_at + 1 WHERE writer = ?";
        for (batch, change) in self.batches.iter().zip(changes) {
            let query = match change {
                EntryChange::Nothing => continue,
                EntryChange::Advance(receipt) => {
                    sqlx::query(ADVANCE).bind(batch.number.cast_signed()).bind(receipt)
                }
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
