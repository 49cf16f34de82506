//! The handle that an engine holds on its store.

use std::fmt;
use std::sync::Arc;

use super::contract::Store;

/// A database that is ready for [`Engine::builder`](crate::Engine::builder). Clones share it.
///
/// It comes from [`connect`](super::connect), or from your own pool or client through a store's module.
///
/// ```
/// # async fn example() -> Result<(), hotcount::store::Error> {
/// let store = hotcount::store::connect("postgres://localhost/app").await?;
/// let engine = hotcount::Engine::builder(store).start().await?;
/// # Ok(()) }
/// ```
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
