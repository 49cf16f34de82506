//! Read, decide and write, for some of a batch's keys.

use std::collections::HashMap;

use mongodb::bson::{Bson, DateTime, Document, doc};

use super::failure::Fault;
use super::format::{self, COUNTERS, REQUESTS, counter_id, id_part, request_id};
use super::transaction::Transaction;
use crate::store::Key;
use crate::store::contract::{
    Batch, Call, Limits, MAX_ID_BYTES, MAX_KEY_BYTES, Outcome, Record, Refusal, Work, decide,
};

pub type Outcomes = Vec<(Key, Outcome)>;

/// One key's share of a batch.
pub struct Item<'a> {
    pub key: &'a Key,
    pub spelled: String,
    task: Task<'a>,
    /// Its value at the last read, 0 if it had none.
    seen: Option<i64>,
    /// How often others were seen to have written it between two reads.
    pub heat: u32,
}

#[derive(Clone, Copy)]
enum Task<'a> {
    Add(i64),
    Calls(&'a [Call]),
}

impl<'a> Task<'a> {
    fn ids(self) -> impl Iterator<Item = &'a str> {
        let calls = if let Self::Calls(calls) = self { calls } else { &[] };
        calls.iter().filter_map(Call::id)
    }
}

/// Splits work into what the database should see, and the outcomes of what it could not take.
pub fn items(work: &Work) -> (Vec<Item<'_>>, Outcomes) {
    let tasks: Vec<_> = match work {
        Work::Adds(adds) => adds.iter().map(|(key, delta)| (key, Task::Add(*delta))).collect(),
        Work::Calls(calls) => calls.iter().map(|(key, calls)| (key, Task::Calls(calls))).collect(),
    };
    let (mut items, mut rejected) = (Vec::new(), Vec::new());
    for (key, task) in tasks {
        let bytes = match key {
            Key::Text(text) => text.len(),
            Key::Bytes(bytes) => bytes.len(),
            Key::Integer(_) => 0,
        };
        if bytes > MAX_KEY_BYTES || task.ids().any(|id| id.len() > MAX_ID_BYTES) {
            rejected.push((key.clone(), Outcome::Rejected(Refusal::Unstorable)));
        } else {
            items.push(Item { key, spelled: key.to_string(), task, seen: None, heat: 0 });
        }
    }
    (items, rejected)
}

/// Takes hold of the documents that these keys have. Only a real change does that.
pub async fn lock(transaction: &mut Transaction, name: &str, keys: &[&str]) -> Result<(), Fault> {
    let touch = |key: &&str| {
        doc! { "q": { "_id": counter_id(name, key) }, "u": { "$inc": { "revision": 1_i64 } } }
    };
    transaction.update(COUNTERS, keys.iter().map(touch).collect()).await
}

/// What is left to write once the counters are.
#[derive(Default)]
pub struct Decided {
    pub outcomes: Outcomes,
    new_requests: Vec<(Document, Record)>,
    changed_requests: Vec<(Document, Record)>,
}

