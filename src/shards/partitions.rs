//! Rows split over partitions, each behind a lock of its own, as in dashmap and with its lock.

use std::ops::{Deref, DerefMut};

use crossbeam_utils::CachePadded;

use super::Masked;
use super::rows::{Rows, Whereabouts};
use super::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

type Slots<T> = Masked<Box<[T]>>;

pub(crate) struct Partitions<K, V> {
    locks: Slots<CachePadded<RwLock<Rows<K, V>>>>,
    whereabouts: Slots<Whereabouts>,
}

/// One partition's rows, locked for as long as this lives.
pub(crate) struct RowsMut<'a, K, V> {
    rows: RwLockWriteGuard<'a, Rows<K, V>>,
    whereabouts: &'a Whereabouts,
}

impl<K, V> Partitions<K, V> {
    /// `count` is a power of two, up to 65,536.
    pub(crate) fn new(count: usize) -> Self {
        Self {
            locks: Masked::new(count, || CachePadded::new(RwLock::new(Rows::default()))),
            whereabouts: Masked::new(count, Whereabouts::default),
        }
    }

    /// Takes bits that neither hashbrown (the lowest, and the top seven) nor a thread's cache uses.
    #[inline(always)]
    pub(crate) fn index(&self, hash: u64) -> usize {
        (hash >> 41) as usize & (self.locks.len() - 1)
    }

    #[inline(always)]
    pub(crate) fn read(&self, index: usize) -> RwLockReadGuard<'_, Rows<K, V>> {
        self.locks[index].read()
    }

    #[inline(always)]
    pub(crate) fn write(&self, index: usize) -> RowsMut<'_, K, V> {
        let whereabouts = &self.whereabouts[index];
        RowsMut { rows: self.locks[index].write(), whereabouts }
    }

    /// Starts loading the likely row of `hash`, so that its miss overlaps the lock's.
    #[inline(always)]
    pub(crate) fn prefetch(&self, hash: u64) {
        self.whereabouts[self.index(hash)].prefetch::<K, V>(hash);
    }
}

impl<K, V> RowsMut<'_, K, V> {
    /// The key must be absent.
    pub(crate) fn insert(&mut self, hash: u64, row: (K, V), rehash: impl Fn(&K) -> u64) -> &mut V {
        self.rows.insert(hash, row, rehash, self.whereabouts)
    }

    /// Empties the partition, and frees its buckets when the iterator is dropped.
    pub(crate) fn take(&mut self) -> impl Iterator<Item = (K, V)> + use<K, V> {
        let rows = std::mem::take(&mut *self.rows);
        self.whereabouts.note(&self.rows);
        rows.into_pairs()
    }

    pub(crate) fn shrink_if_sparse(&mut self, rehash: impl Fn(&K) -> u64) {
        self.rows.shrink_if_sparse(rehash);
        self.whereabouts.note(&self.rows);
    }
}

impl<K, V> Deref for RowsMut<'_, K, V> {
    type Target = Rows<K, V>;

    #[inline(always)]
    fn deref(&self) -> &Rows<K, V> {
        &self.rows
    }
}

impl<K, V> DerefMut for RowsMut<'_, K, V> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Rows<K, V> {
        &mut self.rows
    }
}
