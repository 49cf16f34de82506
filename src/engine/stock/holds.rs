//! One stock's holds: their calls, and the return of those that have expired.
//!
//! The calls go through an open name of their own, whose keys are order ids. So they share
//! transactions and are applied exactly once, like any acknowledged call.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::{Instant, sleep, timeout_at};

use super::rules::HoldRules;
use crate::engine::client::Client;
use crate::engine::name::{AnyName, OpenName};
use crate::engine::registry::Extension;
use crate::stores::contract::{Answer, Call, Expired, FoundHolds, HoldCall, HoldQuery, Name};
use crate::stores::{Error, ErrorKind, Key};

/// The most holds in one read.
const PAGE: usize = 1000;

/// The time between looks for expired holds. It is twice this for a stock that has no holds at all.
const EXPIRY_INTERVAL: Duration = Duration::from_millis(500);

/// The time between deletions of old holds, and between tries after a fault that lasts.
const SLOW_INTERVAL: Duration = Duration::from_secs(60);

/// A hold whose row stays locked for this long is being confirmed in a user's transaction. The
/// engine's own transactions let go sooner.
const LONG_LOCK: Duration = Duration::from_millis(300);

/// How long a caller waits before it looks again at an expired hold that is locked.
const LOCKED_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Holds {
    orders: Arc<OpenName<String>>,
    /// Set once the store is known to have the table for holds.
    opened: OnceCell<()>,
    /// How many sweeps have begun.
    sweeps: AtomicU64,
    sweeper: Mutex<Sweeper>,
}

#[derive(Default)]
struct Sweeper {
    /// The last sweep that ended, with its number.
    last: Option<(u64, Result<Arc<Sweep>, Error>)>,
    /// After a fault that lasts, as when the role may not read the holds, its error stands until then.
    failed_until: Option<Instant>,
    /// The expired holds whose rows that sweep found locked, and since when they have been.
    locked_since: HashMap<String, Instant>,
}

/// What came of one pass over the expired holds.
#[derive(Default)]
struct Sweep {
    has_any: bool,
    /// The items of expired holds that it could not return yet, for a lock.
    owed: HashSet<Key>,
}

/// How far a reading of the open holds has come.
struct Pages {
    after: Option<(i64, String)>,
    only_due: bool,
    limit: usize,
    is_second_pass: bool,
}

impl Pages {
    fn new(only_due: bool, limit: usize) -> Self {
        Self { after: Some((-1, String::new())), only_due, limit, is_second_pass: false }
    }
}

/// What a take or a hold found, if it did not fail.
pub(super) enum Supply {
    Enough,
    /// With the item that was short.
    Short(Key, Error),
}

impl Holds {
    pub(super) fn new(client: &Arc<Client>, stock: &Name) -> Self {
        let (opened, sweeps, sweeper) = Default::default();
        let orders = OpenName::new(client, None, stock.clone(), Arc::new(HoldRules));
        Self { orders, opened, sweeps, sweeper }
    }

    fn client(&self) -> &Client {
        self.orders.writes().client()
    }

    fn name(&self) -> &Name {
        self.orders.writes().name()
    }

    pub(super) async fn call(&self, order: &str, call: HoldCall) -> Result<Answer, Error> {
        let (client, create) = (self.client(), self.client().options().create_tables);
        if !self.opened.initialized() {
            self.orders.writes().queue().check_open()?;
            // Callers take turns at opening, so in an outage each must bound its own wait.
            let open = || client.ask(client.store().open_holds(self.name(), create));
            let deadline = Instant::now() + client.options().timeout;
            let opened = timeout_at(deadline, self.opened.get_or_try_init(open)).await;
            opened.map_err(|_| client.timed_out(ErrorKind::Unavailable))??;
        }
        let answer = self.orders.committer().call(order, Call::OnHold(call)).await;
        answer.map_err(Error::for_repeatable_call)
    }

    pub(super) async fn find(&self, query: HoldQuery<'_>) -> Result<FoundHolds, Error> {
        let client = self.client();
        client
            .ask(async {
                let _permit = client.read_permit().await?;
                client.store().find_holds(self.name(), query).await
            })
            .await
    }

    /// The next page of holds in the state `Held`, or `None` after the last.
    async fn next_page(&self, pages: &mut Pages) -> Result<Option<FoundHolds>, Error> {
        let Some((time, order)) = pages.after.take() else { return Ok(None) };
        let Pages { only_due, limit, .. } = *pages;
        let found = self.find(HoldQuery::Held { after: (time, &order), only_due, limit }).await?;
        pages.after =
            found.holds.get(limit - 1).map(|(order, hold)| (hold.expires_at, order.clone()));
        // A call that finds a hold expired moves its time to 0, which may be behind the pages read so far.
        if pages.after.is_none() && time >= 0 && !pages.is_second_pass {
            *pages = Pages { is_second_pass: true, ..Pages::new(true, limit) };
        }
        Ok(Some(found))
    }

    /// The units of an item in all holds that have not ended.
    pub(super) async fn held(&self, key: &Key) -> Result<u64, Error> {
        // A hold that is extended meanwhile is met again.
        let (mut by_order, mut pages) = (HashMap::new(), Pages::new(false, PAGE));
        while let Some(page) = self.next_page(&mut pages).await? {
            for (order, hold) in page.holds {
                let line = hold.lines.into_iter().find(|line| line.0 == *key);
                by_order.extend(line.map(|(_, units)| (order, units.cast_unsigned())));
            }
        }
        Ok(by_order.into_values().fold(0, u64::saturating_add))
    }

