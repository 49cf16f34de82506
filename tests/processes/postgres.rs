//! A fresh PostgreSQL database, and a whole server for the test that kills one.

use std::env;
use std::path::Path;
use std::process::{Command, Output};

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;

use crate::database::{Database, TOTALS, Totals, block_on};

const VARIABLE: &str = "HOTCOUNT_TEST_POSTGRES";
const LOCK_NOT_AVAILABLE: &str = "55P03";

/// Dropped with the value.
pub struct Postgres {
    dir: TempDir,
    admin_url: String,
    name: String,
    url: String,
}

fn execute(url: &str, sql: &str) -> Result<(), sqlx::Error> {
    block_on(async {
        let mut connection = PgConnection::connect(url).await?;
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await?;
        connection.close().await
    })
}

impl Postgres {
    pub fn new() -> Self {
        let missing = |_| panic!("set {VARIABLE}; `scripts/servers start DIR` prints it");
        Self::on(env::var(VARIABLE).unwrap_or_else(missing))
    }

    fn on(admin_url: String) -> Self {
        let name = format!("processes_{:016x}", rand::random::<u64>());
        execute(&admin_url, &format!("CREATE DATABASE {name}")).unwrap();
        let separator = if admin_url.contains('?') { '&' } else { '?' };
        let url = format!("{admin_url}{separator}dbname={name}");
        Self { dir: tempfile::tempdir().unwrap(), admin_url, name, url }
    }
}

impl Database for Postgres {
    fn url(&self) -> &str {
        &self.url
    }

    fn dir(&self) -> &Path {
        self.dir.path()
    }

    fn totals(&self, name: &str) -> Totals {
        let rows = block_on(async {
            let mut connection = PgConnection::connect(&self.url).await?;
            let rows = sqlx::query_as(TOTALS).bind(name).fetch_all(&mut connection).await;
            connection.close().await.and(rows)
        });
        rows.unwrap().into_iter().collect()
    }

    fn stock_is_locked(&self) -> bool {
        let lock = "SELECT FROM hotcount_counters WHERE name = 'flash_sale' FOR UPDATE NOWAIT";
        execute(&self.url, lock).is_err_and(|error| {
            error.into_database_error().unwrap().code().unwrap() == LOCK_NOT_AVAILABLE
        })
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = execute(&self.admin_url, &format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}

/// Stopped when dropped.
pub struct OwnServer(TempDir);

impl OwnServer {
    pub fn start() -> (Self, Postgres) {
        let server = Self(tempfile::tempdir().unwrap());
        let exports = server.run("start");
        let prefix = format!("export {VARIABLE}=");
        let url = exports.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap();
        let database = Postgres::on(url.trim_matches('\'').to_owned());
        (server, database)
    }

    /// Runs a command of `scripts/servers`, and returns its output.
    pub fn run(&self, command: &str) -> String {
        let output = self.script(command).unwrap();
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn script(&self, command: &str) -> std::io::Result<Output> {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/servers");
        Command::new(script).arg(command).arg(self.0.path()).output()
    }
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        let _ = self.script("stop");
    }
}
