//! A lane's ledger entry and its one batch in flight.
//!
//! Every step leaves the lane valid, so whoever drives it may be cancelled at any await: the next
//! driver finds the batch in doubt and sends it again unchanged.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::StoreKey;
use super::calls::Waiter;
use super::health::Health;
use super::series::Series;
use super::shared::{Rejected, shut_down};
use crate::keyed::pending::Lane;
use crate::shards::random;
use crate::store::contract::{Answer, Applied, Batch, Outcome, Receipt, Refusal, Work, Writer};
use crate::store::{Error, ErrorKind, Key};

/// Keys settled under one hold of the cache's lock, which reads wait for.
const KEYS_PER_LOCK: usize = 256;

/// The last batch whose receipt has been acted on.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Position {
    pub(super) writer: Option<Writer>,
    pub(super) number: u64,
}

/// One key's share of a batch.
pub(super) struct Load<K> {
    pub(super) key: K,
    /// Buffered adds that travel in the batch; with calls, as the first of them.
    pub(super) delta: i64,
    pub(super) waiters: Vec<Waiter<K>>,
}

pub(super) struct Flight<K> {
    pub(super) batch: Arc<Batch>,
    /// In the order of the batch's keys.
    pub(super) loads: Vec<Load<K>>,
    /// Whether an earlier attempt may have been applied.
    in_doubt: bool,
}

pub(super) struct State<K> {
    pub(super) flight: Option<Flight<K>>,
    /// Set when a shutdown has handed this lane's batch numbers to the user.
    pub(super) saved: bool,
    /// When the writer's entry was last registered or renewed, at the earliest.
    renewed: Instant,
}

pub(super) struct Track<K> {
    /// Held by whoever is sending on this lane.
    pub(super) driver: tokio::sync::Mutex<()>,
    pub(super) state: Mutex<State<K>>,
    pub(super) position: watch::Sender<Position>,
    pub(super) health: Health,
}

impl<K> Track<K> {
    pub(super) fn new() -> Self {
        let state = Mutex::new(State { flight: None, saved: false, renewed: Instant::now() });
        let (driver, position, health) = Default::default();
        Self { driver, state, position, health }
    }

    pub(super) fn note_renewal(&self, writer: Writer, asked: Instant) {
        let mut state = self.state.lock();
        if self.position.borrow().writer == Some(writer) {
            state.renewed = asked;
        }
    }
}

/// What becomes of a load.
#[derive(Clone)]
enum Fate {
    Stored,
    Again,
    Lost(Error),
}

impl Fate {
    /// What a ledger's reply means for the keys that it speaks of.
    fn after(reply: &Applied, was_in_doubt: bool) -> Self {
        match reply {
            Applied::Receipt(_) => Self::Stored,
            Applied::Gap => Self::Again,
            Applied::UnknownWriter if !was_in_doubt => Self::Again,
            // With no entry to show that the batch was not applied, sending it again could double it.
            Applied::UnknownWriter | Applied::Superseded | Applied::Split(_) => {
                Self::Lost(untold())
            }
        }
    }
}

fn untold() -> Error {
    let message = "the ledger no longer tells whether this batch was applied";
    Error::new(ErrorKind::OutcomeUnknown, message)
}

pub(super) fn new_writer() -> Writer {
    Writer::from(random::seed()) << 64 | Writer::from(random::seed())
}

/// Why the buffered adds of a key with this outcome were turned away, if they were.
pub(super) fn refusal_of_delta(outcome: &Outcome) -> Option<Refusal> {
    match outcome {
        Outcome::Rejected(refusal) => Some(*refusal),
        Outcome::Answered(answers) => match answers.first() {
            Some(Answer::Refused(refusal)) => Some(*refusal),
            _ => None,
        },
        Outcome::Deferred => None,
    }
}

impl<K: StoreKey> Series<K> {
    pub(super) fn track(&self, lane: Lane) -> &Track<K> {
        &self.tracks[lane as usize]
    }

    pub(super) fn positions(&self) -> [Position; 2] {
        self.tracks.each_ref().map(|track| *track.position.borrow())
    }

