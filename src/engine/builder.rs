//! The engine's options.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::shared::{OnReject, Rejected, Shared};
use super::{Core, Engine, Owner, upkeep};
use crate::store::{Connection, Error, ErrorKind};

const DAY: Duration = Duration::from_secs(86_400);

/// Keeps every deadline far from overflowing a clock, ours or the store's.
pub(super) const LONGEST: Duration = Duration::from_secs(3650 * 86_400);

#[derive(Clone, Debug)]
pub(super) struct Options {
    pub(super) flush_every: Duration,
    pub(super) max_staleness: Duration,
    pub(super) timeout: Duration,
    pub(super) keep_ledger: Duration,
    pub(super) keep_ids: Duration,
    pub(super) max_pending_keys: usize,
    pub(super) max_cached_keys: usize,
    pub(super) max_queued_calls: usize,
    pub(super) create_tables: bool,
}

impl Options {
    /// Several renewals may fail before an entry expires.
    pub(super) fn upkeep_interval(&self) -> Duration {
        (self.keep_ledger / 8).min(Duration::from_secs(60))
    }

    fn check(&self) -> Result<(), Error> {
        let invalid = |message: String| Err(Error::new(ErrorKind::Invalid, message));
        let millisecond = Duration::from_millis(1);
        for (option, span, least) in [
            ("flush_every", self.flush_every, millisecond),
            ("max_staleness", self.max_staleness, Duration::ZERO),
            ("timeout", self.timeout, millisecond),
            ("keep_ledger_for", self.keep_ledger, Duration::from_secs(1)),
            ("keep_request_ids_for", self.keep_ids, millisecond),
        ] {
            if !(least..=LONGEST).contains(&span) {
                return invalid(format!(
                    "{option} must be from {least:?} to ten years, not {span:?}"
                ));
            }
        }
        for (option, count, least) in [
            ("max_pending_keys", self.max_pending_keys, 1),
            ("max_cached_keys", self.max_cached_keys, super::read::KEYS_PER_READ),
            ("max_queued_calls", self.max_queued_calls, 1),
        ] {
            if count < least {
                return invalid(format!("{option} must be at least {least}, not {count}"));
            }
        }
        Ok(())
    }
}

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

impl Engine {
    /// Starts setting up an engine on this store.
    pub fn builder(store: Connection) -> EngineBuilder {
        let options = Options {
            flush_every: Duration::from_secs(1),
            max_staleness: Duration::from_secs(1),
            timeout: Duration::from_secs(10),
            keep_ledger: 7 * DAY,
            keep_ids: DAY,
            max_pending_keys: 1_000_000,
            max_cached_keys: 100_000,
            max_queued_calls: 10_000,
            create_tables: true,
        };
        EngineBuilder { store, options, on_reject: None }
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

    /// How long a ledger entry outlives its last renewal: the time within which a batch in doubt,
    /// or a saved [`Unflushed`](super::Unflushed), can still be applied. Default: 7 days.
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

    /// How many stored values are kept for `get`; at least 1,000. Default: 100,000.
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
        let shared = Arc::new(Shared::new(self.store.0, self.options, self.on_reject, runtime));
        shared.ask(shared.store.start(shared.options.create_tables)).await?;
        let (opened, opening, ending) = Default::default();
        let core = Arc::new(Core { shared, opened, opening, ending });
        let upkeep = core.shared.runtime.spawn(upkeep::run(Arc::downgrade(&core)));
        core.opened.lock().tasks.push(upkeep.abort_handle());
        Ok(Engine(Arc::new(Owner(core))))
    }
}

impl fmt::Debug for EngineBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EngineBuilder").field("options", &self.options).finish_non_exhaustive()
    }
}
