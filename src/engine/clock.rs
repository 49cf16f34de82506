//! The store's clock, as the engine knows it between readings.
//!
//! It keeps the store's offset from a monotonic clock, so the system's own time, however wrong, has
//! no part in it. Times are nanoseconds since 1970.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use super::client::Client;
use crate::shards::clock as monotonic;
use crate::store::Error;

pub(super) const MILLISECOND: i64 = 1_000_000;

const UNKNOWN: i64 = i64::MIN;

pub(super) struct StoreClock {
    /// A store in this process, whose clock is read directly because a test may set it.
    local: Option<Arc<Client>>,
    /// Relaxed: it is one value, and publishes nothing else.
    offset: AtomicI64,
}

fn nanos(time: SystemTime) -> i64 {
    let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since_1970.as_nanos().try_into().unwrap_or(i64::MAX)
}

impl StoreClock {
    pub(super) fn new(client: &Arc<Client>) -> Self {
        Self {
            local: client.store().local_time().map(|_| Arc::clone(client)),
            offset: UNKNOWN.into(),
        }
    }

    pub(super) fn is_known(&self) -> bool {
        self.local.is_some() || self.offset.load(Relaxed) != UNKNOWN
    }

    /// Reads the store's clock, and moves the offset no further than that reading proves it wrong. So
    /// a reply that was slow does not spoil what a quick one has shown.
    pub(super) async fn refresh(&self, client: &Client) -> Result<(), Error> {
        let sent = monotonic::now().cast_signed();
        let time = nanos(client.ask(client.store().time()).await?);
        let least = time - monotonic::now().cast_signed();
        // Stores give whole milliseconds.
        let most = (time - sent).saturating_add(MILLISECOND);
        _ = self.offset.fetch_update(Relaxed, Relaxed, |offset| Some(offset.clamp(least, most)));
        Ok(())
    }

    pub(super) fn now(&self) -> i64 {
        match self.local.as_ref().and_then(|client| client.store().local_time()) {
            Some(time) => nanos(time),
            None => monotonic::now().cast_signed().saturating_add(self.offset.load(Relaxed)),
        }
    }

    /// A time that is cheaper to read than `now`, and at most `ROUGH_LAG` behind it.
    #[inline(always)]
    pub(super) fn rough(&self) -> Option<i64> {
        let read = || monotonic::coarse().cast_signed().wrapping_add(self.offset.load(Relaxed));
        self.local.is_none().then(read)
    }
}
