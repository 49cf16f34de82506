//! The statements that find a name's rows. Lists are bound as JSON arrays, and `CROSS JOIN` keeps
//! them the outer loop, so each key costs one index probe.

use sqlx::{AssertSqlSafe, SqliteConnection};

use super::errors::failed;
use crate::stores::Error;
use crate::stores::faults::damaged;
use crate::stores::logic::encoding::{decode_record, encode_writer};
use crate::stores::logic::plan::{Cell, Found, Lookup};
use crate::stores::sql::{KeyColumn, Listing, Table, joined, quoted};

/// The time by SQLite's clock, as the tables hold it.
pub const NOW: &str = "CAST(unixepoch('subsec') * 1000 AS INTEGER)";

pub fn json(items: impl IntoIterator<Item = impl serde::Serialize>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    serde_json::to_string(&items).expect("strings and integers always serialise")
}

/// A name's rows, under the alias `t`. For hotcount's own table, statements take the name as `?1`.
/// A key is bound as a JSON array of its parts.
pub struct Source<'a> {
    table: &'a Table,
    /// The table's name.
    path: String,
    value: String,
    /// Each key column's quoted name, and its type.
    keys: Vec<(String, KeyColumn)>,
}

/// The part at this position of a bound key, as its column holds it.
fn typed(column: KeyColumn, key: &str, position: usize) -> String {
    match column {
        KeyColumn::Integer => format!("CAST({key} ->> {position} AS INTEGER)"),
        KeyColumn::Bytes => format!("unhex({key} ->> {position})"),
        _ => format!("CAST({key} ->> {position} AS TEXT)"),
    }
}

/// The condition that a key column holds a key of its own type. Any column can hold another.
fn has_its_type((name, column): &(String, KeyColumn)) -> String {
    let class = match column {
        KeyColumn::Integer => "integer",
        KeyColumn::Bytes => "blob",
        _ => "text",
    };
    format!("typeof(t.{name}) = '{class}'")
}

impl<'a> Source<'a> {
    pub fn new(table: &'a Table) -> Self {
        let Some(column) = &table.column else {
            let keys = vec![("key".into(), KeyColumn::Text)];
            return Self { table, path: "hotcount_counters".into(), value: "value".into(), keys };
        };
        Self {
            table,
            path: joined(column.path().map(quoted), "."),
            value: quoted(&column.value),
            keys: column.keys.iter().map(|key| (quoted(&key.name), key.column)).collect(),
        }
    }

    /// The condition for one key's row: by each column's collation for its index, then bytewise.
    fn matches(&self, key: &str) -> String {
        if self.table.column.is_none() {
            return format!("t.name = ?1 AND t.key = {key} ->> 0");
        }
        let equal = |(position, of): (usize, &(String, KeyColumn))| {
            let (name, typed) = (&of.0, typed(of.1, key, position));
            let has_its_type = has_its_type(of);
            format!("{has_its_type} AND t.{name} = {typed} AND t.{name} = {typed} COLLATE BINARY")
        };
        joined(self.keys.iter().enumerate().map(equal), " AND ")
    }

    /// Takes a key as `?1`, its new value as `?2` and its old one as `?3`. The update is relative to
    /// the row's current value, to keep what an earlier row's trigger has added to it.
    pub fn update(&self) -> String {
        let (Self { path, value, .. }, matches) = (self, self.matches("?1"));
        format!("UPDATE {path} AS t SET {value} = coalesce(t.{value}, 0) - ?3 + ?2 WHERE {matches}")
    }

    /// Takes a key as `?1` and its value as `?2`. The last clause keeps a constraint's own
    /// `ON CONFLICT REPLACE` from deleting another row.
    pub fn insert(&self) -> String {
        let Self { path, value, keys, .. } = self;
        let names = joined(keys.iter().map(|(name, _)| name.clone()), ", ");
        let parts = joined(keys.iter().enumerate().map(|(at, key)| typed(key.1, "?1", at)), ", ");
        format!("INSERT INTO {path} ({names}, {value}) VALUES ({parts}, ?2) ON CONFLICT DO NOTHING")
    }

