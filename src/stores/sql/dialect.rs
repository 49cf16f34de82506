//! What each SQL database supplies: its statements, and the meaning of its errors.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use super::format::{Layout, Recorded};
use super::holds::{HoldRow, ReadHolds};
use super::table::{Table, UserColumn};
use crate::stores::contract::{Batch, HoldQuery, KeyType, Refusal, Writer};
use crate::stores::logic::holds::Written;
use crate::stores::logic::ledger::Entry;
use crate::stores::logic::plan::{Changes, Found, Lookup};
use crate::stores::{Column, Error, ErrorKind};

/// Why a statement failed.
#[derive(Debug)]
pub enum Fault {
    /// It gave up waiting for a row.
    Locked,
    /// The database refused one of its rows, for this reason.
    Refused(Refusal, String),
    /// The server stopped it with an error that may come from one row or from the whole table.
    Unexplained(Error),
    /// Keys would be turned away by what was known of the user's table, which may have changed since.
    Outdated,
    /// No one key is to blame.
    Failed(Error),
}

impl Fault {
    /// The fault for an error that came in place of the reply to a commit, which may have happened
    /// all the same.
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
            Fault::Refused(_, reason) => Self::new(ErrorKind::Unavailable, reason),
            Fault::Outdated => Self::new(ErrorKind::Unavailable, "the table has changed"),
            Fault::Unexplained(error) | Fault::Failed(error) => error,
        }
    }
}

/// What a commit does to a batch's ledger entry.
#[derive(Debug)]
pub enum EntryChange {
    Nothing,
    /// Records the batch with this receipt.
    Advance(String),
    /// Lengthens the entry's life by a moment, to confirm a replay. If the server has restarted, the
    /// first attempt's commit can be visible before a synchronous standby has it. A later commit
    /// waits for the standby to have both.
    Touch,
}

/// Which rows to list.
#[derive(Clone, Copy, Debug)]
pub enum Listing<'a> {
    Top,
    After(Option<&'a str>),
    /// The keys of hotcount's own table from this text on.
    From(&'a str),
}

/// One SQL database. The methods that share a name with `Store`'s do as those do.
#[async_trait]
pub trait Database: Send + Sync + 'static {
    /// The statements that create all of hotcount's tables, and the one for holds alone.
    const DDL: &str;
    const HOLDS_DDL: &str;

    /// The size of its pool.
    fn connections(&self) -> usize;

    /// Whether all of the pool's connections are taken.
    fn is_pool_empty(&self) -> bool;

    async fn time(&self) -> Result<SystemTime, Error>;

    async fn layout(&self) -> Result<Layout, Error>;

    /// Runs DDL, safely against others that do.
    async fn create(&self, ddl: &'static str) -> Result<(), Error>;

    /// Checks a column of the user's against the catalogue.
    async fn inspect(&self, column: &Column, key_type: KeyType) -> Result<UserColumn, Error>;

    /// In one atomic step, inserts the name unless it is there or its column is recorded under
    /// another kind. Returns the rows that have its name or its column.
    async fn record(&self, name: &Recorded) -> Result<Vec<Recorded>, Error>;

    async fn names(&self) -> Result<Vec<Recorded>, Error>;

    /// Deletes up to `limit` of the name's rows from a table, which comes with the columns of its primary
    /// key, and counts them.
    async fn delete_rows(&self, table: (&str, &str), name: &str, limit: u64) -> Result<u64, Error>;

    /// Gives the name's row these columns.
    async fn rename(&self, name: &Recorded) -> Result<(), Error>;

    async fn register(&self, writer: Writer, keep: Duration) -> Result<(), Error>;

    /// Renews the entries that no batch holds. Returns the writers that it did not renew.
    async fn renew_free(&self, writers: &[Writer], keep: Duration) -> Result<Vec<Writer>, Error>;

    /// Renews one entry, waiting for the batch that holds it.
    async fn renew_one(&self, writer: Writer, keep: Duration) -> Result<(), Error> {
        self.renew_free(&[writer], keep).await.map(drop)
    }

    /// Deletes up to `limit` expired rows from each table. True if it reached a limit.
    async fn prune(&self, limit: u64) -> Result<bool, Error>;

    /// Looks everything up in one snapshot.
    async fn read(&self, table: &Table, lookup: &Lookup<'_>) -> Result<Found, Error>;

    /// Gives each row's key as [`Table::split`] does, with its value.
    async fn list(
        &self,
        table: &Table,
        listing: Listing<'_>,
        limit: i64,
    ) -> Result<Vec<(Vec<String>, i64)>, Error>;

    /// The highest sums of a history's rows whose keys are within these bounds, by key without period.
    async fn sums(
        &self,
        name: &str,
        bounds: [String; 2],
        limit: i64,
    ) -> Result<Vec<(String, i64)>, Error>;

    /// Deletes up to `limit` of the name's rows whose keys sort before the bound, and counts them.
    async fn delete_before(&self, name: &str, bound: &str, limit: u64) -> Result<u64, Error>;

    /// The rows that the query finds, the time, and whether the name has any hold.
    async fn find_holds(
        &self,
        name: &str,
        query: HoldQuery<'_>,
    ) -> Result<(Vec<HoldRow>, i64, bool), Error>;

    /// Deletes up to `limit` of the name's holds that need no longer be kept, and counts them.
    async fn prune_holds(&self, name: &str, limit: u64) -> Result<u64, Error>;

    /// Is called when a batch has failed, for a database that cannot judge its connection at the
    /// time.
    fn note_failed_write(&self, _error: &Error) {}

    /// Starts a transaction for these batches, and locks their writers' ledger entries.
    async fn begin<'a>(
        &'a self,
        batches: &'a [&'a Batch],
        mode: WriteMode,
    ) -> Result<Box<dyn Transaction + 'a>, Fault>;
}

