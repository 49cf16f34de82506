//! The statements on `hotcount_holds`, and the reading of their replies.

use std::time::Duration;

use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Executor, PgConnection};

use super::errors::failed;
use super::literal::{integer_column, text, text_column, texts};
use super::session::{field, nullable};
use super::statements::{BY_INDEX, NOW};
use crate::stores::Error;
use crate::stores::contract::HoldQuery;
use crate::stores::faults::damaged;
use crate::stores::logic::encoding::millis;
use crate::stores::logic::holds::{Written, encode_lines};
use crate::stores::sql::holds::{COLUMNS, HoldRow, ReadHolds, TABLE};

pub const DDL: &str = include_str!("holds.sql");

fn tagged<'a>(rows: &'a [PgRow], tag: &'a str) -> impl Iterator<Item = &'a PgRow> {
    rows.iter().filter(move |row| nullable(row, 0).is_ok_and(|first| first == Some(tag)))
}

fn holds(rows: &[PgRow], tag: &str) -> Result<Vec<HoldRow>, Error> {
    let hold = |row| Ok((field(row, 1)?, field(row, 2)?, field(row, 3)?, field(row, 4)?));
    tagged(rows, tag).map(hold).collect()
}

fn last(rows: &[PgRow]) -> Result<&PgRow, Error> {
    rows.last().ok_or_else(|| damaged("row"))
}

pub fn read(name: &str, orders: &[&str], lock: bool) -> String {
    let (name, orders) = (text(name), texts(orders));
    let select = |tag: &str, ending: &str| {
        format!(
            "SELECT '{tag}', f.* FROM unnest({orders}) u(id), LATERAL (SELECT t.id, {COLUMNS} \
             FROM {TABLE} t WHERE t.name = {name} AND t.id = u.id {ending}) f;"
        )
    };
    let locking = if lock { select("locked", "FOR UPDATE SKIP LOCKED") } else { String::new() };
    format!("{locking}{}SELECT 'now', {NOW}", select("seen", "OFFSET 0"))
}

pub fn was_read(rows: &[PgRow]) -> Result<ReadHolds, Error> {
    let now = field(last(rows)?, 1)?;
    Ok(ReadHolds { locked: holds(rows, "locked")?, seen: holds(rows, "seen")?, now })
}

pub fn write(name: &str, holds: &[Written<'_>], are_new: bool) -> String {
    let orders = Vec::from_iter(holds.iter().map(|hold| hold.order));
    let states = Vec::from_iter(holds.iter().map(|hold| hold.record.state.as_str()));
    let times = Vec::from_iter(holds.iter().map(|hold| hold.record.expires_at));
    let carts = Vec::from_iter(holds.iter().map(|hold| encode_lines(&hold.record.lines)));
    let update = "ON CONFLICT (name, id) DO UPDATE \
        SET state = excluded.state, expires_at = excluded.expires_at";
    format!(
        "INSERT INTO {TABLE} (name, id, state, expires_at, cart) SELECT {}, {}, {}, {}, {} {}",
        text(name),
        text_column(&orders),
        text_column(&states),
        integer_column(&times),
        text_column(&carts),
        if are_new { "" } else { update }
    )
}

pub fn find(name: &str, query: HoldQuery<'_>) -> String {
    let name = text(name);
    let condition = match query {
        HoldQuery::Order(order) => format!("id = {}", text(order)),
        HoldQuery::Held { after: (time, order), only_due, limit } => format!(
            "state = 'held' AND (expires_at, id) > ({time}, {}) {} \
             ORDER BY expires_at, id LIMIT {limit}",
            text(order),
            if only_due { format!("AND expires_at <= (SELECT {NOW})") } else { String::new() }
        ),
    };
    format!(
        "{BY_INDEX} SET LOCAL enable_sort = off; \
         SELECT 'hold', t.id, {COLUMNS} FROM {TABLE} t WHERE name = {name} AND {condition}; \
         SELECT 'now', {NOW}, EXISTS (SELECT FROM {TABLE} WHERE name = {name})::text"
    )
}

pub fn was_found(rows: &[PgRow]) -> Result<(Vec<HoldRow>, i64, bool), Error> {
    Ok((holds(rows, "hold")?, field(last(rows)?, 1)?, field(last(rows)?, 2)?))
}

/// Selects and locks rows that need no longer be kept.
pub fn ended(name: &str, limit: u64) -> String {
    format!(
        "SELECT tableoid, ctid FROM {TABLE} WHERE name = {} AND state <> 'held' \
         AND expires_at < (SELECT {NOW}) ORDER BY expires_at LIMIT {limit} FOR UPDATE SKIP LOCKED",
        text(name)
    )
}

/// Confirms a hold on the user's connection, and returns its state afterwards.
pub(crate) async fn confirm(
    connection: &mut PgConnection,
    (name, order): (&str, &str),
    keep: Duration,
) -> Result<Option<String>, Error> {
    let row = format!("name = {} AND id = {}", text(name), text(order));
    // The lock comes first, so that the time is read after any wait for it. `IS TRUE` keeps the planner
    // to the primary key.
    let script = format!(
        "SELECT 'lock' FROM {TABLE} WHERE {row} FOR UPDATE; \
         UPDATE {TABLE} SET state = 'confirmed', expires_at = expires_at + {} \
         WHERE {row} AND (state = 'held' AND expires_at > {NOW}) IS TRUE; \
         SELECT 'state', state FROM {TABLE} WHERE {row}",
        millis(keep)
    );
    let rows = connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(script))).await.map_err(failed)?;
    tagged(&rows, "state").next().map(|row| field(row, 1)).transpose()
}
