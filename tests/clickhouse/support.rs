//! A test's own database, which the plain driver sets up and reads.

use clickhouse::{Client, RowOwned, RowRead};
use hotcount::Engine;
use hotcount::store::{self, Connection};

use crate::common::direct::{Writer, counters};
use crate::common::servers::variable;
use crate::common::time::builder;

pub const VARIABLE: &str = "HOTCOUNT_TEST_CLICKHOUSE";

pub struct Database {
    /// `host:port`.
    pub address: String,
    pub name: String,
    pub client: Client,
}

impl Database {
    pub async fn new() -> Self {
        Self::on(&variable(VARIABLE)).await
    }

    pub async fn on(url: &str) -> Self {
        let address = url.split('/').nth(2).unwrap().to_owned();
        let name = format!("test_{:016x}", rand::random::<u64>());
        let client = Client::default().with_url(format!("http://{address}"));
        client.query_raw(&format!("CREATE DATABASE {name}")).execute().await.unwrap();
        Self { address, client: client.with_database(&name), name }
    }

    pub async fn connect(&self) -> Connection {
        store::connect(&format!("clickhouse://{}/{}", self.address, self.name)).await.unwrap()
    }

    pub async fn engine(&self) -> Engine {
        builder(self.connect().await).start().await.unwrap()
    }

    pub async fn run(&self, sql: &str) {
        self.client.query_raw(sql).execute().await.unwrap();
    }

    pub async fn rows<T: RowOwned + RowRead>(&self, sql: &str) -> Vec<T> {
        self.client.query_raw(sql).fetch_all().await.unwrap()
    }

    /// The manual's query.
    pub async fn value(&self, key: &str) -> i128 {
        let sql = "SELECT sum(value) FROM hotcount_counters WHERE name = 'views' AND key = ?";
        self.client.query(sql).bind(key).fetch_one().await.unwrap()
    }

    pub async fn merge(&self) {
        self.run("OPTIMIZE TABLE hotcount_counters FINAL").await;
    }

    /// Adds 1 to `key` of `views`, unless the table remembers the token.
    pub async fn insert_with_token(&self, key: &str, token: &str) {
        let sql = "INSERT INTO hotcount_counters (name, key, value) SELECT 'views', ?, 1";
        let insert = self.client.query(sql).bind(key);
        insert.with_setting("insert_deduplication_token", token).execute().await.unwrap();
    }
}

pub async fn views_writer(connection: &Connection, id: u128) -> Writer {
    Writer::new(connection, counters("views"), id).await
}
