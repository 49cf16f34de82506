//! The `Store` trait, on the scripts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;

use super::layout::{FIRST_PART, FORMAT, Layout, PARTS, part_of, request_field, writer_field};
use super::link::{Client, Link};
use super::progress::{Entry, Writers};
use super::script::{KEEP, OPEN, PRUNE, READ, START};
use super::wire;
use crate::store::contract::{Applied, Batch, Name, Snapshot, Store, Writer};
use crate::store::faults::damaged;
use crate::store::{Connection, Error, ErrorKind, Key};

const WRITERS_PER_SCRIPT: usize = 500;

/// A field of a hash, if it is there.
pub type Stored = Option<Vec<u8>>;

pub struct Redis {
    pub link: Link,
    pub layout: Layout,
    pub writers: Mutex<Writers>,
}

pub fn connection(client: Client, layout: Layout) -> Connection {
    Connection(Arc::new(Redis { link: Link::new(client), layout, writers: Mutex::default() }))
}

/// One part's share of a read: fields, each with its place in the question.
#[derive(Default)]
struct Question {
    values: (Vec<usize>, Vec<String>),
    records: (Vec<usize>, Vec<String>),
}

impl Redis {
    /// Fields of several hashes of one part, at one instant, in the order asked.
    async fn fields(
        &self,
        part: usize,
        asked: &[(String, &[String])],
    ) -> Result<Vec<Stored>, Error> {
        let asked = asked.iter().filter(|(_, fields)| !fields.is_empty());
        let keys: Vec<_> = asked.clone().map(|(key, _)| key.clone()).collect();
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let script = READ.on(part, &keys);
        let script = asked.fold(script, |script, (_, fields)| script.arg(fields.len()).arg(fields));
        self.link.run(script).await
    }

    pub async fn entry(&self, part: usize, writer: Writer) -> Result<Option<Entry>, Error> {
        let mut found =
            self.fields(part, &[(self.layout.ledger(part), &[writer_field(writer)])]).await?;
        parsed_entry(found.pop().flatten())
    }

    async fn keep(&self, how: &str, writers: &[Writer], keep: Duration) -> Result<(), Error> {
        let mut result = Ok(());
        for writers in writers.chunks(WRITERS_PER_SCRIPT) {
            let fields: Vec<_> = writers.iter().copied().map(writer_field).collect();
            // A part that is down must not keep the others from being renewed.
            let replies = join_all((0..PARTS).map(|part| {
                let keys = [self.layout.ledger(part), self.layout.ledger_expiry(part)];
                let script = KEEP.on(part, &keys).arg(how).arg(keep.as_millis()).arg(&fields);
                self.link.run::<()>(script)
            }));
            result = replies.await.into_iter().fold(result, Result::and);
        }
        result
    }

    /// For each writer, its last batch that no part has lost anything of.
    async fn last_whole_batches(&self, writers: &[Writer]) -> Result<Vec<Option<u64>>, Error> {
        let fields: &Vec<_> = &writers.iter().copied().map(writer_field).collect();
        let ledger = async |part| self.fields(part, &[(self.layout.ledger(part), fields)]).await;
        let ledgers = try_join_all((0..PARTS).map(ledger)).await?;
        let mut ledgers: Vec<_> = ledgers.into_iter().map(Vec::into_iter).collect();
        let next_writer = |_| {
            let entries = ledgers.iter_mut().map(|ledger| parsed_entry(ledger.next().flatten()));
            Ok(Entry::last_whole_batch(&entries.collect::<Result<Vec<_>, _>>()?))
        };
        writers.iter().map(next_writer).collect()
    }
}

fn parsed_entry(stored: Stored) -> Result<Option<Entry>, Error> {
    stored.map(|entry| Entry::parse(&entry).ok_or_else(|| damaged("ledger entry"))).transpose()
}

/// No key of hotcount's has a lifetime, so only the `allkeys` policies would drop one.
fn check_eviction(memory: &str) -> Result<(), Error> {
    let setting = |name| memory.lines().find_map(|line| line.strip_prefix(name));
    match (setting("maxmemory:"), setting("maxmemory_policy:")) {
        (Some(limit), Some(policy)) if limit != "0" && policy.starts_with("allkeys") => {
            let message = format!(
                "Redis has maxmemory-policy {policy}, under which it drops counters without a \
                word; set it to noeviction or a volatile- policy"
            );
            Err(Error::new(ErrorKind::Invalid, message))
        }
        _ => Ok(()),
    }
}

