//! Holds in SQL: the step of a transaction that decides them, and the rows that the databases return.
//!
//! A hold's row is never waited for, since a user's transaction that is confirming it may in turn be
//! waiting for a stock row. And it is locked only after the stock rows. So a user's confirm never waits
//! for those, and whoever has them and finds a hold's row locked knows that it is not being returned.

use super::dialect::{Fault, Transaction, WriteMode};
use super::table::Table;
use crate::stores::contract::{Batch, FoundHolds, KeyType};
use crate::stores::faults::damaged;
use crate::stores::logic::holds::{self, Items, Row, Written, decode_hold};
use crate::stores::logic::plan::{Lookup, Outcomes, Unit};
use crate::stores::{Error, ErrorKind};

pub const TABLE: &str = "hotcount_holds";

/// The columns of a [`HoldRow`] after its id, under the alias `t`.
pub const COLUMNS: &str = "t.state, t.expires_at, t.cart";

/// A row of the table: its id, state, time and cart.
pub type HoldRow = (String, String, i64, String);

/// What a transaction read of some orders.
pub struct ReadHolds {
    /// The rows that it locked.
    pub locked: Vec<HoldRow>,
    /// All of the rows, as a read with no lock found them.
    pub seen: Vec<HoldRow>,
    /// The real time after the locks were taken.
    pub now: i64,
}

pub fn missing_table(ddl: &str) -> Error {
    let message = format!("holds need the table {TABLE}; turn create_tables on, or run:\n{ddl}");
    Error::new(ErrorKind::Invalid, message)
}

pub fn decode_found(
    (rows, now, has_any): (Vec<HoldRow>, i64, bool),
    key_type: KeyType,
) -> Result<FoundHolds, Error> {
    let decode = |(order, state, expires_at, cart): HoldRow| {
        Ok((order, decode_hold((&state, expires_at, &cart), key_type)?))
    };
    Ok(FoundHolds {
        holds: rows.into_iter().map(decode).collect::<Result<_, Error>>()?,
        now,
        has_any,
    })
}

/// Each order's row. The orders are sorted.
async fn read(
    transaction: &mut dyn Transaction,
    table: &Table,
    orders: &[&str],
    lock: bool,
) -> Result<(Vec<Row>, i64), Fault> {
    let read = transaction.read_holds(&table.name, orders, lock).await;
    // No one order is to blame if hotcount's own table cannot be read.
    let ReadHolds { locked, seen, now } = read.map_err(|fault| match fault {
        Fault::Unexplained(error) => Fault::Failed(error),
        other => other,
    })?;
    let mut rows = vec![Row::Missing; orders.len()];
    for (is_locked_by_us, found) in [(true, locked), (false, seen)] {
        for (order, state, expires_at, cart) in found {
            let row = &mut rows[orders.binary_search(&&*order).map_err(|_| damaged("hold"))?];
            if matches!(row, Row::Missing) {
                let record = decode_hold((&state, expires_at, &cart), table.key_type)?;
                *row = if is_locked_by_us { Row::Found(record) } else { Row::Locked(record) };
            }
        }
    }
    Ok((rows, now))
}

/// Decides the units, and writes their holds. Returns the stock to write.
pub async fn decide(
    transaction: &mut dyn Transaction,
    (table, batch): (&Table, &Batch),
    units: &[&Unit<'_>],
    mode: WriteMode,
) -> Result<(Items, Outcomes), Fault> {
    let orders = Vec::from_iter(units.iter().map(|unit| &*unit.encoded));
    let stock_goes_first = units.iter().any(|unit| holds::may_change_stock(unit));
    let (mut rows, mut now) = read(transaction, table, &orders, !stock_goes_first).await?;

    let (mut items, mut keys) = Items::wanted(units, &rows, |key| table.encode(key));
    if mode == WriteMode::InParts && !keys.is_empty() {
        // Carts that need a row which others hold are deferred, and the rest go on.
        let mut busy = transaction.busy(table, &encoded(&keys)).await?;
        busy.sort_unstable();
        let mut positions = 0..;
        keys.retain(|_| positions.next().is_some_and(|at| busy.binary_search(&at).is_err()));
    }
    if !keys.is_empty() {
        let lookup = Lookup { keys: encoded(&keys), ..Lookup::default() };
        let cells = transaction.lock(table, &lookup).await?.cells;
        items.add_locked(keys, &cells, table.column.as_ref().map(|column| column.limits));
    }
    if stock_goes_first {
        (rows, now) = read(transaction, table, &orders, true).await?;
    }

    let (written, outcomes) = holds::decide(batch, units, rows, now, &mut items);
    let (new, changed): (Vec<Written<'_>>, _) = written.into_iter().partition(|hold| hold.is_new);
    for (holds, are_new) in [(new, true), (changed, false)] {
        if !holds.is_empty() {
            transaction.write_holds(&table.name, &holds, are_new).await?;
        }
    }
    Ok((items, outcomes))
}

fn encoded<T>(keys: &[(T, String)]) -> Vec<&str> {
    keys.iter().map(|(_, encoded)| &**encoded).collect()
}
