//! Counts per key and period, with a limit that holds under any race.
//!
//! A busy thread is lent an allowance out of the room under the limit, good until the period ends
//! or about a minute has passed.
//! A call that might not fit beside the allowances recalls them, and so decides on the true count.
//! Other calls share the lock and count by compare-and-swap, unless they start a period.
//! A thread that keeps being refused is lent a copy of the counts instead: within a period they
//! only grow, so a refusal by the copy is right, and it writes nothing shared.

mod builder;
mod counts;
mod rule;
mod spent;

use std::borrow::Borrow;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use super::RandomState;
use super::clock::{Now, Tick, after};
use super::table::{Entry, Locked, Step, Table, Value, out_of_line};
use crate::counters::units::{MAX_UNITS, allowance};
use crate::error::{MapFull, WindowError};
pub use builder::WindowBuilder;
use counts::Counts;
use rule::{Rule, Tally};
use spent::{MAX_ALLOWANCE, MAX_ALLOWANCE_SPAN, Spent};

/// Counts each key's recent events, and limits them: requests per user per minute.
///
/// **The limit is per process.** Three replicas with a limit of 100 admit up to 300 between them.
/// For one limit across replicas, use `Engine::limits`.
///
/// A key's first period starts with its first add. A *fixed* window counts that period alone, so up
/// to twice the limit can pass around a boundary. A *sliding* window, the default, adds the part of
/// the previous period that is still in view, as if its events had been evenly spread, rounded up.
/// That is an estimate: it errs by less than the previous period's count, too low if those events
/// came late and too high if they came early. So a steady stream is held to the limit, and no
/// stretch of one period admits twice the limit.
///
/// A key that has counted nothing for a whole period starts afresh, so a caller that keeps a period
/// between its calls is never refused. On Linux's clock that may take up to 20 ms longer.
///
/// Keys free themselves within two periods of their last add. Counts stop at `i64::MAX`. Share the
/// window by reference or in an `Arc`.
///
/// ```
/// use std::time::Duration;
/// use hotcount::Window;
///
/// let requests = Window::<String>::new(Duration::from_secs(60));
/// requests.try_add("ada", 10, 10)?;
/// let refusal = requests.try_add("ada", 1, 10).unwrap_err();
/// assert!(refusal.retry_after().is_some());
/// # Ok::<(), hotcount::WindowError>(())
/// ```
pub struct Window<K, S = RandomState> {
    table: Table<K, Counts, S>,
    rule: Rule,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Grant {
    allowance: u64,
    /// When the allowance ends.
    until: Tick,
    /// With every allowance spent, the key is still within this limit.
    limit: u64,
    /// The counts when the shard was lent.
    seen: Tally,
}

/// Stands for the limit of a call that has none.
const UNLIMITED: u64 = MAX_UNITS;

impl Tally {
    fn settle(&mut self, grant: &Grant, count: i64) {
        let spent = Spent::from_count(count);
        self.add(spent.units, grant.until - spent.before_end);
    }
}

impl Value for Counts {
    type Grant = Grant;
    const ALWAYS_EXPIRES: bool = true;
    const SHARES_LOCK: bool = true;

    fn settle(&mut self, grant: &Grant, count: i64) {
        let mut tally = self.get();
        tally.settle(grant, count);
        self.set(tally);
    }

    fn may_write(grant: &Grant) -> bool {
        grant.allowance > 0
    }
}

impl Entry<Counts> {
    /// The tally as if every allowance were spent, and the lowest limit that those rely on.
    #[inline(always)]
    fn at_worst(&self, tally: Tally, limit: u64) -> (Tally, u64) {
        let lent = self.grants().filter(|grant| grant.allowance > 0);
        lent.fold((tally, limit), |(mut tally, limit), grant| {
            tally.current += grant.allowance;
            (tally, limit.min(grant.limit))
        })
    }
}

/// A `WindowError` that fits two registers. Copied through memory, a result stalls each call until
/// the one before has finished.
enum Refusal {
    Wait(u64),
    Full(MapFull),
}

impl From<Refusal> for WindowError {
    #[inline]
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Wait(nanos) => Self::OverLimit { retry_after: Duration::from_nanos(nanos) },
            Refusal::Full(full) => full.into(),
        }
    }
}

