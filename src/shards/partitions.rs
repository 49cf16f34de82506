//! dashmap's locked partitions, reached by a hash that the caller has already computed.

use std::hash::Hash;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicUsize;

use dashmap::SharedValue;
use hashbrown::raw::RawTable;

use super::sync::Relaxed;
use locks::{Locks, ReadGuard, WriteGuard};

type Row<K, V> = (K, SharedValue<V>);
type Raw<K, V> = RawTable<Row<K, V>>;

pub(crate) struct Partitions<K, V> {
    locks: Locks<K, V>,
    whereabouts: Box<[Whereabouts]>,
}

/// Where a partition's buckets lay after its last resize. Only ever prefetched, so it may be
/// stale or torn, and needs no ordering.
#[derive(Default)]
struct Whereabouts {
    control: AtomicUsize,
    mask: AtomicUsize,
}

/// One partition's rows, locked for as long as this lives.
pub(crate) struct Rows<'a, G> {
    raw: G,
    whereabouts: &'a Whereabouts,
}

pub(crate) type RowsMut<'a, K, V> = Rows<'a, WriteGuard<'a, K, V>>;

impl<K: Hash + Eq, V> Partitions<K, V> {
    /// `count` is a power of two, from 2 to 65,536.
    pub(crate) fn new(count: usize) -> Self {
        Self {
            locks: Locks::new(count),
            whereabouts: (0..count).map(|_| Whereabouts::default()).collect(),
        }
    }

    /// Takes bits that neither hashbrown (the lowest, and the top seven) nor a thread's cache uses.
    #[inline(always)]
    pub(crate) fn index(&self, hash: u64) -> usize {
        (hash >> 41) as usize & (self.whereabouts.len() - 1)
    }

    #[inline(always)]
    pub(crate) fn read(&self, index: usize) -> Rows<'_, ReadGuard<'_, K, V>> {
        let whereabouts = &self.whereabouts[index];
        let raw = self.locks.read(index);
        Rows { raw, whereabouts }
    }

    #[inline(always)]
    pub(crate) fn write(&self, index: usize) -> RowsMut<'_, K, V> {
        let whereabouts = &self.whereabouts[index];
        let raw = self.locks.write(index);
        Rows { raw, whereabouts }
    }

    /// Starts loading the likely row of `hash`, so that its miss overlaps the lock's.
    #[inline(always)]
    pub(crate) fn prefetch(&self, hash: u64) {
        let whereabouts = &self.whereabouts[self.index(hash)];
        let control = whereabouts.control.load(Relaxed);
        let bucket = hash as usize & whereabouts.mask.load(Relaxed);
        // hashbrown lays control bytes upward from this address, and rows downward.
        let row_end = control.wrapping_sub(bucket.wrapping_mul(size_of::<Row<K, V>>()));
        prefetch(control.wrapping_add(bucket), false);
        prefetch(row_end.wrapping_sub(size_of::<Row<K, V>>()), true);
        prefetch(row_end.wrapping_sub(1), true);
        // In a well-filled table, many rows have been pushed on into the next line.
        prefetch(row_end.wrapping_sub(size_of::<Row<K, V>>() + 64), true);
    }
}

#[inline(always)]
fn prefetch(address: usize, to_write: bool) {
    macro_rules! hint {
        ($read:literal, $write:literal) => {
            // SAFETY: a prefetch changes no state that a program can see, and faults on no address.
            unsafe {
                if to_write {
                    std::arch::asm!($write, in(reg) address, options(nostack, preserves_flags, nomem));
                } else {
                    std::arch::asm!($read, in(reg) address, options(nostack, preserves_flags, nomem));
                }
            }
        };
    }
    #[cfg(target_arch = "x86_64")]
    hint!("prefetcht0 [{:r}]", "prefetchw [{:r}]");
    #[cfg(target_arch = "aarch64")]
    hint!("prfm pldl1keep, [{:x}]", "prfm pstl1keep, [{:x}]");
    let _ = (address, to_write);
}

impl<K, V, G: Deref<Target = Raw<K, V>>> Rows<'_, G> {
    pub(crate) fn len(&self) -> usize {
        self.raw.len()
    }

    /// Offers `wanted` every row with this hash, and perhaps a few others.
    #[inline(always)]
    pub(crate) fn find(
        &self,
        hash: u64,
        mut wanted: impl FnMut(&K, &V) -> bool,
    ) -> Option<(&K, &V)> {
        let (key, value) = self.raw.get(hash, |row| wanted(&row.0, row.1.get()))?;
        Some((key, value.get()))
    }

    pub(crate) fn for_each(&self, mut visit: impl FnMut(&K, &V)) {
        // SAFETY: the table is borrowed, and so unchanged, until the last reference is gone.
        unsafe {
            for (key, value) in self.raw.iter().map(|bucket| bucket.as_ref()) {
                visit(key, value.get());
            }
        }
    }
}

