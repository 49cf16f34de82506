//! The statements on `hotcount_holds`, and the reading of their replies.

use std::time::Duration;

use sqlx::mysql::MySqlRow;
use sqlx::{AssertSqlSafe, Executor, MySqlConnection};

use super::errors::failed;
use super::literal::{Probe, bytes, lists, probes};
use super::session::{self, Isolation, Pool, Session, WAIT, field, tagged};
use super::statements::{FOR_UPDATE, NOW};
use crate::stores::Error;
use crate::stores::contract::HoldQuery;
use crate::stores::faults::damaged;
use crate::stores::logic::encoding::millis;
use crate::stores::logic::holds::{Written, encode_lines};
use crate::stores::sql::holds::{COLUMNS, HoldRow, ReadHolds, TABLE};

pub const DDL: &str = include_str!("holds.sql");

const BY_ID: &str = "hotcount_holds t FORCE INDEX (PRIMARY)";
const BY_TIME: &str = "hotcount_holds t FORCE INDEX (hotcount_holds_expiry)";

fn holds(rows: &[MySqlRow], tag: &str) -> Result<Vec<HoldRow>, Error> {
    let hold = |row| Ok((field(row, 1)?, field(row, 2)?, field(row, 3)?, field(row, 4)?));
    tagged(rows, tag).map(hold).collect()
}

fn last(rows: &[MySqlRow]) -> Result<&MySqlRow, Error> {
    rows.last().ok_or_else(|| damaged("row"))
}

/// Statements that begin with `verb`, and visit each order's row by its primary key.
fn for_each(verb: &str, name: &str, orders: &[impl AsRef<str>], ending: &str) -> Vec<String> {
    let targets = Vec::from_iter(orders.iter().map(|order| (0, vec![order.as_ref().into()])));
    let statement = |Probe { join, texts, .. }| {
        let (name, id) = (bytes(name), &texts[0]);
        format!("{verb} FROM {join}{BY_ID} WHERE t.name = {name} AND t.id = {id} {ending}")
    };
    probes(&targets).into_iter().map(statement).collect()
}

pub fn read(name: &str, orders: &[&str], lock: bool) -> Vec<String> {
    let select =
        |tag, ending| for_each(&format!("SELECT '{tag}', t.id, {COLUMNS}"), name, orders, ending);
    let skipping = format!("{FOR_UPDATE} SKIP LOCKED");
    let locking = if lock { select("locked", &skipping) } else { Vec::new() };
    [locking, select("seen", ""), vec![format!("SELECT 'now', {NOW}")]].concat()
}

pub fn was_read(rows: &[MySqlRow]) -> Result<ReadHolds, Error> {
    let now = field(last(rows)?, 1)?;
    Ok(ReadHolds { locked: holds(rows, "locked")?, seen: holds(rows, "seen")?, now })
}

pub fn write(name: &str, holds: &[Written<'_>], are_new: bool) -> Vec<String> {
    let row = |Written { order, record, .. }: &Written<'_>| {
        let [name, order, state, cart] =
            [name, order, record.state.as_str(), &encode_lines(&record.lines)].map(bytes);
        format!("({name},{order},{state},{},{cart})", record.expires_at)
    };
    let update = "ON DUPLICATE KEY UPDATE state = VALUES(state), expires_at = VALUES(expires_at)";
    let insert = |rows| {
        let ending = if are_new { "" } else { update };
        format!("INSERT INTO {TABLE} (name, id, state, expires_at, cart) VALUES {rows} {ending}")
    };
    lists(holds.iter().map(row)).into_iter().map(insert).collect()
}

pub async fn find(
    pool: &Pool,
    name: &str,
    query: HoldQuery<'_>,
) -> Result<(Vec<HoldRow>, i64, bool), Error> {
    let (select, name) = (format!("SELECT 'hold', t.id, {COLUMNS} FROM"), bytes(name));
    let select = match query {
        HoldQuery::Order(order) => {
            format!("{select} {BY_ID} WHERE name = {name} AND id = {}", bytes(order))
        }
        HoldQuery::Held { after: (time, order), only_due, limit } => format!(
            "{select} {BY_TIME} WHERE name = {name} AND state = _binary'held' \
             AND (expires_at > {time} OR expires_at = {time} AND id > {}) {} \
             ORDER BY expires_at, id LIMIT {limit}",
            bytes(order),
            if only_due { format!("AND expires_at <= {NOW}") } else { String::new() }
        ),
    };
    let rest = format!("SELECT 'now', {NOW}, EXISTS (SELECT 1 FROM {BY_ID} WHERE name = {name})");
    let rows = session::read(pool, vec![select, rest]).await?;
    Ok((holds(&rows, "hold")?, field(last(&rows)?, 1)?, field::<u8>(last(&rows)?, 2)? == 1))
}

pub async fn prune(pool: &Pool, name: &str, limit: u64) -> Result<u64, Error> {
    let mut session = Session::begin(pool, Isolation::Latest, WAIT).await?;
    session.queue([format!(
        "SELECT t.id FROM {BY_TIME} WHERE name = {} AND expires_at < {NOW} \
         AND state IN (_binary'confirmed', _binary'cancelled', _binary'expired') \
         LIMIT {limit} FOR UPDATE SKIP LOCKED",
        bytes(name)
    )]);
    let rows = session.ask().await?;
    let orders: Vec<String> = rows.iter().map(|row| field(row, 0)).collect::<Result<_, _>>()?;
    session.finish(for_each("DELETE t", name, &orders, "")).await?;
    Ok(orders.len() as u64)
}

/// Confirms a hold on the user's connection, and returns its state afterwards.
pub(crate) async fn confirm(
    connection: &mut MySqlConnection,
    (name, order): (&str, &str),
    keep: Duration,
) -> Result<Option<String>, Error> {
    let row = format!("name = {} AND id = {}", bytes(name), bytes(order));
    // The lock comes first, since a statement's time is that of its start. The last read locks too, or
    // it would see the snapshot of the user's transaction.
    let script = format!(
        "SELECT _binary'lock' FROM {BY_ID} WHERE {row} FOR UPDATE; \
         UPDATE {BY_ID} SET state = _binary'confirmed', expires_at = expires_at + {} \
         WHERE {row} AND state = _binary'held' AND expires_at > {NOW}; \
         SELECT _binary'state', state FROM {BY_ID} WHERE {row} FOR UPDATE",
        millis(keep)
    );
    let rows = connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(script))).await.map_err(failed)?;
    tagged(&rows, "state").next().map(|row| field(row, 1)).transpose()
}
