//! Today's types have every trait that the released ones had.

use std::cell::Cell;
use std::error::Error;
use std::fmt::{Debug, Display};
use std::hash::{BuildHasher, Hash, Hasher};
use std::marker::{PhantomData, PhantomPinned};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::MutexGuard;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::EncodeMetric;

/// Whether a type has a trait. The inherent constant hides the fallback where its bound holds.
macro_rules! implements {
    ($type:ty, $trait:path) => {{
        struct Probe<T>(PhantomData<T>);
        trait Fallback {
            const HOLDS: bool = false;
        }
        impl<T> Fallback for Probe<T> {}
        impl<T: $trait> Probe<T> {
            const HOLDS: bool = true;
        }
        <Probe<$type>>::HOLDS
    }};
}

const _: () = assert!(implements!(u8, Sync) && !implements!(Cell<u8>, Sync));

/// A type as the crate `$version` has it, where `$type` uses the names that the crate exports.
macro_rules! in_version {
    ($module:ident, $version:ident, $type:ty) => {
        #[allow(unused_imports)]
        mod $module {
            use $version::{prometheus_client_0_26::*, *};

            use crate::traits::{Bare, NotSend, NotSync, NotUnpin};

            pub type Type = $type;
        }
    };
}

macro_rules! keeps {
    ($type:ty: $($trait:path),*) => {
        const _: () = {
            in_version!(released, release, $type);
            in_version!(today, hotcount, $type);
            $(assert!(
                implements!(today::Type, $trait) || !implements!(released::Type, $trait),
                concat!(stringify!($type), " has lost ", stringify!($trait))
            );)*
        };
    };
}

macro_rules! keep_their_traits {
    ($($type:ty),* $(,)?) => {$(
        keeps!($type: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Default, Debug,
            Display, Error, PartialEq, Eq, PartialOrd, Ord, Hash, Hasher, BuildHasher, Collector,
            EncodeMetric);
    )*};
}

/// A key with only the traits that a map needs. The others each lack an auto trait.
#[derive(PartialEq, Eq, Hash)]
pub struct Bare;
pub type NotSend = PhantomData<MutexGuard<'static, ()>>;
pub type NotSync = PhantomData<Cell<()>>;
pub type NotUnpin = PhantomPinned;

macro_rules! keyed_types_keep_their_traits {
    ($($key:ty),*) => {$(
        keep_their_traits!(
            CounterMap<$key>, CounterMapBuilder<$key>, StockMap<$key>, StockMapBuilder<$key>,
            KeyReservation<'static, $key>, OwnedKeyReservation<$key>, Window<$key>,
            WindowBuilder<$key>, CounterMap<$key, std::hash::RandomState>,
            StockMap<$key, std::hash::RandomState>, Window<$key, std::hash::RandomState>,
        );
    )*};
}

keyed_types_keep_their_traits!(String, Bare, NotSend, NotSync, NotUnpin);

keep_their_traits! {
    Counter, Pick, Sequence, Stock, Reservation<'static>, OwnedReservation, Handle, ManualClock,
    RandomState, <RandomState as std::hash::BuildHasher>::Hasher, Box<dyn Clock>,
    AddError, CartRefused, CompareError, Exhausted, Insufficient, InvalidShardCount, MapFull,
    Overflow, WindowError,
    Engine, EngineBuilder, Rejected, ShutdownError, Stats, Unflushed,
    StoredCounters<String>, StoredCounters<i64>, StoredCounters<Vec<u8>>,
    StoredStock<String>, StoredStock<i64>, StoredStock<Vec<u8>>,
    store::Column, store::Connection, store::Error, store::ErrorKind, store::Key,
    CounterMetric<&'static Counter>, MapMetric<&'static CounterMap<String>>, EngineMetrics,
    InvalidLabel,
}
