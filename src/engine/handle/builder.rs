//! Sets an engine up and starts it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use crate::engine::client::Client;
use crate::engine::monitor::{Monitor, OnReject, Rejected};
use crate::engine::options::Options;
use crate::engine::registry::Registry;
use crate::engine::registry::heartbeat;
use crate::stores::{Connection, Error, ErrorKind};

/// Sets up an [`Engine`]. The limits apply to each opened name.
///
/// ```
/// # async fn example(store: hotcount::store::Connection) -> Result<(), hotcount::store::Error> {
/// let engine = hotcount::Engine::builder(store)
///     .flush_every(std::time::Duration::from_millis(250))
///     .on_reject(|add| eprintln!("{add}"))
///     .start()
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct EngineBuilder {
    store: Connection,
    options: Options,
    on_reject: Option<OnReject>,
}

// This one method of `Engine` is here so that the engine does not import its builder.
impl Engine {
    /// Starts setting up an engine on this store.
    pub fn builder(store: Connection) -> EngineBuilder {
        EngineBuilder { store, options: Options::default(), on_reject: None }
    }
}

impl EngineBuilder {
    /// How often buffered adds go to the store, and so what a crash can lose. Default: 1 s.
    pub fn flush_every(mut self, interval: Duration) -> Self {
        self.options.flush_every = interval;
        self
    }

    /// How old a stored value `get` may answer from. Other replicas' adds show within this plus
    /// their flush interval. Default: 1 s.
    pub fn max_staleness(mut self, age: Duration) -> Self {
        self.options.max_staleness = age;
        self
    }

    /// How long one request to the store, a read or an acknowledged call may take. Default: 10 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = timeout;
        self
    }

    /// How long a negative delta that your table refuses, as by `CHECK (n >= 0)`, waits for the adds
    /// that it undoes to arrive from other replicas. It is tried at each flush, and rejected at the
    /// first refusal after this time. Keep it above every replica's flush interval. Default: half of
    /// the `timeout`, so 5 s.
    pub fn retry_negative_for(mut self, time: Duration) -> Self {
        self.options.retry_negative = Some(time);
        self
    }

    /// How long a ledger entry outlives its last renewal: the time within which a batch in doubt,
    /// or a saved [`Unflushed`](crate::Unflushed), can still be applied. Default: 7 days.
    pub fn keep_ledger_for(mut self, retention: Duration) -> Self {
        self.options.keep_ledger = retention;
        self
    }

    /// How long a request id is remembered, at least. Later it may apply again, and its take can
    /// no longer be released. Default: 1 day.
    pub fn keep_request_ids_for(mut self, retention: Duration) -> Self {
        self.options.keep_ids = retention;
        self
    }

    /// How many keys may wait for the store. Past it, `add` refuses new keys. Default: 1,000,000.
    pub fn max_pending_keys(mut self, keys: usize) -> Self {
        self.options.max_pending_keys = keys;
        self
    }

    /// The most keys in one batch, and so the most rows that it locks; at most 10,000, the default.
    /// Below this, batches size themselves so that the store commits one in about half a second.
    pub fn max_batch_keys(mut self, keys: usize) -> Self {
        self.options.max_batch_keys = keys;
        self
    }

    /// How many stored values are kept for `get` and `peek`; at least 1,000. Default: 100,000.
    pub fn max_cached_keys(mut self, keys: usize) -> Self {
        self.options.max_cached_keys = keys;
        self
    }

    /// How many acknowledged calls may wait for a batch. Past it they are refused. Default: 10,000.
    pub fn max_queued_calls(mut self, calls: usize) -> Self {
        self.options.max_queued_calls = calls;
        self
    }

    /// Whether to create hotcount's tables if they are missing. Turn it off if your own migrations
    /// run the store's `DDL`. Default: on.
    pub fn create_tables(mut self, create: bool) -> Self {
        self.options.create_tables = create;
        self
    }

    /// Receives buffered adds that the store would not take, instead of the error log. It runs on
    /// the engine's task, so it should not block.
    pub fn on_reject(mut self, handler: impl Fn(&Rejected) + Send + Sync + 'static) -> Self {
        self.on_reject = Some(Arc::new(handler));
        self
    }

    /// Checks the store's tables and starts the engine on the current tokio runtime.
    ///
    /// It tries once. To wait for a store that is down, start a clone of the builder for as long as
    /// the error [`is_retryable`](Error::is_retryable).
    ///
    /// # Errors
    /// `Invalid` for a bad option or no runtime, `NewerFormat`, or the store's error.
    pub async fn start(self) -> Result<Engine, Error> {
        self.options.check()?;
        let runtime = tokio::runtime::Handle::try_current()
            .map_err(|_| Error::new(ErrorKind::Invalid, "the engine needs a tokio runtime"))?;
        let client = Client::new(self.store.0, self.options, Monitor::new(self.on_reject), runtime);
        client.ask(client.store().start(client.options().create_tables)).await?;
        let registry = Registry::new(client);
        registry.spawn(heartbeat::run(Arc::downgrade(&registry)));
        Ok(Engine::new(registry))
    }
}

impl fmt::Debug for EngineBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EngineBuilder").field("options", &self.options).finish_non_exhaustive()
    }
}
