//! A database in memory, on tokio's clock.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use hotcount::store::contract::{
    Applied, Batch, Limits, Name, Outcome, Receipt, Record, Snapshot, Work, Writer, decide,
};
use hotcount::store::{Error, ErrorKind, Key};
use tokio::time::Instant;

#[derive(Clone)]
pub struct Entry {
    number: u64,
    receipt: Receipt,
    until: Instant,
}

#[derive(Clone)]
struct Table {
    name: Name,
    values: BTreeMap<Key, i64>,
    records: HashMap<(Key, String), (Record, Instant)>,
}

/// A clone is a backup.
#[derive(Clone, Default)]
pub struct Database {
    tables: HashMap<String, Table>,
    pub ledger: HashMap<Writer, Entry>,
    /// Rows that another transaction holds, under every name.
    pub locked: HashSet<Key>,
}

impl Database {
    pub fn open(&mut self, name: &Name) -> Result<(), Error> {
        let new = || Table { name: name.clone(), values: BTreeMap::new(), records: HashMap::new() };
        match self.tables.entry(name.name.clone()).or_insert_with(new).name == *name {
            true => Ok(()),
            false => Err(Error::custom(ErrorKind::Mismatch, "the name is recorded otherwise")),
        }
    }

    pub fn register(&mut self, writer: Writer, keep: Duration) {
        let entry = Entry { number: 0, receipt: Receipt::default(), until: Instant::now() + keep };
        self.ledger.entry(writer).or_insert(entry);
    }

    pub fn renew(&mut self, writers: &[Writer], keep: Duration) {
        for writer in writers {
            self.ledger.entry(*writer).and_modify(|entry| entry.until = Instant::now() + keep);
        }
    }

    pub fn prune(&mut self) {
        let now = Instant::now();
        self.ledger.retain(|_, entry| entry.until > now);
        for table in self.tables.values_mut() {
            table.records.retain(|_, (_, until)| *until > now);
        }
    }

    pub fn apply(&mut self, batch: &Batch) -> Result<Applied, Error> {
        let keys = keys_of(batch);
        assert!(keys.is_sorted_by(|a, b| a < b), "a batch's keys are distinct and sorted");
        let Some(entry) = self.ledger.get_mut(&batch.writer) else {
            return Ok(Applied::UnknownWriter);
        };
        match batch.number {
            number if number < entry.number => return Ok(Applied::Superseded),
            number if number == entry.number => return Ok(Applied::Receipt(entry.receipt.clone())),
            number if number > entry.number + 1 => return Ok(Applied::Gap),
            _ => {}
        }
        if !batch.may_defer && keys.iter().any(|key| self.locked.contains(key)) {
            return Err(Error::custom(ErrorKind::Unavailable, "a row is locked"));
        }
        let table = self.tables.get_mut(&batch.name.name).expect("the name has been opened");
        let outcome = |(index, key): (usize, &Key)| match self.locked.contains(key) {
            true => Some((key.clone(), Outcome::Deferred)),
            false => Some((key.clone(), table.apply(batch, index)?)),
        };
        entry.receipt = Receipt(keys.into_iter().enumerate().filter_map(outcome).collect());
        entry.number = batch.number;
        Ok(Applied::Receipt(entry.receipt.clone()))
    }

    pub fn read(
        &self,
        name: &Name,
        writers: &[Writer],
        keys: &[Key],
        requests: &[(Key, String)],
    ) -> Snapshot {
        let table = &self.tables[&name.name];
        let record =
            |request: &(Key, String)| Some((request.clone(), table.records.get(request)?.0));
        Snapshot {
            numbers: writers.iter().map(|writer| Some(self.ledger.get(writer)?.number)).collect(),
            values: keys.iter().map(|key| table.values.get(key).copied()).collect(),
            records: requests.iter().filter_map(record).collect(),
        }
    }

    pub fn rows(&self, name: &str) -> Vec<(Key, i64)> {
        self.tables[name].values.clone().into_iter().collect()
    }

    pub fn value(&self, name: &str, key: &Key) -> i64 {
        self.tables[name].values.get(key).copied().unwrap_or(0)
    }
}

impl Table {
    /// Applies the batch's work on its key of this index.
    fn apply(&mut self, batch: &Batch, index: usize) -> Option<Outcome> {
        match &batch.work {
            Work::Adds(adds) => {
                let (key, delta) = &adds[index];
                let sum = Limits::WIDEST.add(self.values.get(key).copied(), *delta);
                sum.map(|sum| self.values.insert(key.clone(), sum)).err().map(Outcome::Rejected)
            }
            Work::Calls(calls) => {
                let (key, calls) = &calls[index];
                let stored = |id: &str| Some(self.records.get(&(key.clone(), id.to_owned()))?.0);
                let decision = decide(self.values.remove(key), Limits::WIDEST, calls, stored);
                self.values.extend(decision.value.map(|value| (key.clone(), value)));
                for (id, record) in decision.records {
                    let (request, expiry) = ((key.clone(), id), Instant::now() + batch.keep_ids);
                    let earlier = self.records.get(&request).map_or(expiry, |earlier| earlier.1);
                    self.records.insert(request, (record, expiry.max(earlier)));
                }
                Some(Outcome::Answered(decision.answers))
            }
        }
    }
}

pub fn keys_of(batch: &Batch) -> Vec<&Key> {
    match &batch.work {
        Work::Adds(adds) => adds.iter().map(|(key, _)| key).collect(),
        Work::Calls(calls) => calls.iter().map(|(key, _)| key).collect(),
    }
}
