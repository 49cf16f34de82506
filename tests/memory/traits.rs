//! The traits that users may rely on. Losing one breaks their builds, so it must break this one.

use std::error::Error;
use std::fmt::Debug;
use std::hash::{BuildHasher, Hash};

use hotcount::*;

fn shareable<T: Debug + Send + Sync + Unpin + 'static>() {}
fn cloneable<T: Clone>() {}
fn has_default<T: Default>() {}
fn error<T: Error + Copy + Eq + Send + Sync + Unpin + 'static>() {}
fn option<T: Copy + Eq + Hash + Default>() {}
fn hasher<T: BuildHasher<Hasher: Send + Sync> + Clone + Default>() {}

type Key = String;

const _: &[fn()] = &[
    shareable::<(Counter, Pick, Sequence, Stock, Reservation<'static>, OwnedReservation)>,
    shareable::<(CounterMap<Key>, CounterMapBuilder<Key>, Handle)>,
    shareable::<(StockMap<Key>, StockMapBuilder<Key>)>,
    shareable::<(KeyReservation<'static, Key>, OwnedKeyReservation<Key>)>,
    shareable::<(Window<Key>, WindowBuilder<Key>, ManualClock, RandomState)>,
    shareable::<Option<CounterMap<u64, std::hash::RandomState>>>,
    cloneable::<(Handle, ManualClock)>,
    has_default::<(Counter, Stock, CounterMap<Key>, StockMap<Key>, ManualClock)>,
    option::<Pick>,
    hasher::<RandomState>,
    error::<AddError>,
    error::<CartRefused>,
    error::<CompareError>,
    error::<Exhausted>,
    error::<Insufficient>,
    error::<InvalidShardCount>,
    error::<MapFull>,
    error::<Overflow>,
    error::<WindowError>,
];

// These constructors stay `const`, and a clock stays usable as a trait object.
static _STATICS: (Counter, Stock, Sequence, Sequence) =
    (Counter::new(), Stock::new(1), Sequence::gapless(1), Sequence::cached(1, 2));
const _: Option<&dyn Clock> = None;
