//! A SQLite file in a temporary directory.

use std::path::Path;
use std::time::Duration;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, SqliteConnection};
use tempfile::TempDir;

use crate::database::{Database, TOTALS, Totals, block_on};
use crate::process::PATIENCE;

const SQLITE_BUSY: &str = "5";

pub struct Sqlite {
    dir: TempDir,
    url: String,
}

impl Sqlite {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { url: format!("sqlite://{}/test.db", dir.path().display()), dir }
    }

    fn connect(&self, wait: Duration) -> SqliteConnection {
        let options: SqliteConnectOptions = self.url.parse().unwrap();
        block_on(options.busy_timeout(wait).connect()).unwrap()
    }

    /// Runs `job` while nobody else can write.
    pub fn while_locked<T>(&self, job: impl FnOnce() -> T) -> T {
        let mut connection = self.connect(PATIENCE);
        block_on(sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut connection)).unwrap();
        let result = job();
        block_on(connection.close()).unwrap();
        result
    }
}

impl Database for Sqlite {
    fn url(&self) -> &str {
        &self.url
    }

    fn dir(&self) -> &Path {
        self.dir.path()
    }

    fn totals(&self, name: &str) -> Totals {
        let mut connection = self.connect(PATIENCE);
        let rows = block_on(sqlx::query_as(TOTALS).bind(name).fetch_all(&mut connection));
        block_on(connection.close()).unwrap();
        rows.unwrap().into_iter().collect()
    }

    fn stock_is_locked(&self) -> bool {
        let mut connection = self.connect(Duration::ZERO);
        let began = block_on(sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut connection));
        block_on(connection.close()).unwrap();
        began
            .is_err_and(|error| error.into_database_error().unwrap().code().unwrap() == SQLITE_BUSY)
    }
}