    /// Runs a take or a hold. If an item is short, it returns the expired holds and tries again,
    /// since they may have the units.
    pub(super) async fn unless_short<F>(&self, take: impl Fn() -> F) -> Result<(), Error>
    where
        F: Future<Output = Result<Supply, Error>>,
    {
        let (deadline, mut last) =
            (Instant::now() + self.client().options().timeout, None::<Arc<Sweep>>);
        loop {
            let Supply::Short(key, refusal) = take().await? else { return Ok(()) };
            match last {
                Some(sweep) if !sweep.owed.contains(&key) => return Err(refusal),
                Some(_) => sleep(LOCKED_PAUSE).await,
                None => {}
            }
            last = match timeout_at(deadline, self.sweep()).await {
                Ok(Ok(sweep)) if sweep.has_any && Instant::now() < deadline => Some(sweep),
                Ok(Ok(sweep)) if !sweep.has_any => return Err(refusal),
                // An engine that may not read the holds can still sell.
                Ok(Err(error)) if error.kind() == ErrorKind::Invalid => return Err(refusal),
                Ok(Err(error)) if error.kind() != ErrorKind::OutcomeUnknown => return Err(error),
                _ => {
                    let message = format!(
                        "{key} is short, and expired holds that may have it were not returned in \
                         time; their rows are locked, or the store is slow"
                    );
                    return Err(Error::new(ErrorKind::Unavailable, message));
                }
            };
        }
    }

    /// The result of a sweep that begins after this call. Callers who wait together share one.
    async fn sweep(&self) -> Result<Arc<Sweep>, Error> {
        // SeqCst: a sweep that this load does not count reads the store after it.
        let begun = self.sweeps.load(SeqCst);
        let mut sweeper = self.sweeper.lock().await;
        let has_failed = sweeper.failed_until.is_some_and(|until| Instant::now() < until);
        if let Some((_, result)) =
            sweeper.last.as_ref().filter(|last| has_failed || last.0 >= begun)
        {
            return result.clone();
        }
        let number = self.sweeps.fetch_add(1, SeqCst);
        let result = self.return_expired(&mut sweeper.locked_since).await.map(Arc::new);
        let lasts = result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Invalid);
        sweeper.failed_until = lasts.then(|| Instant::now() + SLOW_INTERVAL);
        sweeper.last.insert((number, result)).1.clone()
    }

    async fn return_expired(
        &self,
        locked_since: &mut HashMap<String, Instant>,
    ) -> Result<Sweep, Error> {
        let limit = (self.client().options().max_queued_calls / 2).clamp(1, PAGE);
        let (mut sweep, mut locked, mut pages) =
            (Sweep::default(), HashMap::new(), Pages::new(true, limit));
        while let Some(FoundHolds { holds, has_any, .. }) = self.next_page(&mut pages).await? {
            sweep.has_any |= has_any;
            let calls = holds.iter().map(|(order, _)| self.call(order, HoldCall::Expire));
            let answers = join_all(Vec::from_iter(calls)).await;
            for ((order, hold), answer) in holds.into_iter().zip(answers) {
                let is_owed = match answer {
                    Ok(Answer::HoldLocked) => {
                        let since = locked_since.get(&order).copied().unwrap_or_else(Instant::now);
                        locked.insert(order, since);
                        since.elapsed() < LONG_LOCK
                    }
                    Ok(answer) => answer == Answer::StockLocked,
                    Err(error)
                        if matches!(error.kind(), ErrorKind::Overflow | ErrorKind::Unstorable) =>
                    {
                        let name = &self.name().name;
                        tracing::warn!(name, order, error = %format_args!("{error:#}"), "an expired hold cannot be returned");
                        false
                    }
                    Err(error) => return Err(error),
                };
                sweep.owed.extend(hold.lines.into_iter().filter(|_| is_owed).map(|line| line.0));
            }
        }
        *locked_since = locked;
        Ok(sweep)
    }
}

#[async_trait]
impl Extension for Holds {
    fn inner_name(&self) -> Option<Arc<dyn AnyName>> {
        Some(Arc::clone(&self.orders) as _)
    }

    /// Returns expired holds and deletes old ones, for as long as the engine runs.
    async fn run(&self) {
        let (client, mut pause, mut prune_at) = (self.client(), EXPIRY_INTERVAL, Instant::now());
        loop {
            sleep(pause).await;
            // The client has logged and counted any error.
            let swept = self.sweep().await;
            pause = match &swept {
                Ok(sweep) if sweep.has_any => EXPIRY_INTERVAL,
                _ => 2 * EXPIRY_INTERVAL,
            };
            if swept.is_ok_and(|sweep| sweep.has_any) && Instant::now() >= prune_at {
                // Each round deletes for a moment only, so that expiry is not held up.
                let (until, mut more) = (Instant::now() + EXPIRY_INTERVAL, true);
                while more && Instant::now() < until {
                    more = client
                        .ask(client.store().prune(Expired::Holds(self.name())))
                        .await
                        .unwrap_or(false);
                }
                let rest = SLOW_INTERVAL.min(client.options().keep_ids);
                prune_at = Instant::now() + if more { Duration::ZERO } else { rest };
            }
        }
    }
}