impl Rule {
    #[inline(always)]
    fn step(
        self,
        grant: &Grant,
        count: i64,
        now: &mut Now<'_>,
        amount: u64,
        limit: u64,
    ) -> Step<Result<(), Refusal>> {
        let units = Spent::from_count(count).units;
        let covered = limit >= grant.limit && amount <= grant.allowance - units;
        if covered && now.is_before(grant.until) {
            let spent = Spent { units: units + amount, before_end: grant.until - now.at_latest() };
            return Step::Write(if amount > 0 { spent.to_count() } else { count }, Ok(()));
        }
        if grant.allowance == 0
            && let Some(rough) = now.rough()
            && let Some(Some(wait)) = self.wait_roughly(&grant.seen, rough, amount, limit)
        {
            return Step::Answer(Err(Refusal::Wait(wait)));
        }
        let now = now.get();
        if !self.is_current(&grant.seen, now) {
            return Step::Lock;
        }
        match self.wait(&grant.seen, now, amount, limit) {
            Some(wait) if grant.allowance == 0 => Step::Answer(Err(Refusal::Wait(wait))),
            _ => Step::Lock,
        }
    }

    /// Decides a call under the shared lock. `None` if it needs a new period or a recall, or if it
    /// lost a race with another call.
    #[inline(always)]
    fn decide_shared(
        self,
        entry: &Entry<Counts>,
        now: &mut Now<'_>,
        amount: u64,
        limit: u64,
    ) -> Option<Result<(), Refusal>> {
        // The count is read before the clock. It only grows, so a refusal is right at that time.
        let tally = entry.value.get();
        let (worst, limit) = entry.at_worst(tally, limit);
        if amount > limit {
            return None;
        }
        let roughly = now.rough().and_then(|rough| self.wait_roughly(&worst, rough, amount, limit));
        let exactly = || {
            let now = now.get();
            self.is_current(&worst, now).then(|| self.wait(&worst, now, amount, limit))
        };
        // A key whose period is running is live, since its deadline is no earlier than that
        // period's end.
        match roughly.or_else(exactly)? {
            Some(wait) => (worst.current == tally.current).then_some(Err(Refusal::Wait(wait))),
            None => {
                let outlives_counts = entry.deadline() == self.deadline(tally.start);
                (outlives_counts && entry.value.try_add(tally, amount, now.at_latest()))
                    .then_some(Ok(()))
            }
        }
    }

    /// Brings the entry to the present period, and takes back any allowances that `amount` more
    /// could carry past a limit.
    fn prepare(self, entry: &mut Locked<'_, Counts>, amount: u64, limit: u64) {
        let (now, tally) = (entry.now.get(), entry.value.get());
        if entry.created {
            entry.value.set(Tally::starting(now));
        } else if !self.is_current(&tally, now) {
            entry.recall(|_| true);
            let rolled = self.rolled(entry.value.get(), now);
            entry.value.set(rolled);
        } else if entry.grants().len() > 0 {
            let (worst, limit) = entry.at_worst(tally, limit);
            if amount > limit || self.wait(&worst, now, amount, limit).is_some() {
                entry.recall(Counts::may_write);
            }
        }
    }

    fn count(self, entry: &mut Locked<'_, Counts>, amount: u64) {
        let mut tally = entry.value.get();
        tally.add(amount, entry.now.get());
        entry.value.set(tally);
        let deadline = self.deadline(tally.start);
        if entry.deadline() != deadline {
            entry.set_deadline(deadline);
        }
    }

    fn grant(
        self,
        entry: &mut Locked<'_, Counts>,
        amount: u64,
        limit: u64,
        admitted: bool,
    ) -> Option<Grant> {
        let (now, seen) = (entry.now.get(), entry.value.get());
        // An allowance needs a key that will outlive its period's counts.
        let counted = entry.deadline() == self.deadline(seen.start);
        if !self.is_current(&seen, now) || admitted && !counted {
            return None;
        }
        if !admitted {
            // The grant's limit is above every call's, so that the copy admits nothing, not even an
            // amount of 0.
            return Some(Grant { allowance: 0, until: 0, limit: u64::MAX, seen });
        }
        let (worst, limit) = entry.at_worst(seen, limit);
        let room = limit.saturating_sub(self.used(&worst, now));
        let allowance = allowance(room.min(MAX_ALLOWANCE), amount, entry.grants().len());
        let until = self.current_until(&seen).min(after(now, MAX_ALLOWANCE_SPAN));
        (allowance > 0).then_some(Grant { allowance, until, limit, seen })
    }
}

impl<K: Hash + Eq> Window<K> {
    /// A sliding window of this length, with no limit on its keys. Zero counts as a nanosecond.
    #[must_use]
    pub fn new(period: Duration) -> Self {
        Self::builder(period).build()
    }
}

