//! The one error of the engine and its stores.

use std::fmt;
use std::sync::Arc;

/// Why a call on the engine or a store failed. Its text never holds a password.
///
/// ```
/// use hotcount::store::{Error, ErrorKind};
///
/// fn http_status(error: &Error) -> u16 {
///     match error.kind() {
///         ErrorKind::Insufficient => 409,
///         ErrorKind::OutcomeUnknown => 504,
///         _ => 503,
///     }
/// }
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
}

/// What went wrong. After any kind but [`OutcomeUnknown`](Self::OutcomeUnknown), the call changed
/// nothing. See [`Error`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The call was sent and no answer came: it may have been applied, or may yet be. Repeat it
    /// with the same request id to find out.
    OutcomeUnknown,
    /// The store could not be reached, or did not answer in time.
    Unavailable,
    /// A queue, a buffer or a cache is at its limit.
    Full,
    /// The engine has been shut down.
    ShutDown,
    /// Fewer units were left than were asked for.
    Insufficient,
    /// The value would not fit its column.
    Overflow,
    /// The user's table has no row for the key.
    MissingRow,
    /// The request id was used before, for a different request.
    IdReused,
    /// The take with this request id has been released.
    Released,
    /// The store refuses this key or value, as with a NUL in text or a constraint of the user's.
    Unstorable,
    /// A key, id, name, URL, column, option or saved file is not valid.
    Invalid,
    /// The name is already recorded with another kind, key type or column.
    Mismatch,
    /// The data was written by a newer release, in a format that this one cannot read.
    NewerFormat,
    /// The store lacks batches that it had acknowledged, as after a restore from a backup.
    WentBackInTime,
    /// This store, or this build, cannot serve the call.
    Unsupported,
}

impl Error {
    #[cfg(feature = "unstable-store")]
    #[allow(missing_docs, reason = "for stores outside the crate")]
    pub fn custom(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self::new(kind, message)
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string().into() }
    }

    /// What went wrong.
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}
