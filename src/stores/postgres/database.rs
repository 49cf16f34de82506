//! Everything but a batch's transaction. Each write is one script, so a paused client holds no lock.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::literal::{expiry, text, texts};
use super::session::{self, Pool, Session, field};
use super::statements::{self, BY_INDEX, FEW, NOW, Source};
use super::transaction::Script;
use super::{column, holds};
use crate::stores::contract::{Batch, HoldQuery, KeyType, Writer};
use crate::stores::faults::damaged;
use crate::stores::key::PERIOD_PREFIX;
use crate::stores::logic::encoding::{decode_time, encode_writer};
use crate::stores::logic::plan::{Found, Lookup};
use crate::stores::sql::format::{NAME_COLUMNS, TABLES};
use crate::stores::sql::holds::{HoldRow, TABLE};
use crate::stores::sql::{
    Database, Fault, Layout, Listing, Recorded, Table, Transaction, UserColumn, WriteMode,
};
use crate::stores::{Column, Error, ErrorKind};

/// Makes set-ups, and the recording of names, take turns. The number is "hotcount" in ASCII.
const TAKE_TURNS: &str = "SELECT WHERE pg_advisory_xact_lock(7525361472779939444) IS NULL";

pub const DDL: &str = concat!(include_str!("holds.sql"), include_str!("schema.sql"));

pub struct Postgres {
    pool: Pool,
}

impl Postgres {
    pub fn new(pool: sqlx::PgPool) -> Self {
        Self { pool: Pool::new(pool) }
    }

    async fn run(&self, script: String) -> Result<Vec<PgRow>, Error> {
        session::run(&self.pool, script).await
    }

    /// Deletes the rows whose `tableoid` and `ctid` the query selects by an index. It counts all that
    /// were selected, since one that has just been updated is selected, but is not yet there to delete.
    async fn delete_found(&self, table: &str, query: &str) -> Result<u64, Error> {
        let delete = statements::delete_found(table, query);
        let script =
            format!("{BY_INDEX} SET LOCAL enable_sort = off; {delete} SELECT count(*) FROM found");
        field(self.run(transaction(&script)).await?.first().ok_or_else(|| damaged("row"))?, 0)
    }
}

fn transaction(statements: &str) -> String {
    format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '5s'; {statements}; COMMIT;"
    )
}

fn renewal(keep: Duration) -> String {
    format!("UPDATE hotcount_ledger SET expires_at = {}", expiry(keep))
}

fn recorded(row: &PgRow) -> Result<Recorded, Error> {
    let [name, kind, key_type, value_column, key_column] = [0, 1, 2, 3, 4].map(|at| field(row, at));
    Ok(Recorded::from_columns([name?, kind?, key_type?, value_column?, key_column?]))
}

#[async_trait]
impl Database for Postgres {
    const DDL: &str = DDL;
    const HOLDS_DDL: &str = holds::DDL;

    fn connections(&self) -> usize {
        self.pool.size()
    }

    fn is_pool_empty(&self) -> bool {
        self.pool.is_empty()
    }

    async fn time(&self) -> Result<SystemTime, Error> {
        let query = format!("SELECT {NOW}");
        decode_time(field(self.run(query).await?.first().ok_or_else(|| damaged("row"))?, 0)?)
    }

    async fn layout(&self) -> Result<Layout, Error> {
        let query = format!(
            "SHOW server_encoding; SELECT t FROM unnest({}) t WHERE to_regclass(t) IS NOT NULL",
            texts(TABLES.into_iter().chain([TABLE]))
        );
        let rows = self.run(query).await?;
        let mut tables =
            rows.iter().map(|row| field(row, 0)).collect::<Result<Vec<String>, _>>()?;
        // In any other encoding, one key that the server cannot encode would fail a whole script.
        if !matches!(tables.first().map(String::as_str), Some("UTF8" | "SQL_ASCII")) {
            return Err(Error::new(ErrorKind::Unsupported, "the database's encoding must be UTF8"));
        }
        tables.remove(0);
        let mut version = None;
        if tables.iter().any(|table| table == "hotcount_format") {
            let query = "SELECT version FROM hotcount_format ORDER BY version DESC LIMIT 1";
            version = self.run(query.into()).await?.first().map(|row| field(row, 0)).transpose()?;
        }
        Ok(Layout { version, tables })
    }

