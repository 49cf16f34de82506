//! Reads: a stored value plus this process's unflushed adds, each counted once.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::cache::{Asked, Ending};
use super::series::Series;
use super::shared::shut_down;
use super::{StoreKey, key};
use crate::keyed::pending::Lane;
use crate::store::{Error, ErrorKind, Key};

/// Bounds one query, and so the least that the cache must hold.
pub(super) const KEYS_PER_READ: usize = 1000;

/// Whoever is sending the batch that a read waits for may be cancelled, and tells nobody.
const NUDGE_EVERY: Duration = Duration::from_millis(100);

/// The most rows that `top` and `scan` return at once.
const MAX_ROWS: usize = 10_000;

fn narrowed(value: i128) -> Result<i64, Error> {
    let overflow = |_| {
        Error::new(ErrorKind::Overflow, "the stored value and the unflushed adds do not fit an i64")
    };
    value.try_into().map_err(overflow)
}

impl<K: StoreKey> Series<K> {
    pub(super) async fn get(
        self: &Arc<Self>,
        key: &K::Borrowed,
        fresh: bool,
    ) -> Result<i64, Error> {
        if !fresh {
            let (called, cache) = (Instant::now(), self.cache.read());
            if let Some(stored) = cache.value(key, cache.earliest_usable(key, false), called) {
                return narrowed(stored + self.buffer.total(key));
            }
        }
        Ok(self.get_many(&[key], fresh).await?[0])
    }

    pub(super) async fn get_many(
        self: &Arc<Self>,
        keys: &[&K::Borrowed],
        fresh: bool,
    ) -> Result<Vec<i64>, Error> {
        keys.iter().try_for_each(|key| key::check(*key))?;
        let mut values = Vec::with_capacity(keys.len());
        for keys in keys.chunks(KEYS_PER_READ) {
            let read = timeout(self.shared.options.timeout, self.get_some(keys, fresh)).await;
            for value in read.map_err(|_| self.shared.timed_out(ErrorKind::Unavailable))?? {
                values.push(narrowed(value)?);
            }
        }
        Ok(values)
    }

    async fn get_some(
        self: &Arc<Self>,
        keys: &[&K::Borrowed],
        fresh: bool,
    ) -> Result<Vec<i128>, Error> {
        let (called, mut values) = (Instant::now(), vec![0; keys.len()]);
        let mut open: Vec<(usize, u64)> = {
            let cache = self.cache.read();
            keys.iter().map(|key| cache.earliest_usable(*key, fresh)).enumerate().collect()
        };
        loop {
            let (mut endings, mut unread) = (Vec::new(), HashSet::new());
            {
                let mut cache = self.cache.write();
                // Checked under this lock, since a saved buffer no longer holds its adds.
                if self.buffer.is_closed() {
                    return Err(shut_down());
                }
                open.retain(|&(index, earliest)| {
                    let stored = cache.value(keys[index], earliest, called);
                    stored
                        .map(|stored| values[index] = stored + self.buffer.total(keys[index]))
                        .is_none()
                });
                for key in open.iter().map(|(index, _)| keys[*index].to_owned()) {
                    match cache.read_under_way(&key) {
                        Some(ending) => endings.push(ending),
                        None => _ = unread.insert(key),
                    }
                }
                for keys in self.by_part(unread) {
                    let (end, ending) = watch::channel(None);
                    let busy = || {
                        Error::new(
                            ErrorKind::Full,
                            "max_cached_keys reads are already waiting for the store",
                        )
                    };
                    let asked = cache.begin_read(&keys, &ending).ok_or_else(busy)?;
                    // A task of its own, since other callers share it and this one may be dropped.
                    self.shared.runtime.spawn(Arc::clone(self).load(keys, asked, end));
                    endings.push(ending);
                }
            }
            if endings.is_empty() {
                return Ok(values);
            }
            for ending in endings {
                ended(ending).await?;
            }
        }
    }

