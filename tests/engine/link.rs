//! One engine's way to the in-memory database, with the faults of a network.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use hotcount::store::contract::{
    Applied, Batch, Bookmark, Capabilities, FoundHolds, HoldQuery, Name, Rows, Snapshot, Store,
    StoredName, Writer,
};
use hotcount::store::memory::Database;
use hotcount::store::{Connection, Error, ErrorKind, Key};
use parking_lot::{Mutex, MutexGuard};
use rand::RngExt;
use rand::rngs::StdRng;
use tokio::time::sleep;

/// What befalls one request. Times are in milliseconds.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The time on the way there, and on the way back.
    Slow(u64, u64),
    /// It is turned away, and the caller knows.
    Refused,
    /// It never arrives, and the caller cannot tell.
    LostRequest,
    LostReply,
    /// The caller hears of a failure now, and the batch arrives this much later.
    Late(u64),
}

/// Why a store that answers reads takes no writes.
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    ReadOnly,
    /// Waiting does not mend it.
    Lasting,
}

/// Longer than any test.
pub const NEVER: u64 = 1 << 32;

#[derive(Default)]
pub struct Plan {
    /// For the next batches.
    pub on_apply: VecDeque<Fault>,
    /// For the next reads.
    pub on_read: VecDeque<Fault>,
    /// Refuses every request that has no fault of its own.
    pub down: bool,
    /// Leaves every request that has no fault of its own unanswered for good.
    pub black_hole: bool,
    /// Makes the engine ask for the time, as it must ask a server.
    pub hides_clock: bool,
    /// How far the clock that is not hidden is behind the store's.
    pub clock_lag: Duration,
    pub refusing_writes: Option<Refusal>,
    /// Picks faults for the rest.
    pub dice: Option<StdRng>,
    /// Every attempt, whatever became of it.
    pub batches: Vec<Batch>,
    /// The requests that carried those batches.
    pub transactions: usize,
    pub reads: usize,
    reads_under_way: usize,
    pub most_reads_at_once: usize,
    /// Added to every request.
    pub round_trip: Duration,
    /// What each key of a batch takes. A batch whose caller gives up meanwhile commits all the same.
    pub per_key: Duration,
    /// The server cancels a transaction of more keys, as its limit on a statement's time would.
    pub most_keys: Option<u32>,
}

#[derive(Clone, Default)]
pub struct Link {
    database: Arc<Mutex<Database>>,
    plan: Arc<Mutex<Plan>>,
}

fn roll(dice: &mut StdRng) -> Fault {
    match dice.random_range(0..100) {
        0..4 => Fault::Refused,
        4..8 => Fault::LostRequest,
        8..14 => Fault::LostReply,
        14..20 => Fault::Late(dice.random_range(0..400)),
        20 => Fault::Slow(NEVER, 0),
        21 => Fault::Slow(0, NEVER),
        _ => Fault::Slow(dice.random_range(0..15), dice.random_range(0..15)),
    }
}

async fn pause(millis: u64) {
    match millis {
        0 => tokio::task::yield_now().await,
        _ => sleep(Duration::from_millis(millis)).await,
    }
}

impl Link {
    /// A sound link to the same database.
    pub fn another(&self) -> Self {
        Self { database: Arc::clone(&self.database), plan: Arc::default() }
    }

    pub fn connection(&self) -> Connection {
        Connection::new(Arc::new(self.clone()))
    }

