//! The acknowledged calls of one name that wait for a batch.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::batch_size::CALLS_PER_KEY;
use super::client::shut_down;
use crate::RandomState;
use crate::store::contract::{Answer, Call, Refusal};
use crate::store::{Error, ErrorKind};

/// The most calls in one batch. This bounds its receipt and how long it holds its rows.
pub(super) const CALLS_PER_BATCH: usize = 2048;

/// The most sold-out keys that are remembered. Forgetting one costs a single write.
const MAX_SOLD_OUT: usize = 4096;

/// A call's place in the order of arrival.
pub(super) type Ticket = u64;

pub(super) type Reply = Result<Answer, Error>;

/// A call that has been queued, and where its reply will come.
pub(super) type Queued = (Ticket, oneshot::Receiver<Reply>);

/// A call, and the way back to its caller.
pub(super) struct Waiter<K> {
    ticket: Ticket,
    key: K,
    call: Call,
    reply: oneshot::Sender<Reply>,
}

impl<K> Waiter<K> {
    /// Whether the call gives back units of a limit. Nobody would repeat it, so it waits for the store
    /// through failures and shutdown, and whether or not its caller does.
    fn gives_back(&self) -> bool {
        matches!(self.call, Call::Settle { .. } | Call::Refund(_))
    }

    fn is_abandoned(&self) -> bool {
        self.reply.is_closed() && !self.gives_back()
    }

    pub(super) fn call(&self) -> &Call {
        &self.call
    }

    pub(super) fn answer(self, reply: Reply) {
        // The caller may have given up.
        let _ = self.reply.send(reply);
    }
}

pub(super) struct CallQueue<K> {
    state: Mutex<State<K>>,
    capacity: usize,
    changed: Notify,
}

struct State<K> {
    /// A call that is in here has not been applied.
    waiting: BTreeMap<Ticket, Waiter<K>>,
    last_ticket: Ticket,
    closed: bool,
    /// Keys whose last take was refused: their next takes try a read before a write.
    sold_out: HashSet<K>,
}

impl<K> State<K> {
    fn insert(&mut self, key: K, call: Call) -> Queued {
        let (reply, replied) = oneshot::channel();
        self.last_ticket += 1;
        let ticket = self.last_ticket;
        self.waiting.insert(ticket, Waiter { ticket, key, call, reply });
        (ticket, replied)
    }

    /// Fails every call that does not give units back.
    fn fail_all(&mut self, error: &Error) {
        for (_, waiter) in self.waiting.extract_if(.., |_, waiter| !waiter.gives_back()) {
            waiter.answer(Err(error.clone()));
        }
    }
}

