//! The user's handle on stored stock.

use std::fmt;
use std::sync::Arc;

use super::key::{StoreKey, checked_id};
use super::open_name::OpenName;
use super::registry::Owner;
use crate::store::contract::{Answer, Call};
use crate::store::{Error, ErrorKind};

/// Stock by key that lives in the store, and that any number of replicas sell from.
///
/// Every call is committed when it returns; concurrent ones share a transaction. Stock never goes
/// below zero, and a take is never refused while the store holds enough.
///
/// Writes carry a request id of 1 to 128 bytes, scoped to this name and key. After
/// `OutcomeUnknown` or a dropped future, repeat the call with the same id, on any replica; or, to
/// give up on a take, [`release`](Self::release) it. Refusals are not recorded, so a refused id may
/// succeed later. Any call may also fail as `Full` or `Unavailable`, having done nothing.
///
/// ```
/// # async fn example(engine: hotcount::Engine) -> Result<(), hotcount::store::Error> {
/// let stock = engine.stock::<String>("sale").await?;
/// stock.set_if_absent("sku-1", 100).await?;
/// stock.take("order-17", "sku-1", 2).await?;
/// assert!(stock.release("order-17", "sku-1").await?);
/// assert_eq!(stock.available("sku-1").await?, 100);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct StoredStock<K> {
    name: Arc<OpenName<K>>,
    _engine: Arc<Owner>,
}

fn signed(units: u64) -> Result<i64, Error> {
    units
        .try_into()
        .map_err(|_| Error::new(ErrorKind::Overflow, format!("{units} units do not fit an i64")))
}

impl<K: StoreKey> StoredStock<K> {
    pub(super) fn new(engine: Arc<Owner>, name: Arc<OpenName<K>>) -> Self {
        Self { name, _engine: engine }
    }

    async fn call(&self, key: &K::Borrowed, call: Call) -> Result<Answer, Error> {
        self.name.committer().call(key, call).await.map_err(Error::for_repeatable_call)
    }

    /// Gives the key its first stock unless it has a value, even 0, and tells whether it did. Every
    /// replica may call it at start.
    ///
    /// # Errors
    /// `Overflow` or `MissingRow`.
    pub async fn set_if_absent(&self, key: &K::Borrowed, units: u64) -> Result<bool, Error> {
        Ok(self.call(key, Call::SetIfAbsent(signed(units)?)).await? == Answer::Yes)
    }

    /// The units left, from a read of the store that begins after this call. A missing key has 0.
    ///
    /// # Errors
    /// If the store cannot be read.
    pub async fn available(&self, key: &K::Borrowed) -> Result<u64, Error> {
        Ok(self.name.reader().get(key, true).await?.max(0).cast_unsigned())
    }

    /// Adds `units`, once for each request id.
    ///
    /// # Errors
    /// `Overflow`, `MissingRow`, or `IdReused` if the id came with another request.
    pub async fn put(&self, request_id: &str, key: &K::Borrowed, units: u64) -> Result<(), Error> {
        let call = Call::Put { id: checked_id("request id", request_id)?, units: signed(units)? };
        self.call(key, call).await.map(drop)
    }

    /// Takes `units`. A take that succeeded succeeds again without taking more.
    ///
    /// # Errors
    /// `Insufficient`, also for a key that was never stocked; `IdReused` if the id came with another
    /// request; `Released` if it has been.
    pub async fn take(&self, request_id: &str, key: &K::Borrowed, units: u64) -> Result<(), Error> {
        let call = Call::Take { id: checked_id("request id", request_id)?, units: signed(units)? };
        self.call(key, call).await.map(drop)
    }

    /// Returns the units that this id took, and tells whether this call did so. If the take has
    /// not arrived yet, it will be refused.
    ///
    /// # Errors
    /// `Overflow`, `MissingRow`, or `IdReused` if the id was a put's.
    pub async fn release(&self, request_id: &str, key: &K::Borrowed) -> Result<bool, Error> {
        let call = Call::Release { id: checked_id("request id", request_id)? };
        Ok(self.call(key, call).await? == Answer::Yes)
    }
}

impl<K> fmt::Debug for StoredStock<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredStock")
            .field("name", &self.name.writes().name().name)
            .finish_non_exhaustive()
    }
}
