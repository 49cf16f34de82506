//! Keeps the flushes of *siblings* in step: names that count into the same rows of a user's table.
//!
//! Their timers tick together, and each says when it is about to flush. So a transaction can wait
//! for just those siblings whose batches are on their way.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

pub(crate) struct Siblings {
    first_tick: Instant,
    /// Each announced flush by its number: its name, and when it begins.
    announced: Mutex<BTreeMap<u64, (String, Instant)>>,
    changed: Notify,
}

/// Says, until it is dropped, that a name's flush will have batches to send.
pub(crate) struct Announcement {
    siblings: Arc<Siblings>,
    number: u64,
}

impl Siblings {
    pub(crate) fn new() -> Arc<Self> {
        let (announced, changed) = Default::default();
        Arc::new(Self { first_tick: Instant::now(), announced, changed })
    }

    /// The siblings' first tick after `time`.
    pub(crate) fn tick_after(&self, time: Instant, interval: Duration) -> Instant {
        let past_tick = time.duration_since(self.first_tick).as_nanos() % interval.as_nanos();
        time + (interval - Duration::from_nanos(past_tick as u64))
    }

    pub(crate) fn announce(self: &Arc<Self>, name: &str, begins: Instant) -> Announcement {
        let mut announced = self.announced.lock();
        let number = announced.last_key_value().map_or(0, |(last, _)| last + 1);
        announced.insert(number, (name.to_owned(), begins));
        Announcement { siblings: Arc::clone(self), number }
    }

    /// Tells the one task in `all_arrived` to look again.
    pub(crate) fn note_arrival(&self) {
        self.changed.notify_one();
    }

    /// Returns once every name whose flush has begun `has_arrived` with a batch.
    pub(crate) async fn all_arrived(&self, has_arrived: impl Fn(&str) -> bool) {
        let is_ready =
            |(name, begins): &(String, Instant)| *begins > Instant::now() || has_arrived(name);
        while !self.announced.lock().values().all(is_ready) {
            self.changed.notified().await;
        }
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        self.siblings.announced.lock().remove(&self.number);
        self.siblings.changed.notify_one();
    }
}
