//! The databases that an [`Engine`](crate::Engine) counts into. Each has a feature of its name.

#[cfg(feature = "clickhouse")]
pub mod clickhouse;
#[cfg(feature = "unstable-store")]
pub mod conformance;
#[cfg(feature = "unstable-store")]
pub mod contract;
#[cfg(not(feature = "unstable-store"))]
#[allow(dead_code, reason = "a build with no store leaves the stores' half unused")]
pub(crate) mod contract;
mod error;
#[cfg(feature = "mongodb")]
pub mod mongodb;
#[cfg(feature = "mysql")]
pub mod mysql;
mod name;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(any(feature = "mongodb", feature = "clickhouse"))]
mod recorded;
#[cfg(feature = "redis")]
pub mod redis;
#[cfg(any(feature = "sqlite", feature = "postgres", feature = "mysql"))]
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
/// It comes from [`connect`], or from your own pool or client through a store's module.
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

/// Connects to the database that `url` names.
///
/// | URL | Feature | |
/// | --- | --- | --- |
/// | `sqlite://views.db` | `sqlite` | creates the file; WAL, with every commit synced |
/// | `sqlite::memory:` | `sqlite` | lasts as long as the connection and its clones |
/// | `postgres://user:password@host/db?sslmode=verify-full` | `postgres` | also `postgresql://` |
/// | `mysql://user:password@host/db` | `mysql` | also `mariadb://` |
/// | `redis://:password@host`, `rediss://…` | `redis` | also `valkey://`; a Cluster is detected |
/// | `mongodb://user:password@host/db` | `mongodb` | a replica set; also `mongodb+srv://` |
/// | `clickhouse://user:password@host:8123/db` | `clickhouse` | HTTP; `clickhouses://` is HTTPS |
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
    macro_rules! with_feature {
        ($feature:literal, $connect:path) => {{
            #[cfg(feature = $feature)]
            return $connect(url).await;
            #[cfg(not(feature = $feature))]
            Err(Error::new(
                ErrorKind::Unsupported,
                concat!("this URL needs hotcount's feature `", $feature, "`, which is off"),
            ))
        }};
    }
    match url.split_once(':').unwrap_or_default() {
        ("sqlite", _) => with_feature!("sqlite", sqlite::connect),
        ("postgres" | "postgresql", _) => with_feature!("postgres", postgres::connect),
        ("mysql" | "mariadb", _) => with_feature!("mysql", mysql::connect),
        ("redis" | "rediss" | "valkey" | "valkeys", _) => with_feature!("redis", redis::connect),
        ("mongodb" | "mongodb+srv", _) => with_feature!("mongodb", mongodb::connect),
        ("clickhouse" | "clickhouses", _) => with_feature!("clickhouse", clickhouse::connect),
        (scheme, rest) => {
            // Anything but a plain word before `://` may be part of a password.
            let plain = rest.starts_with("//") && scheme.bytes().all(|b| b.is_ascii_alphanumeric());
            let shown = if plain { format!(" `{scheme}`") } else { String::new() };
            let known = "sqlite://, postgres://, mysql://, redis://, mongodb:// or clickhouse://";
            Err(Error::new(ErrorKind::Invalid, format!("unknown URL scheme{shown}; use {known}")))
        }
    }
}
