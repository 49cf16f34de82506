//! Thread slots, per-thread storage, fences and the atomics facade. All `unsafe` lives here.
#![allow(unsafe_code)]

pub(crate) mod fence;
mod masked;
mod partitions;
mod per_thread;
mod private;
pub(crate) mod random;
pub(crate) mod slot;
pub(crate) mod sync;

pub(crate) use masked::Masked;
pub(crate) use partitions::{Partitions, RowsMut};
pub(crate) use per_thread::PerThread;
pub(crate) use private::Private;
