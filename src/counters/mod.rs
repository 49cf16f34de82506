//! Counters that stand alone, without a key.

mod counter;
mod heat;
mod sequence;
mod stock;
pub(crate) mod units;

pub use counter::{Counter, Pick};
pub use sequence::Sequence;
pub use stock::{OwnedReservation, Reservation, Stock};
