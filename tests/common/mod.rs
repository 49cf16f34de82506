//! The set-up that the stores' tests share. Each uses a part of it.
#![allow(dead_code)]

#[cfg(feature = "unstable-store")]
pub mod direct;
pub mod errors;
pub mod servers;
pub mod time;