/// Writes the items' counters. That conflicts if another transaction has written one since the read.
pub async fn count(
    transaction: &mut Transaction,
    name: &str,
    items: &mut [Item<'_>],
) -> Result<Decided, Fault> {
    let ids: Vec<_> = items.iter().map(|item| counter_id(name, &item.spelled)).collect();
    let found = transaction.find_by_id(COUNTERS, ids).await?;
    let mut counters = HashMap::with_capacity(found.len());
    for counter in &found {
        counters.insert(id_part(counter, "key")?, counter);
    }
    let ids: Vec<_> = (items.iter())
        .flat_map(|item| item.task.ids().map(|id| request_id(name, &item.spelled, id)))
        .collect();
    let found = transaction.find_by_id(REQUESTS, ids).await?;
    let mut records = HashMap::with_capacity(found.len());
    for request in &found {
        let id = (id_part(request, "key")?, id_part(request, "id")?);
        records.insert(id, format::parse_record(request)?);
    }

    let mut decided = Decided::default();
    let (mut inserts, mut updates, mut deletes) = (Vec::new(), Vec::new(), Vec::new());
    for item in items {
        let counter = counters.get(&*item.spelled);
        let value = counter.and_then(|counter| counter.get("value"));
        let seen = format::integer(value).unwrap_or(0);
        item.heat += u32::from(item.seen.replace(seen).is_some_and(|earlier| earlier != seen));
        let stored = |id: &str| records.get(&(&*item.spelled, id)).copied();
        let only = || doc! { "_id": counter_id(name, &item.spelled) };
        match decided.settle(name, item, value, stored) {
            Change::Nothing => {}
            // An upsert would first search past every key that a rolled-back attempt had inserted.
            Change::Set(value) if counter.is_none() => inserts.push(doc! {
                "_id": counter_id(name, &item.spelled),
                "value": value,
                "revision": 1_i64,
            }),
            Change::Set(value) => updates.push(doc! {
                "q": only(),
                "u": { "$set": { "value": value }, "$inc": { "revision": 1_i64 } },
            }),
            Change::Remove => deletes.push(doc! { "q": only(), "limit": 1 }),
        }
    }
    transaction.update(COUNTERS, updates).await?;
    transaction.delete(COUNTERS, deletes).await?;
    transaction.insert(COUNTERS, inserts).await?;
    Ok(decided)
}

enum Change {
    Nothing,
    Set(i64),
    Remove,
}

impl Decided {
    fn settle(
        &mut self,
        name: &str,
        item: &Item<'_>,
        value: Option<&Bson>,
        stored: impl Fn(&str) -> Option<Record>,
    ) -> Change {
        let old = format::integer(value);
        let is_foreign = old.is_none() && !matches!(value, None | Some(Bson::Null));
        let (change, outcome) = match item.task {
            _ if is_foreign => (Change::Nothing, Outcome::Rejected(Refusal::Unstorable)),
            Task::Add(delta) => match Limits::WIDEST.add(old, delta) {
                Ok(sum) => return Change::Set(sum),
                Err(refusal) => (Change::Nothing, Outcome::Rejected(refusal)),
            },
            Task::Calls(calls) => {
                let decision = decide(old, Limits::WIDEST, calls, &stored);
                let change = match decision.value {
                    // Records rest on the value even if they leave it as it was, so they must
                    // conflict with a change to it.
                    Some(new) if old != Some(new) || !decision.records.is_empty() => {
                        Change::Set(new)
                    }
                    None if old.is_some() => Change::Remove,
                    _ => Change::Nothing,
                };
                for (id, record) in decision.records {
                    let list = match stored(&id) {
                        Some(_) => &mut self.changed_requests,
                        None => &mut self.new_requests,
                    };
                    list.push((request_id(name, &item.spelled, &id), record));
                }
                (change, Outcome::Answered(decision.answers))
            }
        };
        self.outcomes.push((item.key.clone(), outcome));
        change
    }

    /// Writes the request records, to be kept from the server's time `now`.
    pub async fn remember(
        self,
        transaction: &mut Transaction,
        batch: &Batch,
        now: DateTime,
    ) -> Result<(), Fault> {
        let expiry = DateTime::from_millis(now.timestamp_millis() + format::millis(batch.keep_ids));
        let whole = |(id, record): (Document, Record)| {
            doc! { "_id": id, "record": format::spell_record(record), "expires_at": expiry }
        };
        // The replica that wrote the first record may have promised to keep it longer.
        let change = |(id, record): (Document, Record)| {
            doc! { "q": { "_id": id }, "u": {
                "$set": { "record": format::spell_record(record) },
                "$max": { "expires_at": expiry },
            } }
        };
        transaction.insert(REQUESTS, self.new_requests.into_iter().map(whole).collect()).await?;
        transaction.update(REQUESTS, self.changed_requests.into_iter().map(change).collect()).await
    }
}
