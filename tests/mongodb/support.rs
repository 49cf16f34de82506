//! A test's own database, read with the plain driver, and a writer with no engine.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use hotcount::store::contract::{Applied, Batch, KeyType, Kind, Name, Outcome, Store, Work};
use hotcount::store::{Connection, Error, ErrorKind, Key, connect};
use hotcount::{Engine, EngineBuilder};
use mongodb::bson::{Document, doc};
use mongodb::{Client, ClientSession, Collection, Database};

use crate::servers::variable;

pub const VARIABLE: &str = "HOTCOUNT_TEST_MONGODB";
pub const HOUR: Duration = Duration::from_secs(3600);

/// Only there to turn a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Db {
    pub url: String,
    pub plain: Database,
    /// Tests that share a database each count into a name of their own.
    pub name: String,
}

impl Db {
    pub async fn at(url: String) -> Self {
        let plain = Client::with_uri_str(&url).await.unwrap().default_database().unwrap();
        Self { url, plain, name: format!("n{:016x}", rand::random::<u64>()) }
    }

    pub async fn shared() -> Self {
        Self::at(variable(VARIABLE)).await
    }

    pub async fn empty() -> Self {
        let database = format!("/test_{:016x}?", rand::random::<u64>());
        Self::at(variable(VARIABLE).replace("/hotcount?", &database)).await
    }

    pub async fn builder(&self) -> EngineBuilder {
        builder(connect(&self.url).await.unwrap())
    }

    pub async fn engine(&self) -> Engine {
        self.builder().await.start().await.unwrap()
    }

    pub fn collection(&self, suffix: &str) -> Collection<Document> {
        self.plain.collection(&format!("hotcount_{suffix}"))
    }

    pub fn only(&self, key: &str) -> Document {
        doc! { "_id": { "name": &self.name, "key": key } }
    }

    pub async fn value(&self, key: &str) -> Option<i64> {
        let counter = self.collection("counters").find_one(self.only(key)).await.unwrap()?;
        Some(counter.get_i64("value").unwrap())
    }

    /// How many of the name's keys have this value.
    pub async fn keys_at(&self, value: i64) -> u64 {
        let filter = doc! { "_id.name": &self.name, "value": value };
        self.collection("counters").count_documents(filter).await.unwrap()
    }

    /// A transaction of the user's, which adds 100 to these keys and stays open.
    pub async fn hold(&self, keys: &[String]) -> ClientSession {
        let mut session = self.plain.client().start_session().await.unwrap();
        session.start_transaction().await.unwrap();
        for key in keys {
            let (counters, add) =
                (self.collection("counters"), doc! { "$inc": { "value": 100_i64 } });
            counters
                .update_one(self.only(key), add)
                .upsert(true)
                .session(&mut session)
                .await
                .unwrap();
        }
        session
    }

    pub async fn writer(&self) -> Writer {
        let store = connect(&self.url).await.unwrap().store();
        let (name, kind, key_type) = (self.name.clone(), Kind::Counters, KeyType::Text);
        let (name, writer) =
            (Arc::new(Name { name, kind, key_type, column: None }), rand::random());
        store.start(true).await.unwrap();
        store.open(&name).await.unwrap();
        store.register(writer, HOUR).await.unwrap();
        let work = Work::Adds(Vec::new());
        Writer {
            store,
            next: Batch {
                name,
                writer,
                number: 1,
                work,
                may_defer: true,
                keep_ids: HOUR,
                withdrawn: false,
            },
        }
    }
}

/// An engine that flushes only when told to.
pub fn builder(store: Connection) -> EngineBuilder {
    Engine::builder(store).flush_every(HOUR).timeout(PATIENCE)
}

pub struct Writer {
    pub store: Arc<dyn Store>,
    pub next: Batch,
}

impl Writer {
    pub async fn apply(&mut self, work: Work) -> Vec<(Key, Outcome)> {
        self.next.work = work;
        let applied = self.store.apply(&self.next).await.unwrap();
        let Applied::Receipt(receipt) = applied else { panic!("{applied:?}") };
        self.next.number += 1;
        receipt.0
    }
}

/// Keys whose text sorts as their numbers do.
pub fn keys(numbers: impl IntoIterator<Item = usize>) -> Vec<String> {
    numbers.into_iter().map(|number| format!("{number:05}")).collect()
}

pub fn adds(keys: &[String]) -> Work {
    Work::Adds(keys.iter().map(|key| (Key::Text(key.clone()), 1)).collect())
}

#[track_caller]
pub fn fails<T: Debug>(result: Result<T, Error>, kind: ErrorKind, words: &str) -> String {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
    format!("{error:?}")
}
