//! The databases that an [`Engine`](crate::Engine) counts into. Each has a feature of its name.

#[cfg(feature = "unstable-store")]
pub mod contract;
#[cfg(not(feature = "unstable-store"))]
#[allow(dead_code, reason = "a build with no store leaves the stores' half unused")]
pub(crate) mod contract;
mod error;
mod name;

use std::fmt;
use std::sync::Arc;

use contract::Store;
pub use error::{Error, ErrorKind};
pub use name::{Column, Key};

/// A database that is ready for [`Engine::builder`](crate::Engine::builder). Clones share it.
///
/// See [`connect`] for an example.
#[derive(Clone)]
pub struct Connection(pub(crate) Arc<dyn Store>);

impl Connection {
    /// Wraps a store of your own.
    #[cfg(feature = "unstable-store")]
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self(store)
    }

    /// The store behind this connection.
    #[cfg(feature = "unstable-store")]
    #[must_use]
    pub fn store(&self) -> Arc<dyn Store> {
        Arc::clone(&self.0)
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}

/// Connects to the database that `url` names: `sqlite://…` or `postgres://…`.
///
/// # Errors
/// If the URL is bad, its feature is off, or the database cannot be reached.
pub async fn connect(url: &str) -> Result<Connection, Error> {
    let _ = url;
    Err(Error::new(ErrorKind::Unsupported, "this build has no store"))
}
