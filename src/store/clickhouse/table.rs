//! The store's calls on its one table.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::format::{Entry, Layout, Merged, name_key, name_note, writer_key};
use super::server::Server;
use super::{DDL, apply, statements};
use crate::store::contract::{Applied, Batch, Kind, Name, Snapshot, Store, Writer};
use crate::store::faults::check_name;
use crate::store::faults::damaged;
use crate::store::{Error, ErrorKind, Key};

/// A delete is a mutation, which is slow, so expired entries wait until they are this many.
const FEWEST_PRUNED: usize = 100;
const MOST_PRUNED: usize = 10_000;

pub struct Table {
    pub server: Server,
    layout: OnceCell<Layout>,
}

/// The result of one read, by whether a row is hotcount's own, and its key.
pub struct Found(HashMap<(bool, String), Merged>);

impl Found {
    pub fn own(&self, key: &str) -> Option<&Merged> {
        self.0.get(&(true, key.to_owned()))
    }

    /// An entry ends when it expires, however long its rows stay.
    pub fn entry(&self, writer: Writer) -> Result<Option<Entry>, Error> {
        let row = self.own(&writer_key(writer)).filter(|row| row.unexpired);
        row.map(|row| Entry::parse(&row.last_note)).transpose()
    }

    pub fn value(&self, key: &Key) -> Option<i128> {
        self.0.get(&(false, key.to_string())).map(|row| row.total)
    }
}

pub fn unsupported(what: &str) -> Error {
    let message = format!("ClickHouse takes buffered adds in hotcount's own table, not {what}");
    Error::new(ErrorKind::Unsupported, message)
}

impl Table {
    pub fn on(server: Server) -> Self {
        Self { server, layout: OnceCell::new() }
    }

    pub async fn layout(&self) -> Result<&Layout, Error> {
        self.layout.get_or_try_init(|| self.inspect(false)).await
    }

    async fn inspect(&self, create: bool) -> Result<Layout, Error> {
        let mut found = self.server.fetch::<Layout>(statements::LAYOUT).await?;
        if found.is_empty() && create {
            self.server.execute(DDL).await?;
            found = self.server.fetch(statements::LAYOUT).await?;
        }
        let missing = "hotcount_counters is missing; run the store's DDL, or turn set-up on";
        let layout = found.pop().ok_or_else(|| Error::new(ErrorKind::Invalid, missing))?;
        layout.check().map(|()| layout)
    }

    pub async fn find(&self, own: &[String], name: &Name, keys: &[Key]) -> Result<Found, Error> {
        let rows = self.server.fetch::<Merged>(&statements::merged(own, name, keys)).await?;
        Ok(Found(rows.into_iter().map(|row| ((row.own, row.key.clone()), row)).collect()))
    }

    async fn recorded(&self, name: &Name) -> Result<Option<String>, Error> {
        let own = [name_key(name)];
        let found = self.find(&own, name, &[]).await?;
        Ok(found.own(&own[0]).map(|row| row.last_note.clone()).filter(|note| !note.is_empty()))
    }

    /// Of several first opens, the token lets one through.
    async fn record(&self, name: &Name) -> Result<String, Error> {
        let insert = statements::record(name);
        self.server.execute_as(&insert, "", &format!("hotcount-{}", name_key(name))).await?;
        if let Some(note) = self.recorded(name).await? {
            return Ok(note);
        }
        // The token has outlived its row, through a crash or a delete.
        self.server.execute(&insert).await?;
        self.recorded(name).await?.ok_or_else(|| damaged("name"))
    }

    /// A value beyond an `i64` shows as the nearest one, so that it does not hide the other keys.
    async fn listing(&self, name: &Name, sql: &str) -> Result<Vec<(Key, i64)>, Error> {
        let typed = |(key, total): (String, i128)| {
            let key = name.key_type.parse(&key).ok_or_else(|| damaged("key"))?;
            Ok((key, total.try_into().unwrap_or(if total < 0 { i64::MIN } else { i64::MAX })))
        };
        self.server.fetch(sql).await?.into_iter().map(typed).collect()
    }
}

#[async_trait]
impl Store for Table {
    async fn start(&self, create: bool) -> Result<(), Error> {
        // Another engine on this connection may have set it.
        let _ = self.layout.set(self.inspect(create).await?);
        Ok(())
    }

    async fn open(&self, name: &Name) -> Result<(), Error> {
        if name.kind == Kind::Stock {
            return Err(unsupported("stock"));
        }
        if name.column.is_some() {
            return Err(unsupported("a column of yours"));
        }
        let recorded = match self.recorded(name).await? {
            Some(note) => note,
            None => self.record(name).await?,
        };
        check_name(&name.name, &name_note(name), &recorded)
    }

    fn check_calls(&self) -> Result<(), Error> {
        Err(unsupported("acknowledged calls"))
    }

    async fn register(&self, writer: Writer, keep: Duration) -> Result<(), Error> {
        self.server.execute(&statements::register(writer, keep)).await
    }

    async fn renew(&self, writers: &[Writer], keep: Duration) -> Result<(), Error> {
        if writers.is_empty() {
            return Ok(());
        }
        self.server.execute(&statements::renew(writers, keep)).await
    }

    async fn prune(&self) -> Result<bool, Error> {
        let expired: Vec<String> =
            self.server.fetch(&statements::long_expired(MOST_PRUNED)).await?;
        if expired.len() >= FEWEST_PRUNED {
            self.server.execute(&statements::delete_own(&expired)).await?;
        }
        // A delete may still be running, so any that remain wait for the next pass.
        Ok(false)
    }

    async fn apply(&self, batch: &Batch) -> Result<Applied, Error> {
        apply::apply(self, batch).await
    }

    async fn read(
        &self,
        name: &Name,
        writers: &[Writer],
        keys: &[Key],
        _requests: &[(Key, String)],
    ) -> Result<Snapshot, Error> {
        let own: Vec<_> = writers.iter().copied().map(writer_key).collect();
        let found = self.find(&own, name, keys).await?;
        let number = |writer: &Writer| Ok(found.entry(*writer)?.map(|entry| entry.number));
        let value = |key: &Key| {
            let narrowed = |total: i128| {
                total.try_into().map_err(|_| {
                    let (key, name) = (key.to_string(), &name.name);
                    let message = format!("key {key:?} of {name:?} is {total}, beyond an i64");
                    Error::new(ErrorKind::Overflow, message)
                })
            };
            found.value(key).map(narrowed).transpose()
        };
        Ok(Snapshot {
            numbers: writers.iter().map(number).collect::<Result<_, Error>>()?,
            values: keys.iter().map(value).collect::<Result<_, Error>>()?,
            records: HashMap::new(),
        })
    }

    async fn top(&self, name: &Name, limit: usize) -> Result<Vec<(Key, i64)>, Error> {
        self.listing(name, &statements::top(name, limit)).await
    }

    async fn scan(
        &self,
        name: &Name,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Vec<(Key, i64)>, Error> {
        self.listing(name, &statements::scan(name, after, limit)).await
    }
}