    pub fn plan(&self) -> MutexGuard<'_, Plan> {
        self.plan.lock()
    }

    pub fn database(&self) -> MutexGuard<'_, Database> {
        self.database.lock()
    }

    pub fn rows(&self, name: &str) -> Rows {
        self.database().scan(name, None, usize::MAX)
    }

    pub fn value(&self, name: &str, key: &Key) -> i64 {
        self.database().read(name, &[], std::slice::from_ref(key), &[]).values[0].unwrap_or(0)
    }

    /// Sends batches in one transaction, which `apply` runs on the database.
    async fn write<T: Send + 'static>(
        &self,
        batches: &[&Batch],
        apply: fn(&mut Database, &[&Batch]) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let copies = Vec::from_iter(batches.iter().copied().cloned());
        for batch in batches {
            assert!(batch.work.keys().is_sorted_by(|a, b| a < b), "keys are distinct and sorted");
        }
        let keys = batches.iter().filter(|b| !b.withdrawn).map(|b| b.work.key_count() as u32);
        let work = {
            let mut plan = self.plan();
            plan.transactions += 1;
            plan.batches.extend_from_slice(&copies);
            let keys = keys.sum();
            if plan.most_keys.is_some_and(|most| keys > most) {
                return Err(Error::custom(ErrorKind::Unavailable, "statement timeout"));
            }
            plan.per_key * keys
        };
        self.check_writable()?;
        let (fault, link) = (self.fault(|plan| plan.on_apply.pop_front()), self.clone());
        let later = move |delay| async move {
            sleep(delay).await;
            apply(&mut link.database(), &Vec::from_iter(&copies))
        };
        match fault {
            Fault::Late(millis) => drop(tokio::spawn(later(Duration::from_millis(millis)))),
            _ if !work.is_zero() => return tokio::spawn(later(work)).await.unwrap(),
            _ => {}
        }
        self.send(fault, ErrorKind::OutcomeUnknown, |database| apply(database, batches)).await
    }

    fn fault(&self, scripted: impl FnOnce(&mut Plan) -> Option<Fault>) -> Fault {
        let mut plan = self.plan();
        let fault = scripted(&mut plan).or(plan.down.then_some(Fault::Refused));
        let fault = fault.or(plan.black_hole.then_some(Fault::Slow(NEVER, 0)));
        fault.or_else(|| plan.dice.as_mut().map(roll)).unwrap_or(Fault::Slow(0, 0))
    }

    async fn send<T>(
        &self,
        fault: Fault,
        when_lost: ErrorKind,
        request: impl FnOnce(&mut Database) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match fault {
            Fault::Slow(there, back) => {
                let round_trip = self.plan().round_trip.as_millis() as u64;
                pause(there + round_trip).await;
                let reply = request(&mut self.database());
                pause(back).await;
                return reply;
            }
            Fault::Refused => return Err(Error::custom(ErrorKind::Unavailable, "refused")),
            Fault::LostReply => drop(request(&mut self.database())),
            Fault::LostRequest | Fault::Late(_) => {}
        }
        Err(Error::custom(when_lost, "the connection was cut"))
    }

    fn check_writable(&self) -> Result<(), Error> {
        match self.plan().refusing_writes {
            None => Ok(()),
            Some(Refusal::ReadOnly) => Err(Error::custom(ErrorKind::Unavailable, "read-only")),
            Some(Refusal::Lasting) => Err(Error::custom(ErrorKind::Invalid, "permission denied")),
        }
    }

    async fn ask<T>(&self, request: impl FnOnce(&mut Database) -> T) -> Result<T, Error> {
        self.send(self.fault(|_| None), ErrorKind::Unavailable, |database| Ok(request(database)))
            .await
    }
}

#[async_trait]
impl Store for Link {
    fn capabilities(&self) -> Capabilities {
        Capabilities::ALL
    }

    async fn time(&self) -> Result<SystemTime, Error> {
        self.ask(|database| database.time()).await
    }

    fn local_time(&self) -> Option<SystemTime> {
        let Plan { hides_clock, clock_lag, .. } = *self.plan();
        (!hides_clock).then(|| self.database().time() - clock_lag)
    }

    async fn start(&self, _: bool) -> Result<(), Error> {
        self.ask(|_| ()).await
    }

    async fn open(&self, name: &Name) -> Result<(), Error> {
        self.ask(|database| database.open(name)).await?
    }

    async fn names(&self) -> Result<Vec<StoredName>, Error> {
        self.ask(|database| database.names()).await
    }

