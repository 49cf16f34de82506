//! Arithmetic on units that every kind of stock shares.

use crate::error::Overflow;
use crate::shards::sync::MODEL;

/// The most that a stock holds, and a sequence's last number: what a database's `BIGINT` holds.
pub(crate) const MAX_UNITS: u64 = i64::MAX as u64;

/// How many of `free` units to lend a thread that takes `size` at a time, beside `holders` others.
///
/// A loan is a shrinking part of what is left, so little has to be recalled near the end. One
/// that would serve fewer than 16 takes costs more to arrange than it saves, and is 0.
pub(crate) fn allowance(free: u64, size: u64, holders: usize) -> u64 {
    let fewest_takes = if MODEL { 1 } else { 16 };
    let part = free / (2 * (holders as u64 + 1));
    if part / fewest_takes >= size { part } else { 0 }
}

/// `units + more`, unless that passes `MAX_UNITS`.
pub(crate) fn within_limit(units: u64, more: u64) -> Result<u64, Overflow> {
    let sum = units.checked_add(more).filter(|sum| *sum <= MAX_UNITS);
    sum.ok_or(Overflow)
}

/// The sum of one item's lines in a cart, or `None` if no stock could hold it.
pub(crate) fn total(mut lines: impl Iterator<Item = u64>) -> Option<u64> {
    lines.try_fold(0, u64::checked_add)
}