    /// The caller drives the lane, or has not shared the series yet.
    pub(super) async fn ensure_writer(&self, lane: Lane) -> Result<(), Error> {
        if self.positions()[lane as usize].writer.is_none() {
            let (shared, track) = (&self.shared, self.track(lane));
            let (writer, asked) = (new_writer(), Instant::now());
            let registered =
                shared.ask(shared.store.register(writer, shared.options.keep_ledger)).await;
            shared.note_write(&track.health, &registered);
            registered?;
            track.position.send_replace(Position { writer: Some(writer), number: 0 });
            track.note_renewal(writer, asked);
        }
        Ok(())
    }

    /// Makes the next batch of an idle lane that has a writer. `load` claims sorted keys from the
    /// buffer; it runs under the lane's lock, so a shutdown finds each add in exactly one place.
    pub(super) fn board(
        &self,
        lane: Lane,
        load: impl FnOnce() -> Vec<Load<K>>,
    ) -> Result<(), Error> {
        self.board_if(lane, || Some(load()).filter(|loads| !loads.is_empty()))
    }

    fn board_if(
        &self,
        lane: Lane,
        load: impl FnOnce() -> Option<Vec<Load<K>>>,
    ) -> Result<(), Error> {
        let mut state = self.track(lane).state.lock();
        let Position { writer, number } = self.positions()[lane as usize];
        let writer = writer.filter(|_| !state.saved).ok_or_else(shut_down)?;
        let Some(loads) = load() else { return Ok(()) };
        let key = |load: &Load<K>| load.key.clone().into_key();
        let work = match lane {
            Lane::Flush => Work::Adds(loads.iter().map(|load| (key(load), load.delta)).collect()),
            Lane::Calls => {
                Work::Calls(loads.iter().map(|load| (key(load), load.calls())).collect())
            }
        };
        let (name, keep_ids) = (Arc::clone(&self.name), self.shared.options.keep_ids);
        let batch =
            Arc::new(Batch { name, writer, number: number + 1, work, may_defer: true, keep_ids });
        state.flight = Some(Flight { batch, loads, in_doubt: false });
        Ok(())
    }

    /// Sends the batch that is in flight, if there is one, and then a batch with no keys.
    pub(super) async fn send_empty_batch(&self, lane: Lane) -> Result<(), Error> {
        let _driver = self.track(lane).driver.lock().await;
        self.deliver(lane).await?;
        self.ensure_writer(lane).await?;
        self.board_if(lane, || Some(Vec::new()))?;
        self.deliver(lane).await.map(drop)
    }

    /// Sends the lane's batch once, if it has one, and returns the keys that the store deferred.
    pub(super) async fn deliver(&self, lane: Lane) -> Result<Vec<K>, Error> {
        let track = self.track(lane);
        let attempt = track.state.lock().flight.as_mut().map(|flight| {
            (Arc::clone(&flight.batch), std::mem::replace(&mut flight.in_doubt, true))
        });
        let Some((batch, was_in_doubt)) = attempt else { return Ok(Vec::new()) };
        let reply = self.shared.apply(&batch).await;
        self.shared.note_write(&track.health, &reply);
        let applied = match reply {
            Ok(Applied::Receipt(receipt)) => {
                self.shared.stats.lock().batches += 1;
                let position = Position { writer: Some(batch.writer), number: batch.number };
                return self.settle(lane, receipt, |_| &Fate::Stored, Some(position), None);
            }
            Err(error) if was_in_doubt || error.kind() == ErrorKind::OutcomeUnknown => {
                return Err(error);
            }
            // It was never applied, so its number is free again and its keys may be regrouped.
            Err(error) => {
                let lasting = Some(&error).filter(|error| !error.is_transient());
                self.settle(lane, Receipt::default(), |_| &Fate::Again, None, lasting)?;
                return Err(error);
            }
            Ok(applied) => applied,
        };
        // The writer ends here. Keys go again only from the parts that did not apply them.
        let mut fates = HashMap::new();
        let usual = if let Applied::Split(parts) = &applied {
            for (keys, reply) in parts {
                let keys = keys.iter().cloned().filter_map(K::from_key);
                fates.extend(keys.map(|key| (key, Fate::after(reply, was_in_doubt))));
            }
            Fate::Lost(untold())
        } else {
            Fate::after(&applied, was_in_doubt)
        };
        let error = self.report_ended_writer(lane, &batch, &applied, was_in_doubt);
        let fate = |key: &K| fates.get::<K>(key).unwrap_or(&usual);
        self.settle(lane, Receipt(applied.into_outcomes()), fate, Some(Position::default()), None)?;
        self.cache.write().clear();
        Err(error)
    }

