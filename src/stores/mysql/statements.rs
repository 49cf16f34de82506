//! The statements that find a name's rows, and the reading of their replies.

use sqlx::mysql::MySqlRow;

use super::literal::{Probe, bytes, identifier, lists, probes};
use super::session::{field, nullable, tagged};
use crate::stores::Error;
use crate::stores::faults::damaged;
use crate::stores::logic::encoding::decode_record;
use crate::stores::logic::plan::{Cell, Found, Lookup, Update};
use crate::stores::sql::{KeyColumn, KeyPart, Listing, Table, UserColumn, joined};

/// Locks the rows of `t`. Only MySQL reads the comment: it needs the words that MariaDB lacks.
pub const FOR_UPDATE: &str = "FOR UPDATE /*!80000 OF t */";

/// The time of the statement's start, in milliseconds since 1970.
pub const NOW: &str = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000)";

pub const REQUESTS: &str = "hotcount_requests t FORCE INDEX (PRIMARY)";

/// A name's rows, under the alias `t`.
pub struct Source<'a> {
    table: &'a Table,
    /// The table's name.
    path: String,
    from: String,
    value: String,
}

/// A part of a key in a binary string, as a type that its column's index can compare.
fn typed(key: &KeyPart, text: &str) -> String {
    match (key.column, &key.collation) {
        (KeyColumn::Integer, _) => format!("CAST({text} AS SIGNED)"),
        (KeyColumn::Unsigned, _) => format!("CAST({text} AS UNSIGNED)"),
        (KeyColumn::Decimal, _) => format!("CAST({text} AS DECIMAL(20))"),
        (KeyColumn::Bytes, _) => format!("UNHEX({text})"),
        (KeyColumn::Uuid, _) => format!("CAST(CONVERT({text} USING ascii) AS uuid)"),
        (KeyColumn::Date, _) => format!("CAST(CONVERT({text} USING ascii) AS DATE)"),
        (_, Some((character_set, collation))) => format!(
            "CONVERT(CONVERT({text} USING utf8mb4) USING {}) COLLATE {}",
            identifier(character_set),
            identifier(collation)
        ),
        (_, None) => text.into(),
    }
}

/// The inverse of [`typed`].
fn as_text(key: &KeyPart) -> String {
    let name = in_t(&key.name);
    let text = match key.column {
        // The sum drops the padding of ZEROFILL.
        column if column.is_number() => format!("{name} + 0"),
        KeyColumn::Bytes => format!("LOWER(HEX({name}))"),
        _ => format!("CAST({name} AS CHAR)"),
    };
    format!("CAST({text} AS BINARY)")
}

fn in_t(column: &str) -> String {
    format!("t.{}", identifier(column))
}

impl<'a> Source<'a> {
    pub fn new(table: &'a Table) -> Self {
        let (path, index, value) = match &table.column {
            None => ("hotcount_counters".into(), "PRIMARY", "value"),
            Some(column) => {
                (joined(column.path().map(identifier), "."), &*column.index_name, &*column.value)
            }
        };
        let from = format!("{path} t FORCE INDEX ({})", identifier(index));
        Self { table, path, from, value: in_t(value) }
    }

    /// The condition for one key's row, given an expression for each part of the key.
    fn matches(&self, parts: &[String]) -> String {
        let Some(column) = &self.table.column else {
            return format!("t.name = {} AND t.`key` = {}", bytes(&self.table.name), parts[0]);
        };
        let equal = |(key, part): (&KeyPart, &String)| {
            let equal = format!("{} = {}", in_t(&key.name), typed(key, part));
            match key.column.is_number() {
                true => equal,
                // A collation, padding or a lossy conversion may make other spellings equal too.
                false => format!("{equal} AND {} = {part}", as_text(key)),
            }
        };
        joined(column.keys.iter().zip(parts).map(equal), " AND ")
    }

