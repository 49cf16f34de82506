//! One writer's batches, sent straight to a store with no engine.

use std::sync::Arc;

use hotcount::store::contract::{
    Applied, Batch, KeyType, Kind, Name, Outcome, Receipt, Store, Work,
};
use hotcount::store::{Connection, Error, Key};

use super::time::HOUR;

/// The answer to a batch in which every add was applied.
pub const CLEAN: Applied = Applied::Receipt(Receipt(Vec::new()));

pub fn text(key: &str) -> Key {
    Key::Text(key.to_owned())
}

/// Counters with text keys, in hotcount's own table.
pub fn counters(name: &str) -> Name {
    Name {
        name: name.into(),
        kind: Kind::Counters,
        key_type: KeyType::TEXT,
        column: None,
        period: None,
    }
}

pub struct Writer {
    pub store: Arc<dyn Store>,
    /// What [`Self::apply`] sends next, for a test to change.
    pub next: Batch,
}

impl Writer {
    pub async fn new(connection: &Connection, name: Name, id: u128) -> Self {
        let writer = Self::unregistered(connection, name, id).await;
        writer.store.register(id, HOUR).await.unwrap();
        writer
    }

    /// Sends under an id that another process registered.
    pub async fn unregistered(connection: &Connection, name: Name, id: u128) -> Self {
        let store = connection.store();
        store.start(true).await.unwrap();
        store.open(&name).await.unwrap();
        let next = Batch {
            name: Arc::new(name),
            writer: id,
            number: 1,
            work: Work::Adds(Vec::new()),
            may_defer: true,
            keep_ids: HOUR,
            withdrawn: false,
            follows: None,
        };
        Self { store, next }
    }

    pub fn name(&self) -> &Name {
        &self.next.name
    }

    pub fn id(&self) -> u128 {
        self.next.writer
    }

    pub fn batch(&self, number: u64, work: Work) -> Batch {
        Batch { name: Arc::clone(&self.next.name), number, work, ..self.next }
    }

    /// Sends a batch under any number, and leaves `next` as it is.
    pub async fn send(&self, number: u64, work: Work) -> Result<Applied, Error> {
        self.store.apply(&self.batch(number, work)).await
    }

    /// Sends adds to text keys under any number, and expects no error.
    pub async fn add(&self, number: u64, adds: &[(&str, i64)]) -> Applied {
        let adds = adds.iter().map(|&(key, delta)| (text(key), delta));
        self.send(number, Work::Adds(adds.collect())).await.unwrap()
    }

    /// Sends the next batch, expects it to commit, and returns its receipt.
    pub async fn apply(&mut self, work: Work) -> Vec<(Key, Outcome)> {
        self.next.work = work;
        let applied = self.store.apply(&self.next).await.unwrap();
        let Applied::Receipt(receipt) = applied else { panic!("{applied:?}") };
        self.next.number += 1;
        receipt.0
    }
}
