//! The statements on `hotcount_holds`.

use std::time::Duration;

use sqlx::{AssertSqlSafe, SqliteConnection};

use super::errors::failed;
use super::statements::{NOW, json};
use crate::stores::Error;
use crate::stores::contract::HoldQuery;
use crate::stores::logic::encoding::millis;
use crate::stores::logic::holds::{Written, encode_lines};
use crate::stores::sql::holds::{COLUMNS, HoldRow, ReadHolds, TABLE};

pub const DDL: &str = include_str!("holds.sql");

/// The transaction has the whole database's lock, and so every row's.
pub async fn read(
    connection: &mut SqliteConnection,
    name: &str,
    orders: &[&str],
) -> sqlx::Result<ReadHolds> {
    let select = format!(
        "SELECT t.id, {COLUMNS} FROM json_each(?2) u CROSS JOIN {TABLE} t \
         ON t.name = ?1 AND t.id = u.value"
    );
    let query = sqlx::query_as(AssertSqlSafe(select)).bind(name).bind(json(orders));
    let locked = query.fetch_all(&mut *connection).await?;
    let now = sqlx::query_scalar(AssertSqlSafe(format!("SELECT {NOW}"))).fetch_one(connection);
    Ok(ReadHolds { locked, seen: Vec::new(), now: now.await? })
}

pub async fn write(
    connection: &mut SqliteConnection,
    name: &str,
    holds: &[Written<'_>],
) -> sqlx::Result<()> {
    const UPSERT: &str = "INSERT INTO hotcount_holds (name, id, state, expires_at, cart) \
        SELECT ?1, value ->> 0, value ->> 1, value ->> 2, value ->> 3 FROM json_each(?2) WHERE true \
        ON CONFLICT (name, id) DO UPDATE SET state = excluded.state, expires_at = excluded.expires_at";
    let rows = holds.iter().map(|Written { order, record, .. }| {
        (order, record.state.as_str(), record.expires_at, encode_lines(&record.lines))
    });
    sqlx::query(UPSERT).bind(name).bind(json(rows)).execute(connection).await.map(drop)
}

pub async fn find(
    connection: &mut SqliteConnection,
    name: &str,
    query: HoldQuery<'_>,
) -> sqlx::Result<(Vec<HoldRow>, i64, bool)> {
    let select = format!("SELECT t.id, {COLUMNS} FROM {TABLE} t");
    let query = match query {
        HoldQuery::Order(order) => {
            let select = format!("{select} WHERE name = ? AND id = ?");
            sqlx::query_as(AssertSqlSafe(select)).bind(name).bind(order)
        }
        HoldQuery::Held { after: (time, order), only_due, limit } => {
            let select = format!(
                "{select} WHERE name = ? AND state = 'held' AND (expires_at, id) > (?, ?) {} \
                 ORDER BY expires_at, id LIMIT {limit}",
                if only_due { format!("AND expires_at <= {NOW}") } else { String::new() }
            );
            sqlx::query_as(AssertSqlSafe(select)).bind(name).bind(time).bind(order)
        }
    };
    let holds = query.fetch_all(&mut *connection).await?;
    let rest = format!("SELECT {NOW}, EXISTS (SELECT 1 FROM {TABLE} WHERE name = ?)");
    let (now, has_any) =
        sqlx::query_as(AssertSqlSafe(rest)).bind(name).fetch_one(connection).await?;
    Ok((holds, now, has_any))
}

/// A statement that takes the name.
pub fn prune(limit: u64) -> String {
    format!(
        "DELETE FROM {TABLE} WHERE name = ?1 AND id IN (SELECT id FROM {TABLE} \
         WHERE name = ?1 AND state <> 'held' AND expires_at < {NOW} LIMIT {limit})"
    )
}

/// Confirms a hold on the user's connection, and returns its state afterwards.
pub(crate) async fn confirm(
    connection: &mut SqliteConnection,
    (name, order): (&str, &str),
    keep: Duration,
) -> Result<Option<String>, Error> {
    // A write comes first, since a transaction that has read cannot wait for the database's lock. The
    // statement takes that lock before it reads the time.
    let update = format!(
        "UPDATE {TABLE} SET state = 'confirmed', expires_at = expires_at + ?3 \
         WHERE name = ?1 AND id = ?2 AND state = 'held' AND expires_at > {NOW}"
    );
    let update = sqlx::query(AssertSqlSafe(update)).bind(name).bind(order).bind(millis(keep));
    update.execute(&mut *connection).await.map_err(failed)?;
    let state = sqlx::query_scalar("SELECT state FROM hotcount_holds WHERE name = ? AND id = ?");
    state.bind(name).bind(order).fetch_optional(connection).await.map_err(failed)
}
