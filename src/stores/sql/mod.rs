//! The store that the SQL databases share. Each supplies a [`Database`], and decides nothing.

mod apply;
pub mod catalogue;
mod dialect;
pub mod format;
pub mod holds;
#[cfg(any(feature = "postgres", feature = "mysql"))]
pub mod pool;
mod step;
mod store;
mod table;
mod trial;

#[cfg(feature = "sqlite")]
pub use dialect::is_empty;
pub use dialect::{Database, EntryChange, Fault, Listing, Transaction, WriteMode};
pub use format::{Layout, Recorded};
pub use store::connection;
#[cfg(feature = "mysql")]
pub use table::KeyPart;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use table::quoted;
pub use table::{KeyColumn, Table, UserColumn, joined};
