//! The options of a `StockMap`.

use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;

use super::StockMap;
use crate::keyed::RandomState;
use crate::keyed::table::{Settings, Table};

/// Sets up a [`StockMap`].
///
/// ```
/// let shop = hotcount::StockMap::<u64>::builder().max_keys(1).build();
/// assert!(shop.put(&7, 10).is_ok());
/// assert!(shop.put(&8, 10).is_err());
/// ```
#[must_use]
pub struct StockMapBuilder<K, S = RandomState>(Settings<S>, PhantomData<fn() -> K>);

impl<K> StockMap<K> {
    /// Starts a map with a limit or a hasher of your choice.
    pub fn builder() -> StockMapBuilder<K> {
        StockMapBuilder(Settings::new(RandomState::default()), PhantomData)
    }
}

impl<K, S> StockMapBuilder<K, S> {
    /// Refuses new keys while the map holds this many. There is no limit by default.
    pub fn max_keys(mut self, max_keys: usize) -> Self {
        self.0.max_keys = max_keys;
        self
    }

    /// Hashes keys with `hasher`, which should spread them over all 64 bits.
    pub fn hasher<H>(self, hasher: H) -> StockMapBuilder<K, H> {
        StockMapBuilder(self.0.with_hasher(hasher), PhantomData)
    }

    /// Sets the clock. A `StockMap` reads it only to cool shards, but models and tests must repeat
    /// exactly.
    #[cfg(test)]
    pub(crate) fn clock(mut self, clock: impl crate::Clock) -> Self {
        self.0.time = crate::keyed::clock::Time::Custom(std::sync::Arc::new(clock));
        self
    }

    /// The empty map.
    #[must_use]
    pub fn build(self) -> StockMap<K, S>
    where
        K: Hash + Eq,
        S: BuildHasher,
    {
        StockMap { table: Table::new(self.0) }
    }
}

impl<K, S> fmt::Debug for StockMapBuilder<K, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StockMapBuilder")
            .field("max_keys", &self.0.max_keys)
            .finish_non_exhaustive()
    }
}
