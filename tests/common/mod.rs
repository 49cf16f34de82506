//! The set-up that the stores' tests share. Each uses a part of it.
#![allow(dead_code)]

#[cfg(feature = "unstable-store")]
pub mod direct;
pub mod errors;
#[cfg(feature = "uuid-1")]
pub mod released;
pub mod servers;
pub mod snapshot;
pub mod time;
