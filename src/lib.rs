//! Counters that get hot: views, likes, stock, requests a minute, ticket numbers.
//!
//! Each counter is split over cache-padded shards, one for each busy thread, and summed on read.
//! Threads do not slow each other down, and no count is lost.
//!
//! | To count | Use |
//! | --- | --- |
//! | one number | [`Counter`] |
//! | a number for each key | [`CounterMap`] |
//! | units that must not go below zero | [`Stock`], [`StockMap`] |
//! | unique numbers | [`Sequence`] |
//! | events per key and period, with a limit | [`Window`] |
//! | counts and stock in a database | `Engine`, with the feature `sqlite` or `postgres` |
//!
//! ```
//! use hotcount::{Counter, CounterMap};
//!
//! static REQUESTS: Counter = Counter::new();
//! let views = CounterMap::<String>::new();
//!
//! REQUESTS.inc();
//! views.inc("/home")?;
//! assert_eq!((REQUESTS.get(), views.get("/home")), (1, 1));
//! # Ok::<(), hotcount::MapFull>(())
//! ```
#![warn(missing_docs, missing_debug_implementations)]

mod counters;
#[cfg(feature = "engine")]
mod engine;
mod error;
mod keyed;
#[cfg(all(test, hotcount_loom))]
mod models;
#[cfg(feature = "prometheus")]
pub mod prometheus_client_0_26;
mod shards;
#[cfg(feature = "engine")]
pub mod store;

pub use counters::{Counter, OwnedReservation, Pick, Reservation, Sequence, Stock};
#[cfg(feature = "engine")]
pub use engine::{
    Engine, EngineBuilder, Rejected, ShutdownError, Stats, StoreKey, StoredCounters, StoredStock,
    Unflushed,
};
pub use error::{
    AddError, CartRefused, CompareError, Exhausted, Insufficient, InvalidShardCount, MapFull,
    Overflow, WindowError,
};
pub use keyed::{
    Clock, CounterMap, CounterMapBuilder, Handle, KeyReservation, ManualClock, OwnedKeyReservation,
    RandomState, StockMap, StockMapBuilder, Window, WindowBuilder,
};
