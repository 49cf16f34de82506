//! Everything but a batch's transaction.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use sqlx::{AssertSqlSafe, SqliteConnection, SqlitePool};
use tokio::sync::{Mutex, MutexGuard};

use super::errors::{failed, is_read_only};
use super::statements::{self, NOW, Source, json};
use super::transaction::WriteTransaction;
use super::{column, holds};
use crate::stores::contract::{Batch, HoldQuery, KeyType, Writer, undecodable};
use crate::stores::key::PERIOD_PREFIX;
use crate::stores::logic::encoding::{decode_time, encode_writer, millis};
use crate::stores::logic::plan::{Found, Lookup};
use crate::stores::sql::format::NAME_COLUMNS;
use crate::stores::sql::holds::HoldRow;
use crate::stores::sql::{
    Database, Fault, Layout, Listing, Recorded, Table, Transaction, UserColumn, WriteMode, is_empty,
};
use crate::stores::{Column, Error};

pub const DDL: &str = concat!(include_str!("holds.sql"), include_str!("schema.sql"));

pub struct Sqlite {
    pool: SqlitePool,
    /// This process's writers queue here. SQLite's own wait is a sleep and a retry, with no order.
    turn: Mutex<()>,
    /// A write was refused as read-only. It is only a hint, and orders nothing.
    found_read_only: AtomicBool,
    /// Keeps a database in memory alive.
    _keeper: Mutex<Option<SqliteConnection>>,
}

impl Sqlite {
    pub fn new(pool: SqlitePool, keeper: Option<SqliteConnection>) -> Self {
        let (turn, found_read_only) = Default::default();
        Self { pool, turn, found_read_only, _keeper: Mutex::new(keeper) }
    }

    /// Waits for this process's other writers.
    async fn take_turn(&self) -> MutexGuard<'_, ()> {
        let turn = self.turn.lock().await;
        // A connection that opened its file read-only stays so after the file is mended. Closing
        // those of a database in memory would end it.
        if self.found_read_only.swap(false, Relaxed)
            && self.pool.connect_options().get_filename().is_file()
        {
            while let Some(idle) = self.pool.try_acquire() {
                _ = idle.close().await;
            }
        }
        turn
    }

    /// Begins a transaction that takes the write lock at once, because a transaction that reads
    /// first cannot wait for it.
    async fn immediate(&self) -> Result<sqlx::Transaction<'static, sqlx::Sqlite>, Error> {
        self.pool.begin_with("BEGIN IMMEDIATE").await.map_err(failed)
    }

    async fn names_where(
        &self,
        condition: &str,
        parameter: String,
    ) -> Result<Vec<Recorded>, Error> {
        let select = format!("SELECT {NAME_COLUMNS} FROM hotcount_names WHERE {condition}");
        let query = sqlx::query_as(AssertSqlSafe(select)).bind(parameter);
        let rows: Vec<(_, _, _, _, _)> = query.fetch_all(&self.pool).await.map_err(failed)?;
        Ok(rows.into_iter().map(|row| Recorded::from_columns(row.into())).collect())
    }

    /// Runs one statement with one parameter, and counts the rows that it changed.
    async fn write(&self, statement: String, parameter: String) -> Result<u64, Error> {
        let _turn = self.take_turn().await;
        let query = sqlx::query(AssertSqlSafe(statement)).bind(parameter);
        let done = query.execute(&self.pool).await.map_err(failed);
        Ok(done.inspect_err(|error| self.note_failed_write(error))?.rows_affected())
    }
}

#[async_trait]
impl Database for Sqlite {
    const DDL: &str = DDL;
    const HOLDS_DDL: &str = holds::DDL;

    fn connections(&self) -> usize {
        self.pool.options().get_max_connections() as usize
    }

    fn is_pool_empty(&self) -> bool {
        is_empty(&self.pool)
    }

    async fn time(&self) -> Result<SystemTime, Error> {
        let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT {NOW}")));
        decode_time(query.fetch_one(&self.pool).await.map_err(failed)?)
    }

    async fn layout(&self) -> Result<Layout, Error> {
        let query =
            sqlx::query_scalar("SELECT name FROM sqlite_schema WHERE name GLOB 'hotcount_*'");
        let tables: Vec<String> = query.fetch_all(&self.pool).await.map_err(failed)?;
        let mut version = None;
        if tables.iter().any(|table| table == "hotcount_format") {
            let query = sqlx::query_scalar("SELECT max(version) FROM hotcount_format");
            version = query.fetch_one(&self.pool).await.map_err(failed)?;
        }
        Ok(Layout { version, tables })
    }

    async fn create(&self, ddl: &'static str) -> Result<(), Error> {
        let _turn = self.take_turn().await;
        let mut transaction = self.immediate().await?;
        sqlx::query(ddl).persistent(false).execute(&mut *transaction).await.map_err(failed)?;
        transaction.commit().await.map_err(failed)
    }

    async fn inspect(&self, column: &Column, key_type: KeyType) -> Result<UserColumn, Error> {
        column::inspect(&self.pool, column, key_type).await
    }

    async fn record(&self, new: &Recorded) -> Result<Vec<Recorded>, Error> {
        let insert = "INSERT INTO hotcount_names (name, kind, key_type, value_column, key_column) \
            SELECT ?1 ->> 0, ?1 ->> 1, ?1 ->> 2, ?1 ->> 3, ?1 ->> 4 WHERE NOT EXISTS ( \
              SELECT 1 FROM hotcount_names \
              WHERE value_column = ?1 ->> 3 AND value_column <> '' AND kind <> ?1 ->> 1) \
            ON CONFLICT DO NOTHING";
        let row = [&new.name, &new.kind, &new.key_type, &new.value_column, &new.key_column];
        self.write(insert.into(), json(row)).await?;
        let condition = "name = ?1 ->> 0 OR value_column = ?1 ->> 1 AND value_column <> ''";
        self.names_where(condition, json([&new.name, &new.value_column])).await
    }

