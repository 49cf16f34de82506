//! Everything but a batch's transaction.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use sqlx::Row;
use sqlx::mysql::MySqlRow;

use super::literal::{Target, bytes, probes};
use super::session::{self, Isolation, PACKET_BYTES, Pool, Session, WAIT, field, nullable, tagged};
use super::statements::{self, FOR_UPDATE, NOW, REQUESTS, Source, request_matches};
use super::transaction::Script;
use super::{column, holds, ledger};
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

pub const DDL: &str = concat!(include_str!("holds.sql"), include_str!("schema.sql"));

pub struct MySql {
    pool: Pool,
}

impl MySql {
    pub fn new(pool: sqlx::MySqlPool) -> Self {
        Self { pool: Pool::new(pool) }
    }
}

/// Checks the server's version, its packet limit, and the connection's database.
fn check_server(row: &MySqlRow) -> Result<(), Error> {
    let version: String = field(row, 1)?;
    let numbers: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
    // These versions are the first with both JSON_TABLE and SKIP LOCKED.
    let least = if version.contains("MariaDB") { [10, 6] } else { [8, 0] };
    if numbers[..] < least[..] {
        let message = format!("the server is {version}; hotcount needs MySQL 8.0 or MariaDB 10.6");
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let packet: usize = field(row, 2)?;
    if packet < PACKET_BYTES {
        let message = format!("max_allowed_packet is {packet}; hotcount needs {PACKET_BYTES}");
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let message = "the connection has no database; name one, as in mysql://host/database";
    nullable(row, 3)?.map(drop).ok_or_else(|| Error::new(ErrorKind::Invalid, message))
}

fn encode_writers(writers: &[Writer]) -> Vec<String> {
    writers.iter().copied().map(encode_writer).collect()
}

fn recorded(row: &MySqlRow) -> Result<Recorded, Error> {
    let [name, kind, key_type, value_column, key_column] = [1, 2, 3, 4, 5].map(|at| field(row, at));
    Ok(Recorded::from_columns([name?, kind?, key_type?, value_column?, key_column?]))
}

#[async_trait]
impl Database for MySql {
    const DDL: &str = DDL;
    const HOLDS_DDL: &str = holds::DDL;

    fn connections(&self) -> usize {
        self.pool.size()
    }

    fn is_pool_empty(&self) -> bool {
        self.pool.is_empty()
    }

    async fn time(&self) -> Result<SystemTime, Error> {
        let rows = session::read(&self.pool, vec![format!("SELECT {NOW}")]).await?;
        decode_time(field(rows.first().ok_or_else(|| damaged("row"))?, 0)?)
    }

    async fn layout(&self) -> Result<Layout, Error> {
        let server = "SELECT 'server', VERSION(), @@max_allowed_packet, DATABASE()".into();
        let catalogue = format!(
            "SELECT 'table', TABLE_NAME, ENGINE FROM information_schema.TABLES \
             WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME IN ('{TABLE}', '{}')",
            TABLES.join("', '")
        );
        let rows = session::read(&self.pool, vec![server, catalogue]).await?;
        check_server(rows.first().ok_or_else(|| damaged("row"))?)?;
        let mut layout = Layout { version: None, tables: Vec::new() };
        for row in tagged(&rows, "table") {
            let table: String = field(row, 1)?;
            if nullable(row, 2)? != Some("InnoDB") {
                let message = format!("{table} must be an InnoDB table");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            layout.tables.push(table);
        }
        if layout.tables.iter().any(|table| table == "hotcount_format") {
            let query = "SELECT version FROM hotcount_format ORDER BY version DESC LIMIT 1";
            let rows = session::read(&self.pool, vec![query.into()]).await?;
            layout.version = rows.first().map(|row| field(row, 0)).transpose()?;
        }
        Ok(layout)
    }

    async fn create(&self, ddl: &'static str) -> Result<(), Error> {
        // The server makes those who create one table take turns.
        let script = ddl.trim_end().trim_end_matches(';');
        session::write(&self.pool, vec![script.into()]).await.map(drop)
    }

    async fn inspect(&self, column: &Column, key_type: KeyType) -> Result<UserColumn, Error> {
        column::inspect(&self.pool, column, key_type).await
    }

    async fn record(&self, new: &Recorded) -> Result<Vec<Recorded>, Error> {
        let [name, kind, key_type, value_column, key_column] =
            [&new.name, &new.kind, &new.key_type, &new.value_column, &new.key_column].map(bytes);
        let same_column = format!("value_column = {value_column} AND value_column <> ''");
        let statements = vec![
            // Makes the recording of names take turns.
            "SELECT 'turn' FROM hotcount_format FOR UPDATE".into(),
            format!(
                "INSERT INTO hotcount_names ({NAME_COLUMNS}) \
                 SELECT {name}, {kind}, {key_type}, {value_column}, {key_column} FROM DUAL \
                 WHERE NOT EXISTS (SELECT 1 FROM hotcount_names \
                   WHERE name = {name} OR {same_column} AND kind <> {kind})"
            ),
            format!(
                "SELECT 'name', {NAME_COLUMNS} FROM hotcount_names WHERE name = {name} OR {same_column}"
            ),
        ];
        tagged(&session::write(&self.pool, statements).await?, "name").map(recorded).collect()
    }

    async fn names(&self) -> Result<Vec<Recorded>, Error> {
        let select = format!("SELECT 'name', {NAME_COLUMNS} FROM hotcount_names");
        session::read(&self.pool, vec![select]).await?.iter().map(recorded).collect()
    }

    async fn delete_rows(
        &self,
        (table, _): (&str, &str),
        name: &str,
        limit: u64,
    ) -> Result<u64, Error> {
        let delete = format!("DELETE FROM {table} WHERE name = {} LIMIT {limit}", bytes(name));
        let rows = session::write(&self.pool, vec![delete, "SELECT ROW_COUNT()".into()]).await?;
        field(rows.first().ok_or_else(|| damaged("row"))?, 0)
    }

    async fn rename(&self, new: &Recorded) -> Result<(), Error> {
        let [name, value_column, key_column] =
            [&new.name, &new.value_column, &new.key_column].map(bytes);
        let update = format!(
            "UPDATE hotcount_names SET value_column = {value_column}, key_column = {key_column} \
             WHERE name = {name}"
        );
        session::write(&self.pool, vec![update]).await.map(drop)
    }

    async fn register(&self, writer: Writer, keep: Duration) -> Result<(), Error> {
        session::write(&self.pool, vec![ledger::register(writer, keep)]).await.map(drop)
    }

    async fn renew_free(&self, writers: &[Writer], keep: Duration) -> Result<Vec<Writer>, Error> {
        let mut session = Session::begin(&self.pool, Isolation::Latest, WAIT).await?;
        session
            .queue(ledger::numbers(&encode_writers(writers), &format!("{FOR_UPDATE} SKIP LOCKED")));
        let rows = session.ask().await?;
        let locked = |row| writers.get(field::<usize>(row, 1)?).ok_or_else(|| damaged("position"));
        let free = rows.iter().map(|row| locked(row).copied()).collect::<Result<Vec<_>, _>>()?;
        session.finish(ledger::renew(&encode_writers(&free), keep)).await?;
        Ok(writers.iter().copied().filter(|writer| !free.contains(writer)).collect())
    }

    async fn renew_one(&self, writer: Writer, keep: Duration) -> Result<(), Error> {
        session::write(&self.pool, ledger::renew(&[encode_writer(writer)], keep)).await.map(drop)
    }

    async fn prune(&self, limit: u64) -> Result<bool, Error> {
        let expired = format!("expires_at < UTC_TIMESTAMP(6) LIMIT {limit} FOR UPDATE SKIP LOCKED");
        let mut session = Session::begin(&self.pool, Isolation::Latest, WAIT).await?;
        session.queue([
            format!("SELECT 'entry', writer FROM hotcount_ledger WHERE {expired}"),
            format!(
                "SELECT 'request', name, `key`, id FROM hotcount_requests \
                 FORCE INDEX (hotcount_requests_expiry) WHERE {expired}"
            ),
        ]);
        let rows = session.ask().await?;
        let writers: Vec<String> =
            tagged(&rows, "entry").map(|row| field(row, 1)).collect::<Result<_, _>>()?;
        let mut requests = BTreeMap::<&str, Vec<Target<'_>>>::new();
        for row in tagged(&rows, "request") {
            let text = |column| nullable(row, column).map(Option::unwrap_or_default);
            requests.entry(text(1)?).or_default().push((0, vec![text(2)?.into(), text(3)?.into()]));
        }
        let mut deletes = ledger::delete(&writers);
        for (name, targets) in requests {
            deletes.extend(probes(&targets).iter().map(|probe| {
                let matches = request_matches(name, probe);
                format!("DELETE t FROM {}{REQUESTS} WHERE {matches}", probe.join)
            }));
        }
        session.finish(deletes).await?;
        Ok(writers.len().max(rows.len() - writers.len()) as u64 == limit)
    }

    async fn read(&self, table: &Table, lookup: &Lookup<'_>) -> Result<Found, Error> {
        let statements = [
            ledger::numbers(&encode_writers(lookup.writers), ""),
            Source::new(table).values("value", &lookup.keys, ""),
            statements::records(table, &lookup.requests),
        ];
        statements::found(lookup, &session::read(&self.pool, statements.concat()).await?)
    }

    async fn list(
        &self,
        table: &Table,
        listing: Listing<'_>,
        limit: i64,
    ) -> Result<Vec<(Vec<String>, i64)>, Error> {
        let rows = session::read(&self.pool, vec![Source::new(table).list(listing, limit)]).await?;
        let parts =
            |row: &MySqlRow| (1..row.len()).map(|at| field(row, at)).collect::<Result<_, _>>();
        rows.iter().map(|row| Ok((parts(row)?, field(row, 0)?))).collect()
    }

    async fn sums(
        &self,
        name: &str,
        bounds: [String; 2],
        limit: i64,
    ) -> Result<Vec<(String, i64)>, Error> {
        let [name, from, to] = [name, &bounds[0], &bounds[1]].map(bytes);
        let query = format!(
            "SELECT SUBSTRING(`key`, {PERIOD_PREFIX} + 1), GREATEST(LEAST(SUM(value), {}), {}) \
             FROM hotcount_counters FORCE INDEX (PRIMARY) \
             WHERE name = {name} AND `key` >= {from} AND `key` < {to} AND value IS NOT NULL \
             GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {limit}",
            i64::MAX,
            i64::MIN
        );
        let rows = session::read(&self.pool, vec![query]).await?;
        rows.iter().map(|row| Ok((field(row, 0)?, field(row, 1)?))).collect()
    }

    async fn delete_before(&self, name: &str, bound: &str, limit: u64) -> Result<u64, Error> {
        // A `DELETE` of the range would also wait for the first row after it, which is in use.
        let mut session = Session::begin(&self.pool, Isolation::Latest, WAIT).await?;
        session.queue([format!(
            "SELECT `key` FROM hotcount_counters FORCE INDEX (PRIMARY) \
             WHERE name = {} AND `key` < {} ORDER BY `key` LIMIT {limit} FOR UPDATE SKIP LOCKED",
            bytes(name),
            bytes(bound)
        )]);
        let rows = session.ask().await?;
        let keys = rows.iter().map(|row| nullable(row, 0).map(Option::unwrap_or_default));
        let keys: Vec<_> = keys.collect::<Result<_, _>>()?;
        let table = Table { name: name.into(), key_type: KeyType::TEXT, column: None };
        session.finish(Source::new(&table).delete(&keys)).await?;
        Ok(keys.len() as u64)
    }

    async fn find_holds(
        &self,
        name: &str,
        query: HoldQuery<'_>,
    ) -> Result<(Vec<HoldRow>, i64, bool), Error> {
        holds::find(&self.pool, name, query).await
    }

    async fn prune_holds(&self, name: &str, limit: u64) -> Result<u64, Error> {
        holds::prune(&self.pool, name, limit).await
    }

    async fn begin<'a>(
        &'a self,
        batches: &'a [&'a Batch],
        mode: WriteMode,
    ) -> Result<Box<dyn Transaction + 'a>, Fault> {
        Ok(Box::new(Script::begin(&self.pool, batches, mode).await?))
    }
}
