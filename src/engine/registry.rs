//! An engine's open names, and what is done to all of them: flushing, figures and shutdown.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all};
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::client::{Client, shut_down};
use super::clock::StoreClock;
use super::holds::Holds;
use super::key::StoreKey;
use super::limiter::{AnyLimiter, Limiter};
use super::open_name::{AnyName, OpenName};
use super::options::LONGEST;
use super::period_key::PeriodKey;
use super::periods::Periods;
use super::shutdown::ShutdownError;
use super::stats::Stats;
use super::unflushed::Unflushed;
use crate::Period;
use crate::store::contract::{Kind, Name};
use crate::store::{Column, Error, ErrorKind};

/// The most names that an engine opens. Each has its own tasks, buffer and ledger entries, so a
/// user who needs more should count by key instead.
const MAX_NAMES: usize = 1000;

pub(super) struct Registry {
    client: Arc<Client>,
    clock: Arc<StoreClock>,
    state: Mutex<State>,
    /// How shutdown ended, once it has.
    shutdown_result: tokio::sync::Mutex<Option<Result<(), ShutdownError>>>,
}

#[derive(Default)]
struct State {
    names: BTreeMap<String, Parts>,
    /// The names whose deletion has begun here and not ended. None of them can be opened.
    deleting: BTreeSet<String>,
    /// The tasks that are of no one name.
    tasks: Vec<AbortHandle>,
    closed: bool,
}

/// An open name, and what its kind has beside that.
#[derive(Clone)]
struct Parts {
    open: Arc<dyn AnyName>,
    periods: Option<Arc<Periods>>,
    limiter: Option<Arc<dyn AnyLimiter>>,
    holds: Option<Arc<Holds>>,
    tasks: Vec<AbortHandle>,
}

impl Parts {
    fn names(&self) -> impl Iterator<Item = Arc<dyn AnyName>> + use<> {
        let orders = self.holds.as_ref().map(|holds| Arc::clone(holds.orders()) as _);
        [Arc::clone(&self.open)].into_iter().chain(orders)
    }

    fn close(&self) {
        self.limiter.iter().for_each(|limiter| limiter.close());
        self.names().for_each(|name| name.close());
        self.tasks.iter().for_each(AbortHandle::abort);
    }

    /// Runs until a closed name has nothing left to send.
    async fn finish(&self) {
        let names = Vec::from_iter(self.names());
        let limiter = join_all(self.limiter.iter().map(|limiter| limiter.finish()));
        join(join_all(names.iter().map(|name| name.finish())), limiter).await;
    }
}

impl State {
    /// The name if it is open already, or `None` if there is room for it.
    fn find<K: StoreKey>(&self, name: &Name) -> Result<Option<Arc<OpenName<K>>>, Error> {
        match self.names.get(&name.name) {
            _ if self.closed => Err(shut_down()),
            _ if self.deleting.contains(&name.name) => Err(being_deleted(&name.name)),
            Some(Parts { open, .. }) => {
                let typed = (Arc::clone(open) as Arc<dyn Any + Send + Sync>).downcast().ok();
                match open.name().agrees_with(name, Column::acts_like) {
                    true => {
                        typed.map(Some).ok_or_else(|| already_open(name, "another integer type"))
                    }
                    false => Err(already_open(name, &open.name().describe())),
                }
            }
            None if self.names.len() >= MAX_NAMES => {
                let message =
                    format!("an engine opens at most {MAX_NAMES} names; use keys for more");
                Err(Error::new(ErrorKind::Full, message).lasting())
            }
            None => Ok(None),
        }
    }

    /// The parts of a name that has just been opened.
    fn parts(&mut self, name: &Name) -> Result<&mut Parts, Error> {
        let is_open = !self.closed && !self.deleting.contains(&name.name);
        self.names.get_mut(&name.name).filter(|_| is_open).ok_or_else(shut_down)
    }
}

pub(super) fn being_deleted(name: &str) -> Error {
    Error::invalid(format_args!(
        "{name:?} is being deleted; if that was cut short, delete it again"
    ))
}

fn already_open(name: &Name, as_what: &str) -> Error {
    let message = format!("{:?} is already open as {as_what}; use another name", name.name);
    Error::new(ErrorKind::Mismatch, message)
}