    /// Logs and counts why the ledger did not take the batch, and returns that as an error.
    fn report_ended_writer(
        &self,
        lane: Lane,
        batch: &Batch,
        applied: &Applied,
        was_in_doubt: bool,
    ) -> Error {
        let [gap, unknown] =
            [Applied::Gap, Applied::UnknownWriter].map(|reply| applied.replies().contains(&&reply));
        // Half of the entry's life, since the store's clock is not ours.
        let since_renewal = self.track(lane).state.lock().renewed.elapsed();
        let may_have_expired = since_renewal > self.shared.options.keep_ledger / 2;
        if gap || (unknown && !may_have_expired && batch.number > 1) {
            let error = self.shared.note_lost_commits(&self.name.name);
            if lane == Lane::Flush {
                *self.unreported_loss.lock() = Some(error.clone());
            }
            return error;
        }
        let error = match unknown && !was_in_doubt {
            true => {
                Error::new(ErrorKind::Unavailable, "the ledger entry is gone; a new one follows")
            }
            false => untold(),
        };
        self.shared.note_error(&error);
        error
    }

    /// Ends the flight. Keys that the receipt does not list meet the `usual` fate. Callers whose
    /// keys go again are queued again, or given the `lasting` error.
    fn settle<'a>(
        &self,
        lane: Lane,
        receipt: Receipt,
        usual: impl Fn(&K) -> &'a Fate,
        position: Option<Position>,
        lasting: Option<&Error>,
    ) -> Result<Vec<K>, Error> {
        let mut state = self.track(lane).state.lock();
        let Flight { batch, mut loads, .. } = state.flight.take().ok_or_else(shut_down)?;
        let typed = |(key, outcome): (Key, Outcome)| Some((K::from_key(key)?, outcome));
        let outcomes: HashMap<K, Outcome> = receipt.0.into_iter().filter_map(typed).collect();
        let (mut again, mut rejects) = (Vec::new(), Vec::new());
        for loads in loads.chunks(KEYS_PER_LOCK) {
            let mut cache = self.cache.write();
            for Load { key, delta, waiters } in loads {
                let fate = match outcomes.get::<K>(key) {
                    None => usual(key).clone(),
                    Some(Outcome::Deferred) => Fate::Again,
                    Some(outcome) => {
                        refusal_of_delta(outcome).map_or(Fate::Stored, |r| Fate::Lost(r.error()))
                    }
                };
                if *delta != 0 {
                    self.buffer.land(key, lane, matches!(fate, Fate::Again));
                }
                if !waiters.is_empty() {
                    cache.outdate(key);
                }
                match fate {
                    Fate::Stored => cache.note_stored(key, lane, batch.number, *delta),
                    Fate::Again => again.push(key.clone()),
                    Fate::Lost(_) if *delta == 0 => {}
                    Fate::Lost(cause) => {
                        let (name, key) = (self.name.name.clone(), key.clone().into_key());
                        rejects.push(Rejected { name, key, delta: *delta, cause });
                    }
                }
            }
        }
        if let Some(position) = position {
            self.track(lane).position.send_replace(position);
        }
        drop(state);
        for rejected in &rejects {
            self.shared.reject(rejected);
        }
        for load in loads.drain(..).filter(|load| !load.waiters.is_empty()) {
            let failure =
                if let Fate::Lost(error) = usual(&load.key) { Some(error) } else { lasting };
            let outcome = outcomes.get::<K>(&load.key);
            self.reply(load, outcome, failure);
        }
        if lane == Lane::Flush {
            self.wake_calls.notify_one();
        }
        Ok(again)
    }

    /// Wakes the flush task if a batch of its lane waits with nobody sending it.
    pub(super) fn nudge_flush(&self) {
        if self.track(Lane::Flush).driver.try_lock().is_ok() {
            self.wake_flush.notify_one();
        }
    }
}
