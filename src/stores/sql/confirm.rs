//! Confirms a hold inside the user's own transaction.
//!
//! The engine's own confirm is decided by `logic::holds`. This one is a script, so that it adds only one
//! round trip to the time for which the user's transaction keeps its locks.

use std::time::Duration;

use super::dialect::Dialect;
use super::row::{Row, tagged};
use crate::stores::Error;
use crate::stores::contract::Answer;
use crate::stores::logic::encoding::millis;
use crate::stores::logic::holds::{answer_when_over, decode_state};

/// Confirms the hold if it is held and its time has not passed, and then selects its state.
pub fn script(dialect: &Dialect, name: &str, order: &str, keep: Duration) -> String {
    let Dialect { text, now, .. } = dialect;
    // Every string is the dialect's literal, since the user's connection may have any character set.
    let [name, order, held, confirmed, tag] = [name, order, "held", "confirmed", "state"].map(text);
    let (holds, row) =
        (dialect.by_index("hotcount_holds", "PRIMARY"), format!("name = {name} AND id = {order}"));
    // `IS TRUE` keeps PostgreSQL's planner to the primary key.
    let update = format!(
        "UPDATE {holds} SET state = {confirmed}, expires_at = expires_at + {} \
         WHERE {row} AND (state = {held} AND expires_at > {now}) IS TRUE",
        millis(keep)
    );
    let state = format!("SELECT {tag}, state FROM {holds} WHERE {row}");
    match dialect.locks_rows {
        // The row is locked first, so that the time is read after any wait for it. The last read locks
        // too, or on MySQL it would see the snapshot of the user's transaction.
        true => {
            format!("SELECT 0 FROM {holds} WHERE {row} FOR UPDATE; {update}; {state} FOR UPDATE")
        }
        // The update comes first, since a transaction that has read cannot wait for the database's lock.
        // It takes that lock before it reads the time.
        false => format!("{update}; {state}"),
    }
}

/// The answer to the confirm, from the rows of its [`script`].
pub fn answer(rows: &[impl Row]) -> Result<Answer, Error> {
    let state = tagged(rows, "state").next().map(|row| decode_state(&row.field::<String>(1)?));
    Ok(answer_when_over(state.transpose()?))
}