impl<K: Hash + Eq, S: BuildHasher> Window<K, S> {
    /// Counts `amount` if the key then stays within `limit`. A refusal consumes nothing.
    ///
    /// By the window's rule it never admits past the limit and never refuses below it, whatever
    /// races with it. The limit may differ from key to key and from call to call.
    ///
    /// # Errors
    /// If the key is at its limit, with the time to wait; if `amount` alone is over the limit; or
    /// if the key is new and the window holds its `max_keys`.
    #[inline]
    pub fn try_add<Q>(&self, key: &Q, amount: u64, limit: u64) -> Result<(), WindowError>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let (rule, limit) = (self.rule, limit.min(UNLIMITED));
        if amount > limit {
            return Err(WindowError::TooLarge);
        }
        let decide = move |entry: &mut Locked<'_, Counts>| {
            rule.prepare(entry, amount, limit);
            let now = entry.now.get();
            if let Some(wait) = rule.wait(&entry.value.get(), now, amount, limit) {
                return Err(Refusal::Wait(wait));
            }
            rule.count(entry, amount);
            Ok(())
        };
        Ok(self.table.write(
            key,
            move |grant, count, now| rule.step(grant, count, now, amount, limit),
            #[inline(always)]
            move |key| {
                let shared = self.table.try_shared(
                    key,
                    #[inline(always)]
                    |entry, now| rule.decide_shared(entry, now, amount, limit),
                );
                shared.unwrap_or_else(|| {
                    out_of_line(move || self.table.upsert(key, decide).map_err(Refusal::Full)?)
                })
            },
            move |entry, result| rule.grant(entry, amount, limit, result.is_ok()),
        )?)
    }

    /// Counts `amount`, whatever the key's count is.
    ///
    /// # Errors
    /// If the key is new and the window holds its `max_keys`.
    #[inline]
    pub fn add<Q>(&self, key: &Q, amount: u64) -> Result<(), MapFull>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let (rule, amount) = (self.rule, amount.min(UNLIMITED));
        let count = move |entry: &mut Locked<'_, Counts>| {
            rule.prepare(entry, amount, UNLIMITED);
            rule.count(entry, amount);
        };
        self.table.write(
            key,
            move |grant, count, now| match rule.step(grant, count, now, amount, UNLIMITED) {
                Step::Write(count, _) => Step::Write(count, Ok(())),
                Step::Answer(_) | Step::Lock => Step::Lock,
            },
            move |key| {
                let shared = self.table.try_shared(key, |entry, now| {
                    rule.decide_shared(entry, now, amount, UNLIMITED)?.ok()
                });
                shared.map_or_else(|| out_of_line(move || self.table.upsert(key, count)), Ok)
            },
            move |entry, _| rule.grant(entry, amount, UNLIMITED, true),
        )
    }

    /// The key's count by the window's rule, with every add that happened before this call.
    #[must_use]
    pub fn get<Q>(&self, key: &Q) -> u64
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.measure(key, Rule::used).min(MAX_UNITS)
    }

    /// The largest amount that [`try_add`](Self::try_add) would admit now under this limit.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let requests = hotcount::Window::<String>::new(Duration::from_secs(60));
    /// requests.try_add("ada", 3, 10)?;
    /// assert_eq!(requests.remaining("ada", 10), 7);
    /// assert!(requests.reset_after("ada") > Duration::ZERO);
    /// # Ok::<(), hotcount::WindowError>(())
    /// ```
    #[must_use]
    pub fn remaining<Q>(&self, key: &Q, limit: u64) -> u64
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        limit.min(UNLIMITED).saturating_sub(self.get(key))
    }

    /// The time until the key's count is 0 again, unless more is counted. In a sliding window, some
    /// of the limit may come free before then.
    #[must_use]
    pub fn reset_after<Q>(&self, key: &Q) -> Duration
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        Duration::from_nanos(self.measure(key, Rule::until_empty))
    }

    /// What `measure` makes of the key's present tally, or 0 for a key that has none.
    #[inline]
    fn measure<Q>(&self, key: &Q, measure: impl FnOnce(Rule, &Tally, Tick) -> u64) -> u64
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let measured = self.table.read(key, |entry, now| {
            let mut tally = entry.value.get();
            entry.shards().for_each(|(grant, count)| tally.settle(grant, count));
            measure(self.rule, &self.rule.rolled(tally, now.get()), now.get())
        });
        measured.unwrap_or(0)
    }

    /// How many keys it holds: those whose counts still matter, and in a sliding window those
    /// that started afresh less than a period ago.
    #[must_use]
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Whether it holds no key.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<K: Hash + Eq, S: BuildHasher> fmt::Debug for Window<K, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window")
            .field("period", &Duration::from_nanos(self.rule.period))
            .field("sliding", &self.rule.sliding)
            .field("len", &self.len())
            .finish()
    }
}
