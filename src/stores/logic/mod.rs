//! What the stores do alike, with no driver and no I/O. A store reads and writes rows; this decides.
//!
//! The meaning of each acknowledged call is in `contract::calls`. Redis does all of this in Lua.

pub mod encoding;
pub mod fingerprint;
pub mod holds;
pub mod ledger;
pub mod plan;
pub mod search;
