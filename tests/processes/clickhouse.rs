//! A fresh ClickHouse database.

use std::path::Path;

use clickhouse::Client;
use tempfile::TempDir;

use crate::database::{Database, Totals, block_on};
use crate::servers::variable;

pub const VARIABLE: &str = "HOTCOUNT_TEST_CLICKHOUSE";

const TOTALS: &str =
    "SELECT key, toInt64(sum(value)) FROM hotcount_counters WHERE name = ? GROUP BY key";

/// Dropped with the value.
pub struct ClickHouse {
    dir: TempDir,
    pub port: u16,
    name: String,
    url: String,
}

/// A new one for each use, since its connections belong to one runtime.
fn client(port: u16) -> Client {
    Client::default().with_url(format!("http://127.0.0.1:{port}"))
}

impl ClickHouse {
    pub fn new() -> Self {
        Self::on(&variable(VARIABLE))
    }

    pub fn on(admin_url: &str) -> Self {
        let port = admin_url.rsplit([':', '/']).nth(1).unwrap().parse().unwrap();
        let name = format!("processes_{:016x}", rand::random::<u64>());
        block_on(client(port).query(&format!("CREATE DATABASE {name}")).execute()).unwrap();
        let url = format!("clickhouse://127.0.0.1:{port}/{name}");
        Self { dir: tempfile::tempdir().unwrap(), port, name, url }
    }
}

impl Database for ClickHouse {
    fn url(&self) -> &str {
        &self.url
    }

    fn dir(&self) -> &Path {
        self.dir.path()
    }

    fn totals(&self, name: &str) -> Totals {
        let query = client(self.port).with_database(&self.name).query(TOTALS).bind(name);
        block_on(query.fetch_all::<(String, i64)>()).unwrap().into_iter().collect()
    }

    fn stock_is_locked(&self) -> bool {
        unreachable!("ClickHouse holds no stock")
    }
}

impl Drop for ClickHouse {
    fn drop(&mut self) {
        let _ =
            block_on(client(self.port).query(&format!("DROP DATABASE {}", self.name)).execute());
    }
}
