//! Group commit: acknowledged calls that arrive while one batch is in flight form the next.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::health::Health;
use super::lane::Load;
use super::series::Series;
use super::shared::{Backoff, shut_down};
use super::{StoreKey, key};
use crate::keyed::pending::Lane;
use crate::store::contract::{Answer, Call, Limits, Outcome, Refusal, decide};
use crate::store::{Error, ErrorKind};

/// Bounds a batch's receipt and how long it holds its rows.
const CALLS_PER_BATCH: usize = 2048;

/// How long a key whose row was locked stays out of batches, so that it does not slow the rest.
const REST: Duration = Duration::from_millis(100);

/// tokio runs some 60 tasks in a yield, so this lets a full batch of callers through.
const MAX_YIELDS: usize = 32;

/// Sold-out keys remembered. Forgetting one costs a single write.
const MAX_SOLD_OUT: usize = 4096;

pub(super) struct Waiter<K> {
    ticket: u64,
    key: K,
    call: Call,
    reply: oneshot::Sender<Result<Answer, Error>>,
}

pub(super) struct Queue<K> {
    /// By order of arrival. A call that is in here has not been applied.
    waiting: BTreeMap<u64, Waiter<K>>,
    tickets: u64,
    closed: bool,
    /// Keys whose last take was refused: their next takes try a read before a write.
    sold_out: HashSet<K>,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        Self { waiting: BTreeMap::new(), tickets: 0, closed: false, sold_out: HashSet::new() }
    }
}

impl<K> Queue<K> {
    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn close(&mut self) {
        self.closed = true;
        self.fail_all(&shut_down());
    }

    /// Keeps the calls that another attempt may yet serve, and gives the others the error.
    fn after_failure(&mut self, error: &Error) {
        match error.kind() {
            kind if error.is_transient() || kind == ErrorKind::WentBackInTime => {
                self.waiting.retain(|_, waiter| !waiter.reply.is_closed());
            }
            // The batch in flight is in doubt, but these calls were never sent.
            ErrorKind::OutcomeUnknown => {
                self.fail_all(&error.clone().with_kind(ErrorKind::Invalid))
            }
            _ => self.fail_all(error),
        }
    }

    fn fail_all(&mut self, error: &Error) {
        for waiter in std::mem::take(&mut self.waiting).into_values() {
            waiter.answer(Err(error.clone()));
        }
    }

    fn put_back(&mut self, waiters: Vec<Waiter<K>>) {
        self.waiting.extend(waiters.into_iter().map(|waiter| (waiter.ticket, waiter)));
        if self.closed {
            self.close();
        }
    }
}

impl<K> Waiter<K> {
    fn answer(self, answer: Result<Answer, Error>) {
        // The caller may have given up.
        let _ = self.reply.send(answer);
    }
}

impl<K> Load<K> {
    pub(super) fn calls(&self) -> Vec<Call> {
        let buffered = (self.delta != 0).then_some(Call::Add { id: None, delta: self.delta });
        buffered.into_iter().chain(self.waiters.iter().map(|waiter| waiter.call.clone())).collect()
    }
}

impl<K: StoreKey> Series<K> {
    /// Queues a call and waits for its answer. A refusal is an error.
    pub(super) async fn call(&self, key: &K::Borrowed, call: Call) -> Result<Answer, Error> {
        self.shared.store.check_calls()?;
        key::check(key)?;
        let (options, (reply, mut answer)) = (&self.shared.options, oneshot::channel());
        let ticket = {
            let (key, mut queue) = (key.to_owned(), self.queue.lock());
            if queue.closed {
                return Err(shut_down());
            }
            if queue.len() >= options.max_queued_calls {
                let message =
                    format!("{} acknowledged calls are already waiting for the store", queue.len());
                return Err(Error::new(ErrorKind::Full, message));
            }
            queue.tickets += 1;
            let ticket = queue.tickets;
            queue.waiting.insert(ticket, Waiter { ticket, key, call, reply });
            ticket
        };
        self.wake_calls.notify_one();
        match timeout(options.timeout, &mut answer).await {
            Ok(Ok(Ok(Answer::Refused(refusal)))) => Err(refusal.error()),
            Ok(Ok(answer)) => answer,
            Ok(Err(_)) => Err(Error::new(
                ErrorKind::OutcomeUnknown,
                "the engine stopped before the store answered",
            )),
            Err(_) => {
                let unsent = self.queue.lock().waiting.remove(&ticket).is_some();
                Err(self.call_timed_out(unsent))
            }
        }
    }

