//! The store that the SQL databases share. Each supplies a [`Database`], and decides nothing.

mod apply;
mod dialect;
pub mod format;
#[cfg(any(feature = "postgres", feature = "mysql"))]
pub mod pool;
mod store;
mod table;

pub use dialect::{Database, EntryChange, Fault, Listing, Transaction, WriteMode};
pub use format::{Layout, Recorded};
pub use store::connection;
pub use table::{ColumnFault, KeyColumn, KeyIndex, Table, UserColumn, quoted};
