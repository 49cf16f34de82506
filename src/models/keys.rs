//! Keys whose places in a table are the same in every execution.

use std::hash::{BuildHasherDefault, Hasher};

/// Hashes to all zeros: the first partition, which is the only one that a model's calls tidy.
pub(super) const A: &u64 = &0;

/// Hashes to all ones: the last partition.
pub(super) const B: &u64 = &1;

pub(super) type Fixed = BuildHasherDefault<Negate>;

#[derive(Default)]
pub(super) struct Negate(u64);

impl Hasher for Negate {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = u64::from_ne_bytes(bytes.try_into().expect("a model's keys are u64"));
    }

    fn finish(&self) -> u64 {
        self.0.wrapping_neg()
    }
}
