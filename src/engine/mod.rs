//! Carries counts to a store exactly once.
//!
//! Each opened name is a `Series`: a buffer of adds, a cache of stored values, and two lanes to the
//! store with a ledger entry each. The flush lane sends the buffer on a timer. The calls lane sends
//! acknowledged calls at once, together with whatever the buffer holds for their keys.

mod builder;
mod cache;
mod calls;
mod counters;
mod flush;
mod health;
mod key;
mod lane;
#[cfg(feature = "prometheus")]
pub(crate) mod metrics;
mod read;
mod replay;
mod series;
mod shared;
mod shutdown;
mod stats;
mod stock;
mod unflushed;
mod upkeep;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use crate::store::contract::{Kind, Name};
use crate::store::{Column, Error, ErrorKind};
pub use builder::EngineBuilder;
pub use counters::StoredCounters;
pub use key::StoreKey;
use series::{AnySeries, Series};
pub use shared::Rejected;
use shared::Shared;
pub use shutdown::ShutdownError;
pub use stats::Stats;
pub use stock::StoredStock;
pub use unflushed::Unflushed;

/// Each name has its own tasks, buffer and ledger entries; more than this should be keys.
const MAX_NAMES: usize = 1000;

/// Carries counts to your database exactly once, in batches. Clones share one engine.
///
/// It runs on the tokio runtime that started it, with time enabled. Call
/// [`shutdown`](Self::shutdown) before the process ends: a crash loses the buffered adds since the
/// last successful flush, and nothing else. So does returning from `main` without it. Warnings and
/// rejected adds are logged through `tracing`, so install a subscriber to see them.
///
/// ```
/// # #[cfg(feature = "sqlite")]
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use std::time::Duration;
///
/// let store = hotcount::store::connect("sqlite::memory:").await?;
/// let engine = hotcount::Engine::builder(store).start().await?;
///
/// let views = engine.counters::<String>("views").await?;
/// views.add("/home", 1)?; // no I/O
/// assert_eq!(views.get("/home").await?, 1);
///
/// engine.shutdown(Duration::from_secs(10)).await?;
/// # Ok(()) }
/// # #[cfg(not(feature = "sqlite"))] fn main() {}
/// ```
#[derive(Clone)]
pub struct Engine(Arc<Owner>);

/// Held by handles but not by tasks, so its drop means that the user is done.
struct Owner(Arc<Core>);

struct Core {
    shared: Arc<Shared>,
    opened: Mutex<Opened>,
    /// Serialises opening, so that one name never gets two buffers.
    opening: tokio::sync::Mutex<()>,
    /// How shutdown ended, once it has.
    ending: tokio::sync::Mutex<Option<Result<(), ShutdownError>>>,
}

#[derive(Default)]
struct Opened {
    series: Vec<Arc<dyn AnySeries>>,
    tasks: Vec<AbortHandle>,
    closed: bool,
}

impl Core {
    fn series(&self) -> Vec<Arc<dyn AnySeries>> {
        self.opened.lock().series.clone()
    }

    fn find(&self, name: &str) -> Option<Arc<dyn AnySeries>> {
        self.opened.lock().series.iter().find(|series| series.name().name == name).cloned()
    }
}

impl Engine {
    /// Opens a set of counters in hotcount's own table. Opening a name twice shares one buffer.
    ///
    /// The store records the name's kind, key type and column at its first opening, for good: to
    /// change one, use another name. Opening tries the store once, and is safe to repeat.
    ///
    /// # Errors
    /// `Mismatch` if the name is recorded with another kind, key type or column; `Invalid` unless
    /// it has 1 to 128 bytes; `Full` past 1,000 names; or the store's error.
    pub async fn counters<K: StoreKey>(&self, name: &str) -> Result<StoredCounters<K>, Error> {
        Ok(StoredCounters::new(self.clone(), self.open(name, Kind::Counters, None).await?))
    }

