//! loom models of the shipped code, one file to a subject.
//!
//! ```sh
//! RUSTFLAGS="--cfg hotcount_loom" CARGO_TARGET_DIR=target/loom cargo test --lib
//! ```
//!
//! Under that flag a thread's first write to a counter or key gives it a shard, so a model sets up
//! a cached writer with one call. A `sampled` read gains a view and biases the key's lock.
//!
//! The light and heavy fences are both `SeqCst` fences here: that
//! `membarrier` makes them act so is the kernel's promise, and is not checked.

mod bias;
mod counter;
mod counter_map;
mod handle;
mod harness;
mod keys;
mod pending;
mod recent;
mod scan;
mod sequence;
mod slot;
mod stock;
mod stock_map;
mod view;
mod window;
