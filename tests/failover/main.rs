//! Engines on real servers, through silent networks, read-only spells and failovers.
//!
//! These tests mostly wait, so each runs its stores side by side, on threads named for them.
//! Features choose the stores.
#![cfg(all(unix, not(hotcount_loom)))]
#![cfg(any(
    feature = "postgres",
    feature = "mysql",
    feature = "redis",
    feature = "mongodb",
    feature = "clickhouse"
))]
// Each store uses a part of what is shared.
#![cfg_attr(not(all(feature = "postgres", feature = "redis")), allow(unused))]

#[path = "../common/deployment.rs"]
mod deployment;
#[allow(dead_code, reason = "shared with the benchmark")]
#[path = "../common/relay.rs"]
mod relay;
#[path = "../common/servers.rs"]
mod servers;

mod client;
mod load;
mod pools;
mod support;

mod deploy;
#[cfg(any(feature = "postgres", feature = "mysql", feature = "redis"))]
mod promotion;
mod read_only;
#[cfg(feature = "redis")]
mod sentinel;
mod silence;
#[cfg(feature = "postgres")]
mod synchronous;
