//! Keeps the freeing of expired keys from nesting.

use std::cell::Cell;

use crate::shards::sync::local;

local! {
    static IS_FREEING: Cell<bool> = Cell::new(false);
}

/// Marks a thread that is freeing expired keys. A key's `Drop` may call the map, and if that call
/// freed more keys in turn, a mass expiry would overflow the stack.
pub(super) struct Freeing;

impl Freeing {
    pub(super) fn begin() -> Option<Self> {
        if IS_FREEING.with(|flag| flag.replace(true)) { None } else { Some(Self) }
    }
}

impl Drop for Freeing {
    fn drop(&mut self) {
        IS_FREEING.with(|flag| flag.set(false));
    }
}
