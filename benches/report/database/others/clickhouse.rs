//! One key of a SummingMergeTree. ClickHouse has no increment, so each count is an insert.

use clickhouse::Client;

use super::Own;
use crate::Fallible;

pub struct Sum(Client);

impl Own for Sum {
    type Caller = Client;

    const INCREMENT: &'static str = "one `INSERT` a count";
    const ACKNOWLEDGED: Option<f64> = None;

    async fn create(url: &str) -> Fallible<Self> {
        let url = url::Url::parse(url)?;
        let (host, port) = (url.host_str().ok_or("the URL names no host")?, url.port());
        let decoded = |part| percent_encoding::percent_decode_str(part).decode_utf8_lossy();
        let mut client = Client::default()
            .with_url(format!("http://{host}:{}", port.unwrap_or(8123)))
            .with_database(decoded(url.path().trim_start_matches('/')));
        if !url.username().is_empty() {
            let password = decoded(url.password().unwrap_or_default());
            client = client.with_user(decoded(url.username())).with_password(password);
        }
        let create = "CREATE TABLE IF NOT EXISTS hotcount_bench (id Int64, n Int64) \
                      ENGINE = SummingMergeTree ORDER BY id";
        client.query(create).execute().await?;
        Ok(Self(client))
    }

    async fn describe(&self) -> Fallible<(String, String)> {
        let version: String = self.0.query("SELECT version()").fetch_one().await?;
        Ok(("ClickHouse".into(), version))
    }

    async fn caller(&self) -> Fallible<Client> {
        Ok(self.0.clone())
    }

    async fn increment(caller: &mut Client) {
        let insert = caller.query("INSERT INTO hotcount_bench VALUES (0, 1)");
        insert.execute().await.expect("an insert");
    }

    async fn total(&self) -> Fallible<i64> {
        Ok(self.0.query("SELECT sum(n) FROM hotcount_bench").fetch_one().await?)
    }

    async fn remove(self) -> Fallible<()> {
        Ok(self.0.query("DROP TABLE hotcount_bench").execute().await?)
    }
}
