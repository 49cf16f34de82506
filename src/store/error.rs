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
///         _ if error.is_retryable() => 503,
///         _ => 500,
///     }
/// }
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    retryable: bool,
    message: Arc<str>,
}

/// What went wrong. After any kind but [`OutcomeUnknown`](Self::OutcomeUnknown), the call changed
/// nothing.
///
/// ```
/// # #[tokio::main] async fn main() {
/// let error = hotcount::store::connect("views.db").await.unwrap_err();
/// assert_eq!(error.kind(), hotcount::store::ErrorKind::Invalid);
/// # }
/// ```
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
    /// An error from a store of your own. Feature `unstable-store`.
    #[cfg(feature = "unstable-store")]
    pub fn custom(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self::new(kind, message)
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let retryable = matches!(kind, ErrorKind::Unavailable | ErrorKind::Full);
        Self { kind, retryable, message: message.to_string().into() }
    }

    /// For a call that does no harm if it is applied twice.
    pub(crate) fn of_repeatable_call(mut self) -> Self {
        self.retryable |= self.kind == ErrorKind::OutcomeUnknown;
        self
    }

    /// For a cause that waiting does not remove.
    pub(crate) fn lasting(self) -> Self {
        Self { retryable: false, ..self }
    }

    /// What went wrong.
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the same call, with the same arguments, is safe to repeat and may then succeed.
    ///
    /// That holds for `Unavailable`, and for a buffer or queue that is `Full`. For `OutcomeUnknown`
    /// it goes by the call: true for `add_once`, `set_if_absent`, `flush` and all of stock; false
    /// for `add_and_get`, `set` and `remove`, which would apply twice. Pause between attempts.
    #[must_use]
    pub fn is_retryable(&self) -> bool {
        self.retryable
    }
}
