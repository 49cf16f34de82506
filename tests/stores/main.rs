//! What is particular to the SQL stores. `scripts/servers` starts what the ignored tests need.
#![cfg(all(not(hotcount_loom), any(feature = "sqlite", feature = "postgres", feature = "mysql")))]

#[macro_use]
mod support;

#[cfg(feature = "unstable-store")]
mod batches;
mod columns;
mod format;
mod keys;
mod lasting;
#[cfg(all(feature = "postgres", feature = "unstable-store"))]
mod locks;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;
mod urls;
