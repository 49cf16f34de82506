//! The statements that find a name's rows, and the reading of their replies.

use sqlx::mysql::MySqlRow;

use super::literal::{Probe, Target, bytes, identifier, positions, probes};
use super::session::{field, nullable, tagged};
use crate::store::Error;
use crate::store::contract::KeyType;
use crate::store::faults::damaged;
use crate::store::logic::encoding::decode_record;
use crate::store::logic::plan::{Cell, Found, Lookup};
use crate::store::sql::{KeyColumn, Listing, Table};

/// Locks the rows of `t`. Only MySQL reads the comment: it needs the words that MariaDB lacks.
pub const FOR_UPDATE: &str = "FOR UPDATE /*!80000 OF t */";

pub const REQUESTS: &str = "hotcount_requests t FORCE INDEX (PRIMARY)";

/// A name's rows, under the alias `t`.
pub struct Source<'a> {
    table: &'a Table,
    from: String,
    key: String,
    value: String,
}

impl<'a> Source<'a> {
    pub fn new(table: &'a Table) -> Self {
        let (from, index, key, value) = match &table.column {
            None => ("hotcount_counters".into(), "PRIMARY", "key", "value"),
            Some(column) => {
                let path = column.path().map(identifier).collect::<Vec<_>>().join(".");
                (path, &*column.index.name, &*column.key, &*column.value)
            }
        };
        let from = format!("{from} t FORCE INDEX ({})", identifier(index));
        let [key, value] = [key, value].map(|name| format!("t.{}", identifier(name)));
        Self { table, from, key, value }
    }

    /// An encoded key, as a type that the key column's index can compare.
    fn typed(&self, encoded: &str) -> String {
        let Some(column) = &self.table.column else { return encoded.into() };
        match (column.key_column, &column.index.collation) {
            (KeyColumn::Integer, _) => format!("CAST({encoded} AS SIGNED)"),
            (KeyColumn::Bytes, _) => format!("UNHEX({encoded})"),
            (KeyColumn::Uuid, _) => format!("CAST(CONVERT({encoded} USING ascii) AS uuid)"),
            (_, Some((character_set, collation))) => format!(
                "CONVERT(CONVERT({encoded} USING utf8mb4) USING {}) COLLATE {}",
                identifier(character_set),
                identifier(collation)
            ),
            (_, None) => encoded.into(),
        }
    }

    /// The key column, as a binary string in the encoding of its keys.
    fn encoded(&self) -> String {
        let (key, Some(column)) = (&self.key, &self.table.column) else { return self.key.clone() };
        let text = match (column.key_column, self.table.key_type) {
            // The sum drops the padding of ZEROFILL.
            (KeyColumn::Integer, _) => format!("{key} + 0"),
            (KeyColumn::Bytes, _) => format!("LOWER(HEX({key}))"),
            (KeyColumn::Uuid, KeyType::Bytes) => format!("REPLACE(CAST({key} AS CHAR), '-', '')"),
            _ => format!("CAST({key} AS CHAR)"),
        };
        format!("CAST({text} AS BINARY)")
    }

    fn matches(&self, encoded: &str) -> String {
        let equal = format!("{} = {}", self.key, self.typed(encoded));
        match self.table.column.as_ref().map(|column| column.key_column) {
            None => format!("t.name = {} AND {equal}", bytes(&self.table.name)),
            Some(KeyColumn::Integer) => equal,
            // A collation, padding or a lossy conversion may make other spellings equal too.
            Some(_) => format!("{equal} AND {} = {encoded}", self.encoded()),
        }
    }

    /// Selects `tag`, the position and the value for each key that has a row.
    pub fn values(&self, tag: &str, keys: &[&str], lock: &str) -> Vec<String> {
        let select = |Probe { join, number, key, .. }| {
            let (Self { from, value, .. }, matches) = (self, self.matches(&key));
            format!("SELECT '{tag}', {number}, {value} FROM {join}{from} WHERE {matches} {lock}")
        };
        probes(&positions(keys)).into_iter().map(select).collect()
    }

