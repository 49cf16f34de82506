//! A test's own database, read with the plain driver, and a writer with no engine.

use hotcount::store::connect;
use hotcount::store::contract::Work;
use hotcount::{Engine, EngineBuilder};
use mongodb::bson::{Document, doc};
use mongodb::{Client, ClientSession, Collection, Database};

use crate::common::direct::{Writer, counters, text};
use crate::common::servers::variable;
use crate::common::time::builder;

pub const VARIABLE: &str = "HOTCOUNT_TEST_MONGODB";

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
        Writer::new(&connect(&self.url).await.unwrap(), counters(&self.name), rand::random()).await
    }
}

/// Keys whose text sorts as their numbers do.
pub fn keys(numbers: impl IntoIterator<Item = usize>) -> Vec<String> {
    numbers.into_iter().map(|number| format!("{number:05}")).collect()
}

pub fn adds(keys: &[String]) -> Work {
    Work::Adds(keys.iter().map(|key| (text(key), 1)).collect())
}
