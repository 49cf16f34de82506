//! A test's own database, which the plain driver sets up and reads.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use clickhouse::{Client, RowOwned, RowRead};
use hotcount::store::contract::{Applied, Batch, KeyType, Kind, Name, Receipt, Store, Work};
use hotcount::store::{self, Connection, Error, ErrorKind, Key};
use hotcount::{Engine, EngineBuilder};

use crate::servers::variable;

pub const VARIABLE: &str = "HOTCOUNT_TEST_CLICKHOUSE";
pub const HOUR: Duration = Duration::from_secs(3600);
pub const CLEAN: Applied = Applied::Receipt(Receipt(Vec::new()));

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

/// An engine that flushes only when told to, and waits for a busy machine.
pub fn builder(store: Connection) -> EngineBuilder {
    Engine::builder(store).flush_every(HOUR).timeout(Duration::from_secs(120))
}

/// A registered writer of `views`, with no engine.
pub struct Bare {
    pub store: Arc<dyn Store>,
    pub name: Arc<Name>,
    pub writer: u128,
}

impl Bare {
    pub async fn new(connection: &Connection, writer: u128) -> Self {
        let (store, name) = (connection.store(), "views".into());
        let name = Name { name, kind: Kind::Counters, key_type: KeyType::Text, column: None };
        store.start(true).await.unwrap();
        store.open(&name).await.unwrap();
        store.register(writer, HOUR).await.unwrap();
        Self { store, name: Arc::new(name), writer }
    }

    pub async fn add(&self, number: u64, adds: &[(&str, i64)]) -> Applied {
        let work = Work::Adds(adds.iter().map(|&(key, delta)| (text(key), delta)).collect());
        let (name, writer) = (Arc::clone(&self.name), self.writer);
        let batch =
            Batch { name, writer, number, work, may_defer: true, keep_ids: HOUR, withdrawn: false };
        self.store.apply(&batch).await.unwrap()
    }
}

pub fn text(key: &str) -> Key {
    Key::Text(key.into())
}

#[track_caller]
pub fn fails<T: Debug>(result: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
    assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
}
