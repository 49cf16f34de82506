//! Where a writer stands in the ledger.

use crate::shards::random;
use crate::stores::contract::Writer;

/// A lane's writer, and its last batch whose receipt has been acted on.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) writer: Option<Writer>,
    pub(crate) number: u64,
}

pub(crate) fn new_writer() -> Writer {
    Writer::from(random::seed()) << 64 | Writer::from(random::seed())
}
