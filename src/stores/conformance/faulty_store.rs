//! A wrapper around a store that can drop batches or their replies.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::stores::contract::{
    Applied, Batch, Bookmark, Capabilities, Name, Rows, Snapshot, Store, StoredName, Writer,
};
use crate::stores::{Connection, Error, ErrorKind, Key};

#[derive(Clone, Copy)]
pub(super) enum Fault {
    Down,
    LoseOneReply,
}

pub(super) struct FaultyStore {
    store: Arc<dyn Store>,
    fault: Mutex<Option<Fault>>,
}

impl FaultyStore {
    pub(super) fn with(fault: Fault, store: Connection) -> Connection {
        Connection(Arc::new(Self { store: store.0, fault: Mutex::new(Some(fault)) }))
    }
}

#[async_trait]
impl Store for FaultyStore {
    async fn apply(&self, batch: &Batch) -> Result<Applied, Error> {
        let fault = *self.fault.lock();
        match fault {
            None => self.store.apply(batch).await,
            Some(Fault::Down) => Err(Error::new(ErrorKind::Unavailable, "the link is down")),
            Some(Fault::LoseOneReply) => {
                self.store.apply(batch).await?;
                *self.fault.lock() = None;
                Err(Error::new(ErrorKind::OutcomeUnknown, "the reply was lost"))
            }
        }
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { shared_transactions: false, ..self.store.capabilities() }
    }

    async fn time(&self) -> Result<SystemTime, Error> {
        self.store.time().await
    }

    async fn start(&self, create: bool) -> Result<(), Error> {
        self.store.start(create).await
    }

    async fn open(&self, name: &Name) -> Result<(), Error> {
        self.store.open(name).await
    }

    async fn names(&self) -> Result<Vec<StoredName>, Error> {
        self.store.names().await
    }

    async fn delete(&self, name: &Name, from: Option<Bookmark>) -> Result<Option<Bookmark>, Error> {
        self.store.delete(name, from).await
    }

    async fn register(&self, writer: Writer, keep: Duration) -> Result<(), Error> {
        self.store.register(writer, keep).await
    }

    async fn renew(&self, writers: &[Writer], keep: Duration) -> Result<(), Error> {
        self.store.renew(writers, keep).await
    }

    async fn prune(&self) -> Result<bool, Error> {
        self.store.prune().await
    }

    async fn read(
        &self,
        name: &Name,
        writers: &[Writer],
        keys: &[Key],
        requests: &[(Key, String)],
    ) -> Result<Snapshot, Error> {
        self.store.read(name, writers, keys, requests).await
    }

    async fn top(
        &self,
        name: &Name,
        limit: usize,
        from: Option<Bookmark>,
    ) -> Result<(Rows, Option<Bookmark>), Error> {
        self.store.top(name, limit, from).await
    }

    async fn top_of_periods(
        &self,
        name: &Name,
        starts: Range<i64>,
        limit: usize,
        from: Option<Bookmark>,
    ) -> Result<(Rows, Option<Bookmark>), Error> {
        self.store.top_of_periods(name, starts, limit, from).await
    }

    async fn delete_periods(&self, name: &Name, before: i64) -> Result<bool, Error> {
        self.store.delete_periods(name, before).await
    }

    async fn scan(
        &self,
        name: &Name,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Vec<(Key, i64)>, Error> {
        self.store.scan(name, after, limit).await
    }
}
