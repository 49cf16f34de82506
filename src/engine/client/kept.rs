//! The buffered adds that the store has acknowledged lately, kept in case it loses them.
//!
//! All names share one queue and one limit. The adds are kept as JSON, which takes a third of the
//! memory of keys that each have an allocation.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Serialize, Serializer};
use tokio::time::Instant;

use crate::stores::Key;
use crate::stores::contract::{KeyType, Name, Writer};

/// Tells one writer's batches in the queue from the others. It holds the number of the writer's last batch with adds that
/// is no longer kept. Relaxed: it is used only under the queue's lock.
#[derive(Clone, Default)]
pub(crate) struct Label(Arc<AtomicU64>);

struct Entry {
    label: Label,
    stored_at: Instant,
    batch: KeptBatch,
}

#[derive(Clone)]
pub(crate) struct KeptBatch {
    pub(crate) number: u64,
    json: Arc<[u8]>,
}

/// A writer of saved batches that this engine has replayed.
#[derive(Clone)]
pub(crate) struct Replayed {
    pub(crate) name: Arc<Name>,
    pub(crate) writer: Writer,
    pub(crate) label: Label,
    began: Instant,
}

pub(crate) struct Kept {
    /// Each stays for as long as the queue has a batch of its own.
    replayed: Mutex<Vec<Replayed>>,
    max_bytes: usize,
    /// Oldest first, and their bytes.
    queue: Mutex<(VecDeque<Entry>, usize)>,
}

struct AsText(Key);

impl Serialize for AsText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl Label {
    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl KeptBatch {
    pub(crate) fn adds(&self, key_type: KeyType) -> Vec<(Key, i64)> {
        let adds: Vec<(String, i64)> = serde_json::from_slice(&self.json).unwrap_or_default();
        adds.into_iter().filter_map(|(key, delta)| Some((key_type.parse(&key)?, delta))).collect()
    }

    /// With the queue's spare room for its entry, and what the allocator adds.
    fn bytes(&self) -> usize {
        self.json.len() + 2 * size_of::<Entry>() + 32
    }
}

impl Kept {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { replayed: Mutex::default(), max_bytes, queue: Mutex::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue.lock().0.is_empty()
    }

    /// The label under which to keep the batches of a replay.
    pub(crate) fn begin_replay(&self, name: Arc<Name>, writer: Writer) -> Label {
        let mut replayed = self.replayed.lock();
        replayed.retain(|earlier| earlier.label.is_in_use());
        if let Some(earlier) = replayed.iter().find(|earlier| earlier.writer == writer) {
            return earlier.label.clone();
        }
        let label = Label::default();
        replayed.push(Replayed { name, writer, label: label.clone(), began: Instant::now() });
        label
    }

    pub(crate) fn replayed_within(&self, age: Duration) -> Vec<Replayed> {
        let mut replayed = self.replayed.lock();
        replayed.retain(|one| one.label.is_in_use() && one.began.elapsed() < age);
        replayed.clone()
    }

    /// Keeps the adds of a batch that the store has just acknowledged.
    pub(crate) fn push(&self, label: &Label, number: u64, adds: impl Iterator<Item = (Key, i64)>) {
        let mut json = Vec::new();
        serde_json::Serializer::new(&mut json)
            .collect_seq(adds.map(|(key, delta)| (AsText(key), delta)))
            .expect("strings and integers always serialise");
        let batch = KeptBatch { number, json: json.into() };
        let (entries, bytes) = &mut *self.queue.lock();
        *bytes += batch.bytes();
        entries.push_back(Entry { label: label.clone(), stored_at: Instant::now(), batch });
        drop_oldest(entries, bytes, |_, bytes| bytes > self.max_bytes);
    }

    /// Call this only when the store is known to have had all batches a moment ago. Otherwise a long
    /// outage would age the very batches that it may have cost.
    pub(crate) fn drop_older_than(&self, age: Duration) {
        let (entries, bytes) = &mut *self.queue.lock();
        drop_oldest(entries, bytes, |entry, _| entry.stored_at.elapsed() >= age);
    }

    /// A writer's batches after this number, in order, and whether that is all of those with adds.
    pub(crate) fn after(&self, label: &Label, number: u64) -> (Vec<KeptBatch>, bool) {
        let queue = self.queue.lock();
        let own = queue.0.iter().filter(|entry| Arc::ptr_eq(&entry.label.0, &label.0));
        let batches = own.map(|entry| &entry.batch).filter(|batch| batch.number > number);
        // A replay that is repeated keeps some of its batches twice.
        let batches = BTreeMap::from_iter(batches.map(|batch| (batch.number, batch.clone())));
        (batches.into_values().collect(), label.0.load(Relaxed) <= number)
    }
}

fn drop_oldest(
    entries: &mut VecDeque<Entry>,
    bytes: &mut usize,
    goes: impl Fn(&Entry, usize) -> bool,
) {
    while let Some(entry) = entries.pop_front_if(|entry| goes(entry, *bytes)) {
        *bytes -= entry.batch.bytes();
        entry.label.0.fetch_max(entry.batch.number, Relaxed);
    }
}
