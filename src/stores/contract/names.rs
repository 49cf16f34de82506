//! What identifies stored things: names, their kinds, and writers.

use super::key_type::KeyType;
use crate::stores::Column;

/// The most bytes of text or binary data in a key.
pub const MAX_KEY_BYTES: usize = 1024;

/// The longest name or request id, in bytes. Neither is empty or holds a NUL.
pub const MAX_ID_BYTES: usize = 128;

/// A ledger entry's name, which is random unless it is an import's.
pub type Writer = u128;

/// Which calls a name takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Any `i64`.
    Counters,
    /// Never below zero.
    Stock,
    /// Buffered adds, to keys that each have a period.
    History,
    /// What each key has used of its limit, by period.
    Limits,
}

impl Kind {
    /// Its name in stored formats.
    #[must_use]
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Counters => "counters",
            Self::Stock => "stock",
            Self::History => "history",
            Self::Limits => "limits",
        }
    }

    /// Whether it takes buffered adds. The other kinds take only acknowledged calls.
    #[must_use]
    pub fn is_buffered(self) -> bool {
        matches!(self, Self::Counters | Self::History)
    }
}

/// A set of counters, as the store records it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    /// What the user calls it.
    pub name: String,
    /// Which calls it takes.
    pub kind: Kind,
    /// Which keys it takes.
    pub key_type: KeyType,
    /// Where its values are, if not in hotcount's own table.
    pub column: Option<Column>,
    /// For a history or a limit, its [`Period`](crate::Period) as that displays.
    pub period: Option<String>,
}

impl Name {
    /// Stands for a name in a request that does not depend on its kind. Every key can be read as text.
    pub(crate) fn stand_in(name: String) -> Self {
        Self { name, kind: Kind::Counters, key_type: KeyType::TEXT, column: None, period: None }
    }

    /// Its kind, key type and period in words, as in `history with text keys by day`. ClickHouse stores
    /// this text, so it must not change.
    pub(crate) fn describe_keys(&self) -> String {
        describe_keys(self.kind.as_str(), &self.key_type.to_string(), self.period.as_deref())
    }

    /// All that is recorded of it but its name, for a message.
    pub(crate) fn describe(&self) -> String {
        let place = self.column.as_ref().map_or("hotcount's own table".into(), Column::to_string);
        format!("{} in {place}", self.describe_keys())
    }

    /// Whether the two take the same keys and calls, and their columns agree by this test.
    pub(crate) fn agrees_with(&self, other: &Self, test: fn(&Column, &Column) -> bool) -> bool {
        let columns_agree = match (&self.column, &other.column) {
            (Some(ours), Some(theirs)) => test(ours, theirs),
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        (self.kind, self.key_type, &self.period) == (other.kind, other.key_type, &other.period)
            && columns_agree
    }
}

/// As [`Name::describe_keys`], for what a store has recorded.
pub(crate) fn describe_keys(kind: &str, key_type: &str, period: Option<&str>) -> String {
    let period = period.map(|period| format!(" by {period}")).unwrap_or_default();
    format!("{kind} with {key_type} keys{period}")
}