    fn probes<'k>(&self, rows: impl Iterator<Item = (i64, &'k str)>) -> Vec<Probe> {
        probes(&Vec::from_iter(rows.map(|(number, key)| (number, self.table.split(key)))))
    }

    /// Selects `tag`, the position and the value for each key that has a row.
    pub fn values(&self, tag: &str, keys: &[&str], lock: &str) -> Vec<String> {
        let select = |Probe { join, number, texts }| {
            let (Self { from, value, .. }, matches) = (self, self.matches(&texts));
            format!("SELECT '{tag}', {number}, {value} FROM {join}{from} WHERE {matches} {lock}")
        };
        self.probes((0..).zip(keys.iter().copied())).into_iter().map(select).collect()
    }

    /// Sets the value. A column that is set to itself is spared its `ON UPDATE` clause.
    fn assignments(&self, new: &str) -> String {
        let kept = self.table.column.iter().flat_map(|column| &column.kept);
        let kept: String = kept.map(|name| format!(", {0} = {0}", in_t(name))).collect();
        format!("{} = {new}{kept}", self.value)
    }

    pub fn update(&self, updates: &[Update<'_>]) -> Vec<String> {
        let update = |Probe { join, number, texts }| {
            let (set, matches) = (self.assignments(&number), self.matches(&texts));
            format!("UPDATE {join}{} SET {set} WHERE {matches}", self.from)
        };
        let rows = updates.iter().map(|update| (update.new, update.key));
        self.probes(rows).into_iter().map(update).collect()
    }

    fn insert_into(&self, column: &UserColumn) -> String {
        let names = column.keys.iter().map(|key| &*key.name).chain([&*column.value]);
        format!("INSERT INTO {} ({})", self.path, joined(names.map(identifier), ", "))
    }

    /// Plain inserts. An upsert would use up an `AUTO_INCREMENT` number for every row that it found,
    /// and would update a row that matches by collation or by another unique index.
    pub fn insert(&self, column: &UserColumn, updates: &[Update<'_>]) -> Vec<String> {
        let row = |update: &Update<'_>| {
            let parts = column.keys.iter().zip(self.table.split(update.key));
            let parts = joined(parts.map(|(key, part)| typed(key, &bytes(&*part))), ",");
            format!("({parts},{})", update.new)
        };
        let insert = |rows| format!("{} VALUES {rows}", self.insert_into(column));
        lists(updates.iter().map(row)).into_iter().map(insert).collect()
    }

    pub fn delete(&self, keys: &[&str]) -> Vec<String> {
        let delete = |Probe { join, texts, .. }| {
            format!("DELETE t FROM {join}{} WHERE {}", self.from, self.matches(&texts))
        };
        self.probes((0..).zip(keys.iter().copied())).into_iter().map(delete).collect()
    }

    /// Takes the locks and privileges of a batch on the user's table, and touches no row.
    pub fn dry_run(&self) -> Vec<String> {
        let (Self { from, value, .. }, Some(column)) = (self, &self.table.column) else {
            return Vec::new();
        };
        let keys = joined(column.keys.iter().map(|key| in_t(&key.name)), ", ");
        let nulls = ["NULL"].repeat(column.keys.len() + 1).join(", ");
        let insert = format!("{} SELECT {nulls} FROM DUAL WHERE FALSE", self.insert_into(column));
        let mut statements = vec![
            format!("SELECT {keys}, {value} FROM {from} WHERE FALSE {FOR_UPDATE}"),
            format!("UPDATE {from} SET {} WHERE FALSE", self.assignments("0")),
        ];
        statements.extend(self.table.inserts_missing().then_some(insert));
        statements
    }

    /// Selects each row's value, and then the parts of its key.
    pub fn list(&self, listing: Listing<'_>, limit: i64) -> String {
        let Self { table, from, value, .. } = self;
        let (texts, filter, order) = match &table.column {
            None => {
                ("t.`key`".into(), format!("t.name = {}", bytes(&table.name)), "t.`key`".into())
            }
            Some(UserColumn { keys, index_order, .. }) => {
                let present = keys.iter().map(|key| format!("{} IS NOT NULL", in_t(&key.name)));
                // An unsigned or decimal column can hold more than a value can.
                let fits = format!("COALESCE({value}, 0) BETWEEN {} AND {}", i64::MIN, i64::MAX);
                let order = joined(index_order.iter().map(|at| in_t(&keys[*at].name)), ", ");
                (
                    joined(keys.iter().map(as_text), ", "),
                    joined(present.chain([fits]), " AND "),
                    order,
                )
            }
        };
        let select = format!("SELECT COALESCE({value}, 0), {texts} FROM {from} WHERE {filter}");
        match listing {
            Listing::Top => format!("{select} ORDER BY 1 DESC, {order} LIMIT {limit}"),
            Listing::From(start) => {
                format!("{select} AND t.`key` >= {} ORDER BY {order} LIMIT {limit}", bytes(start))
            }
            Listing::After(after) => {
                let follows = after.map_or("TRUE".into(), |after| self.follows(after));
                format!("{select} AND {follows} ORDER BY {order} LIMIT {limit}")
            }
        }
    }

    /// The condition for the rows after this key in the index. It is spelt out part by part, because
    /// the server would scan the index from its start to compare two rows.
    fn follows(&self, key: &str) -> String {
        let Some(UserColumn { keys, index_order, .. }) = &self.table.column else {
            return format!("t.`key` > {}", bytes(key));
        };
        let parts = self.table.split(key);
        index_order.iter().rev().fold("FALSE".into(), |later_parts_follow, &at| {
            let (name, bound) = match keys[at].column.is_number() {
                // A plain number may be beyond its column.
                true => (in_t(&keys[at].name), parts[at].to_string()),
                false => (in_t(&keys[at].name), typed(&keys[at], &bytes(&*parts[at]))),
            };
            format!("({name} > {bound} OR {name} = {bound} AND {later_parts_follow})")
        })
    }
}

/// The condition for the rows of [`REQUESTS`] that a probe of keys and ids visits.
pub fn request_matches(name: &str, Probe { texts, .. }: &Probe) -> String {
    format!("t.name = {} AND t.`key` = {} AND t.id = {}", bytes(name), texts[0], texts[1])
}

pub fn records(table: &Table, requests: &[(&str, &str)]) -> Vec<String> {
    let targets: Vec<_> =
        (0..).zip(requests).map(|(at, &(key, id))| (at, vec![key.into(), id.into()])).collect();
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
        *slot(&mut found.cells, row)? = Cell::from_text(nullable(row, 2)?);
    }
    for row in tagged(rows, "record") {
        *slot(&mut found.records, row)? = nullable(row, 2)?.map(decode_record).transpose()?;
    }
    Ok(found)
}
