//! A key with its hash, so that a call hashes once.

use std::borrow::Borrow;

pub(crate) struct Hashed<'a, Q: ?Sized> {
    pub(super) key: &'a Q,
    pub(super) hash: u64,
}

impl<Q: ?Sized> Clone for Hashed<'_, Q> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Q: ?Sized> Copy for Hashed<'_, Q> {}

impl<Q: Eq + ?Sized> Hashed<'_, Q> {
    #[inline(always)]
    pub(super) fn is<K: Borrow<Q>, E>(self) -> impl Fn(&K, &E) -> bool {
        move |key, _| key.borrow() == self.key
    }
}
