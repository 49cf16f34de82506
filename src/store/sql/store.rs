//! The `Store` trait, on any SQL [`Database`].

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::apply;
use super::dialect::{Database, Listing};
use super::format::Recorded;
use super::table::{ColumnFault, Table};
use crate::store::contract::{
    Applied, Batch, Bookmark, Capabilities, KeyType, MAX_ID_BYTES, Name, Refusal, Rows, Snapshot,
    Store, Writer,
};
use crate::store::faults::damaged;
use crate::store::logic::plan::Lookup;
use crate::store::{Connection, Error, ErrorKind, Key};

/// How many rows of a table one call of `prune` deletes.
const PRUNE_ROWS: u64 = 2000;

pub fn connection(database: impl Database) -> Connection {
    Connection(Arc::new(SqlStore { database, opened: Mutex::default() }))
}

struct SqlStore<D> {
    database: D,
    opened: Mutex<HashMap<String, Arc<Table>>>,
}

impl<D: Database> SqlStore<D> {
    async fn table(&self, name: &Name) -> Result<Arc<Table>, Error> {
        let opened = self.opened.lock().get(&name.name).cloned();
        match opened {
            Some(table) => Ok(table),
            None => self.inspect(name).await.map(Arc::new),
        }
    }

    async fn inspect(&self, name: &Name) -> Result<Table, Error> {
        if !(1..=MAX_ID_BYTES).contains(&name.name.len()) || name.name.contains('\0') {
            let message = format!("a name must be 1 to {MAX_ID_BYTES} bytes, with no NUL");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let mut table = Table { name: name.name.clone(), key_type: name.key_type, column: None };
        if let Some(column) = &name.column {
            let names = [&column.table, &column.key, &column.value];
            if names.into_iter().chain(&column.schema).any(|name| name.contains('\0')) {
                return Err(ColumnFault::BadName.error(column));
            }
            let found = self.database.inspect(column, name.key_type).await?;
            if found.key == found.value {
                return Err(ColumnFault::SameColumn.error(column));
            }
            table.column = Some(found);
        }
        Ok(table)
    }

    async fn list(
        &self,
        table: &Table,
        listing: Listing<'_>,
        limit: usize,
    ) -> Result<Vec<(Key, i64)>, Error> {
        let rows = self.database.list(table, listing, limit.try_into().unwrap_or(i64::MAX)).await?;
        let parse = |(key, value): (String, i64)| Some((table.key_type.parse(&key)?, value));
        rows.into_iter().map(parse).collect::<Option<_>>().ok_or_else(|| damaged("key"))
    }
}

#[async_trait]
impl<D: Database> Store for SqlStore<D> {
    fn capabilities(&self) -> Capabilities {
        Capabilities { connections: self.database.connections(), ..Capabilities::ALL }
    }

    async fn time(&self) -> Result<SystemTime, Error> {
        self.database.time().await
    }

    async fn start(&self, create: bool) -> Result<(), Error> {
        // Look first, so that a user with no right to create tables can start.
        match self.database.layout().await?.check() {
            Err(error) if create && error.kind() == ErrorKind::Invalid => {
                self.database.create().await?;
                self.database.layout().await?.check()
            }
            checked => checked,
        }
    }

    async fn open(&self, name: &Name) -> Result<(), Error> {
        let table = self.inspect(name).await?;
        let wanted = Recorded::new(&table, name.kind);
        wanted.check(&self.database.record(&wanted).await?)?;
        self.opened.lock().insert(wanted.name, Arc::new(table));
        Ok(())
    }

    async fn register(&self, writer: Writer, keep: Duration) -> Result<(), Error> {
        self.database.register(writer, keep).await
    }

    async fn renew(&self, writers: &[Writer], keep: Duration) -> Result<(), Error> {
        // Waiting for one entry while holding the others would hold up their batches. So those that
        // are held get further passes, for as long as those help, and then go singly.
        let (mut left, mut before) = (writers.to_vec(), usize::MAX);
        while (1..before).contains(&left.len()) {
            before = left.len();
            left = self.database.renew_free(&left, keep).await?;
        }
        if left.is_empty() {
            return Ok(());
        }
        // Missing entries are among those left, and after a restore they can be all of them.
        let own = Table { name: String::new(), key_type: KeyType::Text, column: None };
        let found = self
            .database
            .read(&own, &Lookup { writers: &left, ..Lookup::default() })
            .await?
            .numbers;
        for (writer, _) in left.into_iter().zip(found).filter(|(_, number)| number.is_some()) {
            self.database.renew_one(writer, keep).await?;
        }
        Ok(())
    }

    async fn prune(&self) -> Result<bool, Error> {
        self.database.prune(PRUNE_ROWS).await
    }

    async fn apply(&self, batch: &Batch) -> Result<Applied, Error> {
        let applied = apply::apply(&self.database, &*self.table(&batch.name).await?, batch).await;
        applied.inspect_err(|error| self.database.note_failed_write(error))
    }

    async fn apply_together(&self, batches: &[&Batch]) -> Result<Option<Vec<Applied>>, Error> {
        let mut tables = Vec::with_capacity(batches.len());
        for batch in batches {
            tables.push(self.table(&batch.name).await?);
        }
        let tables: Vec<_> = tables.iter().map(|table| &**table).collect();
        let applied = apply::apply_together(&self.database, &tables, batches).await;
        applied.inspect_err(|error| self.database.note_failed_write(error))
    }

    async fn read(
        &self,
        name: &Name,
        writers: &[Writer],
        keys: &[Key],
        requests: &[(Key, String)],
    ) -> Result<Snapshot, Error> {
        let table = self.table(name).await?;
        let keys: Vec<_> = keys.iter().map(|key| table.encode(key).ok()).collect();
        let requests: Vec<_> = (requests.iter().filter(|(_, id)| !id.contains('\0')))
            .filter_map(|request| Some((table.encode(&request.0).ok()?, request)))
            .collect();
        let lookup = Lookup {
            writers,
            keys: keys.iter().flatten().map(|key| &**key).collect(),
            requests: requests.iter().map(|(key, (_, id))| (&**key, &**id)).collect(),
        };
        let found = self.database.read(&table, &lookup).await?;
        let mut cells = found.cells.into_iter();
        Ok(Snapshot {
            numbers: found.numbers,
            numbers_by_key: Vec::new(),
            values: keys
                .iter()
                .map(|key| key.as_ref().and_then(|_| cells.next()?.value()))
                .collect(),
            records: (requests.iter().zip(found.records))
                .filter_map(|(&(_, request), record)| {
                    record.map(|record| (request.clone(), record))
                })
                .collect(),
        })
    }

    async fn top(
        &self,
        name: &Name,
        limit: usize,
        _: Option<Bookmark>,
    ) -> Result<(Rows, Option<Bookmark>), Error> {
        Ok((self.list(&*self.table(name).await?, Listing::Top, limit).await?, None))
    }

    async fn scan(
        &self,
        name: &Name,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Vec<(Key, i64)>, Error> {
        let table = self.table(name).await?;
        // A user's table may hold keys over the length limit, and a scan must get past them.
        let after = after.map(|key| match (table.encode(key), key) {
            (Ok(encoded), _) => Ok(encoded),
            (Err(Refusal::Unstorable), Key::Bytes(_)) => Ok(key.to_string().into()),
            (Err(Refusal::Unstorable), Key::Text(text)) if !text.contains('\0') => Ok(text.into()),
            _ => Err(Error::new(ErrorKind::Invalid, "a scan cannot start after this key")),
        });
        self.list(&table, Listing::After(after.transpose()?.as_deref()), limit).await
    }
}
