//! The fences between a hot key's writer and its remover, on the real kernel and processor.
//!
//! The races find a missing fence only in an optimised build with two free cores, so `.ci/memory`
//! runs them with `--release`. The loom models and `seccomp` find one whatever the load.
#![cfg(not(hotcount_loom))]

mod races;
#[cfg(target_os = "linux")]
mod seccomp;
