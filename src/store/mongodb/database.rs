//! The store's calls, and its reads.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use mongodb::bson::{Bson, Document, doc};
use mongodb::{ClientSession, Database};

use super::client::Clients;
use super::failure::Fault;
use super::format::{
    self, COUNTERS, DOCUMENTS_PER_COMMAND, LEDGER, REQUESTS, counter_id, id_part, request_id,
};
use super::stalled::Watch;
use super::transaction::{find, find_by_id};
use super::{apply, ledger, setup};
use crate::store::contract::{Applied, Batch, Name, Snapshot, Store, Writer};
use crate::store::faults::damaged;
use crate::store::{Error, Key};

pub struct Mongo {
    clients: Clients,
    watch: Watch,
}

impl Mongo {
    pub fn new(clients: Clients) -> Self {
        Self { clients, watch: Watch::default() }
    }
}

/// Its reads all see one instant, as a majority has it, and wait for no transaction.
async fn snapshot_session(database: &Database) -> Result<ClientSession, Fault> {
    Ok(database.client().start_session().snapshot(true).await?)
}

async fn snapshot(
    database: &Database,
    name: &str,
    writers: &[Writer],
    keys: &[Key],
    requests: &[(Key, String)],
) -> Result<Snapshot, Fault> {
    let session = &mut snapshot_session(database).await?;
    let mut snapshot = Snapshot::default();

    let keys: Vec<_> = keys.iter().map(Key::to_string).collect();
    let ids: Vec<_> = keys.iter().map(|key| counter_id(name, key)).collect();
    let (found, mut values) = (find_by_id(database, session, COUNTERS, ids).await?, HashMap::new());
    for counter in &found {
        values.insert(id_part(counter, "key")?, format::integer(counter.get("value")));
    }
    snapshot.values = keys.iter().map(|key| values.get(&**key).copied().flatten()).collect();

    if !writers.is_empty() {
        let ids: Vec<_> = writers.iter().copied().map(format::spell_writer).collect();
        let command = doc! {
            "find": LEDGER,
            "filter": { "_id": { "$in": &ids } },
            "projection": { "batch": true },
        };
        let entries = find(database, session, command).await?;
        for id in ids.into_iter().map(Bson::String) {
            let entry = entries.iter().find(|entry| entry.get("_id") == Some(&id));
            snapshot.numbers.push(entry.map(ledger::number).transpose()?);
        }
    }

    let asked: HashMap<_, _> = (requests.iter())
        .map(|request| ((request.0.to_string(), request.1.clone()), request))
        .collect();
    let ids: Vec<_> = asked.keys().map(|(key, id)| request_id(name, key, id)).collect();
    for found in &find_by_id(database, session, REQUESTS, ids).await? {
        let id = (id_part(found, "key")?.to_owned(), id_part(found, "id")?.to_owned());
        let request = *asked.get(&id).ok_or_else(|| damaged("request record"))?;
        snapshot.records.insert(request.clone(), format::parse_record(found)?);
    }
    Ok(snapshot)
}

async fn list(
    database: &Database,
    name: &Name,
    after: Option<&Key>,
    order: Document,
    limit: usize,
) -> Result<Vec<(Key, i64)>, Fault> {
    // To the server, 0 means no limit.
    if limit == 0 {
        return Ok(Vec::new());
    }
    let bound = |key: Bson| doc! { "name": &name.name, "key": key };
    let after = after.map_or(Bson::MinKey, |key| key.to_string().into());
    let command = doc! {
        "find": COUNTERS,
        "filter": {
            "_id": { "$gt": bound(after), "$lt": bound(Bson::MaxKey) },
            // `$type` alone also matches an array that holds an integer.
            "value": { "$type": ["int", "long"], "$not": { "$type": "array" } },
        },
        "sort": order,
        "limit": i64::try_from(limit).unwrap_or(i64::MAX),
    };
    let found = find(database, &mut snapshot_session(database).await?, command).await?;
    let row = |counter: &Document| {
        let key = name.key_type.parse(id_part(counter, "key").ok()?)?;
        Some((key, format::integer(counter.get("value"))?))
    };
    Ok(found.iter().map(row).collect::<Option<_>>().ok_or_else(|| damaged("key"))?)
}

async fn delete_expired(database: &Database) -> Result<bool, Fault> {
    let hello = database.run_command(doc! { "hello": 1 }).await?;
    let now = hello.get_datetime("localTime").map_err(|_| damaged("clock"))?;
    let (session, mut more) = (&mut database.client().start_session().await?, false);
    for collection in [LEDGER, REQUESTS] {
        let command = doc! {
            "find": collection,
            "filter": { "expires_at": { "$lt": now } },
            "projection": { "_id": true },
            "limit": DOCUMENTS_PER_COMMAND as i64,
        };
        let found = find(database, session, command).await?;
        let ids: Vec<_> = found.into_iter().filter_map(|mut one| one.remove("_id")).collect();
        more |= ids.len() == DOCUMENTS_PER_COMMAND;
        if !ids.is_empty() {
            // It may have been renewed since.
            let expired = doc! { "_id": { "$in": ids }, "expires_at": { "$lt": now } };
            database.collection::<Document>(collection).delete_many(expired).await?;
        }
    }
    Ok(more)
}

#[async_trait]
impl Store for Mongo {
    async fn start(&self, create: bool) -> Result<(), Error> {
        self.clients.run(async |db| setup::start(db, create).await).await
    }

    async fn open(&self, name: &Name) -> Result<(), Error> {
        self.clients.run(async |db| setup::open(db, name).await).await
    }

    async fn register(&self, writer: Writer, keep: Duration) -> Result<(), Error> {
        self.clients.run(async |db| ledger::register(db, writer, keep).await).await
    }

    async fn renew(&self, writers: &[Writer], keep: Duration) -> Result<(), Error> {
        self.clients.run(async |db| ledger::renew(db, writers, keep).await).await
    }

    async fn prune(&self) -> Result<bool, Error> {
        self.clients.run(async |db| delete_expired(db).await).await
    }

    async fn apply(&self, batch: &Batch) -> Result<Applied, Error> {
        self.clients.run(async |db| apply::apply(db, &self.watch, batch).await).await
    }

    async fn read(
        &self,
        name: &Name,
        writers: &[Writer],
        keys: &[Key],
        requests: &[(Key, String)],
    ) -> Result<Snapshot, Error> {
        self.clients.run(async |db| snapshot(db, &name.name, writers, keys, requests).await).await
    }

    async fn top(&self, name: &Name, limit: usize) -> Result<Vec<(Key, i64)>, Error> {
        self.clients
            .run(async |db| list(db, name, None, doc! { "value": -1, "_id": 1 }, limit).await)
            .await
    }

    async fn scan(
        &self,
        name: &Name,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Vec<(Key, i64)>, Error> {
        self.clients.run(async |db| list(db, name, after, doc! { "_id": 1 }, limit).await).await
    }
}
