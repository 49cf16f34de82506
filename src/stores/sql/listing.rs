//! Scans and ranks a name's rows.

use std::ops::Range;

use super::database::Database;
use super::dialect::{Dialect, TypeChecks};
use super::row::Row;
use super::table::{Table, joined};
use crate::stores::Error;
use crate::stores::contract::{Name, Rows, undecodable};
use crate::stores::key::{PERIOD_PREFIX, period_bound};

/// Which rows to list.
#[derive(Clone, Copy, Debug)]
pub enum Listing<'a> {
    /// Those with the highest values.
    Top,
    /// The first in the order of the keys' index.
    First,
    /// Those that follow this encoded key in that order.
    After(&'a str),
    /// Those of hotcount's own table, from this text on.
    From(&'a str),
}

/// Gives each row's key as [`Table::split`] does, with its value.
pub async fn list<D: Database>(
    db: &D,
    table: &Table,
    listing: Listing<'_>,
    limit: usize,
) -> Result<Vec<(Vec<String>, i64)>, Error> {
    let read = |row: &D::Row| {
        if let Some(mistyped) = row.nullable(1)? {
            return Err(undecodable(mistyped, table.key_type));
        }
        let parts = (0..table.key_columns().len()).map(|at| row.field(2 + at));
        Ok((parts.collect::<Result<_, _>>()?, row.field(0)?))
    };
    db.query(statement(&D::DIALECT, table, listing, limit)).await?.iter().map(read).collect()
}

/// Selects each row's value, its key if that has the wrong type, and the parts of its key.
fn statement(dialect: &Dialect, table: &Table, listing: Listing<'_>, limit: usize) -> String {
    let (Dialect { text, identifier, typed, as_text, .. }, keys) = (dialect, table.key_columns());
    let key_column = |at: usize| format!("t.{}", identifier(&keys[at].name));
    let value = format!("coalesce(t.{}, 0)", identifier(table.value_column()));
    let (mut conditions, order) = match &table.column {
        None => (vec![format!("t.name = {}", text(&table.name))], &[0][..]),
        Some(column) => {
            let present = (0..keys.len()).map(|at| format!("{} IS NOT NULL", key_column(at)));
            // An unsigned or decimal column can hold more than a value can.
            let fits = format!("{value} BETWEEN {} AND {}", i64::MIN, i64::MAX);
            (present.chain([fits]).collect(), &column.index_order[..])
        }
    };
    let mut mistyped = "NULL".into();
    if let Some(TypeChecks { is_count, mistyped_key }) = dialect.type_checks.map(|of| of(table)) {
        conditions.push(is_count);
        mistyped = mistyped_key;
    }
    match listing {
        Listing::Top | Listing::First => {}
        Listing::From(start) => conditions.push(format!("t.key >= {}", text(start))),
        Listing::After(key) => {
            let parts = table.split(key);
            let bound = |at: usize| match keys[at].column.is_number() {
                // A number stays plain, since it may be beyond the range of its column's type.
                true => parts[at].to_string(),
                false => typed(&keys[at], &text(&parts[at])),
            };
            conditions.push(
                dialect.follows(order.iter().map(|&at| (key_column(at), bound(at))).collect()),
            );
        }
    }
    // With no statistics, PostgreSQL would sort the whole name for each page of a scan.
    let (settings, ranking) =
        if matches!(listing, Listing::Top) { ("", "1 DESC,") } else { (dialect.no_sort, "") };
    format!(
        "{settings} SELECT {value}, {mistyped}, {} FROM {} WHERE {} ORDER BY {ranking} {} LIMIT {}",
        joined(keys.iter().map(as_text), ", "),
        dialect.by_key(table),
        conditions.join(" AND "),
        joined(order.iter().copied().map(key_column), ", "),
        as_limit(limit)
    )
}

/// The highest sums of a history's keys over the periods that start within `starts`.
pub async fn sums<D: Database>(
    db: &D,
    name: &Name,
    starts: Range<i64>,
    limit: usize,
) -> Result<Rows, Error> {
    let Dialect { text, no_scan, .. } = D::DIALECT;
    let [from, to] = [starts.start, starts.end].map(|start| text(&period_bound(start)));
    let query = format!(
        "{no_scan} SELECT substr(t.key, {PERIOD_PREFIX} + 1), sum(value) FROM {} \
         WHERE name = {} AND t.key >= {from} AND t.key < {to} AND value IS NOT NULL \
         GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {}",
        D::DIALECT.by_index("hotcount_counters", "PRIMARY"),
        text(&name.name),
        as_limit(limit)
    );
    let read = |row: &D::Row| {
        let key = name.key_type.without_periods().decode(&row.field::<String>(0)?)?;
        Ok((key, row.field::<i128>(1)?.clamp(i64::MIN.into(), i64::MAX.into()) as i64))
    };
    db.query(query).await?.iter().map(read).collect()
}

fn as_limit(rows: usize) -> i64 {
    rows.try_into().unwrap_or(i64::MAX)
}