impl<K: Hash + Ord + Clone> CallQueue<K> {
    pub(super) fn new(capacity: usize) -> Self {
        let (waiting, last_ticket, closed, sold_out) = Default::default();
        let state = Mutex::new(State { waiting, last_ticket, closed, sold_out });
        Self { state, capacity, changed: Notify::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.state.lock().waiting.len()
    }

    pub(super) fn last_ticket(&self) -> Ticket {
        self.state.lock().last_ticket
    }

    pub(super) fn check_open(&self) -> Result<(), Error> {
        if self.state.lock().closed { Err(shut_down()) } else { Ok(()) }
    }

    /// Fails if `push` would.
    pub(super) fn check_room(&self) -> Result<(), Error> {
        self.check(&self.state.lock())
    }

    fn check(&self, state: &State<K>) -> Result<(), Error> {
        if state.closed {
            return Err(shut_down());
        }
        if state.waiting.len() >= self.capacity {
            let message =
                format!("{} acknowledged calls are already waiting for the store", self.capacity);
            return Err(Error::new(ErrorKind::Full, message));
        }
        Ok(())
    }

    pub(super) fn push(&self, key: K, call: Call) -> Result<Queued, Error> {
        let mut state = self.state.lock();
        self.check(&state)?;
        let queued = state.insert(key, call);
        drop(state);
        self.wake();
        Ok(queued)
    }

    /// Queues a call that gives back what an earlier one got, even if the queue is full or closed.
    /// Each such call follows one that had room, which bounds them.
    pub(super) fn push_return(&self, key: K, call: Call) -> Queued {
        let queued = self.state.lock().insert(key, call);
        self.wake();
        queued
    }

    /// True if the call was still waiting, and so will never be applied.
    pub(super) fn cancel(&self, ticket: Ticket) -> bool {
        self.state.lock().waiting.remove(&ticket).is_some()
    }

    /// Tells the task that sends calls to look at the queue again.
    pub(super) fn wake(&self) {
        self.changed.notify_one();
    }

    pub(super) async fn woken(&self) {
        self.changed.notified().await;
    }

    /// Takes the oldest calls on up to `max_keys` keys that are ready, by key.
    pub(super) fn take(
        &self,
        max_keys: usize,
        mut is_ready: impl FnMut(&K) -> bool,
    ) -> BTreeMap<K, Vec<Waiter<K>>> {
        let (mut groups, mut state) = (BTreeMap::<K, Vec<_>>::new(), self.state.lock());
        let (mut decided, mut room) = (HashMap::<_, _, RandomState>::default(), max_keys);
        let goes = |_: &Ticket, waiter: &mut Waiter<K>| {
            // Deciding once for each key keeps its calls in order.
            waiter.is_abandoned()
                || decided.get(&waiter.key).copied().unwrap_or_else(|| {
                    let goes = room > 0 && is_ready(&waiter.key);
                    room -= usize::from(goes);
                    *decided.entry(waiter.key.clone()).or_insert(goes)
                })
        };
        let wanted =
            state.waiting.extract_if(.., goes).filter(|(_, waiter)| !waiter.is_abandoned());
        for (_, waiter) in wanted.take(CALLS_PER_BATCH.min(max_keys * CALLS_PER_KEY)) {
            match groups.get_mut(&waiter.key) {
                Some(group) => group.push(waiter),
                None => _ = groups.insert(waiter.key.clone(), vec![waiter]),
            }
        }
        groups
    }

    /// Returns calls that were not applied to their places.
    pub(super) fn put_back(&self, waiters: Vec<Waiter<K>>) {
        let mut state = self.state.lock();
        state.waiting.extend(waiters.into_iter().map(|waiter| (waiter.ticket, waiter)));
        if state.closed {
            state.fail_all(&shut_down());
        }
    }

    /// Gives a key's callers their answers, and remembers whether it is sold out.
    pub(super) fn answer(&self, key: K, waiters: Vec<Waiter<K>>, answers: &[Answer]) {
        if answers.contains(&Answer::Refused(Refusal::Insufficient)) {
            let sold_out = &mut self.state.lock().sold_out;
            if sold_out.len() >= MAX_SOLD_OUT {
                sold_out.clear();
            }
            sold_out.insert(key);
        }
        waiters.into_iter().zip(answers).for_each(|(waiter, answer)| waiter.answer(Ok(*answer)));
    }

    /// Takes the groups that are all takes of a sold-out key. Every key among the groups stops
    /// counting as sold out, until a take is refused again.
    pub(super) fn take_sold_out(
        &self,
        groups: &mut BTreeMap<K, Vec<Waiter<K>>>,
    ) -> Vec<(K, Vec<Waiter<K>>)> {
        let is_take = |waiter: &Waiter<K>| matches!(waiter.call, Call::Take { .. });
        let sold_out = &mut self.state.lock().sold_out;
        if sold_out.is_empty() {
            return Vec::new();
        }
        groups
            .extract_if(.., |key, group| sold_out.remove(key) && group.iter().all(is_take))
            .collect()
    }

    /// Keeps the calls that another attempt may yet serve, and gives the others the error. Returns
    /// the key of one that was waiting.
    pub(super) fn after_failure(&self, error: &Error) -> Option<K> {
        let mut state = self.state.lock();
        let key = state.waiting.values().next().map(|waiter| waiter.key.clone());
        match error.kind() {
            kind if error.is_transient() || kind == ErrorKind::WentBackInTime => {
                state.waiting.retain(|_, waiter| !waiter.is_abandoned());
            }
            // The batch in flight is in doubt, but these calls were never sent.
            ErrorKind::OutcomeUnknown => {
                state.fail_all(&error.clone().with_kind(ErrorKind::Invalid))
            }
            _ => state.fail_all(error),
        }
        key
    }

    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.fail_all(&shut_down());
    }

    /// Drops the calls that a closed queue still holds, when nothing will send them any more, and
    /// tells whether there were any.
    pub(super) fn clear(&self) -> bool {
        !std::mem::take(&mut self.state.lock().waiting).is_empty()
    }
}
