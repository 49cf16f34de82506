//! The released hotcount, compiled from the archive that `build.rs` unpacks.
//!
//! A path dependency cannot do this, since cargo needs the files before it runs anything.

// The released code cannot be changed to satisfy a newer lint.
#![allow(warnings)]

include!(concat!(env!("OUT_DIR"), "/src/items.rs"));
