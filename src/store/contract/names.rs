//! What identifies stored things: names, their kinds and key types, and writers.

use crate::store::{Column, Key};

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
    /// The inverse of `Key`'s `Display`, which is how stored formats write a key.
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

impl Name {
    /// All that is recorded of it but its name, for a message.
    pub(crate) fn describe(&self) -> String {
        let place = self.column.as_ref().map_or("hotcount's own table".into(), Column::to_string);
        format!("{} with {} keys in {place}", self.kind.as_str(), self.key_type.as_str())
    }
}
