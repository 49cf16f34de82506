//! The buffered adds that the store has acknowledged lately, kept in case it loses them.
//!
//! All names share one queue and one limit. The adds are kept as JSON, which takes a third of the
//! memory of keys that each have an allocation.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Serialize, Serializer};
use tokio::time::Instant;

use super::clock::Moment;
use crate::stores::Key;
use crate::stores::contract::{KeyType, Name, Writer};

/// Tells one writer's batches in the queue from the others. It holds the number of the writer's last batch with adds that
/// is no longer kept. Relaxed: it is used only under the queue's lock.
#[derive(Clone, Default)]
pub(crate) struct Label(Arc<AtomicU64>);

struct Entry {
    stored_at: Instant,
    bytes: usize,
    event: Event,
}

enum Event {
    Stored(Label, KeptBatch),
    /// These keys of the name were set or removed, so their earlier adds must not come back.
    Overwritten(Arc<Name>, Vec<Key>),
}

#[derive(Clone)]
pub(crate) struct KeptBatch {
    pub(crate) number: u64,
    /// Its place among all events.
    order: u64,
    json: Arc<[u8]>,
}

/// For each key of a name that has been set or removed, the place of that event.
pub(crate) struct Overwritten(HashMap<Key, u64>);

#[derive(Default)]
struct Queue {
    /// Oldest first.
    entries: VecDeque<Entry>,
    bytes: usize,
    /// How many entries have been dropped, which is the place of the oldest.
    dropped: u64,
}

/// A writer of saved batches that this engine has replayed.
#[derive(Clone)]
pub(crate) struct Replayed {
    pub(crate) name: Arc<Name>,
    pub(crate) writer: Writer,
    pub(crate) label: Label,
    began: Moment,
}

pub(crate) struct Kept {
    /// Each stays for as long as the queue has a batch of its own.
    replayed: Mutex<Vec<Replayed>>,
    max_bytes: usize,
    queue: Mutex<Queue>,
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
    /// Its adds, but for those to keys that have been overwritten since.
    pub(crate) fn adds(&self, key_type: KeyType, overwritten: &Overwritten) -> Vec<(Key, i64)> {
        let adds: Vec<(String, i64)> = serde_json::from_slice(&self.json).unwrap_or_default();
        let adds = adds.into_iter().filter_map(|(key, delta)| Some((key_type.parse(&key)?, delta)));
        adds.filter(|(key, _)| overwritten.0.get(key).is_none_or(|at| *at < self.order)).collect()
    }
}

impl Queue {
    fn drop_oldest(&mut self, goes: impl Fn(&Entry, usize) -> bool) {
        while let Some(entry) = self.entries.pop_front_if(|entry| goes(entry, self.bytes)) {
            (self.bytes, self.dropped) = (self.bytes - entry.bytes, self.dropped + 1);
            if let Event::Stored(label, batch) = entry.event {
                label.0.fetch_max(batch.number, Relaxed);
            }
        }
    }
}

impl Kept {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { replayed: Mutex::default(), max_bytes, queue: Mutex::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue.lock().entries.is_empty()
    }

    /// The label under which to keep the batches of a replay.
    pub(crate) fn begin_replay(&self, name: Arc<Name>, writer: Writer) -> Label {
        let mut replayed = self.replayed.lock();
        replayed.retain(|earlier| earlier.label.is_in_use());
        if let Some(earlier) = replayed.iter().find(|earlier| earlier.writer == writer) {
            return earlier.label.clone();
        }
        let label = Label::default();
        replayed.push(Replayed { name, writer, label: label.clone(), began: Moment::now() });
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
        let (bytes, json) = (json.len(), json.into());
        self.append(bytes, |order| Event::Stored(label.clone(), KeptBatch { number, order, json }));
    }

    /// Notes keys that the store has just set or removed.
    pub(crate) fn note_overwritten(&self, name: &Arc<Name>, keys: Vec<Key>) {
        let bytes = keys.iter().map(|key| 2 * size_of::<Key>() + key.bytes()).sum();
        self.append(bytes, |_| Event::Overwritten(Arc::clone(name), keys));
    }

    fn append(&self, bytes: usize, event: impl FnOnce(u64) -> Event) {
        // An entry also takes the queue's spare room, and what the allocator adds.
        let (bytes, queue) = (bytes + 2 * size_of::<Entry>() + 32, &mut *self.queue.lock());
        let event = event(queue.dropped + queue.entries.len() as u64);
        queue.entries.push_back(Entry { stored_at: Instant::now(), bytes, event });
        queue.bytes += bytes;
        queue.drop_oldest(|_, bytes| bytes > self.max_bytes);
    }

    /// Call this only when the store is known to have had all batches a moment ago. Otherwise a long
    /// outage would age the very batches that it may have cost.
    pub(crate) fn drop_older_than(&self, age: Duration) {
        self.queue.lock().drop_oldest(|entry, _| entry.stored_at.elapsed() >= age);
    }

    /// A writer's batches after this number, in order, and whether that is all of those with adds.
    pub(crate) fn after(&self, label: &Label, number: u64) -> (Vec<KeptBatch>, bool) {
        // A replay that is repeated keeps some of its batches twice.
        let (queue, mut batches) = (self.queue.lock(), BTreeMap::new());
        for entry in &queue.entries {
            if let Event::Stored(of, batch) = &entry.event
                && Arc::ptr_eq(&of.0, &label.0)
                && batch.number > number
            {
                batches.entry(batch.number).or_insert_with(|| batch.clone());
            }
        }
        (batches.into_values().collect(), label.0.load(Relaxed) <= number)
    }

    pub(crate) fn overwritten(&self, name: &Name) -> Overwritten {
        let (queue, mut places) = (self.queue.lock(), HashMap::new());
        for (place, entry) in (queue.dropped..).zip(&queue.entries) {
            if let Event::Overwritten(of, keys) = &entry.event
                && of.name == name.name
            {
                places.extend(keys.iter().map(|key| (key.clone(), place)));
            }
        }
        Overwritten(places)
    }
}
