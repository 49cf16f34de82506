//! What a store must do. Feature `unstable-store`; outside the compatibility promise.
//!
//! A writer registers a ledger entry and numbers its batches from 1. The store applies batch
//! `last + 1` and records its receipt in one atomic step, so a batch may be sent any number of times.

mod batch;
mod decide;

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;

use super::{Column, Error, Key};
pub use batch::{Answer, Applied, Batch, Call, Outcome, Receipt, Refusal, Work};
#[cfg_attr(not(feature = "unstable-store"), allow(unused_imports))]
pub use decide::{Decision, Limits, Record, decide};

/// The longest key, in bytes.
pub const MAX_KEY_BYTES: usize = 1024;

/// The longest name or request id, in bytes. Neither is empty or holds a NUL.
pub const MAX_ID_BYTES: usize = 128;

/// A ledger entry's random name.
pub type Writer = u128;

/// Which calls a name takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Any `i64`.
    Counters,
    /// Never below zero.
    Stock,
}

/// Which variant of [`Key`] a name takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are `Key`'s")]
pub enum KeyType {
    Text,
    Integer,
    Bytes,
}

impl KeyType {
    /// The inverse of `Key`'s `Display`, which is how stored formats spell a key.
    #[must_use]
    pub fn parse(self, text: &str) -> Option<Key> {
        let digit = |digit: &u8| char::from(*digit).to_digit(16);
        let byte = |pair: &[u8]| Some((digit(pair.first()?)? * 16 + digit(pair.get(1)?)?) as u8);
        match self {
            Self::Text => Some(Key::Text(text.to_owned())),
            Self::Integer => text.parse().ok().map(Key::Integer),
            Self::Bytes => {
                text.as_bytes().chunks(2).map(byte).collect::<Option<_>>().map(Key::Bytes)
            }
        }
    }

    /// Its name in stored formats.
    #[must_use]
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Integer => "integer",
            Self::Bytes => "bytes",
        }
    }
}

impl Kind {
    /// Its name in stored formats.
    #[must_use]
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Counters => "counters",
            Self::Stock => "stock",
        }
    }
}

/// A set of counters, as the store records it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    /// What the user calls it.
    pub name: String,
    /// Which calls it takes.
    pub kind: Kind,
    /// Which keys it takes.
    pub key_type: KeyType,
    /// Where its values are, if not in hotcount's own table.
    pub column: Option<Column>,
}

/// What one read saw, all at one instant.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// For each writer asked about, its last applied batch, or `None` if it is not in the ledger.
    pub numbers: Vec<Option<u64>>,
    /// For each key asked about, its value, or `None` if it has none.
    pub values: Vec<Option<i64>>,
    /// The records found among the request ids asked about.
    pub records: HashMap<(Key, String), Record>,
}

/// A database. Every future may be dropped at any point, and must leave the store usable.
///
/// An error is `Unavailable` only if waiting may mend its cause. Neither its text nor its source may
/// hold a password.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Checks the format version, first creating hotcount's tables if `create` is set and they are
    /// missing. Safe when several processes start at once.
    async fn start(&self, create: bool) -> Result<(), Error>;

    /// Checks the name's column, and records the name or fails with `Mismatch`. One column cannot
    /// be recorded under two kinds.
    async fn open(&self, name: &Name) -> Result<(), Error>;

    /// Fails with `Unsupported` if the store takes only buffered adds.
    ///
    /// # Errors
    /// None by default.
    fn check_calls(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Adds a ledger entry at batch 0, kept for `keep` by the store's clock. Safe to repeat.
    async fn register(&self, writer: Writer, keep: Duration) -> Result<(), Error>;

    /// Keeps these entries for `keep` from now, creating none.
    async fn renew(&self, writers: &[Writer], keep: Duration) -> Result<(), Error>;

    /// Deletes a bounded number of expired ledger entries and request records. True if more remain.
    async fn prune(&self) -> Result<bool, Error>;

    /// Applies the batch if it is its writer's next, and records its receipt in the same step.
    /// The name has been opened. Lock waits are bounded, and no key's fault fails the batch.
    ///
    /// The error is `OutcomeUnknown` if this attempt may have committed or may yet; any other kind
    /// promises that it never will. A batch found in the ledger is reported only once it is as
    /// durable as a new commit would be.
    async fn apply(&self, batch: &Batch) -> Result<Applied, Error>;

    /// Reads values, batch numbers and request records from one snapshot. A key that the store
    /// cannot hold has no value. The writers may be those of any name.
    async fn read(
        &self,
        name: &Name,
        writers: &[Writer],
        keys: &[Key],
        requests: &[(Key, String)],
    ) -> Result<Snapshot, Error>;

    /// For a store with no atomic step over all keys: which of its parts holds this one. A store
    /// that wraps another must pass this on.
    ///
    /// Each part then has a ledger of its own, and applies its share of a batch exactly once. A
    /// receipt means that all have; an error after some have is `OutcomeUnknown`. A read is one
    /// snapshot only if its keys are in one part, and gives the last batches that touched that part.
    /// A read of no keys gives a writer's last batch only if no part has lost any of that writer's.
    fn part_of(&self, _key: &Key) -> usize {
        0
    }

    /// The `limit` highest values, highest first.
    async fn top(&self, name: &Name, limit: usize) -> Result<Vec<(Key, i64)>, Error>;

    /// Up to `limit` keys that follow `after`, in a fixed order of the store's choosing.
    async fn scan(
        &self,
        name: &Name,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Vec<(Key, i64)>, Error>;
}
