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

use super::clock::Moment;
use crate::stores::Key;
use crate::stores::contract::{KeyType, Name, Writer};

/// Says whose a kept batch is.
pub(crate) struct Label {
    name: Arc<Name>,
    writer: Writer,
    /// Whether a replay sent it, so that no lane is watching its ledger entry.
    is_replayed: bool,
    /// The last batch under this label that is no longer kept. Relaxed: the queue's lock orders it.
    dropped: AtomicU64,
}

/// One writer's kept batches at one instant, without the adds to keys that were overwritten later.
#[derive(Clone)]
pub(crate) struct Acknowledged {
    pub(crate) name: Arc<Name>,
    pub(crate) writer: Writer,
    pub(crate) batches: BTreeMap<u64, PackedAdds>,
}

/// A JSON list of keys, each as text with its delta.
#[derive(Clone)]
pub(crate) struct PackedAdds(Arc<str>);

enum Event {
    Stored(Arc<Label>, u64, PackedAdds),
    /// These keys of the name were set or removed, so their earlier adds must not come back.
    Overwritten(Arc<Name>, Arc<[Key]>),
}

#[derive(Default)]
struct Queue {
    /// Oldest first, each with its time and its bytes.
    events: VecDeque<(Event, Moment, usize)>,
    bytes: usize,
}

pub(crate) struct Kept {
    max_bytes: usize,
    queue: Mutex<Queue>,
}

struct AsText(Key);

impl Serialize for AsText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl PackedAdds {
    pub(crate) fn new(adds: impl IntoIterator<Item = (Key, i64)>) -> Self {
        let mut json = Vec::new();
        serde_json::Serializer::new(&mut json)
            .collect_seq(adds.into_iter().map(|(key, delta)| (AsText(key), delta)))
            .expect("strings and integers always serialise");
        Self(str::from_utf8(&json).expect("JSON is text").into())
    }

    pub(crate) fn unpack(&self, key_type: KeyType) -> Vec<(Key, i64)> {
        let adds: Vec<(String, i64)> = serde_json::from_str(&self.0).unwrap_or_default();
        adds.into_iter().filter_map(|(key, delta)| Some((key_type.parse(&key)?, delta))).collect()
    }
}

impl Label {
    pub(crate) fn of_lane(name: &Arc<Name>, writer: Writer) -> Arc<Self> {
        Arc::new(Self { name: Arc::clone(name), writer, is_replayed: false, dropped: 0.into() })
    }

    pub(crate) fn of_replay(name: &Arc<Name>, writer: Writer) -> Arc<Self> {
        Arc::new(Self { name: Arc::clone(name), writer, is_replayed: true, dropped: 0.into() })
    }

    pub(crate) fn writer(&self) -> Writer {
        self.writer
    }

    fn with_no_batch(&self) -> Acknowledged {
        Acknowledged { name: Arc::clone(&self.name), writer: self.writer, batches: BTreeMap::new() }
    }
}

impl Queue {
    fn drop_oldest(&mut self, goes: impl Fn(Moment, usize) -> bool) {
        while let Some((event, _, bytes)) = self.events.pop_front_if(|old| goes(old.1, self.bytes))
        {
            self.bytes -= bytes;
            if let Event::Stored(label, number, _) = event {
                label.dropped.fetch_max(number, Relaxed);
            }
        }
    }
}

impl Kept {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { max_bytes, queue: Mutex::default() }
    }

    /// Keeps the adds of a batch that the store has just acknowledged.
    pub(crate) fn push(&self, label: &Arc<Label>, number: u64, adds: PackedAdds) {
        self.append(adds.0.len(), Event::Stored(Arc::clone(label), number, adds));
    }

    /// Notes keys that the store has just set or removed.
    pub(crate) fn note_overwritten(&self, name: &Arc<Name>, keys: Vec<Key>) {
        let bytes = keys.iter().map(|key| 2 * size_of::<Key>() + key.bytes()).sum();
        self.append(bytes, Event::Overwritten(Arc::clone(name), keys.into()));
    }

    fn append(&self, bytes: usize, event: Event) {
        // An event also takes the queue's spare room, and what the allocator adds.
        let bytes = bytes + 2 * size_of::<(Event, Moment, usize)>() + 32;
        let queue = &mut *self.queue.lock();
        queue.events.push_back((event, Moment::now(), bytes));
        queue.bytes += bytes;
        queue.drop_oldest(|_, bytes| bytes > self.max_bytes);
    }

    /// Call this only when the store is known to have had all batches a moment ago. Otherwise a long
    /// outage would age the very batches that it may have cost.
    pub(crate) fn drop_older_than(&self, age: Duration) {
        self.queue.lock().drop_oldest(|time, _| time.elapsed() >= age);
    }

    /// Drops the batches of a writer that has been given up, and tells whether it ever had any.
    pub(crate) fn forget(&self, label: &Arc<Label>) -> bool {
        let queue = &mut *self.queue.lock();
        let is_own =
            |event: &Event| matches!(event, Event::Stored(of, ..) if Arc::ptr_eq(of, label));
        let before = queue.events.len();
        queue.events.retain(|(event, ..)| !is_own(event));
        queue.bytes = queue.events.iter().map(|(.., bytes)| bytes).sum();
        queue.events.len() < before || label.dropped.load(Relaxed) > 0
    }

    /// A lane's batches, and the last of its batches with adds that is no longer kept, or 0.
    pub(crate) fn of_lane(&self, label: &Label) -> (Acknowledged, u64) {
        let own = self.select(|of, _| of.writer == label.writer).pop();
        (own.unwrap_or_else(|| label.with_no_batch()), label.dropped.load(Relaxed))
    }

    /// The batches that replays have stored within this time.
    pub(crate) fn of_replays(&self, age: Duration) -> Vec<Acknowledged> {
        self.select(|of, time| of.is_replayed && time.elapsed() < age)
    }

    pub(crate) fn younger_than(&self, age: Duration) -> Vec<Acknowledged> {
        self.select(|_, time| time.elapsed() < age)
    }

    fn select(&self, is_wanted: impl Fn(&Label, Moment) -> bool) -> Vec<Acknowledged> {
        let (mut stored, mut overwrites) = (Vec::new(), Vec::new());
        for (place, (event, time, _)) in self.queue.lock().events.iter().enumerate() {
            match event {
                Event::Stored(of, number, adds) if is_wanted(of, *time) => {
                    stored.push((place, Arc::clone(of), *number, adds.clone()));
                }
                Event::Overwritten(of, keys) if !stored.is_empty() => {
                    overwrites.push((place, Arc::clone(of), Arc::clone(keys)));
                }
                _ => {}
            }
        }
        let mut overwritten = HashMap::<&str, HashMap<&Key, usize>>::new();
        for (place, name, keys) in &overwrites {
            overwritten.entry(&name.name).or_default().extend(keys.iter().map(|key| (key, *place)));
        }
        let mut by_writer = BTreeMap::new();
        for (place, label, number, mut adds) in stored {
            if let Some(places) = overwritten.get(&*label.name.name) {
                let stands = |(key, _): &(Key, i64)| places.get(key).is_none_or(|at| *at < place);
                adds = PackedAdds::new(adds.unpack(label.name.key_type).into_iter().filter(stands));
            }
            // A replay that is repeated keeps some of its batches twice.
            let writer = by_writer.entry(label.writer).or_insert_with(|| label.with_no_batch());
            writer.batches.entry(number).or_insert(adds);
        }
        by_writer.into_values().collect()
    }
}
