//! The key of a history or a limit: the start of a period, and the user's key. To the rest of the engine it is a key
//! like any other, which is why an add keeps its period however late it is stored.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};

use crate::engine::key::{Measured, Sealed, StoreKey};
use crate::stores::Key;
use crate::stores::contract::KeyType;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PeriodKey<K> {
    /// In milliseconds since 1970.
    start: i64,
    key: K,
}

impl<K: StoreKey> PeriodKey<K> {
    pub(crate) fn new(start: i64, key: &K::Borrowed) -> Self {
        Self { start, key: key.to_owned() }
    }
}

impl<K: StoreKey> StoreKey for PeriodKey<K> {
    type Borrowed = Self;
}

impl<K: StoreKey> Sealed for PeriodKey<K> {
    const KEY_TYPE: KeyType = K::KEY_TYPE.in_periods();

    fn into_key(self) -> Key {
        Key::in_period(self.start, self.key.into_key())
    }

    fn from_key(key: &Key) -> Option<Self> {
        let (start, key) = key.split_period()?;
        Some(Self { start, key: K::from_key(key)? })
    }
}

impl<K: StoreKey> Measured for PeriodKey<K> {
    fn bytes(&self) -> usize {
        self.parts().1.bytes()
    }
}

/// A `PeriodKey`, or its two parts with the key borrowed. The buffer finds a key by either, so an add
/// to a key that is there copies no text.
pub(crate) trait AsPeriodKey<K: StoreKey> {
    fn parts(&self) -> (i64, &K::Borrowed);
}

impl<K: StoreKey> AsPeriodKey<K> for PeriodKey<K> {
    #[inline(always)]
    fn parts(&self) -> (i64, &K::Borrowed) {
        (self.start, self.key.borrow())
    }
}

impl<K: StoreKey> AsPeriodKey<K> for (i64, &K::Borrowed) {
    #[inline(always)]
    fn parts(&self) -> (i64, &K::Borrowed) {
        *self
    }
}

impl<'a, K: StoreKey> Borrow<dyn AsPeriodKey<K> + 'a> for PeriodKey<K> {
    #[inline(always)]
    fn borrow(&self) -> &(dyn AsPeriodKey<K> + 'a) {
        self
    }
}

impl<K: StoreKey> ToOwned for dyn AsPeriodKey<K> + '_ {
    type Owned = PeriodKey<K>;

    fn to_owned(&self) -> PeriodKey<K> {
        let (start, key) = self.parts();
        PeriodKey::new(start, key)
    }
}

impl<K: StoreKey> Hash for PeriodKey<K> {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.parts().hash(state);
    }
}

impl<K: StoreKey> Hash for dyn AsPeriodKey<K> + '_ {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.parts().hash(state);
    }
}

impl<K: StoreKey> PartialEq for dyn AsPeriodKey<K> + '_ {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.parts() == other.parts()
    }
}

impl<K: StoreKey> Eq for dyn AsPeriodKey<K> + '_ {}