    /// Names the fault that has been holding up this name's writes, if there is one.
    fn call_timed_out(&self, unsent: bool) -> Error {
        let kind = if unsent { ErrorKind::Unavailable } else { ErrorKind::OutcomeUnknown };
        let lanes = [Lane::Calls, Lane::Flush].map(|lane| &self.track(lane).health);
        match lanes.into_iter().chain([&self.shared.reachability]).find_map(Health::error) {
            Some(cause) => {
                let limit = self.shared.options.timeout;
                cause.context(format_args!("the call timed out after {limit:?}")).with_kind(kind)
            }
            None => self.shared.timed_out(kind),
        }
    }

    /// Answers a key's callers by its outcome. With none, they get `failure` or are queued again.
    pub(super) fn reply(&self, load: Load<K>, outcome: Option<&Outcome>, failure: Option<&Error>) {
        let Load { key, delta, waiters } = load;
        match (outcome, failure) {
            (Some(Outcome::Answered(answers)), _) => {
                self.note_stock(key, answers);
                for (waiter, answer) in
                    waiters.into_iter().zip(answers.iter().skip(usize::from(delta != 0)))
                {
                    waiter.answer(Ok(*answer));
                }
            }
            (Some(Outcome::Rejected(refusal)), _) => {
                waiters.into_iter().for_each(|w| w.answer(Err(refusal.error())))
            }
            (None, Some(error)) => waiters.into_iter().for_each(|w| w.answer(Err(error.clone()))),
            (Some(Outcome::Deferred), _) | (None, None) => self.queue.lock().put_back(waiters),
        }
    }

    fn note_stock(&self, key: K, answers: &[Answer]) {
        let sold_out = &mut self.queue.lock().sold_out;
        if answers.contains(&Answer::Refused(Refusal::Insufficient)) {
            if sold_out.len() >= MAX_SOLD_OUT {
                sold_out.clear();
            }
            sold_out.insert(key);
        }
    }

    pub(super) async fn answer_forever(self: Arc<Self>) {
        let (mut backoff, mut resting) = (Backoff::new(), HashMap::new());
        loop {
            match self.send_calls(&mut resting).await {
                Ok(true) => {
                    backoff = Backoff::new();
                    self.let_callers_return().await;
                }
                Ok(false) if self.queue.lock().len() == 0 => self.wake_calls.notified().await,
                // Every waiting key is resting, or has earlier adds in a flush's batch.
                Ok(false) => _ = timeout(REST, self.wake_calls.notified()).await,
                Err(error) => {
                    self.queue.lock().after_failure(&error);
                    backoff.pause().await;
                }
            }
        }
    }

    /// Lets the callers just answered make their next calls. Otherwise the first few back would
    /// take a transaction to themselves, and the rest wait it out. It yields, and sets no timer.
    async fn let_callers_return(&self) {
        for _ in 0..MAX_YIELDS {
            let before = self.queue.lock().len();
            tokio::task::yield_now().await;
            let waiting = self.queue.lock().len();
            if waiting <= before || waiting >= CALLS_PER_BATCH {
                break;
            }
        }
    }

    /// Sends one batch. False if there was nothing that could go.
    async fn send_calls(&self, resting: &mut HashMap<K, Instant>) -> Result<bool, Error> {
        let track = self.track(Lane::Calls);
        let _driver = track.driver.lock().await;
        let mut answered = false;
        if track.state.lock().flight.is_none() {
            if self.queue.lock().len() == 0 {
                return Ok(false);
            }
            self.ensure_writer(Lane::Calls).await?;
            resting.retain(|_, until| Instant::now() < *until);
            let mut groups = self.next_groups(resting);
            answered = self.refuse_from_a_read(&mut groups).await?;
            self.board(Lane::Calls, || {
                groups.into_iter().filter_map(|group| self.load_with_adds(group)).collect()
            })?;
        }
        let sending = track.state.lock().flight.is_some();
        let deferred = self.deliver(Lane::Calls).await?;
        resting.extend(deferred.into_iter().map(|key| (key, Instant::now() + REST)));
        Ok(answered || sending)
    }