impl Registry {
    pub(super) fn new(client: Client) -> Arc<Self> {
        let (state, shutdown_result) = Default::default();
        let client = Arc::new(client);
        Arc::new(Self { clock: Arc::new(StoreClock::new(&client)), client, state, shutdown_result })
    }

    pub(super) fn client(&self) -> &Arc<Client> {
        &self.client
    }

    fn start(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.client.runtime().spawn(task).abort_handle()
    }

    /// Runs a task until the engine shuts down.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.state.lock().tasks.push(self.start(task));
    }

    pub(super) fn names(&self) -> Vec<Arc<dyn AnyName>> {
        self.state.lock().names.values().flat_map(Parts::names).collect()
    }

    pub(super) fn find(&self, name: &str) -> Option<Arc<dyn AnyName>> {
        self.state.lock().names.get(name).map(|parts| Arc::clone(&parts.open))
    }

    pub(super) async fn open<K: StoreKey>(&self, name: Name) -> Result<Arc<OpenName<K>>, Error> {
        let find = || self.state.lock().find(&name);
        if let Some(open) = find()? {
            return Ok(open);
        }
        let open_if_still_new = async {
            match find()? {
                Some(open) => Ok(open),
                None => self.insert(OpenName::open(&self.client, name.clone()).await?),
            }
        };
        self.client.opening(open_if_still_new).await
    }

    /// The periods of a name that is open. The first call starts its expiry, and later ones change
    /// its `keep`.
    pub(super) async fn periods(
        &self,
        name: &Name,
        period: Period,
        keep: Duration,
    ) -> Result<Arc<Periods>, Error> {
        if !self.clock.is_known() {
            self.client.opening(self.clock.refresh(&self.client)).await?;
        }
        let mut state = self.state.lock();
        let Parts { periods, tasks, .. } = state.parts(name)?;
        let periods = periods.get_or_insert_with(|| {
            let periods = Arc::new(Periods::new(period, keep, Arc::clone(&self.clock)));
            let (expiring, client, name) =
                (Arc::clone(&periods), Arc::clone(&self.client), name.clone());
            tasks.push(self.start(async move { expiring.expire(&client, &name).await }));
            periods
        });
        periods.set_keep(keep);
        Ok(Arc::clone(periods))
    }

    /// The holds on a stock that is open. The first call starts their expiry.
    pub(super) fn holds(&self, stock: &Name) -> Result<Arc<Holds>, Error> {
        let mut state = self.state.lock();
        let Parts { holds, tasks, .. } = state.parts(stock)?;
        Ok(Arc::clone(holds.get_or_insert_with(|| {
            let holds = Holds::new(OpenName::new(
                &self.client,
                Name { kind: Kind::Holds, ..stock.clone() },
            ));
            let expiring = Arc::clone(&holds);
            tasks.extend(holds.orders().spawn_tasks());
            tasks.push(self.start(async move { expiring.run().await }));
            holds
        })))
    }

    /// The limiter of a name that is open, which all of its handles share.
    pub(super) fn limiter<K: StoreKey>(
        &self,
        open: Arc<OpenName<PeriodKey<K>>>,
        periods: &Periods,
    ) -> Result<Arc<Limiter<K>>, Error> {
        let (mut state, name) = (self.state.lock(), open.name().clone());
        let limiter = &mut state.parts(&name)?.limiter;
        let limiter =
            Arc::clone(limiter.get_or_insert_with(|| Arc::new(Limiter::new(open, periods))));
        let typed = (limiter as Arc<dyn Any + Send + Sync>).downcast();
        typed.map_err(|_| already_open(&name, "another integer type"))
    }

    /// Of several callers who opened one name at once, all get the first to finish, so that the name
    /// has one buffer. The others' ledger entries are never used, and expire.
    fn insert<K: StoreKey>(&self, new: Arc<OpenName<K>>) -> Result<Arc<OpenName<K>>, Error> {
        let mut state = self.state.lock();
        if let Some(open) = state.find(new.name())? {
            return Ok(open);
        }
        let (open, tasks) = (Arc::clone(&new), new.spawn_tasks().into());
        let parts = Parts { open, periods: None, limiter: None, holds: None, tasks };
        state.names.insert(new.name().name.clone(), parts);
        Ok(new)
    }

    /// Keeps the name from being opened. If it is open, closes it, and forgets it once nothing that it
    /// sent can still be applied.
    pub(super) async fn begin_deletion(&self, name: &str) -> Result<(), Error> {
        let parts = {
            let mut state = self.state.lock();
            if state.closed {
                return Err(shut_down());
            }
            state.deleting.insert(name.to_owned());
            state.names.get(name).cloned()
        };
        let Some(parts) = parts else { return Ok(()) };
        parts.close();
        if tokio::time::timeout(self.client.options().timeout, parts.finish()).await.is_err() {
            let cause = self.client.monitor().stats().last_error;
            let cause = cause.unwrap_or_else(|| self.client.timed_out(ErrorKind::Unavailable));
            return Err(cause.context("the name's last writes could not be stored"));
        }
        parts.open.forget_values();
        // Another caller may have forgotten the name meanwhile, and then opened it anew.
        let is_same = |_: &String, found: &mut Parts| Arc::ptr_eq(&found.open, &parts.open);
        self.state.lock().names.extract_if(.., is_same).for_each(drop);
        Ok(())
    }

    pub(super) fn end_deletion(&self, name: &str) {
        self.state.lock().deleting.remove(name);
    }

    pub(super) async fn flush(&self) -> Result<(), Error> {
        let names = self.names();
        // All are announced before any begins, so that the first waits for its siblings.
        let flushes: Vec<_> = names.iter().map(|name| name.flush(name.announce_flush())).collect();
        let results = join_all(flushes).await;
        // A loss is reported only once, so another name's outage must not hide it.
        let losses = names.iter().filter_map(|name| name.take_unreported_loss());
        let loss = losses.reduce(|first, _| first).map_or(Ok(()), Err);
        results.into_iter().fold(loss, Result::and).map_err(Error::for_repeatable_call)
    }

    pub(super) fn stats(&self) -> Stats {
        let mut stats = self.client.monitor().stats();
        self.names().iter().for_each(|name| name.add_to_stats(&mut stats));
        stats
    }

    fn all_parts(&self) -> Vec<Parts> {
        self.state.lock().names.values().cloned().collect()
    }

    fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.names.values().for_each(Parts::close);
        state.tasks.drain(..).for_each(|task| task.abort());
    }

    pub(super) async fn shutdown(&self, patience: Duration) -> Result<(), ShutdownError> {
        self.close();
        let mut shutdown_result = self.shutdown_result.lock().await;
        if let Some(result) = &*shutdown_result {
            return result.clone();
        }
        let (names, errors_before) = (self.names(), self.client.monitor().stats().errors);
        let parts = self.all_parts();
        let finishing = join_all(parts.iter().map(Parts::finish));
        _ = tokio::time::timeout(patience.min(LONGEST), finishing).await;

        let saved: Vec<_> = names.iter().flat_map(|name| name.hand_over()).collect();
        let stats = self.client.monitor().stats();
        let cause =
            stats.last_error.filter(|_| stats.errors > errors_before).unwrap_or_else(|| {
                Error::new(
                    ErrorKind::Unavailable,
                    format!("the store did not take them within {patience:?}; it is slow, their rows are locked, or their table refuses them so far"),
                )
            });
        let result = match saved.is_empty() {
            true => Ok(()),
            false => Err(ShutdownError::new(cause, Unflushed::new(saved))),
        };
        shutdown_result.insert(result).clone()
    }
}

/// The user's handles hold this and the engine's tasks do not, so its drop means that the user is done.
pub(super) struct Owner(Arc<Registry>);

impl Owner {
    pub(super) fn new(registry: Arc<Registry>) -> Arc<Self> {
        Arc::new(Self(registry))
    }

    pub(super) fn registry(&self) -> &Arc<Registry> {
        &self.0
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let registry = Arc::clone(&self.0);
        registry.close();
        // After a shutdown, whatever was not stored is in the user's hands.
        if registry.shutdown_result.try_lock().is_ok_and(|result| result.is_some()) {
            return;
        }
        let pending_keys = registry.stats().pending_keys;
        if pending_keys > 0 {
            tracing::warn!(
                pending_keys,
                "the engine was dropped with unflushed counts; call `shutdown` to be sure of them"
            );
        }
        if pending_keys > 0 || registry.all_parts().iter().any(|parts| parts.limiter.is_some()) {
            // A last flush is worth a try, though the runtime may be about to end.
            self.0.client.runtime().spawn(async move {
                if let Err(error) = registry.shutdown(registry.client.options().timeout).await {
                    tracing::error!(%error, "counts are lost");
                }
            });
        }
    }
}
