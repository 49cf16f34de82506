//! The key types that a store takes, and the limits on keys and ids.

use std::borrow::Borrow;
use std::hash::Hash;

use crate::store::contract::{KeyType, MAX_ID_BYTES, MAX_KEY_BYTES};
use crate::store::{Error, ErrorKind, Key};

/// A key type of stored counters: `String`, `i64` or `Vec<u8>`, of at most 1,024 bytes.
///
/// It is sealed. Widen a smaller integer to `i64`, and give a UUID as text or bytes.
///
/// ```
/// # async fn example(engine: hotcount::Engine) -> Result<(), hotcount::store::Error> {
/// engine.counters::<String>("views").await?.add("/home", 1)?;
/// engine.counters::<i64>("likes").await?.add(&42, 1)?;
/// engine.counters::<Vec<u8>>("hashes").await?.add(b"\x01\xff", 1)?;
/// # Ok(()) }
/// ```
pub trait StoreKey:
    Sealed + Borrow<Self::Borrowed> + Clone + Ord + Hash + Send + Sync + 'static
{
    /// What methods take a reference to: `str`, `i64` or `[u8]`.
    type Borrowed: ToOwned<Owned = Self> + Measured + Hash + Eq + Sync + ?Sized;
}

/// This trait is out of users' reach, so that key types can be added.
pub trait Sealed: Sized {
    #[doc(hidden)]
    fn into_key(self) -> Key;
    #[doc(hidden)]
    fn from_key(key: Key) -> Option<Self>;
    #[doc(hidden)]
    fn sample() -> Self;
}

pub trait Measured {
    #[doc(hidden)]
    fn bytes(&self) -> usize;
}

macro_rules! store_key {
    ($owned:ty, $borrowed:ty, $variant:ident) => {
        impl StoreKey for $owned {
            type Borrowed = $borrowed;
        }

        impl Sealed for $owned {
            fn into_key(self) -> Key {
                Key::$variant(self)
            }

            fn from_key(key: Key) -> Option<Self> {
                if let Key::$variant(key) = key { Some(key) } else { None }
            }

            fn sample() -> Self {
                Self::default()
            }
        }

        impl Measured for $borrowed {
            #[inline]
            fn bytes(&self) -> usize {
                size_of_val(self)
            }
        }
    };
}

store_key!(String, str, Text);
store_key!(i64, i64, Integer);
store_key!(Vec<u8>, [u8], Bytes);

pub(super) fn type_of<K: StoreKey>() -> KeyType {
    match K::sample().into_key() {
        Key::Text(_) => KeyType::Text,
        Key::Integer(_) => KeyType::Integer,
        Key::Bytes(_) => KeyType::Bytes,
    }
}

#[inline]
pub(super) fn check<Q: Measured + ?Sized>(key: &Q) -> Result<(), Error> {
    if key.bytes() <= MAX_KEY_BYTES { Ok(()) } else { Err(too_long(key.bytes())) }
}

#[cold]
fn too_long(bytes: usize) -> Error {
    Error::new(
        ErrorKind::Invalid,
        format!("the key has {bytes} bytes; the limit is {MAX_KEY_BYTES}"),
    )
}

/// A copy of a name or request id that every store can hold.
pub(super) fn checked_id(what: &str, id: &str) -> Result<String, Error> {
    let fault = match id.len() {
        1..=MAX_ID_BYTES if id.contains('\0') => "holds a NUL".to_owned(),
        1..=MAX_ID_BYTES => return Ok(id.to_owned()),
        bytes => format!("has {bytes} bytes; it takes 1 to {MAX_ID_BYTES}"),
    };
    Err(Error::new(ErrorKind::Invalid, format!("the {what} {fault}")))
}
