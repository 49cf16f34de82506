//! Carries counts to a store exactly once.
//!
//! Each opened name has a buffer of adds, a queue of acknowledged calls, a cache of stored values,
//! and two lanes to the store with a ledger entry each. The flush lane sends the buffer on a timer.
//! The calls lane sends acknowledged calls at once, with whatever the buffer holds for their keys.
//!
//! Each group of modules below imports only from itself and those before it.

// Settings, figures and small tools.
mod backoff;
mod batch_size;
mod health;
mod key;
mod monitor;
mod options;
mod period_key;
mod siblings;
mod stats;

// Requests to the store, for all names.
mod client;
mod clock;
mod grouping;

// The parts of one name, each with its own state and lock.
mod cache;
mod lane;
mod periods;
mod queue;
mod unflushed;

// One name: its parts wired together, and its three activities.
mod calls;
mod flush;
mod listing;
mod open_name;
mod read;
mod writes;

// What is built on one name: its holds, or its limits.
mod holds;
mod limiter;

// All names.
mod delete;
mod import;
mod registry;
mod replay;
mod shutdown;
mod upkeep;

// What users hold.
mod api;
mod builder;
mod cart;
mod counters;
mod history;
mod limits;
#[cfg(feature = "prometheus")]
pub(crate) mod metrics;
mod stock;

// What users call with a transaction of their own.
#[cfg(any(feature = "sqlite", feature = "postgres", feature = "mysql"))]
pub(crate) mod confirm;

pub use api::Engine;
pub use builder::EngineBuilder;
pub use cart::Hold;
pub use counters::StoredCounters;
pub use history::StoredHistory;
pub use import::Import;
pub use key::{PrefixKey, StoreKey};
pub use limiter::Usage;
pub use limits::StoredLimits;
pub use monitor::Rejected;
pub use shutdown::ShutdownError;
pub use stats::Stats;
pub use stock::StoredStock;
pub use unflushed::Unflushed;