impl<K, V, G: DerefMut<Target = Raw<K, V>>> Rows<'_, G> {
    #[inline(always)]
    pub(crate) fn find_mut<'r>(
        &'r mut self,
        hash: u64,
        mut wanted: impl FnMut(&K, &V) -> bool,
    ) -> Option<&'r mut V>
    where
        K: 'r,
    {
        let row = self.raw.get_mut(hash, |row| wanted(&row.0, row.1.get()))?;
        Some(row.1.get_mut())
    }

    /// The key must be absent.
    pub(crate) fn insert<'r>(
        &'r mut self,
        hash: u64,
        (key, value): (K, V),
        rehash: impl Fn(&K) -> u64,
    ) -> &'r mut V
    where
        K: 'r,
    {
        self.raw.reserve(1, |row| rehash(&row.0));
        self.note_whereabouts();
        let row = (key, SharedValue::new(value));
        let row = self.raw.insert_entry(hash, row, |row| rehash(&row.0));
        row.1.get_mut()
    }

    pub(crate) fn remove(&mut self, hash: u64, mut wanted: impl FnMut(&K, &V) -> bool) {
        self.raw.remove_entry(hash, |row| wanted(&row.0, row.1.get()));
    }

    /// Empties the partition, and frees its buckets when the iterator is dropped.
    pub(crate) fn take(&mut self) -> impl ExactSizeIterator<Item = (K, V)> + use<K, V, G> {
        let rows = std::mem::take(&mut *self.raw).into_iter();
        self.note_whereabouts();
        rows.map(|(key, value)| (key, value.into_inner()))
    }

    /// Frees most buckets once seven in eight are empty; the gap keeps resizes rare.
    pub(crate) fn shrink_if_sparse(&mut self, rehash: impl Fn(&K) -> u64) {
        let len = self.raw.len();
        if self.raw.buckets() > 8 * len.max(2) {
            self.raw.shrink_to(2 * len, |row| rehash(&row.0));
            self.note_whereabouts();
        }
    }

    fn note_whereabouts(&self) {
        let Whereabouts { control, mask } = self.whereabouts;
        let now = (self.raw.data_end().addr().get(), self.raw.buckets() - 1);
        // Every call reads this line, so write it only on a change.
        if (control.load(Relaxed), mask.load(Relaxed)) != now {
            control.store(now.0, Relaxed);
            mask.store(now.1, Relaxed);
        }
    }
}

#[cfg(not(hotcount_loom))]
mod locks {
    use std::hash::{BuildHasherDefault, DefaultHasher, Hash};

    use dashmap::DashMap;

    use super::Raw;

    pub(crate) type ReadGuard<'a, K, V> = dashmap::RwLockReadGuard<'a, Raw<K, V>>;
    pub(crate) type WriteGuard<'a, K, V> = dashmap::RwLockWriteGuard<'a, Raw<K, V>>;

    /// The map's own hasher is never called.
    pub(super) struct Locks<K, V>(DashMap<K, V, BuildHasherDefault<DefaultHasher>>);

    impl<K: Hash + Eq, V> Locks<K, V> {
        pub(super) fn new(count: usize) -> Self {
            let unused = BuildHasherDefault::new();
            Self(DashMap::with_hasher_and_shard_amount(unused, count))
        }

        #[inline(always)]
        pub(super) fn read(&self, index: usize) -> ReadGuard<'_, K, V> {
            self.0.shards()[index].read()
        }

        #[inline(always)]
        pub(super) fn write(&self, index: usize) -> WriteGuard<'_, K, V> {
            self.0.shards()[index].write()
        }
    }
}

/// The same tables behind loom's locks, since loom cannot see into dashmap's.
#[cfg(hotcount_loom)]
mod locks {
    use loom::sync::RwLock;

    use super::Raw;

    pub(crate) type ReadGuard<'a, K, V> = loom::sync::RwLockReadGuard<'a, Raw<K, V>>;
    pub(crate) type WriteGuard<'a, K, V> = loom::sync::RwLockWriteGuard<'a, Raw<K, V>>;

    pub(super) struct Locks<K, V>(Vec<RwLock<Raw<K, V>>>);

    impl<K, V> Locks<K, V> {
        pub(super) fn new(count: usize) -> Self {
            Self((0..count).map(|_| RwLock::new(Raw::new())).collect())
        }

        pub(super) fn read(&self, index: usize) -> ReadGuard<'_, K, V> {
            self.0[index].read().unwrap()
        }

        pub(super) fn write(&self, index: usize) -> WriteGuard<'_, K, V> {
            self.0[index].write().unwrap()
        }
    }
}
