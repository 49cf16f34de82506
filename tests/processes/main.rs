//! Real faults, with the examples as real processes on a real database.
//!
//! `views` and `sales` hold the scenarios; `on_sqlite` and `on_postgres` run them. `--test` builds
//! no example, so run `cargo build --examples` first, with the same features.
#![cfg(all(unix, not(hotcount_loom), any(feature = "sqlite", feature = "postgres")))]

#[allow(dead_code, reason = "shared with another test")]
#[path = "../view_counter/client.rs"]
mod client;
#[path = "../view_counter/process.rs"]
mod process;
#[allow(dead_code, reason = "shared with another test")]
#[path = "../view_counter/server.rs"]
mod server;

mod database;
mod load;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
mod proxy;
mod service;
mod shop;
#[cfg(feature = "sqlite")]
mod sqlite;

mod sales;
mod views;

#[cfg(feature = "postgres")]
mod on_postgres;
#[cfg(feature = "sqlite")]
mod on_sqlite;
