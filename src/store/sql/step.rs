//! Lock, decide and write, for some of a batch's keys.

use std::borrow::Cow;
use std::collections::HashMap;

use super::format::spell_record;
use super::{Cell, Changes, Fault, Found, Lookup, Request, Table, Transaction, Update};
use crate::store::Key;
use crate::store::contract::{Call, Limits, MAX_ID_BYTES, Outcome, Refusal, Work, decide};

pub type Outcomes = Vec<(Key, Outcome)>;

/// One key's share of a batch.
pub struct Item<'a> {
    pub key: &'a Key,
    pub spelled: Cow<'a, str>,
    task: Task<'a>,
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
pub fn items<'a>(table: &Table, work: &'a Work) -> (Vec<Item<'a>>, Outcomes) {
    let (mut items, mut rejected) = (Vec::new(), Vec::new());
    let mut sort = |key: &'a Key, task: Task<'a>| {
        let bad_id = task.ids().any(|id| id.len() > MAX_ID_BYTES || id.contains('\0'));
        match if bad_id { Err(Refusal::Unstorable) } else { table.spell(key) } {
            Ok(spelled) => items.push(Item { key, spelled, task }),
            Err(refusal) => rejected.push((key.clone(), Outcome::Rejected(refusal))),
        }
    };
    match work {
        Work::Adds(adds) => adds.iter().for_each(|(key, delta)| sort(key, Task::Add(*delta))),
        Work::Calls(calls) => calls.iter().for_each(|(key, calls)| sort(key, Task::Calls(calls))),
    }
    (items, rejected)
}

/// Does the items' work in the transaction.
pub async fn run(
    transaction: &mut dyn Transaction,
    table: &Table,
    items: &[&Item<'_>],
) -> Result<Outcomes, Fault> {
    if items.is_empty() {
        return Ok(Vec::new());
    }
    let deltas: Option<Vec<_>> = items.iter().map(|item| item.delta()).collect();
    if let Some(deltas) = deltas
        && transaction.add(&deltas).await?
    {
        return Ok(Vec::new());
    }
    let mut lookup = Lookup::default();
    for item in items {
        lookup.keys.push(&item.spelled);
        lookup.requests.extend(item.task.ids().map(|id| (&*item.spelled, id)));
    }
    let found = transaction.lock(&lookup).await?;
    let (changes, outcomes) = settle(table, items, &found);
    transaction.write(&changes).await?;
    Ok(outcomes)
}

impl Item<'_> {
    fn delta(&self) -> Option<(&str, i64)> {
        if let Task::Add(delta) = self.task { Some((&self.spelled, delta)) } else { None }
    }
}

fn settle<'a>(table: &Table, items: &[&'a Item<'_>], found: &Found) -> (Changes<'a>, Outcomes) {
    let (mut changes, mut outcomes) = (Changes::default(), Vec::new());
    let mut records = found.records.iter().copied();
    for (item, &cell) in items.iter().zip(&found.cells) {
        let (key, old) = (&*item.spelled, cell.value());
        let stored: HashMap<_, _> = item.task.ids().zip(records.by_ref()).collect();
        let limits = table.column.as_ref().map_or(Limits::WIDEST, |column| Limits {
            writable: cell != Cell::NoRow,
            ..column.limits
        });
        let (new, outcome) = match item.task {
            _ if cell == Cell::Foreign => (old, Some(Outcome::Rejected(Refusal::Unstorable))),
            Task::Add(delta) => match limits.add(old, delta) {
                Ok(sum) => (Some(sum), None),
                Err(refusal) => (old, Some(Outcome::Rejected(refusal))),
            },
            Task::Calls(calls) => {
                let decision = decide(old, limits, calls, |id| stored.get(id).copied().flatten());
                for (id, earlier) in stored {
                    let Some(&record) = decision.records.get(id) else { continue };
                    let list = match earlier {
                        Some(_) => &mut changes.changed_requests,
                        None => &mut changes.new_requests,
                    };
                    list.push(Request { key, id, record: spell_record(record) });
                }
                (decision.value, Some(Outcome::Answered(decision.answers)))
            }
        };
        match new {
            Some(new) if old != Some(new) => {
                changes.updates.push(Update { key, old: old.unwrap_or(0), new });
            }
            None if table.column.is_none() && matches!(cell, Cell::Null | Cell::Value(_)) => {
                changes.deletes.push(key);
            }
            _ => {}
        }
        outcomes.extend(outcome.map(|outcome| (item.key.clone(), outcome)));
    }
    // In one order everywhere, so that rivals for the same ids cannot deadlock.
    changes.new_requests.sort_unstable_by_key(|request| (request.key, request.id));
    (changes, outcomes)
}