    /// Takes the key to start after as `?2`, and the limit as `?3`. Selects each row's value, whether
    /// its key has the right types, and that key: as a JSON array if so, and else as SQL.
    pub fn list(&self, listing: Listing<'_>) -> String {
        let Self { table, path, value, keys } = self;
        let (filter, order) = match &table.column {
            None => ("t.name = ?1".into(), &[0][..]),
            Some(column) => {
                let present = keys.iter().map(|(name, _)| format!("t.{name} IS NOT NULL"));
                (joined(present, " AND "), &column.index_order[..])
            }
        };
        let as_text = |(name, column): &(String, KeyColumn)| match column {
            KeyColumn::Bytes => format!("lower(hex(t.{name}))"),
            _ => format!("CAST(t.{name} AS TEXT)"),
        };
        let texts = joined(keys.iter().map(as_text), ", ");
        let as_sql =
            joined(keys.iter().map(|(name, _)| format!("quote(t.{name})")), " || ', ' || ");
        let well_typed = joined(keys.iter().map(has_its_type), " AND ");
        let columns = joined(order.iter().map(|at| format!("t.{}", keys[*at].0)), ", ");
        let bounds = joined(order.iter().map(|at| typed(keys[*at].1, "?2", *at)), ", ");
        let rest = match listing {
            Listing::Top => format!("ORDER BY 1 DESC, {columns}"),
            Listing::From(_) => format!("AND {columns} >= {bounds} ORDER BY {columns}"),
            Listing::After(None) => format!("ORDER BY {columns}"),
            Listing::After(Some(_)) => format!("AND ({columns}) > ({bounds}) ORDER BY {columns}"),
        };
        format!(
            "SELECT coalesce(t.{value}, 0), {well_typed}, \
               iif({well_typed}, json_array({texts}), {as_sql}) FROM {path} AS t \
             WHERE {filter} AND typeof(t.{value}) IN ('integer', 'null') {rest} LIMIT ?3"
        )
    }
}

/// One statement, and so one snapshot.
pub async fn look_up(
    connection: &mut SqliteConnection,
    table: &Table,
    lookup: &Lookup<'_>,
) -> Result<Found, Error> {
    let source = Source::new(table);
    let Source { path, value, .. } = &source;
    let query = format!(
        "SELECT typeof(t.{value}), u.key, CAST(t.{value} AS INTEGER), NULL
         FROM json_each(?2) u CROSS JOIN {path} AS t WHERE {}
         UNION ALL SELECT 'number', u.key, l.batch, NULL
         FROM json_each(?3) u CROSS JOIN hotcount_ledger l WHERE l.writer = u.value
         UNION ALL SELECT 'record', u.key, NULL, r.record
         FROM json_each(?4) u CROSS JOIN hotcount_requests r
         WHERE r.name = ?1 AND r.key = u.value ->> 0 AND r.id = u.value ->> 1",
        source.matches("u.value")
    );
    let rows: Vec<(String, i64, Option<i64>, Option<String>)> =
        sqlx::query_as(AssertSqlSafe(query))
            .bind(&table.name)
            .bind(json(lookup.keys.iter().map(|key| table.split(key))))
            .bind(json(lookup.writers.iter().map(|writer| encode_writer(*writer))))
            .bind(json(&lookup.requests))
            .fetch_all(connection)
            .await
            .map_err(failed)?;
    fn slot<T>(slots: &mut [T], position: i64) -> Result<&mut T, Error> {
        slots.get_mut(position as usize).ok_or_else(|| damaged("position"))
    }
    let mut found = Found::nothing(lookup);
    for (tag, at, number, record) in rows {
        match (&*tag, number, record) {
            ("number", Some(number), _) => *slot(&mut found.numbers, at)? = Some(number as u64),
            ("record", _, Some(json)) => {
                *slot(&mut found.records, at)? = Some(decode_record(&json)?)
            }
            ("integer", Some(value), _) => *slot(&mut found.cells, at)? = Cell::Value(value),
            ("null", ..) => *slot(&mut found.cells, at)? = Cell::Null,
            _ => *slot(&mut found.cells, at)? = Cell::Foreign,
        }
    }
    Ok(found)
}
