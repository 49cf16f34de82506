//! What every map's builder sets.

use crate::keyed::clock::Time;

pub(crate) struct Settings<S> {
    pub(crate) max_keys: usize,
    pub(crate) time: Time,
    pub(crate) hasher: S,
}

impl<S> Settings<S> {
    pub(crate) fn new(hasher: S) -> Self {
        let (max_keys, time) = (usize::MAX, Time::System);
        Self { max_keys, time, hasher }
    }

    pub(crate) fn with_hasher<H>(self, hasher: H) -> Settings<H> {
        let Self { max_keys, time, .. } = self;
        Settings { max_keys, time, hasher }
    }
}