/// Whether a transaction writes its batch whole or in parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteMode {
    /// All keys at once, queueing for their rows.
    Whole,
    /// In parts, to find the keys at fault. Hardly waits for a row, and checks constraints at once.
    InParts,
}

/// A transaction of one or more batches. Dropping it rolls it back.
///
/// To save round trips, a step that returns nothing may be sent, and fail, with a later one.
#[async_trait]
pub trait Transaction: Send {
    /// Each batch's ledger entry. Called once.
    async fn entries(&mut self) -> Result<Vec<Option<Entry>>, Fault>;

    /// Applies all the deltas without reading their rows, and returns the positions of the keys that
    /// have none and get none. `None` if there is no such short cut.
    async fn add(
        &mut self,
        _table: &Table,
        _deltas: &[(&str, i64)],
    ) -> Result<Option<Vec<usize>>, Fault> {
        Ok(None)
    }

    /// Locks the rows that are free, and returns the positions of those that are not.
    async fn busy(&mut self, _table: &Table, _keys: &[&str]) -> Result<Vec<usize>, Fault> {
        Ok(Vec::new())
    }

    /// Locks the keys in order, then reads them and the requests. In hotcount's own table it may
    /// lock a missing key by inserting a NULL, which the caller must update or delete.
    async fn lock(&mut self, table: &Table, lookup: &Lookup<'_>) -> Result<Found, Fault>;

    /// Like `lock`, in hotcount's own table. If locking a row writes it anyway, it also adds that key's
    /// delta, which saves a second write wherever the delta turns out to be right.
    async fn lock_and_add(
        &mut self,
        table: &Table,
        lookup: &Lookup<'_>,
        _deltas: Vec<i64>,
    ) -> Result<Found, Fault> {
        self.lock(table, lookup).await
    }

    /// Writes the changes. In the user's table, it inserts the keys with no row, in order.
    async fn write(&mut self, table: &Table, changes: &Changes<'_>) -> Result<(), Fault>;

    /// Reads the holds of these orders. With `lock`, it locks those whose rows are free.
    async fn read_holds(
        &mut self,
        name: &str,
        orders: &[&str],
        lock: bool,
    ) -> Result<ReadHolds, Fault>;

    /// Writes holds that are all new, or that are all locked.
    async fn write_holds(
        &mut self,
        name: &str,
        holds: &[Written<'_>],
        are_new: bool,
    ) -> Result<(), Fault>;

    /// Makes later statements fail as `Locked` instead of waiting, on a database that is slow to
    /// notice a deadlock.
    fn stop_waiting(&mut self) {}

    /// Sets a savepoint.
    async fn savepoint(&mut self) -> Result<(), Fault>;

    /// Keeps the work since the savepoint. This step is always sent at once, so a fault in that
    /// work shows here.
    async fn release_savepoint(&mut self) -> Result<(), Fault>;

    /// Returns to the savepoint. False if the fault took the whole transaction with it.
    async fn roll_back_to_savepoint(&mut self) -> Result<bool, Fault>;

    /// Changes each batch's ledger entry, and commits. A fault is `OutcomeUnknown` unless it rules
    /// a commit out.
    async fn commit(&mut self, changes: &[EntryChange]) -> Result<(), Fault>;

    /// Ends the transaction if it is still open, so that its connection can be used again.
    async fn close(&mut self);
}

/// Whether the pool has no connection to lend, and no room for another.
pub fn is_empty<DB: sqlx::Database>(pool: &sqlx::Pool<DB>) -> bool {
    pool.num_idle() == 0 && pool.size() >= pool.options().get_max_connections()
}
