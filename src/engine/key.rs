//! The key types that a store takes, and the limits on keys and ids.

use std::borrow::Borrow;
use std::hash::Hash;

use crate::stores::contract::{KeyType, MAX_ID_BYTES, MAX_KEY_BYTES, PartType};
use crate::stores::{Error, ErrorKind, Key};

/// A key type of stored counters: `String`, `Vec<u8>`, `i32`, `u32`, `i64`, `u64`, `uuid::Uuid` with
/// the feature `uuid-1`, or a tuple of two or three of them. It is sealed.
///
/// A key holds at most 1,024 bytes of text and binary data. The integer types are stored alike, so
/// a later version of your program may open a name with a wider one.
///
/// ```
/// # async fn example(engine: hotcount::Engine) -> Result<(), hotcount::store::Error> {
/// engine.counters::<String>("views").await?.add("/home", 1)?;
/// engine.counters::<i64>("likes").await?.add(&42, 1)?;
/// engine.counters::<Vec<u8>>("hashes").await?.add(b"\x01\xff", 1)?;
/// engine.counters::<(u32, String)>("views_by_shop").await?.add(&(7, "/home".to_owned()), 1)?;
/// # Ok(()) }
/// ```
pub trait StoreKey:
    Sealed + Borrow<Self::Borrowed> + Clone + Ord + Hash + Send + Sync + 'static
{
    /// What methods take a reference to: `str` for `String`, `[u8]` for `Vec<u8>`, and otherwise the
    /// key type itself.
    type Borrowed: ToOwned<Owned = Self> + Measured + Hash + Eq + Sync + ?Sized;
}

/// This trait is out of users' reach, so that key types can be added. `into_key` must keep the order
/// of keys, because every replica locks rows in that order.
pub trait Sealed: Sized {
    #[doc(hidden)]
    const KEY_TYPE: KeyType;
    #[doc(hidden)]
    fn into_key(self) -> Key;
    #[doc(hidden)]
    fn from_key(key: &Key) -> Option<Self>;
}

/// A key type whose keys can be [scanned by prefix](crate::StoredCounters::scan_prefix): `String` and
/// `Vec<u8>` by their start, and tuples by their whole first part. It is sealed.
///
/// ```
/// # async fn example(engine: hotcount::Engine) -> Result<(), hotcount::store::Error> {
/// let views = engine.counters::<(u32, String)>("views_by_shop").await?;
/// let of_shop_7 = views.scan_prefix(&7, None, 1000).await?;
/// # Ok(()) }
/// ```
pub trait PrefixKey: StoreKey {
    /// What a prefix is given as.
    type Prefix: Sync + ?Sized;
    /// What the stored text of a key with this prefix starts with.
    #[doc(hidden)]
    fn text_of(prefix: &Self::Prefix) -> String;
}

impl PrefixKey for String {
    type Prefix = str;

    fn text_of(prefix: &str) -> String {
        prefix.to_owned()
    }
}

impl PrefixKey for Vec<u8> {
    type Prefix = [u8];

    fn text_of(prefix: &[u8]) -> String {
        Key::Bytes(prefix.to_vec()).to_string()
    }
}

/// A key type that can be a part of a tuple.
pub trait Part: StoreKey {
    #[doc(hidden)]
    const PART_TYPE: PartType;
}

/// Gives the size that the limit on a key counts.
pub trait Measured {
    #[doc(hidden)]
    #[inline]
    fn bytes(&self) -> usize {
        0
    }
}

impl Measured for str {
    #[inline]
    fn bytes(&self) -> usize {
        self.len()
    }
}

impl Measured for [u8] {
    #[inline]
    fn bytes(&self) -> usize {
        self.len()
    }
}

macro_rules! plain_key {
    ($owned:ty, $borrowed:ty, $part:ident, $into:expr, { $($from:pat => $value:expr),+ }) => {
        impl StoreKey for $owned {
            type Borrowed = $borrowed;
        }

        impl Part for $owned {
            const PART_TYPE: PartType = PartType::$part;
        }

        impl Sealed for $owned {
            const KEY_TYPE: KeyType = KeyType::of(&[PartType::$part]);

            fn into_key(self) -> Key {
                $into(self)
            }

            fn from_key(key: &Key) -> Option<Self> {
                match key {
                    $($from => $value,)+
                    _ => None,
                }
            }
        }
    };
}

plain_key!(String, str, Text, Key::Text, { Key::Text(text) => Some(text.clone()) });
plain_key!(Vec<u8>, [u8], Bytes, Key::Bytes, { Key::Bytes(bytes) => Some(bytes.clone()) });

#[cfg(feature = "uuid-1")]
plain_key!(uuid::Uuid, uuid::Uuid, Uuid, |id: uuid::Uuid| Key::Uuid(id.into_bytes()), {
    Key::Uuid(bytes) => Some(Self::from_bytes(*bytes))
});

#[cfg(feature = "uuid-1")]
impl Measured for uuid::Uuid {}

/// The key for a number of any of the four integer types.
fn integer_key(number: impl Into<i128>) -> Key {
    let number = number.into();
    i64::try_from(number).map_or(Key::LargeInteger(number as u64), Key::Integer)
}

macro_rules! integer_keys {
    ($($integer:ty),+) => {$(
        plain_key!($integer, $integer, Integer, integer_key, {
            Key::Integer(number) => i128::from(*number).try_into().ok(),
            Key::LargeInteger(number) => i128::from(*number).try_into().ok()
        });

        impl Measured for $integer {}
    )+};
}

integer_keys!(i32, u32, i64, u64);

macro_rules! tuple_key {
    ($($part:ident $name:ident),+) => {
        impl<$($part: Part),+> StoreKey for ($($part),+) {
            type Borrowed = Self;
        }

        impl<$($part: Part),+> Sealed for ($($part),+) {
            const KEY_TYPE: KeyType = KeyType::of(&[$($part::PART_TYPE),+]);

            fn into_key(self) -> Key {
                let ($($name),+) = self;
                Key::Tuple(vec![$($name.into_key()),+])
            }

            fn from_key(key: &Key) -> Option<Self> {
                let [$($name),+] = key.parts() else { return None };
                Some(($($part::from_key($name)?),+))
            }
        }

        impl<$($part: Part),+> PrefixKey for ($($part),+) {
            type Prefix = A::Borrowed;

            fn text_of(first: &A::Borrowed) -> String {
                let mut text = Key::Tuple(vec![first.to_owned().into_key()]).to_string();
                text.pop();
                text + ","
            }
        }

        impl<$($part: Part),+> Measured for ($($part),+) {
            #[inline]
            fn bytes(&self) -> usize {
                let ($($name),+) = self;
                0 $(+ Borrow::<$part::Borrowed>::borrow($name).bytes())+
            }
        }
    };
}

tuple_key!(A a, B b);
tuple_key!(A a, B b, C c);

#[inline]
pub(crate) fn check<Q: Measured + ?Sized>(key: &Q) -> Result<(), Error> {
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
pub(crate) fn checked_id(what: &str, id: &str) -> Result<String, Error> {
    let fault = match id.len() {
        1..=MAX_ID_BYTES if id.contains('\0') => "holds a NUL".to_owned(),
        1..=MAX_ID_BYTES => return Ok(id.to_owned()),
        bytes => format!("has {bytes} bytes; it takes 1 to {MAX_ID_BYTES}"),
    };
    Err(Error::new(ErrorKind::Invalid, format!("the {what} {fault}")))
}
