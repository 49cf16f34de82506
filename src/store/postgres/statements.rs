//! The statements that find a name's rows, and the reading of their replies.
//!
//! Each key is looked up by a lateral subquery that the planner cannot flatten. That is one index
//! probe a key, in the keys' order, whatever the statistics say. A lone key gets a plain statement,
//! because planning is most of a lone call's time.

use sqlx::postgres::PgRow;

use super::literal::{text, texts};
use super::session::{field, nullable};
use crate::store::Error;
use crate::store::contract::{KeyType, Writer};
use crate::store::faults::damaged;
use crate::store::logic::encoding::{decode_record, encode_writer};
use crate::store::logic::plan::{Cell, Found, Lookup};
use crate::store::sql::{KeyColumn, Listing, Table, quoted};

/// Settings that make many lookups use the index. Scanning even a small table for each is slow, and
/// compiling is slower.
pub const BY_INDEX: &str = "SET LOCAL enable_seqscan = off; SET LOCAL jit = off;";

/// Up to this many lookups, [`BY_INDEX`] costs more than it can save.
pub const FEW: usize = 4;

/// A name's rows, under the alias `t`.
pub struct Source {
    pub from: String,
    pub value: String,
    key: String,
    /// Picks the name's rows out of the table.
    filter: String,
    key_column: KeyColumn,
    key_type: KeyType,
    own: bool,
}

impl Source {
    pub fn new(table: &Table) -> Self {
        let (from, key, value, filter, key_column) = match &table.column {
            None => {
                let filter = format!("t.name = {}", text(&table.name));
                (
                    "hotcount_counters t".into(),
                    "t.key".into(),
                    "value".into(),
                    filter,
                    KeyColumn::Text,
                )
            }
            Some(column) => {
                let from = format!("{}.{} t", quoted(&column.schema), quoted(&column.table));
                let key = format!("t.{}", quoted(&column.key));
                let filter = format!("{key} IS NOT NULL");
                (from, key, quoted(&column.value), filter, column.key_column)
            }
        };
        let (key_type, own) = (table.key_type, table.column.is_none());
        Self { from, value, key, filter, key_column, key_type, own }
    }

    /// An encoded key, as a type that the key column's index can compare.
    fn typed(&self, encoded: &str) -> String {
        match self.key_column {
            KeyColumn::Text => encoded.into(),
            KeyColumn::Padded => format!("{encoded}::bpchar"),
            KeyColumn::Integer => format!("{encoded}::int8"),
            KeyColumn::Bytes => format!("decode({encoded}, 'hex')"),
            KeyColumn::Uuid => format!("{encoded}::uuid"),
        }
    }

    fn encoded(&self) -> String {
        match (self.key_column, self.key_type) {
            (KeyColumn::Bytes, _) => format!("encode({}, 'hex')", self.key),
            (KeyColumn::Uuid, KeyType::Bytes) => format!("replace({}::text, '-', '')", self.key),
            _ => format!("{}::text", self.key),
        }
    }

    /// The condition for the row of the key that the expression `encoded` gives.
    pub fn matches(&self, encoded: &str) -> String {
        let equal = format!("{} = {}", self.key, self.typed(encoded));
        match self.key_column {
            _ if self.own => format!("{} AND {equal}", self.filter),
            // Padding or a collation may make other spellings equal too.
            KeyColumn::Text | KeyColumn::Padded => {
                format!(
                    "{equal} AND convert_to({}, 'UTF8') = convert_to({encoded}, 'UTF8')",
                    self.encoded()
                )
            }
            _ => equal,
        }
    }

    /// Selects `what` from each key's row. `ending` is a locking clause, or `OFFSET 0`.
    pub fn each(&self, what: &str, keys: &[&str], ending: &str) -> String {
        format!(
            "unnest({}) WITH ORDINALITY u(k, i), LATERAL (SELECT {what} FROM {} WHERE {} {ending}) f",
            texts(keys),
            self.from,
            self.matches("u.k")
        )
    }

    pub fn values(&self, keys: &[&str], lock: Option<&str>) -> String {
        if let [key] = keys {
            let (Self { from, value, .. }, matches) = (self, self.matches(&text(key)));
            let lock = lock.unwrap_or_default();
            return format!(
                "SELECT 'value', 1, t.{value}::text FROM {from} WHERE {matches} {lock}"
            );
        }
        let ending = lock.unwrap_or("OFFSET 0");
        let each = self.each(&format!("t.{}::text AS v", self.value), keys, ending);
        format!("SELECT 'value', u.i, f.v FROM {each}")
    }