    async fn names(&self) -> Result<Vec<Recorded>, Error> {
        self.names_where("name <> ?1", String::new()).await
    }

    async fn delete_rows(
        &self,
        (table, key): (&str, &str),
        name: &str,
        limit: u64,
    ) -> Result<u64, Error> {
        let rows = format!("SELECT {key} FROM {table} WHERE name = ?1 LIMIT {limit}");
        self.write(format!("DELETE FROM {table} WHERE ({key}) IN ({rows})"), name.into()).await
    }

    async fn rename(&self, new: &Recorded) -> Result<(), Error> {
        let update = "UPDATE hotcount_names SET value_column = ?1 ->> 1, key_column = ?1 ->> 2 \
            WHERE name = ?1 ->> 0";
        let row = [&new.name, &new.value_column, &new.key_column];
        self.write(update.into(), json(row)).await.map(drop)
    }

    async fn register(&self, writer: Writer, keep: Duration) -> Result<(), Error> {
        let statement = format!(
            "INSERT INTO hotcount_ledger (writer, batch, receipt, expires_at) \
             VALUES (?, 0, '[]', {NOW} + {}) ON CONFLICT DO NOTHING",
            millis(keep)
        );
        self.write(statement, encode_writer(writer)).await.map(drop)
    }

    async fn renew_free(&self, writers: &[Writer], keep: Duration) -> Result<Vec<Writer>, Error> {
        let statement = format!(
            "UPDATE hotcount_ledger SET expires_at = {NOW} + {} \
             WHERE writer IN (SELECT value FROM json_each(?))",
            millis(keep)
        );
        let writers = json(writers.iter().map(|writer| encode_writer(*writer)));
        self.write(statement, writers).await.map(|_| Vec::new())
    }

    async fn prune(&self, limit: u64) -> Result<bool, Error> {
        let mut more = false;
        for (table, key) in [("hotcount_ledger", "writer"), ("hotcount_requests", "name, key, id")]
        {
            let statement = format!(
                "DELETE FROM {table} WHERE ({key}) IN \
                 (SELECT {key} FROM {table} WHERE expires_at < {NOW} LIMIT ?)"
            );
            more |= self.write(statement, limit.to_string()).await? == limit;
        }
        Ok(more)
    }

    async fn read(&self, table: &Table, lookup: &Lookup<'_>) -> Result<Found, Error> {
        let mut connection = self.pool.acquire().await.map_err(failed)?;
        statements::look_up(&mut connection, table, lookup).await
    }

    async fn list(
        &self,
        table: &Table,
        listing: Listing<'_>,
        limit: i64,
    ) -> Result<Vec<(Vec<String>, i64)>, Error> {
        let after = match listing {
            Listing::Top => None,
            Listing::After(after) => after,
            Listing::From(start) => Some(start),
        };
        let query = sqlx::query_as(AssertSqlSafe(Source::new(table).list(listing)));
        let query =
            query.bind(&table.name).bind(after.map(|key| json(table.split(key)))).bind(limit);
        let rows: Vec<(i64, bool, String)> = query.fetch_all(&self.pool).await.map_err(failed)?;
        let row = |(value, is_well_typed, key): (i64, bool, String)| {
            let parts = serde_json::from_str(&key).ok().filter(|_| is_well_typed);
            Ok((parts.ok_or_else(|| undecodable(&key, table.key_type))?, value))
        };
        rows.into_iter().map(row).collect()
    }

    fn note_failed_write(&self, error: &Error) {
        self.found_read_only.fetch_or(is_read_only(error), Relaxed);
    }

    async fn sums(
        &self,
        name: &str,
        bounds: [String; 2],
        limit: i64,
    ) -> Result<Vec<(String, i64)>, Error> {
        let query = format!(
            "SELECT substr(key, {PERIOD_PREFIX} + 1), sum(value) FROM hotcount_counters \
             WHERE name = ? AND key >= ? AND key < ? GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT ?"
        );
        let query =
            sqlx::query_as(AssertSqlSafe(query)).bind(name).bind(&bounds[0]).bind(&bounds[1]);
        query.bind(limit).fetch_all(&self.pool).await.map_err(failed)
    }

    async fn delete_before(&self, name: &str, bound: &str, limit: u64) -> Result<u64, Error> {
        let statement = format!(
            "DELETE FROM hotcount_counters WHERE name = ?1 ->> 0 AND key IN (SELECT key \
             FROM hotcount_counters WHERE name = ?1 ->> 0 AND key < ?1 ->> 1 ORDER BY key LIMIT {limit})"
        );
        self.write(statement, json([name, bound])).await
    }

    async fn find_holds(
        &self,
        name: &str,
        query: HoldQuery<'_>,
    ) -> Result<(Vec<HoldRow>, i64, bool), Error> {
        let mut connection = self.pool.acquire().await.map_err(failed)?;
        holds::find(&mut connection, name, query).await.map_err(failed)
    }

    async fn prune_holds(&self, name: &str, limit: u64) -> Result<u64, Error> {
        self.write(holds::prune(limit), name.into()).await
    }

    async fn begin<'a>(
        &'a self,
        batches: &'a [&'a Batch],
        mode: WriteMode,
    ) -> Result<Box<dyn Transaction + 'a>, Fault> {
        let turn = self.take_turn().await;
        Ok(Box::new(WriteTransaction::new(self.immediate().await?, batches, mode, turn)))
    }
}
