//! The ledger's statements.
//!
//! No value can be longer than `max_allowed_packet`, and a receipt can be, so it is kept in chunks. The
//! column `part` numbers them, and row 0 is the entry itself.

use std::time::Duration;

use sqlx::Row as _;
use sqlx::mysql::MySqlRow;

use super::errors::failed;
use super::literal::{Visit, bytes, expiry, visits};
use super::session::PACKET_BYTES;
use super::statements::FOR_UPDATE;
use crate::stores::Error;
use crate::stores::contract::{Batch, Writer};
use crate::stores::faults::damaged;
use crate::stores::logic::encoding::encode_writer;
use crate::stores::logic::ledger::Entry;
use crate::stores::sql::{Row, tagged};

const LEDGER: &str = "hotcount_ledger t FORCE INDEX (PRIMARY)";
const INSERT: &str = "INSERT INTO hotcount_ledger (writer, part, batch, receipt, expires_at)";

/// The size of a receipt's chunks. It leaves room in a packet for a chunk to double in hexadecimal.
const CHUNK_BYTES: usize = PACKET_BYTES / 8;

fn literal(writer: Writer) -> String {
    bytes(encode_writer(writer))
}

fn for_each(writers: &[Writer], statement: impl Fn(Visit) -> String) -> Vec<String> {
    let rows = writers.iter().map(|writer| vec![encode_writer(*writer).into()]);
    visits("hotcount_ledger", None, &["writer"], rows).into_iter().map(statement).collect()
}

/// Selects `number`, the position and the last batch for each writer that has an entry.
pub fn numbers(writers: &[Writer], lock: &str) -> Vec<String> {
    for_each(writers, |Visit { from, condition, position }| {
        format!(
            "SELECT 'number', {position}, t.batch FROM {from} WHERE {condition} AND t.part = 0 {lock}"
        )
    })
}

pub fn renew(writers: &[Writer], keep: Duration) -> Vec<String> {
    let expiry = expiry(keep);
    for_each(writers, |Visit { from, condition, .. }| {
        format!("UPDATE {from} SET t.expires_at = {expiry} WHERE {condition} AND t.part = 0")
    })
}

/// Lengthens the entry's life by a moment. An update that changed nothing would not be logged or replicated.
pub fn touch(writer: Writer) -> String {
    format!(
        "UPDATE hotcount_ledger SET expires_at = expires_at + INTERVAL 1 MICROSECOND \
         WHERE writer = {} AND part = 0",
        literal(writer)
    )
}

/// Locks the writer's entry, and fetches its receipt only if the batch is a replay.
pub fn lock(position: usize, batch: &Batch) -> String {
    format!(
        "SELECT 'entry', {position}, t.part, t.batch, IF(t.batch = {}, t.receipt, '') FROM {LEDGER} \
         WHERE t.writer = {} {FOR_UPDATE}",
        batch.number,
        literal(batch.writer)
    )
}

/// Reads the rows of `count` [`lock`] statements. Gives each one's entry, and its number of chunks.
pub fn entries(rows: &[MySqlRow], count: usize) -> Result<Vec<(Option<Entry>, usize)>, Error> {
    let mut found: Vec<Vec<(usize, u64, &[u8])>> = vec![Vec::new(); count];
    for row in tagged(rows, "entry") {
        let chunks = found.get_mut(row.field::<usize>(1)?).ok_or_else(|| damaged("position"))?;
        // A chunk is read as bytes, since it may end inside a character.
        let chunk: &[u8] = row.try_get_unchecked(4).map_err(failed)?;
        chunks.push((row.field(2)?, row.field(3)?, chunk));
    }
    let joined = |mut chunks: Vec<(usize, u64, &[u8])>| {
        chunks.sort_unstable();
        let Some(&(0, number, _)) = chunks.first() else { return Ok((None, 0)) };
        let receipt = chunks.iter().flat_map(|(_, _, bytes)| *bytes).copied().collect();
        let receipt = String::from_utf8(receipt).map_err(|_| damaged("receipt"))?;
        Ok((Some(Entry { number, receipt }), chunks.len()))
    };
    found.into_iter().map(joined).collect()
}

/// Records the batch over an entry that has `old_chunks`.
pub fn advance(batch: &Batch, receipt: &str, old_chunks: usize) -> Vec<String> {
    let (writer, number) = (literal(batch.writer), batch.number);
    let row = |chunk| format!("writer = {writer} AND part = {chunk}");
    let deletes =
        (1..old_chunks).map(|chunk| format!("DELETE FROM hotcount_ledger WHERE {}", row(chunk)));
    let write = |(chunk, text)| match chunk {
        0 => format!(
            "UPDATE hotcount_ledger SET batch = {number}, receipt = {text} WHERE {}",
            row(0)
        ),
        _ => format!("{INSERT} VALUES ({writer}, {chunk}, {number}, {text}, NULL)"),
    };
    deletes
        .chain(receipt.as_bytes().chunks(CHUNK_BYTES).map(bytes).enumerate().map(write))
        .collect()
}
