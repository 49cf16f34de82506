//! A fresh database on MySQL or MariaDB.

use std::path::Path;

use sqlx::mysql::{MySqlConnectOptions, MySqlDatabaseError};
use sqlx::{AssertSqlSafe, Connection, MySqlConnection};
use tempfile::TempDir;

use crate::database::{Database, Totals, block_on};

/// What `NOWAIT` fails with: on MySQL, then on MariaDB.
const LOCKED: [u16; 2] = [3572, 1205];

/// It has a user of its own, whose password is `hunter2`. Both are dropped with the value.
pub struct MySql {
    dir: TempDir,
    admin_url: String,
    name: String,
    pub port: u16,
    url: String,
}

fn execute(url: &str, sql: &str) -> Result<(), sqlx::Error> {
    block_on(async {
        let mut connection = MySqlConnection::connect(url).await?;
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await?;
        connection.close().await
    })
}

impl MySql {
    pub fn on(admin_url: String) -> Self {
        let name = format!("processes_{:016x}", rand::random::<u64>());
        let script = format!(
            "CREATE DATABASE {name}; CREATE USER {name} IDENTIFIED BY 'hunter2';
             GRANT ALL ON {name}.* TO {name}"
        );
        execute(&admin_url, &script).unwrap();
        let port = admin_url.parse::<MySqlConnectOptions>().unwrap().get_port();
        let (scheme, _) = admin_url.split_once(':').unwrap();
        let url = format!("{scheme}://{name}:hunter2@127.0.0.1:{port}/{name}?ssl-mode=disabled");
        Self { dir: tempfile::tempdir().unwrap(), admin_url, name, port, url }
    }
}

impl Database for MySql {
    fn url(&self) -> &str {
        &self.url
    }

    fn dir(&self) -> &Path {
        self.dir.path()
    }

    fn totals(&self, name: &str) -> Totals {
        let query = "SELECT CAST(`key` AS CHAR), value FROM hotcount_counters WHERE name = ?";
        let rows = block_on(async {
            let mut connection = MySqlConnection::connect(&self.url).await?;
            let rows = sqlx::query_as(query).bind(name).fetch_all(&mut connection).await;
            connection.close().await.and(rows)
        });
        rows.unwrap().into_iter().collect()
    }

    fn stock_is_locked(&self) -> bool {
        let lock = "SELECT value FROM hotcount_counters \
            WHERE name = 'flash_sale' AND `key` = 'sku-1' FOR UPDATE NOWAIT";
        execute(&self.url, lock).is_err_and(|error| {
            let error = error.into_database_error().unwrap().downcast::<MySqlDatabaseError>();
            LOCKED.contains(&error.number())
        })
    }
}

impl Drop for MySql {
    fn drop(&mut self) {
        let _ = execute(&self.admin_url, &format!("DROP USER {0}; DROP DATABASE {0}", self.name));
    }
}
