//! Gives the journal its records of one name.

use std::io;

use super::writes::{Writes, buffered_adds};
use crate::engine::journal::Journalled;
use crate::engine::journal::file::Sink;
use crate::engine::journal::format::{Change, Line};
use crate::engine::key::StoreKey;
use crate::engine::saved::records::{NameRecord, add_as_text};
use crate::keyed::pending::LaneKind;
use crate::stores::Key;

/// The keys that are read under one hold of the lanes' locks, which async workers wait for.
const KEYS_PER_RECORD: usize = 2000;

/// A record of these keys and of the lanes, at one instant. It also has the keys of the batches that
/// have begun or ended since the last. `None` if nothing has changed.
fn record<K: StoreKey>(writes: &Writes<K>, keys: &[K]) -> Option<Line> {
    let [flush, calls] = LaneKind::BOTH.map(|kind| writes.lane(kind));
    let (lanes, in_flight, totals) = flush.inspect(|flush, flushing| {
        calls.inspect(|calls, calling| {
            let touched = writes.changes().capture();
            let in_flight = touched.is_some().then(|| [flushing, calling].map(buffered_adds));
            let total = |key: &K| writes.buffer().journal(key).map(|total| (key.clone(), total));
            let totals = Vec::from_iter(touched.iter().flatten().chain(keys).filter_map(total));
            ([flush, calls], in_flight, totals)
        })
    });
    let as_text = |adds: Vec<(Key, i64)>| adds.iter().map(|(key, n)| add_as_text(key, n)).collect();
    (in_flight.is_some() || !totals.is_empty()).then(|| {
        Line::Change(Change {
            serial: writes.changes().serial(),
            name: NameRecord::new(writes.name()),
            lanes,
            in_flight: in_flight.map(|both| both.map(as_text)),
            batch_keys: flush.batch_size().last_good(),
            totals: totals.into_iter().map(|(key, n)| add_as_text(&key.into_key(), n)).collect(),
        })
    })
}

impl<K: StoreKey> Journalled for Writes<K> {
    fn serial(&self) -> u64 {
        self.changes().serial()
    }

    fn survey(&self) -> (usize, usize) {
        let mut changed = 0;
        (self.buffer().survey(|_| changed += 1), changed)
    }

    fn reset(&self, is_journalled: bool) {
        self.changes().reset(is_journalled);
        self.buffer().forget_journal();
    }

    fn capture(&self, adds: bool, sink: Sink<'_>) -> io::Result<()> {
        let mut changed = Vec::new();
        if adds {
            self.buffer().survey(|key| changed.push(key.clone()));
        }
        let chunks = [&[][..]].into_iter().chain(changed.chunks(KEYS_PER_RECORD));
        chunks.filter_map(|keys| record(self, keys)).try_for_each(sink)
    }

    fn confirm(&self) {
        self.changes().confirm();
    }
}
