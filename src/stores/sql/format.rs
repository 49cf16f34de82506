//! The stored format that the SQL databases share: its version, its tables and its names.

use super::table::{Table, quoted};
use crate::stores::contract::{Name, StoredName, describe_keys};
use crate::stores::faults::{damaged, newer_format};
use crate::stores::{Error, ErrorKind, Place};

const VERSION: i64 = 1;

pub const TABLES: [&str; 5] = [
    "hotcount_format",
    "hotcount_names",
    "hotcount_counters",
    "hotcount_ledger",
    "hotcount_requests",
];

/// What a database holds of hotcount's.
#[derive(Debug)]
pub struct Layout {
    pub version: Option<i64>,
    pub tables: Vec<String>,
}

impl Layout {
    /// Fails with `NewerFormat`, or with `Invalid` if the DDL has yet to be run.
    pub fn check(&self) -> Result<(), Error> {
        if let Some(version) = self.version.filter(|version| *version > VERSION) {
            return Err(newer_format(version, VERSION));
        }
        let absent = |table: &&str| !self.tables.iter().any(|found| found == table);
        let missing: Vec<_> = TABLES.into_iter().filter(absent).collect();
        let lack = match self.version {
            _ if !missing.is_empty() => format!("tables are missing ({})", missing.join(", ")),
            Some(VERSION) => return Ok(()),
            _ => "format version is missing from hotcount_format".into(),
        };
        let message = format!("hotcount's {lack}; run the store's DDL, or turn create_tables on");
        Err(Error::new(ErrorKind::Invalid, message))
    }
}

/// The columns of `hotcount_names`, in the order of `Recorded`.
pub const NAME_COLUMNS: &str = "name, kind, key_type, value_column, key_column";

/// A row of `hotcount_names`.
#[derive(Debug, PartialEq, Eq)]
pub struct Recorded {
    pub name: String,
    pub kind: String,
    pub key_type: String,
    /// The user's schema, table and value column, quoted. Empty for hotcount's own table.
    pub value_column: String,
    /// The user's key columns, quoted, with commas between them. For a history or a limit, its period.
    pub key_column: String,
}

fn key_list<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.map(|name| quoted(name)).collect::<Vec<_>>().join(",")
}

impl Recorded {
    pub fn new(table: &Table, name: &Name) -> Self {
        let in_own_table = || (String::new(), name.period.clone().unwrap_or_default());
        let (value_column, key_column) = table.column.as_ref().map_or_else(in_own_table, |c| {
            let path: Vec<_> = c.path().chain([&*c.value]).map(quoted).collect();
            (path.join("."), key_list(c.keys.iter().map(|key| &key.name)))
        });
        let (kind, key_type) = (name.kind.as_str().into(), table.key_type.to_string());
        Self { name: table.name.clone(), kind, key_type, value_column, key_column }
    }

    pub fn from_columns([name, kind, key_type, value_column, key_column]: [String; 5]) -> Self {
        Self { name, kind, key_type, value_column, key_column }
    }

    pub fn to_stored_name(&self) -> StoredName {
        let column = Some(self.value_column.clone()).filter(|column| !column.is_empty());
        let period =
            Some(&*self.key_column).filter(|period| column.is_none() && !period.is_empty());
        StoredName { column, ..StoredName::new(&self.name, &self.kind, &self.key_type, period) }
    }

    /// Whether the rows that have its name or its column show it at one of these places, and free to
    /// move from there.
    pub fn has_moved_from(&self, former: &[Place], rows: &[Self]) -> bool {
        let Some(row) = rows.iter().find(|row| row.could_become(self)) else { return false };
        rows.iter().all(|row| row.kind == self.kind) && former.iter().any(|place| row.is_at(place))
    }

    /// Whether the two differ only in which columns of the user's they have.
    fn could_become(&self, other: &Self) -> bool {
        (&self.name, &self.kind, &self.key_type) == (&other.name, &other.kind, &other.key_type)
            && !(self.value_column.is_empty() || other.value_column.is_empty())
            && self != other
    }

    /// The former table cannot be looked up any more. So a place with no schema matches any, and case
    /// is ignored, as SQLite and MySQL may have done.
    fn is_at(&self, Place { schema, table, keys, value }: &Place) -> bool {
        let (recorded, end) = (self.value_column.to_lowercase(), [table, value].map(|n| quoted(n)));
        let in_schema = match (recorded.strip_suffix(&end.join(".").to_lowercase()), schema) {
            (Some(""), _) => true,
            (Some(start), None) => start.ends_with('.'),
            (Some(start), Some(schema)) => start == quoted(schema).to_lowercase() + ".",
            (None, _) => false,
        };
        in_schema && self.key_column.to_lowercase() == key_list(keys.iter()).to_lowercase()
    }

    /// Fails unless this is among the rows that have its name or its column.
    pub fn check(&self, rows: &[Self]) -> Result<(), Error> {
        let same_name = rows.iter().find(|row| row.name == self.name);
        let message = match same_name.or_else(|| rows.iter().find(|row| row.kind != self.kind)) {
            Some(row) if row == self => return Ok(()),
            Some(row) => format!(
                "cannot open {:?} as {}: {:?} is recorded as {}{}",
                self.name,
                self.describe(),
                row.name,
                row.describe(),
                if row.could_become(self) { "; after a migration, use `renamed_from`" } else { "" }
            ),
            None => return Err(damaged("name")),
        };
        Err(Error::new(ErrorKind::Mismatch, message))
    }

    fn describe(&self) -> String {
        let Self { kind, key_type, value_column, key_column, .. } = self;
        if value_column.is_empty() {
            let period = Some(&**key_column).filter(|period| !period.is_empty());
            format!("{} in hotcount's own table", describe_keys(kind, key_type, period))
        } else {
            format!("{kind} with {key_type} keys in {value_column} by {key_column}")
        }
    }
}
