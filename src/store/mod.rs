//! The databases that an [`Engine`](crate::Engine) counts into. Each has a feature of its name.

#[cfg(feature = "unstable-store")]
pub mod conformance;
#[cfg(feature = "unstable-store")]
pub mod contract;
#[cfg(not(feature = "unstable-store"))]
#[allow(dead_code, reason = "a build with no store leaves the stores' half unused")]
pub(crate) mod contract;
mod error;
mod name;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
#[cfg(feature = "sqlite")]
pub mod sqlite;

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

/// Connects to the database that `url` names.
///
/// | URL | Feature | |
/// | --- | --- | --- |
/// | `sqlite://views.db` | `sqlite` | creates the file; WAL, with every commit synced |
/// | `sqlite::memory:` | `sqlite` | lasts as long as the connection and its clones |
/// | `postgres://user:password@host/db?sslmode=verify-full` | `postgres` | also `postgresql://` |
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), hotcount::store::Error> {
/// # #[cfg(feature = "sqlite")]
/// let store = hotcount::store::connect("sqlite::memory:").await?;
/// # Ok(()) }
/// ```
///
/// # Errors
/// `Invalid` for a bad URL or login, `Unsupported` if its feature is off, and `Unavailable` if the
/// database cannot be reached.
pub async fn connect(url: &str) -> Result<Connection, Error> {
    match url.split_once(':').unwrap_or_default() {
        #[cfg(feature = "sqlite")]
        ("sqlite", _) => sqlite::connect(url).await,
        #[cfg(feature = "postgres")]
        ("postgres" | "postgresql", _) => postgres::connect(url).await,
        #[cfg(not(feature = "sqlite"))]
        ("sqlite", _) => Err(feature_off("sqlite")),
        #[cfg(not(feature = "postgres"))]
        ("postgres" | "postgresql", _) => Err(feature_off("postgres")),
        (scheme, rest) => {
            // Anything but a plain word before `://` may be part of a password.
            let plain = rest.starts_with("//") && scheme.bytes().all(|b| b.is_ascii_alphanumeric());
            let shown = if plain { format!(" `{scheme}`") } else { String::new() };
            let message = format!("unknown URL scheme{shown}; use sqlite:// or postgres://");
            Err(Error::new(ErrorKind::Invalid, message))
        }
    }
}

#[cfg(not(all(feature = "sqlite", feature = "postgres")))]
fn feature_off(feature: &str) -> Error {
    let message = format!("this URL needs hotcount's feature `{feature}`, which is off");
    Error::new(ErrorKind::Unsupported, message)
}
