//! The options of a `Window`.

use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::Window;
use super::rule::Rule;
use crate::keyed::clock::{Time, nanos};
use crate::keyed::table::{Settings, Table};
use crate::keyed::{Clock, RandomState};

/// Sets up a [`Window`].
///
/// ```
/// use std::time::Duration;
/// use hotcount::Window;
///
/// let requests = Window::<u64>::builder(Duration::from_secs(60)).fixed().max_keys(100_000).build();
/// assert!(requests.try_add(&7, 1, 100).is_ok());
/// ```
#[must_use]
pub struct WindowBuilder<K, S = RandomState> {
    settings: Settings<S>,
    rule: Rule,
    keys: PhantomData<fn() -> K>,
}

impl<K> Window<K> {
    /// Starts a sliding window of this length. Zero counts as a nanosecond.
    pub fn builder(period: Duration) -> WindowBuilder<K> {
        let settings = Settings::new(RandomState::default());
        let rule = Rule { period: nanos(period).max(1), sliding: true };
        WindowBuilder { settings, rule, keys: PhantomData }
    }
}

impl<K, S> WindowBuilder<K, S> {
    /// Makes the window fixed: a key's count drops to 0 when its period ends.
    pub fn fixed(mut self) -> Self {
        self.rule.sliding = false;
        self
    }

    /// Refuses new keys while the window holds this many. There is no limit by default; set one
    /// whenever keys come from outside.
    pub fn max_keys(mut self, max_keys: usize) -> Self {
        self.settings.max_keys = max_keys;
        self
    }

    /// Measures periods by this clock.
    pub fn clock(mut self, clock: impl Clock) -> Self {
        self.settings.time = Time::Custom(Arc::new(clock));
        self
    }

    /// Hashes keys with `hasher`, which should spread them over all 64 bits.
    pub fn hasher<H>(self, hasher: H) -> WindowBuilder<K, H> {
        let settings = self.settings.with_hasher(hasher);
        WindowBuilder { settings, rule: self.rule, keys: PhantomData }
    }

    /// The empty window.
    #[must_use]
    pub fn build(self) -> Window<K, S>
    where
        K: Hash + Eq,
        S: BuildHasher,
    {
        Window { table: Table::new(self.settings), rule: self.rule }
    }
}

impl<K, S> fmt::Debug for WindowBuilder<K, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WindowBuilder")
            .field("period", &Duration::from_nanos(self.rule.period))
            .field("sliding", &self.rule.sliding)
            .field("max_keys", &self.settings.max_keys)
            .finish_non_exhaustive()
    }
}