    /// Batch numbers tell which adds a value includes only within one part of the store.
    fn by_part(&self, keys: HashSet<K>) -> impl Iterator<Item = Vec<K>> {
        let mut parts = BTreeMap::<usize, Vec<K>>::new();
        for key in keys {
            parts.entry(self.shared.store.part_of(&key.clone().into_key())).or_default().push(key);
        }
        parts.into_values()
    }

    async fn load(
        self: Arc<Self>,
        keys: Vec<K>,
        asked: Asked,
        end: watch::Sender<Option<Result<(), Error>>>,
    ) {
        let writers = self.positions().map(|position| position.writer);
        let read = timeout(self.shared.options.timeout, self.read_settled(&keys)).await;
        let read = read.unwrap_or_else(|_| Err(self.shared.timed_out(ErrorKind::Unavailable)));
        let mut cache = self.cache.write();
        // Batch numbers mean nothing across a change of writer, so the callers read again.
        let seen = read
            .as_ref()
            .ok()
            .filter(|_| writers == self.positions().map(|position| position.writer));
        for (index, key) in keys.iter().enumerate() {
            let value = |values: &[Option<i64>]| values.get(index).copied().flatten().unwrap_or(0);
            cache.end_read(key, asked, seen.map(|(values, numbers)| (value(values), *numbers)));
        }
        end.send_replace(Some(read.map(drop)));
    }

    /// Reads the keys with each lane's batch number. If that shows a batch with one of the keys as
    /// applied, it waits for the receipt, which alone tells whether the key was.
    async fn read_settled(&self, keys: &[K]) -> Result<(Vec<Option<i64>>, [u64; 2]), Error> {
        let writers = self.positions().map(|position| position.writer);
        let registered: Vec<_> = writers.into_iter().flatten().collect();
        let spelled: Vec<Key> = keys.iter().cloned().map(K::into_key).collect();
        let snapshot =
            self.shared.ask(self.shared.store.read(&self.name, &registered, &spelled, &[])).await?;
        let mut found = snapshot.numbers.into_iter();
        // An entry that has left the ledger may have had any of its batches applied.
        let numbers =
            writers.map(|writer| writer.map_or(0, |_| found.next().flatten().unwrap_or(u64::MAX)));
        for lane in [Lane::Flush, Lane::Calls] {
            let mut position = self.track(lane).position.subscribe();
            let (writer, number) = (writers[lane as usize], numbers[lane as usize]);
            let caught_up =
                |now: &super::lane::Position| now.writer != writer || now.number >= number;
            while !caught_up(&position.borrow_and_update())
                && keys.iter().any(|key| self.buffer.is_in_flight(key, lane))
            {
                self.nudge_flush();
                _ = timeout(NUDGE_EVERY, position.changed()).await;
            }
        }
        Ok((snapshot.values, numbers))
    }

    pub(super) async fn top(&self, limit: usize) -> Result<Vec<(K, i64)>, Error> {
        Ok(typed(self.shared.ask(self.shared.store.top(&self.name, checked_rows(limit)?)).await?))
    }

    pub(super) async fn scan(
        &self,
        after: Option<&K::Borrowed>,
        limit: usize,
    ) -> Result<Vec<(K, i64)>, Error> {
        let after = after.map(|key| key.to_owned().into_key());
        Ok(typed(
            self.shared
                .ask(self.shared.store.scan(&self.name, after.as_ref(), checked_rows(limit)?))
                .await?,
        ))
    }
}

async fn ended(mut ending: Ending) -> Result<(), Error> {
    let end = ending.wait_for(Option::is_some).await;
    end.ok().and_then(|end| end.clone()).unwrap_or_else(|| Err(shut_down()))
}

fn checked_rows(limit: usize) -> Result<usize, Error> {
    let too_many = || {
        Error::new(
            ErrorKind::Invalid,
            format!("one call returns at most {MAX_ROWS} rows, not {limit}"),
        )
    };
    (limit <= MAX_ROWS).then_some(limit).ok_or_else(too_many)
}

fn typed<K: StoreKey>(rows: Vec<(Key, i64)>) -> Vec<(K, i64)> {
    rows.into_iter().filter_map(|(key, value)| Some((K::from_key(key)?, value))).collect()
}
