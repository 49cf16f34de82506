//! A fresh PostgreSQL database.

use std::path::Path;

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;

use crate::database::{Database, TOTALS, Totals, block_on};
use crate::servers::variable;

pub const VARIABLE: &str = "HOTCOUNT_TEST_POSTGRES";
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
        Self::on(variable(VARIABLE))
    }

    pub fn on(admin_url: String) -> Self {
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
