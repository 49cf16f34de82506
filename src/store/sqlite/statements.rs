//! The statements that find a name's rows. Lists are bound as JSON arrays, and `CROSS JOIN` keeps
//! them the outer loop, so each key costs one index probe.

use sqlx::{AssertSqlSafe, SqliteConnection};

use super::errors::failed;
use crate::store::Error;
use crate::store::faults::damaged;
use crate::store::logic::encoding::{decode_record, encode_writer};
use crate::store::logic::plan::{Cell, Found, Lookup};
use crate::store::sql::{KeyColumn, Listing, Table, quoted};

/// The time by SQLite's clock, as the tables hold it.
pub const NOW: &str = "CAST(unixepoch('subsec') * 1000 AS INTEGER)";

pub fn json(items: impl IntoIterator<Item = impl serde::Serialize>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    serde_json::to_string(&items).expect("strings and integers always serialise")
}

/// A name's rows, under the alias `t`. For hotcount's own table, statements take the name as `?1`.
pub struct Source {
    pub from: String,
    pub value: String,
    key: String,
    filter: String,
    key_column: KeyColumn,
}

impl Source {
    pub fn new(table: &Table) -> Self {
        let Some(column) = &table.column else {
            return Self {
                from: "hotcount_counters AS t".into(),
                value: "value".into(),
                key: "t.key".into(),
                filter: "t.name = ?1".into(),
                key_column: KeyColumn::Text,
            };
        };
        let key = format!("t.{}", quoted(&column.key));
        // Any column can hold a key of another type.
        let class = match column.key_column {
            KeyColumn::Integer => "integer",
            KeyColumn::Bytes => "blob",
            _ => "text",
        };
        Self {
            from: format!("{}.{} AS t", quoted(&column.schema), quoted(&column.table)),
            value: quoted(&column.value),
            filter: format!("typeof({key}) = '{class}'"),
            key,
            key_column: column.key_column,
        }
    }

    fn typed(&self, encoded: &str) -> String {
        match self.key_column {
            KeyColumn::Integer => format!("CAST({encoded} AS INTEGER)"),
            KeyColumn::Bytes => format!("unhex({encoded})"),
            _ => format!("CAST({encoded} AS TEXT)"),
        }
    }

    /// The condition for one key's row: by the column's collation for its index, then bytewise.
    pub fn matches(&self, encoded: &str) -> String {
        let (Self { key, filter, .. }, typed) = (self, self.typed(encoded));
        format!("{filter} AND {key} = {typed} AND {key} = {typed} COLLATE BINARY")
    }

    /// Takes the key to start after as `?2`, and the limit as `?3`.
    pub fn list(&self, listing: Listing<'_>) -> String {
        let Self { from, value, key, filter, .. } = self;
        let encoded = match self.key_column {
            KeyColumn::Bytes => format!("lower(hex({key}))"),
            _ => format!("CAST({key} AS TEXT)"),
        };
        let rest = match listing {
            Listing::Top => format!("ORDER BY 2 DESC, {key}"),
            Listing::After(None) => format!("ORDER BY {key}"),
            Listing::After(Some(_)) => format!("AND {key} > {} ORDER BY {key}", self.typed("?2")),
        };
        format!(
            "SELECT {encoded}, coalesce(t.{value}, 0) FROM {from} \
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
    let Source { from, value, .. } = &source;
    let query = format!(
        "SELECT typeof(t.{value}), u.key, CAST(t.{value} AS INTEGER), NULL
         FROM json_each(?2) u CROSS JOIN {from} WHERE {}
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
            .bind(json(&lookup.keys))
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
