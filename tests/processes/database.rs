//! A test's own database, read with plain SQL so that hotcount is not its own witness.

use std::collections::BTreeMap;
use std::path::Path;

pub type Totals = BTreeMap<String, i64>;

pub const TOTALS: &str = "SELECT key, value FROM hotcount_counters WHERE name = $1";

pub trait Database {
    fn url(&self) -> &str;

    /// Where the test's processes run and keep their files.
    fn dir(&self) -> &Path;

    fn totals(&self, name: &str) -> Totals;

    /// Whether some transaction keeps others from writing the stock now.
    fn stock_is_locked(&self) -> bool;
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}
