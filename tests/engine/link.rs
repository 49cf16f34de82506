//! One engine's way to the in-memory database, with the faults of a network.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hotcount::store::contract::{Applied, Batch, Name, Snapshot, Store, Writer};
use hotcount::store::{Connection, Error, ErrorKind, Key};
use parking_lot::{Mutex, MutexGuard};
use rand::RngExt;
use rand::rngs::StdRng;
use tokio::time::sleep;

use crate::memory::Database;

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
    pub refusing_writes: Option<Refusal>,
    /// Picks faults for the rest.
    pub dice: Option<StdRng>,
    /// Every attempt, whatever became of it.
    pub batches: Vec<Batch>,
    pub reads: usize,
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
                pause(there).await;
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
    async fn start(&self, _: bool) -> Result<(), Error> {
        self.ask(|_| ()).await
    }

    async fn open(&self, name: &Name) -> Result<(), Error> {
        self.ask(|database| database.open(name)).await?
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
        self.plan().batches.push(batch.clone());
        self.check_writable()?;
        let fault = self.fault(|plan| plan.on_apply.pop_front());
        if let Fault::Late(millis) = fault {
            let (link, batch) = (self.clone(), batch.clone());
            tokio::spawn(async move {
                pause(millis).await;
                drop(link.database().apply(&batch));
            });
        }
        self.send(fault, ErrorKind::OutcomeUnknown, |database| database.apply(batch)).await
    }

    async fn read(
        &self,
        name: &Name,
        writers: &[Writer],
        keys: &[Key],
        requests: &[(Key, String)],
    ) -> Result<Snapshot, Error> {
        self.plan().reads += 1;
        let read = |database: &mut Database| Ok(database.read(name, writers, keys, requests));
        self.send(self.fault(|plan| plan.on_read.pop_front()), ErrorKind::Unavailable, read).await
    }

    async fn top(&self, name: &Name, limit: usize) -> Result<Vec<(Key, i64)>, Error> {
        let mut rows = self.ask(|database| database.rows(&name.name)).await?;
        rows.sort_by_key(|(_, value)| std::cmp::Reverse(*value));
        rows.truncate(limit);
        Ok(rows)
    }

    async fn scan(
        &self,
        name: &Name,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Vec<(Key, i64)>, Error> {
        let rows = self.ask(|database| database.rows(&name.name)).await?;
        Ok(rows.into_iter().filter(|(key, _)| Some(key) > after).take(limit).collect())
    }
}
