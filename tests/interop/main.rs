//! The counters against the programs that they imitate or feed.
//!
//! Tests that need one are ignored unless run with `--include-ignored`, and then fail without it:
//! `HOTCOUNT_TEST_REDIS` is `redis://host:port`, and `promtool` is on the `PATH`.
#![cfg(not(hotcount_loom))]

#[cfg(feature = "prometheus")]
mod prometheus;
mod redis;
mod resp;