    /// Takes the oldest calls that can go, by key.
    fn next_groups(&self, resting: &HashMap<K, Instant>) -> BTreeMap<K, Vec<Waiter<K>>> {
        let (mut groups, mut queue) = (BTreeMap::<K, Vec<_>>::new(), self.queue.lock());
        let mut ready = HashMap::new();
        let can_go = |_: &u64, waiter: &mut Waiter<K>| {
            let key = &waiter.key;
            // Decided once for each key, which keeps its calls in order.
            let ready = ready.get::<K>(key).copied().unwrap_or_else(|| {
                let behind_flush = self.buffer.is_in_flight(key, Lane::Flush);
                if behind_flush {
                    self.nudge_flush();
                }
                *ready
                    .entry(key.clone())
                    .or_insert(!behind_flush && !resting.contains_key::<K>(key))
            });
            ready || waiter.reply.is_closed()
        };
        let wanted =
            queue.waiting.extract_if(.., can_go).filter(|(_, waiter)| !waiter.reply.is_closed());
        for (_, waiter) in wanted.take(CALLS_PER_BATCH) {
            match groups.get_mut::<K>(&waiter.key) {
                Some(group) => group.push(waiter),
                None => _ = groups.insert(waiter.key.clone(), vec![waiter]),
            }
        }
        groups
    }

    fn load_with_adds(&self, (key, waiters): (K, Vec<Waiter<K>>)) -> Option<Load<K>> {
        let claim = self.buffer.claim_for_call(&key);
        if claim.incomplete {
            self.queue.lock().put_back(waiters);
            // Adds beyond an `i64` go ahead of the calls, a piece to a batch.
            return (claim.delta != 0).then_some(Load {
                key,
                delta: claim.delta,
                waiters: Vec::new(),
            });
        }
        Some(Load { key, delta: claim.delta, waiters })
    }

    /// Answers takes of sold-out keys from one read, begun after all of their calls, unless it
    /// shows that one of a key's takes has succeeded or could now. True if it answered any.
    async fn refuse_from_a_read(
        &self,
        groups: &mut BTreeMap<K, Vec<Waiter<K>>>,
    ) -> Result<bool, Error> {
        let is_take = |waiter: &Waiter<K>| matches!(waiter.call, Call::Take { .. });
        let hopeless: Vec<Load<K>> = {
            let sold_out = &mut self.queue.lock().sold_out;
            let hopeless = groups.extract_if(.., |key, group| {
                sold_out.remove::<K>(key) && group.iter().all(is_take)
            });
            hopeless.map(|(key, waiters)| Load { key, delta: 0, waiters }).collect()
        };
        if hopeless.is_empty() {
            return Ok(false);
        }
        let keys: Vec<_> = hopeless.iter().map(|load| load.key.clone().into_key()).collect();
        let requests: Vec<_> = std::iter::zip(&keys, &hopeless)
            .flat_map(|(key, load)| {
                load.waiters.iter().filter_map(|w| Some((key.clone(), w.call.id()?.to_owned())))
            })
            .collect();
        let snapshot = match self
            .shared
            .ask(self.shared.store.read(&self.name, &[], &keys, &requests))
            .await
        {
            Ok(snapshot) => snapshot,
            Err(error) => {
                let all = hopeless
                    .into_iter()
                    .map(|load| load.waiters)
                    .chain(std::mem::take(groups).into_values());
                all.for_each(|waiters| self.queue.lock().put_back(waiters));
                return Err(error);
            }
        };
        for ((load, key), value) in hopeless.into_iter().zip(keys).zip(snapshot.values) {
            let stored = |id: &str| snapshot.records.get(&(key.clone(), id.to_owned())).copied();
            let decision = decide(value, Limits::WIDEST, &load.calls(), stored);
            // A read can see a take that is not yet as durable as a commit, so a winner who retries
            // is confirmed by a write.
            if decision.answers.iter().all(|answer| matches!(answer, Answer::Refused(_))) {
                self.cache.write().outdate(&load.key);
                self.reply(load, Some(&Outcome::Answered(decision.answers)), None);
            } else {
                groups.insert(load.key, load.waiters);
            }
        }
        Ok(true)
    }
}
