//! Reads the rows that statements return.
//!
//! Every column is read as text. Where one script asks several things, each row's first column is a tag
//! that tells which of them it answers.

use std::str::FromStr;

use sqlx::{ColumnIndex, Decode};

use crate::stores::Error;
use crate::stores::faults::damaged;
use crate::stores::logic::encoding::decode_record;
use crate::stores::logic::plan::{Cell, Found, Lookup};

/// A row from any of the drivers.
pub trait Row: Send + Sync {
    fn nullable(&self, column: usize) -> Result<Option<&str>, Error>;

    fn field<T: FromStr>(&self, column: usize) -> Result<T, Error> {
        self.nullable(column)?.and_then(|text| text.parse().ok()).ok_or_else(|| damaged("row"))
    }

    fn has_tag(&self, tag: &str) -> bool {
        self.nullable(0).is_ok_and(|first| first == Some(tag))
    }
}

impl<R: sqlx::Row> Row for R
where
    usize: ColumnIndex<R>,
    for<'r> &'r str: Decode<'r, R::Database>,
{
    fn nullable(&self, column: usize) -> Result<Option<&str>, Error> {
        self.try_get_unchecked(column).map_err(|_| damaged("row"))
    }
}

pub fn tagged<'a, R: Row>(rows: &'a [R], tag: &'a str) -> impl Iterator<Item = &'a R> {
    rows.iter().filter(move |row| row.has_tag(tag))
}

/// The last row of a script that always ends with one.
pub fn last<R>(rows: &[R]) -> Result<&R, Error> {
    rows.last().ok_or_else(|| damaged("row"))
}

/// Gathers the answer to a lookup from the rows tagged `number`, `value` and `record`. After its tag, each
/// has a position in the lookup, and what was found there.
pub fn found(lookup: &Lookup<'_>, rows: &[impl Row]) -> Result<Found, Error> {
    fn slot<'a, T>(slots: &'a mut [T], row: &impl Row) -> Result<&'a mut T, Error> {
        slots.get_mut(row.field::<usize>(1)?).ok_or_else(|| damaged("position"))
    }
    let mut found = Found::nothing(lookup);
    for row in rows {
        match row.nullable(0)? {
            Some("number") => *slot(&mut found.numbers, row)? = Some(row.field(2)?),
            Some("value") => *slot(&mut found.cells, row)? = Cell::from_text(row.nullable(2)?),
            Some("record") => {
                *slot(&mut found.records, row)? =
                    row.nullable(2)?.map(decode_record).transpose()?;
            }
            _ => {}
        }
    }
    Ok(found)
}

/// What to select after the tag for a [`HoldRow`], from `hotcount_holds` under the alias `t`.
pub const HOLD_COLUMNS: &str = "t.id, t.state, t.expires_at, t.cart";

/// A hold as it is stored: its order id, state, time and cart.
pub type HoldRow = (String, String, i64, String);

/// What a script read of some holds.
pub struct ReadHolds {
    /// The rows that it locked.
    pub locked: Vec<HoldRow>,
    /// The rows that it read with no lock, which may include the locked ones.
    pub seen: Vec<HoldRow>,
    /// The real time after the locks were taken.
    pub now: i64,
}

impl ReadHolds {
    /// Gathers the rows tagged `locked` and `seen`. The last row has a tag, and then the time.
    pub fn from_rows<R: Row>(rows: &[R]) -> Result<Self, Error> {
        let hold = |row: &R| Ok((row.field(1)?, row.field(2)?, row.field(3)?, row.field(4)?));
        let holds = |tag| tagged(rows, tag).map(hold).collect::<Result<_, Error>>();
        Ok(Self { locked: holds("locked")?, seen: holds("seen")?, now: last(rows)?.field(1)? })
    }
}
