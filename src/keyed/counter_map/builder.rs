//! The options of a `CounterMap`.

use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::CounterMap;
use crate::keyed::clock::{Time, nanos};
use crate::keyed::table::{Settings, Table};
use crate::keyed::{Clock, RandomState};

/// Sets up a [`CounterMap`].
///
/// ```
/// use std::time::Duration;
/// use hotcount::CounterMap;
///
/// let logins = CounterMap::<String>::builder().max_keys(1).ttl(Duration::from_secs(60)).build();
/// assert!(logins.inc("ada").is_ok());
/// assert!(logins.inc("bob").is_err());
/// ```
#[must_use]
pub struct CounterMapBuilder<K, S = RandomState> {
    settings: Settings<S>,
    ttl: Option<Duration>,
    keys: PhantomData<fn() -> K>,
}

impl<K> CounterMap<K> {
    /// Starts a map with a limit, a lifetime, a clock or a hasher of your choice.
    pub fn builder() -> CounterMapBuilder<K> {
        let settings = Settings::new(RandomState::default());
        CounterMapBuilder { settings, ttl: None, keys: PhantomData }
    }
}

impl<K, S> CounterMapBuilder<K, S> {
    /// Refuses new keys while the map holds this many. There is no limit by default; set one
    /// whenever keys come from outside.
    pub fn max_keys(mut self, max_keys: usize) -> Self {
        self.settings.max_keys = max_keys;
        self
    }

    /// Gives each key this lifetime whenever it is created. Adds never extend it.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.ttl = Some(ttl);
        self
    }

    /// Measures lifetimes, and how hot keys are, by this clock.
    pub fn clock(mut self, clock: impl Clock) -> Self {
        self.settings.time = Time::Custom(Arc::new(clock));
        self
    }

    /// Hashes keys with `hasher`, which should spread them over all 64 bits.
    pub fn hasher<H>(self, hasher: H) -> CounterMapBuilder<K, H> {
        let settings = self.settings.with_hasher(hasher);
        CounterMapBuilder { settings, ttl: self.ttl, keys: PhantomData }
    }

    /// The empty map.
    #[must_use]
    pub fn build(self) -> CounterMap<K, S>
    where
        K: Hash + Eq,
        S: BuildHasher,
    {
        let table = Arc::new(Table::new(self.settings));
        CounterMap { table, ttl: self.ttl.map(nanos) }
    }
}

impl<K, S> fmt::Debug for CounterMapBuilder<K, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CounterMapBuilder")
            .field("max_keys", &self.settings.max_keys)
            .field("ttl", &self.ttl)
            .finish_non_exhaustive()
    }
}