    pub fn update(&self, values: &[Target<'_>]) -> Vec<String> {
        let update = |Probe { join, number, key, .. }| {
            let (Self { from, value, .. }, matches) = (self, self.matches(&key));
            format!("UPDATE {join}{from} SET {value} = {number} WHERE {matches}")
        };
        probes(values).into_iter().map(update).collect()
    }

    pub fn delete(&self, keys: &[&str]) -> Vec<String> {
        let delete = |Probe { join, key, .. }| {
            format!("DELETE t FROM {join}{} WHERE {}", self.from, self.matches(&key))
        };
        probes(&positions(keys)).into_iter().map(delete).collect()
    }

    /// Takes the locks and privileges of a batch, and touches no row.
    pub fn dry_run(&self) -> Vec<String> {
        let Self { from, key, value, .. } = self;
        vec![
            format!("SELECT {key}, {value} FROM {from} WHERE FALSE {FOR_UPDATE}"),
            format!("UPDATE {from} SET {value} = 0 WHERE FALSE"),
        ]
    }

    pub fn list(&self, listing: Listing<'_>, limit: i64) -> String {
        let Self { table, from, key, value } = self;
        // Unsigned columns can hold more than a key or a value can.
        let filter = match table.column.as_ref().map(|column| column.key_column) {
            None => format!("t.name = {}", bytes(&table.name)),
            Some(KeyColumn::Integer) => format!("{key} <= {}", i64::MAX),
            Some(_) => format!("{key} IS NOT NULL"),
        };
        let select = format!(
            "SELECT {}, COALESCE({value}, 0) FROM {from} \
             WHERE {filter} AND COALESCE({value}, 0) <= {}",
            self.encoded(),
            i64::MAX
        );
        match listing {
            Listing::Top => format!("{select} ORDER BY 2 DESC, {key} LIMIT {limit}"),
            Listing::After(after) => {
                let after = after.map(|after| format!("AND {key} > {}", self.typed(&bytes(after))));
                format!("{select} {} ORDER BY {key} LIMIT {limit}", after.unwrap_or_default())
            }
        }
    }
}

/// The condition for the rows of [`REQUESTS`] that a probe visits.
pub fn request_matches(name: &str, Probe { key, id, .. }: &Probe) -> String {
    format!("t.name = {} AND t.`key` = {key} AND t.id = {id}", bytes(name))
}

pub fn records(table: &Table, requests: &[(&str, &str)]) -> Vec<String> {
    let targets: Vec<_> = (0..).zip(requests).map(|(at, &(key, id))| (at, key, id)).collect();
    let select = |probe: Probe| {
        let (Probe { join, number, .. }, matches) = (&probe, request_matches(&table.name, &probe));
        format!("SELECT 'record', {number}, t.record FROM {join}{REQUESTS} WHERE {matches}")
    };
    probes(&targets).into_iter().map(select).collect()
}

/// Gathers the rows tagged `number`, `value` and `record`.
pub fn found(lookup: &Lookup<'_>, rows: &[MySqlRow]) -> Result<Found, Error> {
    fn slot<'a, T>(slots: &'a mut [T], row: &MySqlRow) -> Result<&'a mut T, Error> {
        slots.get_mut(field::<usize>(row, 1)?).ok_or_else(|| damaged("position"))
    }
    let mut found = Found::nothing(lookup);
    for row in tagged(rows, "number") {
        *slot(&mut found.numbers, row)? = Some(field(row, 2)?);
    }
    for row in tagged(rows, "value") {
        let cell = |text: &str| text.parse().map_or(Cell::Foreign, Cell::Value);
        *slot(&mut found.cells, row)? = nullable(row, 2)?.map_or(Cell::Null, cell);
    }
    for row in tagged(rows, "record") {
        *slot(&mut found.records, row)? = nullable(row, 2)?.map(decode_record).transpose()?;
    }
    Ok(found)
}