#[async_trait]
impl Store for Redis {
    async fn start(&self, create: bool) -> Result<(), Error> {
        let key = self.layout.format();
        let script = START.on(FIRST_PART, std::slice::from_ref(&key)).arg(create.then_some(FORMAT));
        let (version, memory): (Option<String>, String) = self.link.run(script).await?;
        match version.map(|version| version.parse()) {
            Some(Ok(FORMAT)) => check_eviction(&memory),
            Some(Ok(newer)) if newer > FORMAT => {
                let message = format!(
                    "the data in Redis has format version {newer}; this release reads up to {FORMAT}"
                );
                Err(Error::new(ErrorKind::NewerFormat, message))
            }
            Some(_) => Err(damaged(&format!("format version in {key}"))),
            None => {
                let message = format!(
                    "Redis has no data of hotcount's, and create_tables is off; if this is the \
                    right server, run SET {key} {FORMAT}"
                );
                Err(Error::new(ErrorKind::Invalid, message))
            }
        }
    }

    async fn open(&self, name: &Name) -> Result<(), Error> {
        if name.column.is_some() {
            return Err(Error::new(ErrorKind::Unsupported, "Redis has no columns to count into"));
        }
        let wanted = format!("{} {}", name.kind.as_str(), name.key_type.as_str());
        let script = OPEN.on(FIRST_PART, &[self.layout.names()]).arg(&name.name).arg(&wanted);
        let recorded: String = self.link.run(script).await?;
        if recorded == wanted {
            return Ok(());
        }
        let [recorded, wanted] = [recorded, wanted].map(|record| record.replacen(' ', " with ", 1));
        let message = format!("{:?} is recorded as {recorded} keys, not {wanted} keys", name.name);
        Err(Error::new(ErrorKind::Mismatch, message))
    }

    async fn register(&self, writer: Writer, keep: Duration) -> Result<(), Error> {
        self.keep("register", &[writer], keep).await?;
        self.writers.lock().registered(writer);
        Ok(())
    }

    async fn renew(&self, writers: &[Writer], keep: Duration) -> Result<(), Error> {
        self.keep("renew", writers, keep).await
    }

    async fn prune(&self) -> Result<bool, Error> {
        let layout = &self.layout;
        let replies = join_all((0..PARTS).map(|part| {
            let keys =
                [Layout::ledger, Layout::ledger_expiry, Layout::requests, Layout::request_expiry];
            self.link.run::<bool>(PRUNE.on(part, &keys.map(|key| key(layout, part))))
        }));
        replies.await.into_iter().try_fold(false, |any, more| Ok(any | more?))
    }

    async fn apply(&self, batch: &Batch) -> Result<Applied, Error> {
        self.apply_in_parts(batch).await
    }

    async fn read(
        &self,
        name: &Name,
        writers: &[Writer],
        keys: &[Key],
        requests: &[(Key, String)],
    ) -> Result<Snapshot, Error> {
        let mut questions = BTreeMap::<usize, Question>::new();
        for (place, spelled) in keys.iter().map(Key::to_string).enumerate() {
            questions.entry(part_of(&spelled)).or_default().values.extend([(place, spelled)]);
        }
        for (place, (key, id)) in requests.iter().enumerate() {
            let spelled = key.to_string();
            let field = request_field(name, &spelled, id);
            questions.entry(part_of(&spelled)).or_default().records.extend([(place, field)]);
        }
        if questions.is_empty() {
            let numbers = self.last_whole_batches(writers).await?;
            return Ok(Snapshot { numbers, ..Snapshot::default() });
        }
        let fields: &Vec<_> = &writers.iter().copied().map(writer_field).collect();
        let replies = try_join_all(questions.iter().map(|(&part, question)| async move {
            let asked = [
                (self.layout.ledger(part), &fields[..]),
                (self.layout.values(part, name), &question.values.1[..]),
                (self.layout.requests(part), &question.records.1[..]),
            ];
            self.fields(part, &asked).await
        }));
        let (numbers, values) = (vec![None; writers.len()], vec![None; keys.len()]);
        let mut snapshot = Snapshot { numbers, values, ..Snapshot::default() };
        for (question, found) in questions.values().zip(replies.await?) {
            let mut found = found.into_iter();
            for (number, stored) in snapshot.numbers.iter_mut().zip(&mut found) {
                *number = parsed_entry(stored)?.map(|entry| entry.number).max(*number);
            }
            for (place, stored) in question.values.0.iter().zip(&mut found) {
                snapshot.values[*place] = stored.and_then(|value| wire::value(&value));
            }
            for (place, stored) in question.records.0.iter().zip(found) {
                let Some(stored) = stored else { continue };
                let record = wire::record(&stored).ok_or_else(|| damaged("request record"))?;
                snapshot.records.insert(requests[*place].clone(), record);
            }
        }
        Ok(snapshot)
    }

    fn part_of(&self, key: &Key) -> usize {
        part_of(&key.to_string())
    }

    async fn top(&self, name: &Name, limit: usize) -> Result<Vec<(Key, i64)>, Error> {
        self.highest_rows(name, limit).await
    }

    async fn scan(
        &self,
        name: &Name,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Vec<(Key, i64)>, Error> {
        self.rows_after(name, after, limit).await
    }
}
