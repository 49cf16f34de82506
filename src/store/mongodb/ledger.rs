//! Writers' entries, and their receipts.
//!
//! A receipt can outgrow a document. Its further parts are then documents of their own, whose
//! `_id` is the writer's with `.1`, `.2`… after it, and which are renewed with the entry.

use std::time::Duration;

use mongodb::Database;
use mongodb::bson::{DateTime, Document, doc};

use super::failure::{DUPLICATE_KEY, Fault, code};
use super::format::{LEDGER, integer, millis, spell_writer};
use super::transaction::Transaction;
use crate::store::contract::{Applied, Batch, Receipt, Writer};
use crate::store::faults::damaged;

const BYTES_PER_PART: usize = 4 << 20;

fn expiry(keep: Duration) -> Document {
    doc! { "$add": ["$$NOW", millis(keep)] }
}

pub async fn register(database: &Database, writer: Writer, keep: Duration) -> Result<(), Fault> {
    let entry = doc! { "$set": {
        "batch": { "$ifNull": ["$batch", 0_i64] },
        "receipt": { "$ifNull": ["$receipt", "[]"] },
        "parts": { "$ifNull": ["$parts", 1_i64] },
        "expires_at": { "$ifNull": ["$expires_at", expiry(keep)] },
    } };
    let ledger = database.collection::<Document>(LEDGER);
    match ledger.update_one(doc! { "_id": spell_writer(writer) }, vec![entry]).upsert(true).await {
        Err(error) if code(&error) != Some(DUPLICATE_KEY) => Err(error.into()),
        _ => Ok(()),
    }
}

pub async fn renew(database: &Database, writers: &[Writer], keep: Duration) -> Result<(), Fault> {
    if writers.is_empty() {
        return Ok(());
    }
    // `/` is the character after `.`.
    let with_parts = |id: String| doc! { "_id": { "$lt": format!("{id}/"), "$gte": id } };
    let entries: Vec<_> = writers.iter().copied().map(spell_writer).map(with_parts).collect();
    let renewal = vec![doc! { "$set": { "expires_at": expiry(keep) } }];
    database.collection::<Document>(LEDGER).update_many(doc! { "$or": entries }, renewal).await?;
    Ok(())
}

pub fn number(entry: &Document) -> Result<u64, Fault> {
    let number = integer(entry.get("batch")).and_then(|number| number.try_into().ok());
    Ok(number.ok_or_else(|| damaged("ledger entry"))?)
}

/// Records the batch and returns the server's time. `None` if it is not its writer's next, and the
/// transaction must be rolled back.
pub async fn advance(
    transaction: &mut Transaction,
    batch: &Batch,
    receipt: &Receipt,
) -> Result<Option<DateTime>, Fault> {
    let (writer, json) = (spell_writer(batch.writer), receipt.to_json());
    let parts = split(&json);
    let command = doc! {
        "findAndModify": LEDGER,
        // The number is checked afterwards, since a query on `_id` alone needs no planning.
        "query": { "_id": &writer },
        "update": {
            "$inc": { "batch": 1_i64 },
            "$set": { "receipt": parts[0], "parts": parts.len() as i64 },
            "$currentDate": { "applied_at": true },
        },
        "new": true,
        "fields": { "batch": true, "applied_at": true, "expires_at": true },
    };
    let reply = transaction.run(command).await?;
    let Ok(entry) = reply.get_document("value") else { return Ok(None) };
    if number(entry)? != batch.number {
        return Ok(None);
    }
    let date = |field| entry.get_datetime(field).copied().map_err(|_| damaged("ledger entry"));
    for (index, part) in parts.into_iter().enumerate().skip(1) {
        let statement = doc! {
            "q": { "_id": format!("{writer}.{index}") },
            "u": { "receipt": part, "expires_at": date("expires_at")? },
            "upsert": true,
        };
        transaction.update(LEDGER, vec![statement]).await?;
    }
    Ok(Some(date("applied_at")?))
}

/// At least one part.
fn split(mut json: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    loop {
        let (part, rest) = json.split_at(json.floor_char_boundary(BYTES_PER_PART));
        parts.push(part);
        if rest.is_empty() {
            return parts;
        }
        json = rest;
    }
}

/// The reply to the batch, unless it is its writer's next.
pub async fn verdict(database: &Database, batch: &Batch) -> Result<Option<Applied>, Fault> {
    let (mut transaction, writer) =
        (Transaction::begin(database).await?, spell_writer(batch.writer));
    let verdict = match transaction.find_by_id(LEDGER, vec![&writer]).await?.pop() {
        None => Some(Applied::UnknownWriter),
        Some(entry) => match batch.number.checked_sub(number(&entry)?) {
            None => Some(Applied::Superseded),
            Some(0) => {
                let json = joined_receipt(&mut transaction, &writer, &entry).await?;
                Some(Applied::Receipt(Receipt::from_json(&json, batch.name.key_type)?))
            }
            Some(1) => None,
            Some(_) => Some(Applied::Gap),
        },
    };
    // The earlier attempt that it found may not have reached a majority yet.
    transaction.commit().await?;
    Ok(verdict)
}

/// With a part missing, the text is cut short, and so is no receipt.
async fn joined_receipt(
    transaction: &mut Transaction,
    writer: &str,
    entry: &Document,
) -> Result<String, Fault> {
    let mut json = entry.get_str("receipt").unwrap_or_default().to_owned();
    for index in 1..integer(entry.get("parts")).unwrap_or(1) {
        let found = transaction.find_by_id(LEDGER, vec![format!("{writer}.{index}")]).await?;
        let Some(Ok(part)) = found.first().map(|part| part.get_str("receipt")) else { break };
        json.push_str(part);
    }
    Ok(json)
}