    pub fn busy(&self, keys: &[&str]) -> String {
        format!(
            "SELECT 'busy', u.i FROM {} WHERE (SELECT 1 FROM {} WHERE {} \
             FOR NO KEY UPDATE SKIP LOCKED) IS NULL",
            self.each("1", keys, "OFFSET 0"),
            self.from,
            self.matches("u.k")
        )
    }

    pub fn list(&self, listing: Listing<'_>, limit: i64) -> String {
        let Self { from, key, value, filter, .. } = self;
        let select = format!(
            "SELECT {}, coalesce(t.{value}::int8, 0) FROM {from} WHERE {filter}",
            self.encoded()
        );
        match listing {
            Listing::Top => format!("{select} ORDER BY 2 DESC, {key} LIMIT {limit}"),
            Listing::After(after) => {
                let after = after.map(|after| format!("AND {key} > {}", self.typed(&text(after))));
                // With no statistics, the planner would sort the whole name for each page.
                format!(
                    "SET LOCAL enable_sort = off; SET LOCAL jit = off; \
                     {select} {} ORDER BY {key} LIMIT {limit}",
                    after.unwrap_or_default()
                )
            }
        }
    }
}

/// A `WITH` clause that deletes the rows whose `tableoid` and `ctid` the query selects, and calls
/// them `gone`. The `ctid` finds a row at once, but is unique only within one partition.
pub fn delete_found(table: &str, query: &str) -> String {
    format!(
        "WITH found AS MATERIALIZED ({query}), gone AS (DELETE FROM {table} \
         WHERE ctid = ANY (ARRAY(SELECT ctid FROM found)) \
         AND ((tableoid, ctid) IN (SELECT * FROM found)) IS TRUE RETURNING 1)"
    )
}

pub fn records(table: &Table, requests: &[(&str, &str)]) -> String {
    if let [(key, id)] = requests {
        let [name, key, id] = [&*table.name, key, id].map(text);
        return format!(
            "SELECT 'record', 1, record FROM hotcount_requests \
             WHERE name = {name} AND key = {key} AND id = {id}"
        );
    }
    format!(
        "SELECT 'record', u.i, f.record FROM unnest({}, {}) WITH ORDINALITY u(k, id, i), LATERAL \
         (SELECT record FROM hotcount_requests r \
          WHERE r.name = {} AND r.key = u.k AND r.id = u.id OFFSET 0) f",
        texts(requests.iter().map(|request| request.0)),
        texts(requests.iter().map(|request| request.1)),
        text(&table.name)
    )
}

pub fn numbers(writers: &[Writer]) -> String {
    format!(
        "SELECT 'number', u.i, f.batch::text FROM unnest({}) WITH ORDINALITY u(w, i), LATERAL \
         (SELECT batch FROM hotcount_ledger WHERE writer = u.w OFFSET 0) f",
        texts(writers.iter().map(|writer| encode_writer(*writer)))
    )
}

/// Gathers the rows of the statements above: a tag, a position from 1, and what was found.
pub fn found(lookup: &Lookup<'_>, rows: &[PgRow]) -> Result<Found, Error> {
    fn slot<'a, T>(slots: &'a mut [T], row: &PgRow) -> Result<&'a mut T, Error> {
        slots.get_mut(field::<usize>(row, 1)?.wrapping_sub(1)).ok_or_else(|| damaged("position"))
    }
    let mut found = Found::nothing(lookup);
    for row in rows {
        match nullable(row, 0)? {
            Some("number") => *slot(&mut found.numbers, row)? = Some(field(row, 2)?),
            Some("value") => *slot(&mut found.cells, row)? = cell(row)?,
            Some("record") => {
                *slot(&mut found.records, row)? =
                    nullable(row, 2)?.map(decode_record).transpose()?;
            }
            _ => {}
        }
    }
    Ok(found)
}

pub fn cell(row: &PgRow) -> Result<Cell, Error> {
    nullable(row, 2)?.map_or(Ok(Cell::Null), |_| field(row, 2).map(Cell::Value))
}