    async fn create(&self, ddl: &'static str) -> Result<(), Error> {
        let script = format!("SET LOCAL client_min_messages = warning; {TAKE_TURNS}; {ddl}");
        self.run(transaction(&script)).await.map(drop)
    }

    async fn inspect(&self, column: &Column, key_type: KeyType) -> Result<UserColumn, Error> {
        column::inspect(&self.pool, column, key_type).await
    }

    async fn record(&self, new: &Recorded) -> Result<Vec<Recorded>, Error> {
        let [name, kind, key_type, value_column, key_column] =
            [&new.name, &new.kind, &new.key_type, &new.value_column, &new.key_column]
                .map(|field| text(field));
        let same_column = format!("value_column = {value_column} AND value_column <> ''");
        let script = format!(
            "{TAKE_TURNS};
             INSERT INTO hotcount_names ({NAME_COLUMNS})
             SELECT {name}, {kind}, {key_type}, {value_column}, {key_column}
             WHERE NOT EXISTS (SELECT FROM hotcount_names WHERE {same_column} AND kind <> {kind})
             ON CONFLICT DO NOTHING;
             SELECT {NAME_COLUMNS} FROM hotcount_names WHERE name = {name} OR {same_column}"
        );
        self.run(transaction(&script)).await?.iter().map(recorded).collect()
    }

    async fn names(&self) -> Result<Vec<Recorded>, Error> {
        self.run(format!("SELECT {NAME_COLUMNS} FROM hotcount_names"))
            .await?
            .iter()
            .map(recorded)
            .collect()
    }

    async fn delete_rows(
        &self,
        (table, key): (&str, &str),
        name: &str,
        limit: u64,
    ) -> Result<u64, Error> {
        let name = text(name);
        let rows = format!(
            "SELECT tableoid, ctid FROM {table} WHERE name = {name} ORDER BY {key} LIMIT {limit} FOR UPDATE"
        );
        self.delete_found(table, &rows).await
    }

    async fn rename(&self, new: &Recorded) -> Result<(), Error> {
        let [name, value_column, key_column] =
            [&new.name, &new.value_column, &new.key_column].map(|field| text(field));
        let script = format!(
            "{TAKE_TURNS}; UPDATE hotcount_names \
             SET value_column = {value_column}, key_column = {key_column} WHERE name = {name}"
        );
        self.run(transaction(&script)).await.map(drop)
    }

    async fn register(&self, writer: Writer, keep: Duration) -> Result<(), Error> {
        let statement = format!(
            "INSERT INTO hotcount_ledger (writer, batch, receipt, expires_at) \
             VALUES ('{}', 0, '[]', {}) ON CONFLICT DO NOTHING",
            encode_writer(writer),
            expiry(keep)
        );
        self.run(transaction(&statement)).await.map(drop)
    }

    async fn renew_free(&self, writers: &[Writer], keep: Duration) -> Result<Vec<Writer>, Error> {
        let update = renewal(keep);
        let free = format!(
            "{update} WHERE writer IN (SELECT writer FROM hotcount_ledger \
             WHERE writer = ANY ({}) FOR UPDATE SKIP LOCKED) RETURNING writer",
            texts(writers.iter().map(|writer| encode_writer(*writer)))
        );
        let rows = self.run(transaction(&free)).await?;
        let renewed =
            rows.iter().map(|row| field(row, 0)).collect::<Result<HashSet<String>, _>>()?;
        Ok(writers
            .iter()
            .copied()
            .filter(|writer| !renewed.contains(&encode_writer(*writer)))
            .collect())
    }

