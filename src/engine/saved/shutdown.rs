//! The error of a shutdown that could not store everything.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::unflushed::Unflushed;
use crate::stores::Error;

/// A shutdown ran out of time. It holds every add that the store has not acknowledged.
///
/// If they are in the [`journal`](Self::journal), the next engine on that folder stores them, and
/// there is nothing to do. Otherwise [`Unflushed`] shows how to save and replay them.
///
/// ```
/// # async fn example(engine: hotcount::Engine) {
/// if let Err(error) = engine.shutdown(std::time::Duration::from_secs(10)).await
///     && error.journal().is_none()
/// {
///     for (name, key, delta) in error.unflushed().adds() {
///         eprintln!("{name} may lack {delta} on {key}: {}", error.cause());
///     }
/// }
/// # }
/// ```
#[derive(Clone)]
pub struct ShutdownError {
    cause: Error,
    unflushed: Arc<Unflushed>,
    journal: Option<PathBuf>,
}

impl ShutdownError {
    pub(crate) fn new(cause: Error, unflushed: Arc<Unflushed>, journal: Option<PathBuf>) -> Self {
        Self { cause, unflushed, journal }
    }

    /// The adds. Replaying them counts nothing twice, even if they are in the journal too.
    #[must_use]
    pub fn unflushed(&self) -> &Unflushed {
        &self.unflushed
    }

    /// The journal's file that holds all of the adds, unless the engine has no journal or cannot write it.
    #[must_use]
    pub fn journal(&self) -> Option<&Path> {
        self.journal.as_deref()
    }

    /// The store's last error.
    #[must_use]
    pub fn cause(&self) -> &Error {
        &self.cause
    }
}

impl fmt::Display for ShutdownError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sum = self.unflushed.sum();
        write!(f, "the engine shut down with adds that sum to {sum} not stored, ")?;
        match self.journal() {
            Some(file) => write!(f, "which the next start takes from {}", file.display())?,
            None => f.write_str("and no journal holds them all")?,
        }
        write!(f, ": {:#}", self.cause)
    }
}

/// This is what a `main` that returns the error prints, so it is the message too.
impl fmt::Debug for ShutdownError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ShutdownError({self})")
    }
}

impl std::error::Error for ShutdownError {}
