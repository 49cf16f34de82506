//! The error of a shutdown that could not store everything.

use std::sync::Arc;

use super::unflushed::Unflushed;
use crate::stores::Error;

/// A shutdown ran out of time. It holds every add that the store has not acknowledged.
///
/// [`Unflushed`] shows how to save and replay them.
///
/// ```
/// # async fn example(engine: hotcount::Engine) {
/// if let Err(error) = engine.shutdown(std::time::Duration::from_secs(10)).await {
///     for (name, key, delta) in error.unflushed().adds() {
///         eprintln!("{name} may lack {delta} on {key}: {}", error.cause());
///     }
/// }
/// # }
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error("the engine shut down with {} of its deltas not stored: {cause:#}", unflushed.adds().count())]
pub struct ShutdownError {
    cause: Error,
    unflushed: Arc<Unflushed>,
}

impl ShutdownError {
    pub(crate) fn new(cause: Error, unflushed: Unflushed) -> Self {
        Self { cause, unflushed: Arc::new(unflushed) }
    }

    /// The adds, to save and replay.
    #[must_use]
    pub fn unflushed(&self) -> &Unflushed {
        &self.unflushed
    }

    /// The store's last error.
    #[must_use]
    pub fn cause(&self) -> &Error {
        &self.cause
    }
}
