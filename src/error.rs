//! What the in-memory counters can refuse. A refused call changes nothing.

use std::time::Duration;

use thiserror::Error;

/// A counter was asked for no shards, or for too many.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[error("a counter takes 1 to 1024 shards, not {count}")]
pub struct InvalidShardCount {
    pub(crate) count: usize,
}

/// The result would not fit an `i64`.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[error("the result would not fit a signed 64-bit integer")]
#[non_exhaustive]
pub struct Overflow;

/// Fewer units were left than were asked for.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[error("not enough stock")]
#[non_exhaustive]
pub struct Insufficient;

/// Some item of a cart was short, so nothing was taken.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[error("not enough stock for the item at index {line} of the cart")]
pub struct CartRefused {
    pub(crate) line: usize,
}

impl CartRefused {
    /// The index in the cart of an item that was short; of its first line, if it has several.
    #[must_use]
    pub fn line(&self) -> usize {
        self.line
    }
}

/// A sequence has no numbers left.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[error("the sequence has reached {}", i64::MAX)]
#[non_exhaustive]
pub struct Exhausted;

/// A new key met a map that holds its `max_keys`. Existing keys keep counting.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[error("no room for a new key: the limit is {max_keys} keys")]
pub struct MapFull {
    pub(crate) max_keys: usize,
}

/// Why a checked add to a key was refused.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum AddError {
    /// The key is new and the map is full.
    #[error(transparent)]
    Full(#[from] MapFull),
    /// The key's value would not fit.
    #[error(transparent)]
    Overflow(#[from] Overflow),
}

/// Why a key's compare-and-set stored nothing.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum CompareError {
    /// The key is new and the map is full.
    #[error(transparent)]
    Full(#[from] MapFull),
    /// The key held this value instead.
    #[error("the key holds {0}, not the expected value")]
    Found(i64),
}

/// Why a window admitted nothing.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum WindowError {
    /// The key is at its limit.
    #[error("over the limit; retry in {retry_after:?}")]
    #[non_exhaustive]
    OverLimit {
        /// When the same call can next succeed, to within a few milliseconds, unless other calls
        /// on the key use the room first.
        retry_after: Duration,
    },
    /// The amount alone is over the limit, so waiting does not help.
    #[error("the amount is larger than the whole limit")]
    TooLarge,
    /// The key is new and the window holds its `max_keys`.
    #[error(transparent)]
    Full(#[from] MapFull),
}

impl WindowError {
    /// How long to wait before the same call can succeed, where that is known.
    #[must_use]
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::OverLimit { retry_after } => Some(*retry_after),
            Self::TooLarge | Self::Full(_) => None,
        }
    }
}
