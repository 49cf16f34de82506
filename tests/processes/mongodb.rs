//! A fresh MongoDB database.

use std::path::Path;

use mongodb::bson::{Document, doc};
use mongodb::error::TRANSIENT_TRANSACTION_ERROR;
use mongodb::{Client, Collection};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use crate::database::{Database, Totals};
use crate::servers::variable;

pub const VARIABLE: &str = "HOTCOUNT_TEST_MONGODB";

/// Dropped with the value.
pub struct Mongo {
    dir: TempDir,
    url: String,
    database: mongodb::Database,
    /// A client lives on the runtime that made it.
    runtime: Runtime,
}

impl Mongo {
    pub fn new() -> Self {
        Self::on(&variable(VARIABLE))
    }

    pub fn on(server_url: &str) -> Self {
        let name = format!("processes_{:016x}", rand::random::<u64>());
        let url = server_url.replace("/hotcount?", &format!("/{name}?"));
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let database = runtime.block_on(Client::with_uri_str(&url)).unwrap().database(&name);
        Self { dir: tempfile::tempdir().unwrap(), url, database, runtime }
    }

    pub fn writers_at_work(&self) -> u64 {
        let ledger = self.database.collection::<Document>("hotcount_ledger");
        let count = async { ledger.count_documents(doc! { "batch": { "$gt": 0 } }).await };
        self.runtime.block_on(count).unwrap()
    }

    /// On the whole server, which must be the test's own.
    pub fn end_all_transactions(&self) {
        let admin = self.database.client().database("admin");
        // It may interrupt itself.
        let kill = async { admin.run_command(doc! { "killAllSessions": [] }).await };
        let _ = self.runtime.block_on(kill);
    }

    fn counters(&self) -> Collection<Document> {
        self.database.collection("hotcount_counters")
    }
}

impl Database for Mongo {
    fn url(&self) -> &str {
        &self.url
    }

    fn dir(&self) -> &Path {
        self.dir.path()
    }

    fn totals(&self, name: &str) -> Totals {
        self.runtime.block_on(async {
            let mut found = self.counters().find(doc! { "_id.name": name }).await.unwrap();
            let mut totals = Totals::new();
            while found.advance().await.unwrap() {
                let counter = found.deserialize_current().unwrap();
                let key = counter.get_document("_id").unwrap().get_str("key").unwrap();
                totals.insert(key.into(), counter.get_i64("value").unwrap());
            }
            totals
        })
    }

    fn stock_is_locked(&self) -> bool {
        self.runtime.block_on(async {
            let mut session = self.database.client().start_session().await.unwrap();
            session.start_transaction().await.unwrap();
            let (stock, touch) = (doc! { "_id.name": "flash_sale" }, doc! { "$set": { "x": 1 } });
            let touched = self.counters().update_many(stock, touch).session(&mut session).await;
            session.abort_transaction().await.unwrap();
            touched.is_err_and(|error| error.contains_label(TRANSIENT_TRANSACTION_ERROR))
        })
    }
}

impl Drop for Mongo {
    fn drop(&mut self) {
        // A killed replica's transaction would keep the drop waiting for a minute.
        let command = doc! { "dropDatabase": 1, "maxTimeMS": 1000 };
        let _ = self.runtime.block_on(async { self.database.run_command(command).await });
    }
}