    async fn delete(&self, name: &Name, _: Option<Bookmark>) -> Result<Option<Bookmark>, Error> {
        self.ask(|database| database.delete(&name.name)).await.map(|()| None)
    }

    async fn register(&self, writer: Writer, keep: Duration) -> Result<(), Error> {
        self.check_writable()?;
        self.ask(|database| database.register(writer, keep)).await
    }

    async fn renew(&self, writers: &[Writer], keep: Duration) -> Result<(), Error> {
        self.check_writable()?;
        self.ask(|database| database.renew(writers, keep)).await
    }

    async fn prune(&self) -> Result<bool, Error> {
        self.ask(Database::prune).await.map(|()| false)
    }

    async fn apply(&self, batch: &Batch) -> Result<Applied, Error> {
        self.write(&[batch], |database, batches| database.apply(batches[0])).await
    }

    async fn apply_together(&self, batches: &[&Batch]) -> Result<Option<Vec<Applied>>, Error> {
        assert!(batches.is_sorted_by(|a, b| a.name.name < b.name.name));
        self.write(batches, Database::apply_together).await
    }

    async fn read(
        &self,
        name: &Name,
        writers: &[Writer],
        keys: &[Key],
        requests: &[(Key, String)],
    ) -> Result<Snapshot, Error> {
        // The upkeep's reads of the ledger have no keys, and are not what tests count.
        if keys.is_empty() {
            return self.ask(|database| database.read(&name.name, writers, keys, requests)).await;
        }
        let fault = self.fault(|plan| {
            plan.reads += 1;
            plan.reads_under_way += 1;
            plan.most_reads_at_once = plan.most_reads_at_once.max(plan.reads_under_way);
            plan.on_read.pop_front()
        });
        let read = |database: &mut Database| Ok(database.read(&name.name, writers, keys, requests));
        let snapshot = self.send(fault, ErrorKind::Unavailable, read).await;
        self.plan().reads_under_way -= 1;
        snapshot
    }

    async fn top(
        &self,
        name: &Name,
        limit: usize,
        from: Option<Bookmark>,
    ) -> Result<(Rows, Option<Bookmark>), Error> {
        // It ranks a thousand keys at a time, as Redis does. The bookmark's length counts the steps.
        let step = from.map_or(0, |from| from.len());
        let all = self.ask(|database| database.scan(&name.name, None, usize::MAX)).await?;
        let mut rows = Vec::from_iter(all.iter().skip(step * 1000).take(1000).cloned());
        rows.sort_by_key(|(_, value)| std::cmp::Reverse(*value));
        rows.truncate(limit);
        Ok((rows, (all.len() > (step + 1) * 1000).then(|| vec![Vec::new(); step + 1])))
    }

    async fn top_of_periods(
        &self,
        name: &Name,
        starts: Range<i64>,
        _: usize,
        _: Option<Bookmark>,
    ) -> Result<(Rows, Option<Bookmark>), Error> {
        self.ask(|database| (database.sums(&name.name, starts), None)).await
    }

    async fn delete_periods(&self, name: &Name, before: i64) -> Result<bool, Error> {
        self.ask(|database| database.delete_periods(&name.name, before)).await
    }

    async fn open_holds(&self, _: &Name, _: bool) -> Result<(), Error> {
        self.ask(|_| ()).await
    }

    async fn find_holds(&self, name: &Name, query: HoldQuery<'_>) -> Result<FoundHolds, Error> {
        self.ask(|database| database.find_holds(&name.name, query)).await
    }

    async fn prune_holds(&self, name: &Name) -> Result<bool, Error> {
        self.ask(|database| database.prune_holds(&name.name)).await.map(|()| false)
    }

    async fn scan(&self, name: &Name, after: Option<&Key>, limit: usize) -> Result<Rows, Error> {
        self.ask(|database| database.scan(&name.name, after, limit)).await
    }
}
