//! Judges a batch against its writer's ledger entry, and says what the entry must record.

use crate::stores::contract::{Applied, Batch, Outcome, Receipt};
use crate::stores::{Error, Key};

/// Stands in the ledger for the receipt of a withdrawn batch, in which every key is deferred. A list
/// of the keys would take as long to send as the batch that was too slow.
pub const WITHDRAWN: &str = "\"withdrawn\"";

/// A writer's entry in the ledger.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its last batch.
    pub number: u64,
    /// The last batch's receipt. It is needed only to answer a replay of that batch.
    pub receipt: String,
}

/// Returns the ledger's reply to the batch, or `None` if the batch is its writer's next and so is
/// to be applied now.
pub fn judge(batch: &Batch, entry: Option<&Entry>) -> Result<Option<Applied>, Error> {
    let Some(entry) = entry else { return Ok(Some(Applied::UnknownWriter)) };
    Ok(match batch.number.checked_sub(entry.number) {
        None => Some(Applied::Superseded),
        Some(0) if entry.receipt == WITHDRAWN => Some(Applied::Receipt(all_deferred(batch))),
        Some(0) => Some(Applied::Receipt(Receipt::from_json(&entry.receipt, batch.key_type())?)),
        Some(1) => None,
        Some(_) if batch.follows.is_some_and(|follows| entry.number >= follows) => None,
        Some(_) => Some(Applied::Gap),
    })
}

/// Whether the reply says that an earlier attempt has committed.
pub fn is_replay(applied: &Applied) -> bool {
    matches!(applied, Applied::Receipt(_) | Applied::Superseded)
}

/// For a batch that is applied now with these outcomes: the receipt to record, and the reply.
pub fn conclude(batch: &Batch, outcomes: Vec<(Key, Outcome)>) -> (String, Applied) {
    if batch.withdrawn {
        return (WITHDRAWN.to_owned(), Applied::Receipt(all_deferred(batch)));
    }
    let receipt = Receipt(outcomes);
    (receipt.to_json(), Applied::Receipt(receipt))
}

fn all_deferred(batch: &Batch) -> Receipt {
    Receipt(batch.work.keys().map(|key| (key.clone(), Outcome::Deferred)).collect())
}