    async fn renew_one(&self, writer: Writer, keep: Duration) -> Result<(), Error> {
        let statement = format!("{} WHERE writer = '{}'", renewal(keep), encode_writer(writer));
        self.run(transaction(&statement)).await.map(drop)
    }

    async fn prune(&self, limit: u64) -> Result<bool, Error> {
        let delete = |table| {
            let expired = format!(
                "SELECT tableoid, ctid FROM {table} WHERE expires_at < now() \
                 ORDER BY expires_at LIMIT {limit} FOR UPDATE SKIP LOCKED"
            );
            let delete = statements::delete_found(table, &expired);
            format!("{delete} SELECT (count(*) = {limit})::text FROM gone;")
        };
        let script = delete("hotcount_ledger") + BY_INDEX + &delete("hotcount_requests");
        let rows = self.run(transaction(&script)).await?;
        rows.iter().try_fold(false, |more, row| Ok(more | field::<bool>(row, 0)?))
    }

    async fn read(&self, table: &Table, lookup: &Lookup<'_>) -> Result<Found, Error> {
        let Lookup { writers, keys, requests } = lookup;
        let parts = [
            (!writers.is_empty()).then(|| statements::numbers(writers)),
            (!keys.is_empty()).then(|| Source::new(table).values(keys, None)),
            (!requests.is_empty()).then(|| statements::records(table, requests)),
        ];
        // One statement has one snapshot.
        let query = parts.into_iter().flatten().collect::<Vec<_>>().join(" UNION ALL ");
        let settings = if keys.len().max(requests.len()) > FEW { BY_INDEX } else { "" };
        statements::found(lookup, &self.run(format!("{settings}{query}")).await?)
    }

    async fn list(
        &self,
        table: &Table,
        listing: Listing<'_>,
        limit: i64,
    ) -> Result<Vec<(Vec<String>, i64)>, Error> {
        let rows = self.run(Source::new(table).list(listing, limit)).await?;
        let parts = |row: &PgRow| (1..row.len()).map(|at| field(row, at)).collect::<Result<_, _>>();
        rows.iter().map(|row| Ok((parts(row)?, field(row, 0)?))).collect()
    }

    async fn sums(
        &self,
        name: &str,
        bounds: [String; 2],
        limit: i64,
    ) -> Result<Vec<(String, i64)>, Error> {
        let [name, from, to] = [name, &bounds[0], &bounds[1]].map(text);
        let query = format!(
            "{BY_INDEX} SELECT substr(key, {PERIOD_PREFIX} + 1), \
               greatest(least(sum(value), {}), {})::int8 FROM hotcount_counters \
             WHERE name = {name} AND key >= {from} AND key < {to} AND value IS NOT NULL \
             GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {limit}",
            i64::MAX,
            i64::MIN
        );
        self.run(query).await?.iter().map(|row| Ok((field(row, 0)?, field(row, 1)?))).collect()
    }

    async fn delete_before(&self, name: &str, bound: &str, limit: u64) -> Result<u64, Error> {
        let found = format!(
            "SELECT tableoid, ctid FROM hotcount_counters WHERE name = {} AND key < {} \
             ORDER BY key LIMIT {limit} FOR UPDATE SKIP LOCKED",
            text(name),
            text(bound)
        );
        self.delete_found("hotcount_counters", &found).await
    }

    async fn find_holds(
        &self,
        name: &str,
        query: HoldQuery<'_>,
    ) -> Result<(Vec<HoldRow>, i64, bool), Error> {
        holds::was_found(&self.run(holds::find(name, query)).await?)
    }

    async fn prune_holds(&self, name: &str, limit: u64) -> Result<u64, Error> {
        self.delete_found(TABLE, &holds::ended(name, limit)).await
    }

    async fn begin<'a>(
        &'a self,
        batches: &'a [&'a Batch],
        mode: WriteMode,
    ) -> Result<Box<dyn Transaction + 'a>, Fault> {
        Ok(Box::new(Script::begin(Session::acquire(&self.pool).await?, batches, mode)))
    }
}
