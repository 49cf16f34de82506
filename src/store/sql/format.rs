//! The stored format that the SQL databases share: its version, its tables and its names.

use super::table::{Table, quoted};
use crate::store::contract::Kind;
use crate::store::faults::{damaged, newer_format};
use crate::store::{Error, ErrorKind};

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
        let message = format!("hotcount's {lack}; run the store's DDL, or turn set-up on");
        Err(Error::new(ErrorKind::Invalid, message))
    }
}

/// A row of `hotcount_names`.
#[derive(Debug, PartialEq, Eq)]
pub struct Recorded {
    pub name: String,
    pub kind: String,
    pub key_type: String,
    /// The user's schema, table and value column, quoted. Empty for hotcount's own table.
    pub value_column: String,
    pub key_column: String,
}

impl Recorded {
    pub fn new(table: &Table, kind: Kind) -> Self {
        let (value_column, key_column) = table.column.as_ref().map_or_else(Default::default, |c| {
            let path: Vec<_> = c.path().chain([&*c.value]).map(quoted).collect();
            (path.join("."), quoted(&c.key))
        });
        let (kind, key_type) = (kind.as_str().into(), table.key_type.as_str().into());
        Self { name: table.name.clone(), kind, key_type, value_column, key_column }
    }

    /// Fails unless this is among the rows that have its name or its column.
    pub fn check(&self, rows: &[Self]) -> Result<(), Error> {
        let same_name = rows.iter().find(|row| row.name == self.name);
        let message = match same_name.or_else(|| rows.iter().find(|row| row.kind != self.kind)) {
            Some(row) if row == self => return Ok(()),
            Some(row) => format!(
                "cannot open {:?} as {}: {:?} is recorded as {}",
                self.name,
                self.describe(),
                row.name,
                row.describe()
            ),
            None => return Err(damaged("name")),
        };
        Err(Error::new(ErrorKind::Mismatch, message))
    }

    fn describe(&self) -> String {
        let Self { kind, key_type, value_column, key_column, .. } = self;
        if value_column.is_empty() {
            format!("{kind} with {key_type} keys in hotcount's own table")
        } else {
            format!("{kind} with {key_type} keys in {value_column} by {key_column}")
        }
    }
}
