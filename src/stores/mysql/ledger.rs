//! The ledger's statements.
//!
//! No value can be longer than `max_allowed_packet`, and a receipt can be, so it is kept in parts.

use std::time::Duration;

use sqlx::mysql::MySqlRow;

use super::literal::{Probe, bytes, expiry, probes};
use super::session::{PACKET_BYTES, field, raw, tagged};
use super::statements::FOR_UPDATE;
use crate::stores::Error;
use crate::stores::contract::{Batch, Writer};
use crate::stores::faults::damaged;
use crate::stores::logic::encoding::encode_writer;
use crate::stores::logic::ledger::Entry;

const LEDGER: &str = "hotcount_ledger t FORCE INDEX (PRIMARY)";
const INSERT: &str = "INSERT INTO hotcount_ledger (writer, part, batch, receipt, expires_at)";

/// The size of a receipt's parts. It leaves room in a packet for a part to double in hexadecimal.
const PART_BYTES: usize = PACKET_BYTES / 8;

fn literal(writer: Writer) -> String {
    bytes(encode_writer(writer))
}

fn for_each(writers: &[String], statement: impl Fn(&Probe, &str) -> String) -> Vec<String> {
    let targets: Vec<_> =
        (0..).zip(writers).map(|(at, writer)| (at, vec![writer.into()])).collect();
    probes(&targets).iter().map(|probe| statement(probe, &probe.texts[0])).collect()
}

pub fn register(writer: Writer, keep: Duration) -> String {
    let (writer, expiry) = (literal(writer), expiry(keep));
    format!("{INSERT} VALUES ({writer}, 0, 0, '[]', {expiry}) ON DUPLICATE KEY UPDATE part = 0")
}

/// Selects `number`, the position and the last batch for each writer that has an entry.
pub fn numbers(writers: &[String], lock: &str) -> Vec<String> {
    for_each(writers, |Probe { join, number, .. }, key| {
        format!(
            "SELECT 'number', {number}, t.batch FROM {join}{LEDGER} \
             WHERE t.writer = {key} AND t.part = 0 {lock}"
        )
    })
}

pub fn renew(writers: &[String], keep: Duration) -> Vec<String> {
    let expiry = expiry(keep);
    for_each(writers, |Probe { join, .. }, key| {
        format!(
            "UPDATE {join}{LEDGER} SET t.expires_at = {expiry} WHERE t.writer = {key} AND t.part = 0"
        )
    })
}

/// Changes the entry a little. An update that changed nothing would not be logged or replicated.
pub fn touch(writer: Writer) -> String {
    format!(
        "UPDATE hotcount_ledger SET expires_at = expires_at + INTERVAL 1 MICROSECOND \
         WHERE writer = {} AND part = 0",
        literal(writer)
    )
}

pub fn delete(writers: &[String]) -> Vec<String> {
    for_each(writers, |Probe { join, .. }, key| {
        format!("DELETE t FROM {join}{LEDGER} WHERE t.writer = {key}")
    })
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

/// From the rows of `count` calls of `lock`: each one's entry, and how many parts that has.
pub fn entries(rows: &[MySqlRow], count: usize) -> Result<Vec<(Option<Entry>, usize)>, Error> {
    let mut found: Vec<Vec<(usize, u64, &[u8])>> = vec![Vec::new(); count];
    for row in tagged(rows, "entry") {
        let parts = found.get_mut(field::<usize>(row, 1)?).ok_or_else(|| damaged("position"))?;
        parts.push((field(row, 2)?, field(row, 3)?, raw(row, 4)?.unwrap_or_default()));
    }
    let joined = |mut parts: Vec<(usize, u64, &[u8])>| {
        parts.sort_unstable();
        let Some(&(0, number, _)) = parts.first() else { return Ok((None, 0)) };
        let receipt = parts.iter().flat_map(|(_, _, bytes)| *bytes).copied().collect();
        let receipt = String::from_utf8(receipt).map_err(|_| damaged("receipt"))?;
        Ok((Some(Entry { number, receipt }), parts.len()))
    };
    found.into_iter().map(joined).collect()
}

/// Records the batch over an entry that has `old_parts`.
pub fn advance(batch: &Batch, receipt: &str, old_parts: usize) -> Vec<String> {
    let (writer, number) = (literal(batch.writer), batch.number);
    let row = |part| format!("writer = {writer} AND part = {part}");
    let deletes =
        (1..old_parts).map(|part| format!("DELETE FROM hotcount_ledger WHERE {}", row(part)));
    let write = |(part, text)| match part {
        0 => format!(
            "UPDATE hotcount_ledger SET batch = {number}, receipt = {text} WHERE {}",
            row(0)
        ),
        _ => format!("{INSERT} VALUES ({writer}, {part}, {number}, {text}, NULL)"),
    };
    deletes.chain(receipt.as_bytes().chunks(PART_BYTES).map(bytes).enumerate().map(write)).collect()
}