    /// Opens a set of counters in a column of your own, which is checked now.
    ///
    /// # Errors
    /// As for [`counters`](Self::counters), and `Invalid` if the column cannot serve.
    pub async fn counters_in<K: StoreKey>(
        &self,
        name: &str,
        column: Column,
    ) -> Result<StoredCounters<K>, Error> {
        Ok(StoredCounters::new(self.clone(), self.open(name, Kind::Counters, Some(column)).await?))
    }

    /// Opens stock in hotcount's own table.
    ///
    /// # Errors
    /// As for [`counters`](Self::counters).
    pub async fn stock<K: StoreKey>(&self, name: &str) -> Result<StoredStock<K>, Error> {
        Ok(StoredStock::new(self.clone(), self.open(name, Kind::Stock, None).await?))
    }

    /// Opens stock in a column of your own, which is checked now.
    ///
    /// # Errors
    /// As for [`counters_in`](Self::counters_in).
    pub async fn stock_in<K: StoreKey>(
        &self,
        name: &str,
        column: Column,
    ) -> Result<StoredStock<K>, Error> {
        Ok(StoredStock::new(self.clone(), self.open(name, Kind::Stock, Some(column)).await?))
    }

    async fn open<K: StoreKey>(
        &self,
        name: &str,
        kind: Kind,
        column: Option<Column>,
    ) -> Result<Arc<Series<K>>, Error> {
        let core = &self.0.0;
        let name = Name {
            name: key::checked_id("name", name)?,
            kind,
            key_type: key::type_of::<K>(),
            column,
        };
        let _opening = core.opening.lock().await;
        if core.opened.lock().closed {
            return Err(shared::shut_down());
        }
        if let Some(open) = core.find(&name.name) {
            let same = *open.name() == name;
            let series = (Arc::clone(&open) as Arc<dyn Any + Send + Sync>).downcast().ok();
            return series.filter(|_| same).ok_or_else(|| already_open(open.name()));
        }
        if core.opened.lock().series.len() >= MAX_NAMES {
            let message = format!("an engine opens at most {MAX_NAMES} names; use keys for more");
            return Err(Error::new(ErrorKind::Full, message).lasting());
        }
        let series = Series::<K>::open(Arc::clone(&core.shared), name).await?;
        let mut opened = core.opened.lock();
        if opened.closed {
            return Err(shared::shut_down());
        }
        opened.tasks.extend(series.spawn_tasks());
        opened.series.push(series.clone());
        Ok(series)
    }

    /// Stores every add made before this call, or reports it as rejected.
    ///
    /// # Errors
    /// If the store is down or a row stays locked for the engine's timeout. Nothing is lost: the
    /// engine keeps trying. One name's failure does not keep the others from being flushed.
    ///
    /// `WentBackInTime`, once, if the store is found to have lost adds that were flushed earlier.
    pub async fn flush(&self) -> Result<(), Error> {
        let mut result = Ok(());
        for series in self.0.0.series() {
            let flushed = series.flush().await;
            // A loss is reported only once, so another name's outage must not hide it.
            let lost = flushed.as_ref().is_err_and(|e| e.kind() == ErrorKind::WentBackInTime);
            result = if lost { flushed } else { result.and(flushed) };
        }
        result.map_err(Error::of_repeatable_call)
    }

    /// How the engine is doing. It visits every key with unflushed adds.
    #[must_use]
    pub fn stats(&self) -> Stats {
        self.0.0.stats()
    }
}

fn already_open(open: &Name) -> Error {
    let (name, kind, keys) = (&open.name, open.kind.as_str(), open.key_type.as_str());
    let place = open.column.as_ref().map_or("hotcount's own table".to_owned(), Column::to_string);
    let message =
        format!("{name:?} is already open as {kind} with {keys} keys in {place}; use another name");
    Error::new(ErrorKind::Mismatch, message)
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("options", &self.0.0.shared.options).finish_non_exhaustive()
    }
}
