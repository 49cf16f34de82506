//! What a store's URL gives when its feature is off. `--features engine` leaves all six off.
#![cfg(all(feature = "engine", not(hotcount_loom)))]
#![cfg(not(all(
    feature = "sqlite",
    feature = "postgres",
    feature = "mysql",
    feature = "redis",
    feature = "mongodb",
    feature = "clickhouse"
)))]

mod common;

use hotcount::store::{ErrorKind, connect};

use crate::common::errors::fails;

#[tokio::test]
async fn a_missing_feature_is_named() {
    for (feature, is_on, url) in [
        ("`sqlite`", cfg!(feature = "sqlite"), "sqlite::memory:"),
        ("`postgres`", cfg!(feature = "postgres"), "postgres://"),
        ("`mysql`", cfg!(feature = "mysql"), "mariadb://"),
        ("`redis`", cfg!(feature = "redis"), "valkey://me:hunter2@127.0.0.1"),
        ("`mongodb`", cfg!(feature = "mongodb"), "mongodb://me:hunter2@127.0.0.1/db"),
        ("`clickhouse`", cfg!(feature = "clickhouse"), "clickhouse://me:hunter2@127.0.0.1/db"),
    ] {
        if !is_on {
            fails(connect(url).await, ErrorKind::Unsupported, feature);
        }
    }
}
