//! One InnoDB row.

use sqlx::{AssertSqlSafe, Connection, MySqlConnection, query, query_as, query_scalar, raw_sql};

use super::Own;
use crate::Fallible;

pub struct Row {
    url: String,
}

impl Row {
    async fn run(&self, script: &str) -> Fallible<()> {
        raw_sql(AssertSqlSafe(script)).execute(&mut self.caller().await?).await?;
        Ok(())
    }
}

impl Own for Row {
    type Caller = MySqlConnection;

    const INCREMENT: &'static str = "`n = n + 1` on one row";
    const ACKNOWLEDGED: Option<f64> = Some(10.0);

    async fn create(url: &str) -> Fallible<Self> {
        let row = Self { url: url.to_owned() };
        row.run(
            "CREATE TABLE IF NOT EXISTS hotcount_bench (id int PRIMARY KEY, n bigint NOT NULL);
             REPLACE INTO hotcount_bench VALUES (0, 0)",
        )
        .await?;
        Ok(row)
    }

    async fn describe(&self) -> Fallible<(String, String)> {
        let sql = "SELECT version(), concat('with innodb_flush_log_at_trx_commit ', \
                   @@innodb_flush_log_at_trx_commit, ' and log_bin ', @@log_bin)";
        let (version, settings): (String, String) =
            query_as(sql).fetch_one(&mut self.caller().await?).await?;
        let server = if version.contains("MariaDB") { "MariaDB" } else { "MySQL" };
        let number = version.split('-').next().unwrap_or_default();
        Ok((server.into(), format!("{number} {settings}")))
    }

    async fn caller(&self) -> Fallible<MySqlConnection> {
        Ok(MySqlConnection::connect(&self.url).await?)
    }

    async fn increment(caller: &mut MySqlConnection) {
        let update = query("UPDATE hotcount_bench SET n = n + 1 WHERE id = 0");
        update.execute(caller).await.expect("an update");
    }

    async fn total(&self) -> Fallible<i64> {
        Ok(query_scalar("SELECT n FROM hotcount_bench")
            .fetch_one(&mut self.caller().await?)
            .await?)
    }

    async fn remove(self) -> Fallible<()> {
        self.run("DROP TABLE hotcount_bench").await
    }
}
