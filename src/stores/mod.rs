//! The `Store` contract, the logic that stores share, and a folder for each database.
//!
//! Users reach these through the module `store`. Nothing here imports from the engine.

#[cfg(feature = "clickhouse")]
pub mod clickhouse;
mod column;
#[cfg(feature = "unstable-store")]
pub mod conformance;
mod connection;
#[cfg(feature = "unstable-store")]
pub mod contract;
#[cfg(not(feature = "unstable-store"))]
#[allow(dead_code, reason = "a build with no store leaves the stores' half unused")]
pub(crate) mod contract;
mod error;
#[cfg_attr(
    not(all(
        feature = "clickhouse",
        feature = "mongodb",
        feature = "mysql",
        feature = "postgres",
        feature = "redis",
        feature = "sqlite"
    )),
    allow(dead_code, reason = "each store uses a part of it")
)]
mod faults;
mod key;
#[cfg(any(feature = "redis", feature = "mongodb"))]
mod liveness;
#[cfg_attr(
    not(all(
        feature = "clickhouse",
        feature = "mongodb",
        feature = "mysql",
        feature = "postgres",
        feature = "redis",
        feature = "sqlite"
    )),
    allow(dead_code, reason = "each store uses a part of it")
)]
pub(crate) mod logic;
pub mod memory;
#[cfg(feature = "mongodb")]
pub mod mongodb;
#[cfg(feature = "mysql")]
pub mod mysql;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(feature = "redis")]
pub mod redis;
#[cfg(any(feature = "sqlite", feature = "postgres", feature = "mysql"))]
mod sql;
#[cfg(feature = "sqlite")]
pub mod sqlite;
#[cfg_attr(
    not(all(
        feature = "clickhouse",
        feature = "mongodb",
        feature = "mysql",
        feature = "postgres",
        feature = "redis",
        feature = "sqlite"
    )),
    allow(dead_code, unused_imports, reason = "each store uses a part of it")
)]
mod url;

pub use column::Column;
pub(crate) use column::Place;
pub use connection::Connection;
pub use contract::StoredName;
pub use error::{Error, ErrorKind};
pub use key::Key;
pub(crate) use key::time_from_millis;
use url::{Database, Url};

/// Connects to the database that `url` names.
///
/// | URL | Feature | |
/// | --- | --- | --- |
/// | `sqlite://views.db` | `sqlite` | creates the file; WAL, with every commit synced |
/// | `sqlite::memory:` | `sqlite` | lasts as long as the connection and its clones |
/// | `postgres://user:password@host/db?sslmode=verify-full` | `postgres` | also `postgresql://` |
/// | `mysql://user:password@host/db` | `mysql` | also `mariadb://` |
/// | `redis://:password@host`, `rediss://…` | `redis` | also `valkey://`; a Cluster is detected |
/// | `redis+sentinel://:password@a,b,c/mymaster` | `redis` | the primary that these Sentinels name |
/// | `mongodb://user:password@host/db` | `mongodb` | a replica set; also `mongodb+srv://` |
/// | `clickhouse://user:password@host:8123/db` | `clickhouse` | HTTP; `clickhouses://` is HTTPS |
///
/// White space, quotes and `NAME=` around the URL are ignored. A parameter that bears on security or
/// on which data is reached is honoured or refused by name, in the spellings of other drivers too.
/// Any other that hotcount does not know is ignored with a warning.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), hotcount::store::Error> {
/// # #[cfg(feature = "sqlite")]
/// let store = hotcount::store::connect("sqlite::memory:").await?;
/// # Ok(()) }
/// ```
///
/// # Errors
/// `Invalid` for a bad URL, login or certificate, `Unsupported` if its feature is off, and `Unavailable` if the
/// database cannot be reached.
pub async fn connect(url: &str) -> Result<Connection, Error> {
    let url = Url::parse(url)?;
    macro_rules! with_feature {
        ($feature:literal, $connect:path) => {{
            #[cfg(feature = $feature)]
            return $connect(&url).await;
            #[cfg(not(feature = $feature))]
            Err(Error::new(
                ErrorKind::Unsupported,
                concat!("this URL needs hotcount's feature `", $feature, "`, which is off"),
            ))
        }};
    }
    match url.database {
        Database::Sqlite => with_feature!("sqlite", sqlite::connect),
        Database::Postgres => with_feature!("postgres", postgres::connect),
        Database::MySql => with_feature!("mysql", mysql::connect),
        Database::Redis => with_feature!("redis", redis::connect),
        Database::MongoDb => with_feature!("mongodb", mongodb::connect),
        Database::ClickHouse => with_feature!("clickhouse", clickhouse::connect),
    }
}
