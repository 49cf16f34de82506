//! What each SQL database supplies: its statements, and the meaning of its errors.

use std::time::Duration;

use async_trait::async_trait;

use super::{Layout, Recorded, Table, UserColumn};
use crate::store::contract::{Batch, KeyType, Record, Refusal, Writer};
use crate::store::{Column, Error, ErrorKind};

/// Why a statement failed.
#[derive(Debug)]
pub enum Fault {
    /// It gave up waiting for a row.
    Locked,
    /// The database refused one of its rows.
    Refused(Refusal),
    /// No one key is to blame.
    Failed(Error),
}

impl Fault {
    /// For an error in place of the reply to a commit, which may have happened all the same.
    pub fn unconfirmed(error: Error) -> Self {
        let error = error.context("the commit was not confirmed");
        Self::Failed(error.with_kind(ErrorKind::OutcomeUnknown))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Locked => Self::new(ErrorKind::Unavailable, "another transaction holds a lock"),
            Fault::Refused(refusal) => Self::new(ErrorKind::Unavailable, refusal.error()),
            Fault::Failed(error) => error,
        }
    }
}

/// A writer's row in the ledger.
#[derive(Debug)]
pub struct Entry {
    pub number: u64,
    pub receipt: String,
}

/// What a key's row holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    NoRow,
    Null,
    Value(i64),
    /// Not an `i64`: anything in a SQLite column, or a high `bigint unsigned` in MySQL.
    #[cfg_attr(not(feature = "sqlite"), allow(dead_code))]
    Foreign,
}

impl Cell {
    pub fn value(self) -> Option<i64> {
        if let Self::Value(value) = self { Some(value) } else { None }
    }
}

/// What to look up. Here and below, keys are as [`Table::spell`] gives them.
#[derive(Debug, Default)]
pub struct Lookup<'a> {
    pub writers: &'a [Writer],
    pub keys: Vec<&'a str>,
    /// Keys with a request id.
    pub requests: Vec<(&'a str, &'a str)>,
}

/// The answer to a [`Lookup`], in its order.
#[derive(Debug)]
pub struct Found {
    pub numbers: Vec<Option<u64>>,
    pub cells: Vec<Cell>,
    pub records: Vec<Option<Record>>,
}

impl Found {
    pub fn nothing(lookup: &Lookup<'_>) -> Self {
        Self {
            numbers: vec![None; lookup.writers.len()],
            cells: vec![Cell::NoRow; lookup.keys.len()],
            records: vec![None; lookup.requests.len()],
        }
    }
}

/// A new value for a locked row.
#[derive(Debug)]
pub struct Update<'a> {
    pub key: &'a str,
    #[cfg_attr(not(feature = "sqlite"), allow(dead_code))]
    pub old: i64,
    pub new: i64,
}

/// A request record to store.
#[derive(Debug)]
pub struct Request<'a> {
    pub key: &'a str,
    pub id: &'a str,
    pub record: String,
}

/// What to write.
#[derive(Debug, Default)]
pub struct Changes<'a> {
    pub updates: Vec<Update<'a>>,
    /// Rows of hotcount's own table that are left with no value.
    pub deletes: Vec<&'a str>,
    /// These must fail on a duplicate: a key with no row has no lock to keep a rival out.
    pub new_requests: Vec<Request<'a>>,
    pub changed_requests: Vec<Request<'a>>,
}

/// Which rows to list.
#[derive(Clone, Copy, Debug)]
pub enum Listing<'a> {
    Top,
    After(Option<&'a str>),
}

/// One SQL database. The methods that share a name with `Store`'s do as those do.
#[async_trait]
pub trait Database: Send + Sync + 'static {
    async fn layout(&self) -> Result<Layout, Error>;

    /// Runs the DDL, safely against others that do.
    async fn create(&self) -> Result<(), Error>;

    /// Checks a column of the user's against the catalogue.
    async fn inspect(&self, column: &Column, key_type: KeyType) -> Result<UserColumn, Error>;

    /// In one atomic step, inserts the name unless it is there or its column is recorded under
    /// another kind. Returns the rows that have its name or its column.
    async fn record(&self, name: &Recorded) -> Result<Vec<Recorded>, Error>;

    async fn register(&self, writer: Writer, keep: Duration) -> Result<(), Error>;

    async fn renew(&self, writers: &[Writer], keep: Duration) -> Result<(), Error>;

    /// Deletes up to `limit` expired rows from each table. True if it reached a limit.
    async fn prune(&self, limit: u64) -> Result<bool, Error>;

    /// Looks everything up in one snapshot.
    async fn read(&self, table: &Table, lookup: &Lookup<'_>) -> Result<Found, Error>;

    async fn list(
        &self,
        table: &Table,
        listing: Listing<'_>,
        limit: i64,
    ) -> Result<Vec<(String, i64)>, Error>;

    /// Hears of a batch that failed, for a database that cannot judge its connection at the time.
    fn note_failed_write(&self, _error: &Error) {}

    /// Starts a batch's transaction, and locks its writer's ledger entry.
    async fn begin<'a>(
        &'a self,
        table: &'a Table,
        batch: &'a Batch,
        pace: Pace,
    ) -> Result<Box<dyn Transaction + 'a>, Fault>;
}

/// How a transaction goes about its batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// All keys at once, queueing for their rows.
    Together,
    /// In parts, to find the keys at fault. Hardly waits for a row, and checks constraints at once.
    InParts,
}

/// A batch's transaction. Dropping it rolls it back.
///
/// To save round trips, a step that returns nothing may be sent, and fail, with a later one.
#[async_trait]
pub trait Transaction: Send {
    /// The writer's ledger entry. Called once.
    async fn entry(&mut self) -> Result<Option<Entry>, Fault>;

    /// Applies all the deltas without reading their rows. False if there is no such short cut.
    async fn add(&mut self, _deltas: &[(&str, i64)]) -> Result<bool, Fault> {
        Ok(false)
    }

    /// Locks the rows that are free, and returns the positions of those that are not.
    async fn busy(&mut self, _keys: &[&str]) -> Result<Vec<usize>, Fault> {
        Ok(Vec::new())
    }

    /// Locks the keys in order, then reads them and the requests. In hotcount's own table it may
    /// lock a missing key by inserting a NULL, which the caller must update or delete.
    async fn lock(&mut self, lookup: &Lookup<'_>) -> Result<Found, Fault>;

    async fn write(&mut self, changes: &Changes<'_>) -> Result<(), Fault>;

    /// Sets a savepoint.
    async fn mark(&mut self) -> Result<(), Fault>;

    /// Keeps the work since the savepoint. Never put off to a later step.
    async fn keep(&mut self) -> Result<(), Fault>;

    /// Returns to the savepoint. False if the fault took the whole transaction with it.
    async fn undo(&mut self) -> Result<bool, Fault>;

    /// Advances the ledger and commits. A fault is `OutcomeUnknown` unless it rules a commit out.
    async fn commit(&mut self, receipt: &str) -> Result<(), Fault>;

    /// Commits a change that only lengthens the ledger entry's life by a moment.
    async fn confirm(&mut self) -> Result<(), Fault>;

    /// Ends the transaction if it is still open, so that its connection can be used again.
    async fn close(&mut self);
}
